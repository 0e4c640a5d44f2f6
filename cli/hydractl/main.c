/* hydractl: asks hydrad, on this node or on many. */
#include "hydractl.h"
#include "text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "usage: hydractl VERB [-w HOSTS] [--json] ...\n"
    "\n"
    "  status        the node's health and its live runs\n"
    "  runs          live and past runs: --live, --past, --failed, --user NAME, --job ID, --cause KIND,\n"
    "                --since TIME, --until TIME, --limit N\n"
    "  show [RUN]    each rank of a live run; RUN is the start of its id, and your only run if left out\n"
    "  stacks [RUN]  where its ranks are in their code; --full adds the frames\n"
    "  signal SIGNAL [RUN]\n"
    "                sends a signal to all of its ranks\n"
    "  kill [RUN]    ends it, with a --reason TEXT for its verdict if you like\n"
    "  why [RUN]     how a run ended; without RUN, your latest failed run\n"
    "  why --job ID  the same for a job's latest failed run\n"
    "  failures      the last week's failures by node and cause; it takes the options of runs\n"
    "  events        what has happened lately; --follow goes on\n"
    "  doctor        checks the node's set-up, and says how to mend it\n"
    "  metrics       counters in Prometheus's text format\n"
    "  drain REASON  refuses new launches, until resume (root only)\n"
    "  resume        takes launches again (root only)\n"
    "  reload        has hydrad read its configuration again (root only)\n"
    "  env           the variables that make a stock mpiexec start its proxies through hydrad\n"
    "  job --sched NAME --id ID [--attempt N] [--state running|suspended|ending|ended] [--uid UID]\n"
    "      [--cgroup DIR] [--attach COMMAND] [--join-by-offer] [--lease TIME] [--reason REASON] [--detail TEXT]\n"
    "      [--inferred-from TEXT] [--time-limit TIME] [--time-used TIME] [--cputime-limit TIME] [--memory-limit SIZE]\n"
    "      [--inquiry COMMAND] [--signal-means SIGNAL=REASON]... [--terminate [--wait TIME]]\n"
    "                tells hydrad of a scheduler's job (root only)\n"
    "  job --sched NAME --id ID --offer\n"
    "                from inside your job: lets one launch from another node join it here\n"
    "\n"
    "  -w HOSTS      ask these nodes, such as node[01-16], instead of this one\n"
    "  --json        one JSON object to a line\n";

static void print_line(const char *format, va_list arguments, const char *ending)
{
    AUTO_FREE char *text = nullptr;
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    AUTO_FREE char *line = printable(text);
    fflush(stdout);
    fprintf(stderr, "hydractl: %s%s\n", line, ending);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments, "");
    va_end(arguments);
}

void usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments, "; see hydractl --help");
    va_end(arguments);
    exit(EXIT_USAGE);
}

static int finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    complain("cannot write the output: %s", strerror(errno));
    return EXIT_FAILURE;
}

static void print_and_exit(const char *text)
{
    fputs(text, stdout);
    exit(finish(EXIT_SUCCESS));
}

static void add_hosts(struct hostlist *hosts, const char *text)
{
    AUTO_FREE char *problem = hostlist_expand(hosts, text);
    if (problem || !hosts->count)
        usage_error("-w: %s", problem ?: "no host is named");
}

void parse_command(struct command *command, int argc, char **argv, int max_operands, const struct option *own,
                   void (*take)(void *context, int option, const char *value), void *context)
{
    struct option options[32] = { { "json", no_argument, nullptr, 'j' }, { "help", no_argument, nullptr, 'h' } };
    for (size_t i = 0; own && own[i].name; i++)
        options[i + 2] = own[i];
    *command = (struct command){};
    for (int option; (option = getopt_long(argc, argv, ":hw:", options, nullptr)) != -1;) {
        if (option == 'h')
            print_and_exit(help);
        else if (option == 'j')
            command->json = true;
        else if (option == 'w')
            add_hosts(&command->hosts, optarg);
        else if (option == ':')
            usage_error("%s needs a value", argv[optind - 1]);
        else if (option == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0)
            usage_error("%s has no option -%c", argv[0], optopt);
        else if (option == '?' || !take)
            usage_error("%s has no option %s", argv[0], argv[optind - 1]);
        else
            take(context, option, optarg);
    }
    command->operands = argv + optind;
    command->operand_count = argc - optind;
    if (command->operand_count > max_operands)
        usage_error("%s does not take '%s'", argv[0], command->operands[max_operands]);
}

void command_free(struct command *command)
{
    hostlist_free(&command->hosts);
}

void take_value(void *string, int, const char *value)
{
    *(const char **)string = value ?: "";
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(int argc, char **argv);
    } verbs[] = { { "status", verb_status },  { "why", verb_why },       { "job", verb_job },
                  { "env", verb_env },        { "runs", verb_runs },     { "failures", verb_failures },
                  { "show", verb_show },      { "stacks", verb_stacks }, { "signal", verb_signal },
                  { "kill", verb_kill },      { "events", verb_events }, { "drain", verb_drain },
                  { "resume", verb_resume },  { "reload", verb_reload }, { "doctor", verb_doctor },
                  { "metrics", verb_metrics } };

    const char *verb = argc > 1 ? argv[1] : "-";
    if (strcmp(verb, "--help") == 0 || strcmp(verb, "-h") == 0 || strcmp(verb, "help") == 0)
        print_and_exit(help);
    if (strcmp(verb, "--version") == 0)
        print_and_exit("hydractl " PACKAGE_VERSION "\n");
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (strcmp(verb, verbs[i].name) == 0)
            return finish(verbs[i].run(argc - 1, argv + 1));
    if (verb[0] == '-')
        usage_error("begin with a verb, such as status, runs or why");
    usage_error("'%s' is not a verb, as status, runs and why are", verb);
}
