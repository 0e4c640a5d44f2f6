/* How hydrun tells its verdict. */
#include "console.h"
#include "run.h"
#include "text.h"
#include "verdict.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void tell_exit_codes(struct run *run)
{
    for (size_t i = 0; i < run->node_count; i++) {
        const NodeReport *report = run->nodes[i].report;
        for (size_t k = 0; k < report->n_wait_statuses && k < report->n_ranks; k++) {
            int status = report->wait_statuses[k];
            AUTO_FREE char *how = status < 0            ? xstrdup("unknown")
                                  : WIFSIGNALED(status) ? format_signal(WTERMSIG(status))
                                                        : xasprintf("exit code %d", WEXITSTATUS(status));
            AUTO_FREE char *line = xasprintf("rank %u on %s: %s", report->ranks[k], report->host, how);
            console_notice(run->console, line);
        }
    }
}

static void write_report(struct run *run)
{
    if (run->report_fd < 0)
        return;
    AUTO_FREE char *json = verdict_json(run->verdict);
    if (dprintf(run->report_fd, "%s\n", json) < 0 || close(take_fd(&run->report_fd)) < 0) {
        AUTO_FREE char *line =
            xasprintf("cannot write the report to %s: %s; it is: %s", run->plan.report_path, strerror(errno), json);
        console_notice(run->console, line);
        run->verdict->exit_status = run->verdict->exit_status ?: 125;
    }
}

static void tell(struct run *run, Verdict *verdict)
{
    if (run->plan.print_exit_codes)
        tell_exit_codes(run);
    if (run->plan.summary)
        summary_tell(run);
    AUTO_FREE char *text = verdict_text(verdict, "hydrun");
    console_say(run->console, text);
    write_report(run);
}

static int exit_status(const struct run *run)
{
    return (int)run->verdict->exit_status;
}

const struct front_end hydrun_front_end = { .tell = tell, .exit_status = exit_status };
