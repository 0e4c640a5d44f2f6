#include "inquiry.h"

#include "jobs.h"
#include "journal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

/* Less than a shepherd waits for its testimony. */
#define INQUIRY_TIMEOUT (3 * SECOND)
#define CHECK_INTERVAL_MS 5

/* One at a time for a job, however many of its runs ask. */
struct inquiry {
    LIST_ENTRY(inquiry) entry;
    Job *job;
    char **words, *environment[3];
    int error;
    struct wait_queue askers;
};

static LIST_HEAD(, inquiry) inquiries;

static int become_command(void *context)
{
    struct inquiry *inquiry = context;
    sigset_t no_signals;
    sigemptyset(&no_signals);
    setsid();
    close_descriptors_from(3);
    sigprocmask(SIG_SETMASK, &no_signals, nullptr);
    execve(inquiry->words[0], inquiry->words, inquiry->environment);
    inquiry->error = errno;
    return 127;
}

static void run_command(void *context)
{
    struct inquiry *inquiry = context;
    pid_t pid = process_spawn(-1, become_command, inquiry);
    if (pid < 0) {
        inquiry->error = -pid;
        return;
    }
    uint64_t deadline = monotonic_us() + INQUIRY_TIMEOUT;
    while (waitpid(pid, nullptr, WNOHANG) == 0) {
        if (monotonic_us() > deadline) {
            inquiry->error = ETIMEDOUT;
            kill(-pid, SIGKILL);
        }
        poll(nullptr, 0, CHECK_INTERVAL_MS);
    }
}

static void on_done(void *context)
{
    AUTO_FREE struct inquiry *inquiry = context;
    if (inquiry->error)
        journal_print(LOG_WARNING, "the inquiry %s about job %s failed: %s", inquiry->words[0], inquiry->job->key->id,
                      strerror(inquiry->error));
    LIST_REMOVE(inquiry, entry);
    wake_all(&inquiry->askers);
    free(inquiry->environment[0]);
    free(inquiry->words);
    message_free(inquiry->job);
}

static struct inquiry *inquiry_new(struct daemon *daemon, const Job *job)
{
    struct inquiry *inquiry = xcalloc(1, sizeof *inquiry);
    inquiry->job = message_copy(job);
    inquiry->words = block_words(inquiry->job->inquiry_command, 0);
    inquiry->environment[0] = xasprintf("HYDRAD_SOCKET=%s", daemon->settings.socket);
    inquiry->environment[1] = "PATH=/usr/sbin:/usr/bin:/sbin:/bin";
    TAILQ_INIT(&inquiry->askers);
    LIST_INSERT_HEAD(&inquiries, inquiry, entry);
    int result = task_start(daemon->loop, run_command, on_done, inquiry);
    if (result >= 0)
        return inquiry;
    inquiry->error = -result;
    on_done(inquiry);
    return nullptr;
}

bool inquiry_start(struct run *run, struct wait *wait, void (*resume)(void *context), void *context)
{
    struct daemon *daemon = run->daemon;
    const Job *job = jobs_get(daemon->jobs, run->record->job);
    if (!job_belongs_to(job, run->record->uid) || !job->inquiry_command.len || job->reason > JOB__REASON__COMPLETED)
        return false;
    struct inquiry *inquiry;
    LIST_FOREACH (inquiry, &inquiries, entry)
        if (same_job(inquiry->job->key, job->key))
            break;
    inquiry = inquiry ?: inquiry_new(daemon, job);
    if (!inquiry)
        return false;
    wait_on(wait, &inquiry->askers, resume, context);
    wait_at_most(wait, daemon->loop, INQUIRY_TIMEOUT);
    return true;
}
