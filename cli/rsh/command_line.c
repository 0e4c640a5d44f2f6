#include "command_line.h"

#include "cli/hydrun/plan/hosts.h"
#include "cli/hydrun/plan/input.h"
#include "daemon/shepherd/proxy/proxy.h"
#include "text.h"

#include <argz.h>
#include <getopt.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wordexp.h>

#define SEE_HELP "; see hydrad-rsh --help"
/* ssh's options about keys, ciphers, logging and forwarding to the desktop. */
#define IGNORED_OPTIONS "246AaCgKkqTtvXxYyB:b:c:E:e:F:I:i:m:o:p:S:"

static const char help[] =
    "usage: hydrad-rsh [options] [USER@]HOST COMMAND...\n"
    "\n"
    "Stands in for ssh: runs COMMAND with sh on HOST, within your job, and explains its death.\n"
    "`hydractl env` prints the variables that make a stock mpiexec use it.\n"
    "\n"
    "  -n                    do not read stdin\n"
    "  -l USER               must be you\n"
    "  --node-timeout TIME   give up on a node that is silent for TIME (300 s)\n"
    "  --grace TIME          time from SIGTERM to SIGKILL, and for leftovers (5 s)\n"
    "  --leftovers end|keep  what becomes of processes that the command leaves (end)\n"
    "\n"
    "These options of ssh are accepted and ignored: -246AaCgKkqTtvXxYy, and -BbcEeFIimopS with a value.\n";

static void print_and_exit(const char *text)
{
    exit(fputs(text, stdout) < 0 || fflush(stdout) != 0);
}

static void require_own_user(const char *name)
{
    const struct passwd *user = getpwnam(name);
    if (!user || user->pw_uid != getuid())
        refuse("commands run as you, and cannot run as '%s'; leave the user out, or use ssh", name);
}

static uint64_t duration(const char *option, uint64_t least_us)
{
    uint64_t us;
    if (!parse_duration(optarg, &us) || us < least_us)
        refuse("%s needs a time, such as 30 or 5m, not '%s'", option, optarg);
    return us;
}

/* Reads those that follow words[0], and returns the first word that is none. */
static char **read_options(Launch *launch, char **words, char **end)
{
    enum { NODE_TIMEOUT = 256, GRACE, LEFTOVERS, HELP };
    static const struct option options[] = { { "node-timeout", required_argument, nullptr, NODE_TIMEOUT },
                                             { "grace", required_argument, nullptr, GRACE },
                                             { "leftovers", required_argument, nullptr, LEFTOVERS },
                                             { "help", no_argument, nullptr, HELP },
                                             { "version", no_argument, nullptr, 'V' },
                                             { 0 } };
    optind = 0;
    for (int option;
         (option = getopt_long((int)(end - words), words, "+:hl:nV" IGNORED_OPTIONS, options, nullptr)) != -1;) {
        if (option == HELP || option == 'h')
            print_and_exit(help);
        else if (option == 'V')
            print_and_exit("hydrad-rsh " PACKAGE_VERSION "\n");
        else if (option == 'l')
            require_own_user(optarg);
        else if (option == 'n')
            launch->stdin_mode = LAUNCH__STDIN__NO_RANK;
        else if (option == NODE_TIMEOUT)
            launch->node_timeout_us = duration("--node-timeout", 1);
        else if (option == GRACE)
            launch->grace_us = duration("--grace", 0);
        else if (option == LEFTOVERS && strcmp(optarg, "keep") != 0 && strcmp(optarg, "end") != 0)
            refuse("--leftovers is end or keep, not '%s'", optarg);
        else if (option == LEFTOVERS)
            launch->keep_leftovers = strcmp(optarg, "keep") == 0;
        else if (option == ':')
            refuse("%s needs a value" SEE_HELP, words[optind - 1]);
        else if (option == '?' && optopt && optopt < NODE_TIMEOUT)
            refuse("there is no option -%c: it only runs commands" SEE_HELP, optopt);
        else if (option == '?')
            refuse("there is no option %s" SEE_HELP, words[optind - 1]);
    }
    return words + optind;
}

static Node *add_node(Launch *launch, const char *host)
{
    Node *node = message_new(&node__descriptor);
    node->index = launch->n_nodes;
    node->host = xstrdup(host);
    APPEND(launch->nodes, launch->n_nodes, node);
    return node;
}

static void place(Launch *launch, char *destination)
{
    char *at = strrchr(destination, '@');
    if (at) {
        AUTO_FREE char *user = xasprintf("%.*s", (int)(at - destination), destination);
        require_own_user(user);
    }
    static struct hosts hosts;
    hosts_init(&hosts, nullptr);
    struct entries entries = { .hosts = &hosts };
    entries_add_names(&entries, at ? at + 1 : destination, 0, 0);
    if (entries.count != 1)
        refuse("'%s' is not one host; for several, use hydrun or pdsh", destination);

    Node *node = add_node(launch, hosts.own.name);
    if (entries.items[0].host != &hosts.own)
        node = add_node(launch, entries.items[0].host->name);
    RankSpan *span = message_new(&rank_span__descriptor);
    span->count = span->stride = span->repeat = launch->size = 1;
    APPEND(node->ranks, node->n_ranks, span);
    free(entries.items);
}

/* Sets the title to the proxy's name or else the first word. Returns whether the command begins with a proxy. */
static bool read_command(Launch *launch, const char *command)
{
    AUTO_FREE char *copy = xstrdup(command);
    const char *first = nullptr, *last = nullptr;
    for (char *rest = copy, *word; !launch->proxy && (word = strtok_r(rest, BLANKS ";()\"'", &rest));) {
        /* Its options tell a proxy that is being started from one that is only named, as by pkill. */
        launch->proxy = last && is_proxy_name(basename(last)) && (!strncmp(word, "--", 2) || !strcmp(word, "-mca"));
        first = first ?: word;
        last = launch->proxy ? last : word;
    }
    launch->title = xstrdup(last && launch->proxy ? basename(last) : first ?: "");
    return launch->proxy && last == first;
}

static ProtobufCBinaryData block_of(char *const *words)
{
    char *data;
    size_t size;
    if (argz_create(words, &data, &size) != 0)
        abort();
    return (ProtobufCBinaryData){ size, (uint8_t *)data };
}

/* The words of a command that holds nothing else for a shell to do; otherwise none. The Hydras quote their proxy. */
static ProtobufCBinaryData plain_words(const char *command)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 \"/_-.,:=+@";
    wordexp_t words;
    if (command[strspn(command, plain)] || wordexp(command, &words, WRDE_NOCMD) != 0)
        return (ProtobufCBinaryData){};
    ProtobufCBinaryData block = words.we_wordv[0][0] == '/' ? block_of(words.we_wordv) : (ProtobufCBinaryData){};
    wordfree(&words);
    return block;
}

static void set_command(Launch *launch, char *const *words)
{
    ProtobufCBinaryData joined = block_of(words);
    AUTO_FREE char *command = (char *)joined.data;
    argz_stringify(command, joined.len, ' ');
    bool is_proxy = read_command(launch, command);
    /* Like ssh, it starts at home, or in / if the node lacks that. A proxy is told where its ranks start. */
    AUTO_FREE char *script = xasprintf("cd 2>/dev/null; %s%s", is_proxy ? "exec " : "", command);

    App *app = message_new(&app__descriptor);
    app->rank_count = 1;
    if (is_proxy)
        app->arguments = plain_words(command);
    if (!app->arguments.len)
        app->arguments = block_of((char *[]){ "/bin/sh", "-c", script, nullptr });
    app->directory = xstrdup("/");
    APPEND(launch->apps, launch->n_apps, app);
}

void plan_from_ssh_arguments(struct plan *plan, int argc, char **argv)
{
    plan_init(plan);
    Launch *launch = &plan->launch;
    char **end = argv + argc, **host = read_options(launch, argv, end);
    if (host >= end)
        refuse("name a host and a command" SEE_HELP);
    /* ssh and rsh take options after the host too. */
    char **command = read_options(launch, host, end);
    if (command >= end)
        refuse("give a command to run on %s; for a login, use ssh", *host);
    launch->rsh = true;
    place(launch, *host);
    set_command(launch, command);
    launch->environment = block_of(environ);
    plan_add_surroundings(plan);
}
