#include "strays.h"

#include "births.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define MAX_KILL_ROUNDS 16

static struct signal_reader child_signals;
static pid_t *spared;
static size_t spared_count;

static bool is_shepherd(struct daemon *daemon, pid_t pid)
{
    const struct run *run;
    TAILQ_FOREACH (run, &daemon->runs, entry)
        if (run->state <= RUN_LIVE && run->child_pid == pid)
            return true;
    return false;
}

static pid_t *find_spared(pid_t pid)
{
    for (size_t i = 0; i < spared_count; i++)
        if (spared[i] == pid)
            return &spared[i];
    return nullptr;
}

static void on_child_signal(void *context, const struct signalfd_siginfo *)
{
    size_t count;
    AUTO_FREE pid_t *children = process_children(getpid(), &count);
    for (size_t i = 0; i < count; i++) {
        pid_t *slot = find_spared(children[i]);
        if (!is_nursery(children[i]) && !is_shepherd(context, children[i]) &&
            waitpid(children[i], nullptr, WNOHANG) > 0 && slot)
            *slot = spared[--spared_count];
    }
}

void strays_adopt(struct daemon *daemon)
{
    if (child_signals.received)
        return;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    child_signals = (struct signal_reader){ on_child_signal, daemon };
    signal_reader_add(&child_signals, daemon->loop, SIGCHLD);
}

/* One that has left the shepherd's session is known only by its user and its age. */
static bool left_by(const struct run *run, pid_t pid)
{
    struct process_stat stat;
    pid_t session = getsid(pid);
    /* The nursery is in our session, and so is a shepherd that a task has only just started. */
    if (session == getsid(0) || is_shepherd(run->daemon, pid) || find_spared(pid) || process_stat(pid, &stat) < 0)
        return false;
    if (session == run->shepherd.pid)
        return true;
    return !find_spared(session) && stat.start_time >= run->shepherd.start_time && runs_as(pid, run->record->uid);
}

/* Returns how many had not been killed before. */
static size_t kill_family(pid_t head)
{
    size_t count, killed = 0;
    AUTO_FREE pid_t *descendants = process_descendants(head, &count);
    for (size_t i = 0; i <= count; i++) {
        pid_t pid = i < count ? descendants[count - 1 - i] : head;
        struct process_stat stat;
        killed += process_stat(pid, &stat) == 0 && !stat.dying && stat.state != 'Z';
        kill(pid, SIGKILL);
    }
    return killed;
}

void strays_sweep(const struct run *run)
{
    bool keep = run->record->keep_leftovers && !run->doomed;
    if (run->record->finished && !run->record->keep_leftovers)
        return;
    /* One that dies while it is looked at leaves its children to us, for the next round. None is reaped meanwhile. */
    for (size_t round = 0, known = 0; round < MAX_KILL_ROUNDS; round++) {
        size_t count, found = 0, killed = 0;
        AUTO_FREE pid_t *children = process_children(getpid(), &count);
        for (size_t i = 0; i < count; i++) {
            if (!left_by(run, children[i]))
                continue;
            found++;
            if (keep)
                APPEND(spared, spared_count, children[i]);
            else
                killed += kill_family(children[i]);
        }
        if (!killed && found <= known)
            return;
        known = found;
    }
}

void strays_sweep_session(const struct run *run)
{
    /* Unless we saw it end just now, its pid may since have led another session. */
    if (!run->shepherd.pid || run->record->finished || (run->record->keep_leftovers && !run->doomed))
        return;
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, nullptr, 10);
        if (pid > 0 && getsid(pid) == run->shepherd.pid && runs_as(pid, run->record->uid))
            kill_family(pid);
    }
    closedir(processes);
}
