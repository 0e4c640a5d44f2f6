#include "incident.h"

#include "daemon/shepherd/enrolment.h"
#include "offspring.h"

#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

/* For a hydrad-rsh that is stopped or gone. */
#define ANSWER_PATIENCE (10 * SECOND)

/* A launcher ends ranks with signals too, so a death counts only as far as the launcher cannot be behind it. */
enum suspicion {
    BY_LAUNCHER,
    PERHAPS_BY_LAUNCHER,
    NOT_BY_LAUNCHER,
};

int wait_status_of(const siginfo_t *info)
{
    if (info->si_code == CLD_EXITED)
        return W_EXITCODE(info->si_status, 0);
    if (info->si_code == CLD_DUMPED)
        return info->si_status | WCOREFLAG;
    return info->si_code == CLD_KILLED ? info->si_status : -1;
}

/* Also as a wrapper's shell reports it. */
static int fatal_signal(int wait_status)
{
    int code = WEXITSTATUS(wait_status);
    return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : code > 128 && code <= 128 + SIGSYS ? code - 128 : 0;
}

static bool is_self_inflicted(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL || signal == SIGTRAP ||
           signal == SIGSYS || signal == SIGABRT;
}

/* The process's own, or for a wrapper that of a program which died of the signal that it reports. */
static Sighting *find_sighting(const struct proxy *proxy, const Testimony *testimony, const Death *death)
{
    for (size_t i = testimony ? testimony->n_sightings : 0; i--;) {
        Sighting *sighting = testimony->sightings[i];
        if (sighting->process && WTERMSIG(sighting->wait_status) == fatal_signal(death->wait_status) &&
            (WIFSIGNALED(death->wait_status) ? sighting->process->pid == death->pid
                                             : offspring_rank(proxy, (pid_t)sighting->process->pid) < 0))
            return sighting;
    }
    return nullptr;
}

static enum suspicion suspect(const struct proxy *proxy, const Testimony *testimony, const Death *death)
{
    const Sighting *sighting = find_sighting(proxy, testimony, death);
    if (sighting && sighting->sender && is_proxy_name(sighting->sender->command))
        return BY_LAUNCHER;
    return sighting || is_self_inflicted(fatal_signal(death->wait_status)) ? NOT_BY_LAUNCHER : PERHAPS_BY_LAUNCHER;
}

/* Takes the earliest of the most telling, and drops the rest. */
static Ending *take_gravest(struct proxy *proxy, const Testimony *testimony)
{
    Ending *gravest = proxy->deaths[0];
    for (size_t i = 1; i < proxy->death_count; i++) {
        if (suspect(proxy, testimony, proxy->deaths[i]->process) > suspect(proxy, testimony, gravest->process))
            SWAP(gravest, proxy->deaths[i]);
        message_free(proxy->deaths[i]);
    }
    proxy->death_count = 0;
    return gravest;
}

/* hydrad takes all of the run for its rank 0. */
static void renumber(const struct proxy *proxy, Testimony *testimony, const Ending *ending)
{
    for (size_t i = 0; i < testimony->n_sightings; i++)
        if (testimony->sightings[i]->process)
            testimony->sightings[i]->process->rank = -1;
    for (size_t i = 0; i < testimony->n_oom_kills; i++)
        if (testimony->oom_kills[i]->process)
            testimony->oom_kills[i]->process->rank = -1;
    Sighting *sighting = find_sighting(proxy, testimony, ending->process);
    if (sighting)
        sighting->process->rank = (int32_t)ending->rank;
}

static void on_no_answer(void *shepherd)
{
    proxy_carry_on(shepherd);
}

static void on_testimony(void *context, const Testimony *testimony)
{
    struct proxy *proxy = context;
    struct shepherd *shepherd = proxy->shepherd;
    Ending *ending = proxy->own_death ?: take_gravest(proxy, testimony);
    AUTO_MESSAGE Ending *child = proxy->own_death ? nullptr : ending;
    AUTO_MESSAGE Testimony *renumbered = message_copy(testimony);
    if (renumbered)
        renumber(proxy, renumbered, ending);
    AUTO_MESSAGE OomCounters *oom = oom_since(shepherd->oom);

    NodeReport report = NODE_REPORT__INIT;
    report.node = shepherd->report->node;
    report.host = shepherd->report->host;
    report.n_ranks = report.n_wait_statuses = report.n_endings = 1;
    report.ranks = &ending->rank;
    report.wait_statuses = &ending->process->wait_status;
    report.endings = &ending;
    report.oom = oom;
    report.testimony = renumbered;
    Incident incident = INCIDENT__INIT;
    incident.report = &report;
    incident.perhaps_by_launcher = child && suspect(proxy, testimony, child->process) != NOT_BY_LAUNCHER;
    send_up(shepherd, UP(INCIDENT, incident, &incident));
    proxy->own_death_sent = !child;
    timer_start(&proxy->answer_wait, shepherd->loop, shepherd->parent ? ANSWER_PATIENCE : 0, on_no_answer, shepherd);
}

static void explain_next(struct proxy *proxy)
{
    if (proxy->explaining || proxy->own_death_sent || !(proxy->own_death || proxy->death_count))
        return;
    proxy->explaining = true;
    enrolment_testify(proxy->shepherd->enrolment, on_testimony, proxy);
}

static Ending *ending_new(const struct proxy *proxy, pid_t pid, const char *command, int wait_status)
{
    Ending *ending = message_new(&ending__descriptor);
    ending->time_us = monotonic_us();
    ending->forwarded_signal = proxy->shepherd->forwarded_signal;
    ending->process = message_new(&death__descriptor);
    ending->process->pid = pid;
    ending->process->command = xstrdup(command);
    ending->process->status_known = true;
    ending->process->wait_status = wait_status;
    return ending;
}

static bool is_news(const struct proxy *proxy)
{
    return !proxy->own_death && !proxy->shepherd->stopping && proxy->shepherd->stage == STAGE_RUNNING;
}

void incident_note_child(struct proxy *proxy, pid_t pid, const char *command, int wait_status)
{
    if (!is_news(proxy) || !fatal_signal(wait_status))
        return;
    Ending *ending = ending_new(proxy, pid, command, wait_status);
    int32_t rank = offspring_rank(proxy, pid);
    if (rank >= 0)
        ending->rank = rank;
    else
        ending->role = xstrdup(*command ? command : "a process of the run");
    APPEND(proxy->deaths, proxy->death_count, ending);
    explain_next(proxy);
}

void incident_note_proxy(struct proxy *proxy, pid_t pid, const char *command, int wait_status)
{
    if (!is_news(proxy) || !WIFSIGNALED(wait_status))
        return;
    proxy->own_death = ending_new(proxy, pid, command, wait_status);
    proxy->own_death->role = xasprintf("the launcher's %s", command);
    explain_next(proxy);
}

bool proxy_is_explaining(const struct shepherd *shepherd)
{
    return shepherd->proxy && shepherd->proxy->explaining;
}

bool proxy_has_failed(const struct shepherd *shepherd)
{
    return shepherd->proxy && (shepherd->proxy->own_death || shepherd->ranks[0].wait_status);
}

void proxy_carry_on(struct shepherd *shepherd)
{
    struct proxy *proxy = shepherd->proxy;
    if (!proxy || !timer_running(&proxy->answer_wait))
        return;
    timer_stop(&proxy->answer_wait);
    proxy->explaining = false;
    explain_next(proxy);
    if (proxy->explaining)
        return;
    for (size_t i = 0; i < proxy->held_thread_count; i++)
        ptrace(PTRACE_CONT, proxy->held_threads[i].id, 0, proxy->held_threads[i].signal);
    proxy->held_thread_count = 0;
    while (proxy->own_death && proxy->held_fd_count)
        close(proxy->held_fds[--proxy->held_fd_count]);
    ranks_reap(shepherd);
}
