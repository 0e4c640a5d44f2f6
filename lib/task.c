#include "loop.h"

#include "util.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

/* These wait for the next task, as to start a thread costs as much as most tasks do. */
#define IDLE_THREADS 4

struct task {
    int finished_fd;
    struct source *source;
    void (*work)(void *context);
    void (*done)(void *context);
    void *context;
};

struct idle_thread {
    SLIST_ENTRY(idle_thread) entry;
    sem_t assigned;
    struct task *task;
};

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static SLIST_HEAD(, idle_thread) idle_threads;
static size_t idle_places = IDLE_THREADS;

/* A fork has none of them. */
static void forget_idle_threads(void)
{
    pthread_mutex_init(&idle_lock, nullptr);
    SLIST_INIT(&idle_threads);
    idle_places = IDLE_THREADS;
}

[[gnu::constructor]] static void prepare_for_forks(void)
{
    pthread_atfork(nullptr, nullptr, forget_idle_threads);
}

static bool become_idle(struct idle_thread *thread)
{
    pthread_mutex_lock(&idle_lock);
    bool kept = idle_places > 0;
    if (kept) {
        idle_places--;
        SLIST_INSERT_HEAD(&idle_threads, thread, entry);
    }
    pthread_mutex_unlock(&idle_lock);
    return kept;
}

static bool assign_to_idle_thread(struct task *task)
{
    pthread_mutex_lock(&idle_lock);
    struct idle_thread *thread = SLIST_FIRST(&idle_threads);
    if (thread) {
        SLIST_REMOVE_HEAD(&idle_threads, entry);
        idle_places++;
    }
    pthread_mutex_unlock(&idle_lock);
    if (thread) {
        thread->task = task;
        sem_post(&thread->assigned);
    }
    return thread;
}

static void *run_tasks(void *first)
{
    struct idle_thread self = { .task = first };
    sem_init(&self.assigned, 0, 0);
    for (;;) {
        const struct task *task = self.task;
        task->work(task->context);
        /* First, so that a task which this one leads to finds the thread. */
        bool kept = become_idle(&self);
        eventfd_write(task->finished_fd, 1);
        if (!kept)
            return nullptr;
        while (sem_wait(&self.assigned) < 0)
            continue;
    }
}

static void task_free(struct task *task)
{
    source_drop(&task->source);
    close_fd(&task->finished_fd);
    free(task);
}

static void on_task_finished(void *context, int)
{
    struct task *task = context;
    task->done(task->context);
    task_free(task);
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 512 << 10);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    pthread_attr_destroy(&attributes);
    return -error;
}

int task_start(struct loop *loop, void (*work)(void *context), void (*done)(void *context), void *context)
{
    struct task *task = xcalloc(1, sizeof *task);
    *task = (struct task){ .finished_fd = eventfd(0, EFD_CLOEXEC), .work = work, .done = done, .context = context };
    int result =
        task->finished_fd < 0 ? -errno : source_read(loop, &task->source, task->finished_fd, on_task_finished, task);
    pthread_t thread;
    if (result >= 0 && !assign_to_idle_thread(task) && (result = thread_start(&thread, run_tasks, task)) == 0)
        pthread_detach(thread);
    if (result < 0)
        task_free(task);
    return result;
}
