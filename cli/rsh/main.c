/* hydrad-rsh: stands in for ssh. It is hydrun with one process, and differs in what it says and how. */
#include "call.h"
#include "cli/hydrun/console.h"
#include "command_line.h"
#include "process.h"
#include "telling.h"
#include "verdict.h"

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* In a launcher's tree our words are passed on by other nodes, and need a start on the bad news. */
#define HEAD_START (200 * MILLISECOND)
#define STAND_IN_STACK (64 << 10)

static int launcher_stderr = -1;

/* ssh says nothing of these either, and under a launcher they mostly follow from a failure elsewhere. */
static bool speaks_for_itself(const Cause *cause)
{
    return cause->kind == CAUSE__KIND__EXIT || cause->kind == CAUSE__KIND__INTERRUPTED ||
           (cause->kind == CAUSE__KIND__SIGNAL && cause->signal == SIGPIPE);
}

/* Open MPI returns without waiting for us, and its job's end may then kill us and the shepherds. */
static void leave_word(struct run *run, const Verdict *verdict)
{
    message_free(run->fallback);
    run->fallback = message_new(&fallback__descriptor);
    run->fallback->verdict = message_copy(verdict);
    tree_broadcast(run->tree, DOWN(FALLBACK, fallback, run->fallback));
}

static void on_proxy_idle(struct run *run, bool idle)
{
    if (run->verdict)
        return;
    AUTO_MESSAGE NodeReport *report = node_report_new(run->nodes[run->node_count - 1].plan);
    APPEND(report->wait_statuses, report->n_wait_statuses, 0);
    Findings findings = FINDINGS__INIT;
    findings.run = run->findings.run;
    findings.size = run->findings.size;
    findings.nodes = &report;
    findings.n_nodes = 1;
    AUTO_MESSAGE Verdict *success = idle ? judge(&findings) : nullptr;
    leave_word(run, success);
}

/* Whether all that went wrong is that a proxy with no rank left was cleared away. */
static bool was_cleared_away(const struct run *run, const Cause *cause)
{
    if (!run->fallback || !run->fallback->verdict || run->fallback->verdict->exit_status || blames_scheduler(cause))
        return false;
    const NodeReport *report = run->nodes[run->node_count - 1].report;
    const Job *job = report && report->testimony ? report->testimony->job : nullptr;
    return cause->kind == CAUSE__KIND__INTERRUPTED || (job && job->state >= JOB__STATE__ENDING);
}

static void tell(struct run *run, Verdict *verdict)
{
    if (was_cleared_away(run, verdict->cause)) {
        run->verdict = message_copy(run->fallback->verdict);
        return;
    }
    verdict->quiet |= speaks_for_itself(verdict->cause) && !verdict->n_notices;
    Verdict shown = *verdict;
    if (speaks_for_itself(verdict->cause))
        shown.cause = &(Cause){ .kind = CAUSE__KIND__SUCCESS }; /* only the notices */
    AUTO_FREE char *text = verdict_text(&shown, program_invocation_short_name);
    if (run->plan.launch.proxy)
        tell_through_launcher(text, launcher_stderr);
    else
        console_say(run->console, text);
}

static void carry_on(void *context)
{
    struct run *run = context;
    tree_broadcast(run->tree, DOWN(CARRY_ON, carry_on, &nothing));
}

/* The first that is worth telling becomes the verdict. Whether the ranks go on is for their launcher to decide. */
static void on_incident(struct run *run, const Incident *incident)
{
    static struct timer head_start;
    Findings findings = run->findings;
    findings.nodes = (NodeReport **)&incident->report;
    findings.n_nodes = incident->report != nullptr;
    findings.recorded = incident->report && incident->report->testimony;
    findings.first_host = run->nodes[run->node_count - 1].plan->host;
    AUTO_MESSAGE Verdict *verdict = judge(&findings);
    const Cause *cause = verdict->cause;
    bool is_news = !run->verdict && !speaks_for_itself(cause) &&
                   !(incident->perhaps_by_launcher && cause->kind == CAUSE__KIND__SIGNAL);
    if (is_news) {
        run->verdict = message_copy(verdict);
        tell(run, run->verdict);
        leave_word(run, run->verdict);
    }
    timer_start(&head_start, run->loop, is_news && getenv("HYDRAD_RUN") ? HEAD_START : 0, carry_on, run);
}

/* The command's own, if it had one and its output arrived. */
static int exit_status(const struct run *run)
{
    const NodeReport *report = run->nodes[run->node_count - 1].report;
    bool is_own = report->n_wait_statuses && report->wait_statuses[0] >= 0 && !report->n_casualties &&
                  !console_failure(run->console);
    return is_own ? shell_status(report->wait_statuses[0]) : (int)run->verdict->exit_status;
}

[[gnu::no_sanitize_address]] static void wait_for(pid_t worker)
{
    /* These come to the launcher's whole process group, and it passes them to the ranks itself. */
    static const int for_the_ranks[] = { SIGINT, SIGUSR1, SIGUSR2, SIGXCPU };
    for (size_t i = 0; i < COUNT_OF(for_the_ranks); i++)
        signal(for_the_ranks[i], SIG_IGN);
    int wait_status;
    _exit(waitpid(worker, &wait_status, 0) < 0 ? 125 : shell_status(wait_status));
}

struct worker {
    struct run *run;
    pid_t stand_in;
};

static int work(void *context)
{
    const struct worker *worker = context;
    setpgid(0, 0);
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != worker->stand_in)
        _exit(128 + SIGTERM);
    exit(run_to_end(worker->run));
}

/* Open MPI kills its remote shells when anything fails. So the launcher gets a process that only waits, and the one
 * that does the work takes its death for an order to end, and can still explain. A fork would cost a fifth of our
 * time, so they share their memory, and the worker goes on further down our stack. ASan takes the two for one thread,
 * so it follows only the worker. */
[[gnu::no_sanitize_address]] static void work_behind_a_stand_in(struct run *run)
{
    struct worker worker = { run, getpid() };
    signal(SIGCHLD, SIG_DFL);
    syscall(SYS_set_tid_address, nullptr); /* or our end would clear the thread id that the worker's libc goes by */
    pid_t pid = clone(work, (char *)__builtin_frame_address(0) - STAND_IN_STACK, CLONE_VM | SIGCHLD, &worker);
    if (pid < 0)
        errx(126, "cannot start a process: %s; " RAISE_THE_LIMITS, strerror(errno));
    wait_for(pid);
}

int main(int argc, char **argv)
{
    static const struct front_end front_end = {
        .tell = tell, .incident = on_incident, .proxy_idle = on_proxy_idle, .exit_status = exit_status
    };
    static struct run run = { .findings = FINDINGS__INIT, .front_end = &front_end };
    /* The Hydras leak their pipes and sockets, and wait for them to be closed. */
    close_descriptors_from(STDERR_FILENO + 1);
    run_prepare("hydrad-rsh");
    plan_from_ssh_arguments(&run.plan, argc, argv);
    run.findings.rsh = true;
    if (run.plan.launch.proxy) {
        launcher_stderr = open_launcher_stderr();
        work_behind_a_stand_in(&run);
    }
    return run_to_end(&run);
}
