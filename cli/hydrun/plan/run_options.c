/* Options for a run's streams, its end and its launch. */
#include "hostlist.h"
#include "input.h"
#include "options.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t duration(const struct use *use)
{
    uint64_t us;
    if (!parse_duration(use->value, &us))
        refuse("%s takes a time such as 90, 1.5s, 10m or 2h, not '%s'", use->name, use->value);
    return us;
}

static char *pattern(const struct use *use, const char *fields)
{
    char *text = xcalloc(strlen(use->value) + 1, 1), *out = text;
    for (const char *at = use->value; *at; at += *at == '%' ? 2 : 1) {
        if (*at != '%') {
            *out++ = *at;
        } else if (at[1] == 'g') { /* the process group, of which there is one */
            *out++ = '0';
        } else if (at[1] && strchr(fields, at[1])) {
            out = mempcpy(out, at, 2);
        } else {
            refuse("%s cannot expand '%.2s'; use %%r for the rank, %%h for its host or %%%%", use->name, at);
        }
    }
    return text;
}

static void set_label(const struct use *use)
{
    use->plan->label = use->value ? pattern(use, "rhpt%") : "[%r] ";
}

static void set_time_stamps(const struct use *use)
{
    use->request->time_stamps = true;
}

static void set_output_pattern(const struct use *use)
{
    if (!*use->value)
        refuse("%s needs a file's name", use->name);
    use->request->output_patterns[use->option->detail] = pattern(use, "rhp%");
}

static void set_stdin(const struct use *use)
{
    Launch *launch = &use->plan->launch;
    uint64_t rank = 0;
    if (is_one_of(use->value, "all"))
        launch->stdin_mode = LAUNCH__STDIN__ALL_RANKS;
    else if (is_one_of(use->value, "none"))
        launch->stdin_mode = LAUNCH__STDIN__NO_RANK;
    else if (parse_number(use->value, 0, MAX_RANKS, &rank))
        launch->stdin_mode = LAUNCH__STDIN__ONE_RANK;
    else
        refuse("%s takes one rank, all or none, not '%s'", use->name, use->value);
    launch->stdin_rank = (uint32_t)rank;
}

static void set_print_exit_codes(const struct use *use)
{
    use->plan->print_exit_codes = true;
}

static void set_print_rank_map(const struct use *use)
{
    use->request->print_rank_map = true;
}

static void set_report(const struct use *use)
{
    use->plan->report_path = use->value;
}

static void set_timeout(const struct use *use)
{
    use->plan->timeout_us = is_one_of(use->value, "-1") ? 0 : duration(use);
}

static void set_hang_timeout(const struct use *use)
{
    use->plan->hang_timeout_us = duration(use);
}

static void set_summary(const struct use *use)
{
    use->plan->summary = true;
}

static void set_node_timeout(const struct use *use)
{
    use->plan->launch.node_timeout_us = duration(use);
    if (!use->plan->launch.node_timeout_us)
        refuse("%s must be longer than 0, or every node would be lost at once", use->name);
}

static void set_grace(const struct use *use)
{
    use->plan->launch.grace_us = duration(use);
}

static void set_leftovers(const struct use *use)
{
    use->plan->launch.keep_leftovers = choice(use);
}

static void set_kill_on_bad_exit(const struct use *use)
{
    use->plan->launch.kill_on_bad_exit = true;
}

static void set_launcher(const struct use *use)
{
    if (is_one_of(use->value, "fork"))
        use->plan->launcher = LAUNCHER_FORK;
    /* To name a scheduler is to ask for ranks inside its job, which is where hydrad starts them. */
    else if (is_one_of(use->value, "hydrad|slurm|srun|pbs|pbsdsh|lsf|blaunch"))
        use->plan->launcher = LAUNCHER_DAEMON;
    else if (is_one_of(use->value, "ssh|rsh"))
        use->plan->launcher = LAUNCHER_SSH;
    else
        refuse("%s %s is not supported; leave it out to start ranks through hydrad, or use fork or ssh", use->name,
               use->value);
    if (is_one_of(use->value, "rsh") && !use->request->shell)
        use->request->shell = "rsh";
}

static void set_shell(const struct use *use)
{
    *(use->option->detail ? &use->request->shell_arguments : &use->request->shell) = use->value;
}

static void set_pmi(const struct use *use)
{
    use->plan->launch.pmi_descriptor = use->value && choice(use);
}

static void set_fanout(const struct use *use)
{
    use->plan->launch.fanout = number_or_refuse(use->name, use->value, 1, MAX_HOSTS);
}

/* For a scheduler's plugin: the scheduler starts the ranks, and tells the shepherds of the run with this id. */
static void set_adopt(const struct use *use)
{
    Launch *launch = &use->plan->launch;
    char *end;
    launch->run = strtoull(use->value, &end, 16);
    if (*end || !launch->run)
        refuse("%s takes a run's id, not '%s'", use->name, use->value);
    launch->custody = CUSTODY__ADOPTED;
    launch->stdin_mode = LAUNCH__STDIN__NO_RANK;
}

static void set_dry_run(const struct use *use)
{
    use->request->dry_run = true;
}

static void show_version(const struct use *)
{
    puts("hydrun (hydrad) " PACKAGE_VERSION);
    finish_showing();
}

// clang-format off
static const struct option stream_rows[] = {
    { "-l -prepend-rank", nullptr, set_label, "start each line with [RANK]", RUN, 0 },
    { "-prepend-pattern", "TEXT", set_label, "start each line with TEXT; %r is the rank, %h its host", RUN, 0 },
    { "-prepend-timestamp", nullptr, set_time_stamps, "start each line with the time", RUN, 0 },
    { "-outfile-pattern -outfile", "FILE", set_output_pattern, "write stdout to FILE; with %r or %h, on each rank's node", RUN, 0 },
    { "-errfile-pattern -errfile", "FILE", set_output_pattern, "the same for stderr", RUN, 1 },
    { "-s -stdin", "RANK|all|none", set_stdin, "who reads stdin (default: rank 0)", RUN, 0 },
    { "-print-all-exitcodes", nullptr, set_print_exit_codes, "list every rank's status at the end", RUN, 0 },
    { "-print-rank-map", nullptr, set_print_rank_map, "list each node's ranks at the start", RUN, 0 },
    { "--summary", nullptr, set_summary, "print the time, CPU and memory used, at the end", RUN, 0 },
    { "--report", "FILE", set_report, "write how the run ended to FILE, as JSON", RUN, 0 },
};
// clang-format on

const struct option_group stream_options = { "Input and output", stream_rows, COUNT_OF(stream_rows) };

// clang-format off
static const struct option ending_rows[] = {
    { "--timeout", "TIME", set_timeout, "stop the run after TIME", RUN, 0 },
    { "--hang-timeout", "TIME", set_hang_timeout, "stop it after TIME with no output and no PMI progress", RUN, 0 },
    { "--node-timeout", "TIME", set_node_timeout, "give up on a node that is silent for TIME (300 s)", RUN, 0 },
    { "--grace", "TIME", set_grace, "time from SIGTERM to SIGKILL, and for leftovers (5 s)", RUN, 0 },
    { "--leftovers", "end|keep", set_leftovers, "what becomes of processes that ranks leave (end)", RUN, 0 },
    { "--kill-on-bad-exit", nullptr, set_kill_on_bad_exit, "stop the run when any rank exits non-zero", RUN, 0 },
};
// clang-format on

const struct option_group ending_options = { "Ending a run (TIME is seconds, or a number and ms, s, m, h or d)",
                                             ending_rows, COUNT_OF(ending_rows) };

// clang-format off
static const struct option launch_rows[] = {
    { "-launcher -bootstrap", "hydrad|fork|ssh", set_launcher, "fork runs every host on this machine; neither it nor ssh needs a daemon", RUN, 0 },
    { "-launcher-exec -bootstrap-exec", "PROGRAM", set_shell, "with -launcher ssh, use this remote shell", RUN, 0 },
    { "-bootstrap-exec-args", "WORDS", set_shell, "and give it these options", RUN, 1 },
    { "--pmi", "port|fd", set_pmi, "how ranks reach PMI (port)", RUN, 0 },
    { "--fanout", "N", set_fanout, "how many nodes each node starts (32)", RUN, 0 },
    { "--dry-run", nullptr, set_dry_run, "print where each rank would run, and start nothing", RUN, 0 },
    { "--help -h", nullptr, show_help, "print this", RUN, 0 },
    { "--version -V -info", nullptr, show_version, "print the version", RUN, 0 },
    { "-pmi-port", nullptr, set_pmi, nullptr, RUN, 0 },
    { "--adopt", "RUN", set_adopt, nullptr, RUN, 0 },
};
// clang-format on

const struct option_group launch_options = { "Launching", launch_rows, COUNT_OF(launch_rows) };
