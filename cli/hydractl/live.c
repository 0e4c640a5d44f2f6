/* The verbs for a live run: show, stacks, signal and kill. Any one of its nodes leads to the whole run. */
#include "fold.h"
#include "hydractl.h"
#include "sight.h"
#include "table.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_REASON 256
#define KILL_PATIENCE (60 * SECOND)
#define LONGEST_KILL_POLL (500 * MILLISECOND)

struct target {
    struct hostlist hosts; /* those of the hosts asked that have the run; none for this node */
    Order order;
};

static void target_free(struct target *target)
{
    hostlist_free(&target->hosts);
}

#define AUTO_TARGET [[gnu::cleanup(target_free)]]

static struct answers list_live(const struct hostlist *hosts)
{
    RunFilter filter = RUN_FILTER__INIT;
    filter.live = true;
    return ask(hosts, REQUEST(LIST, list, &filter), REPLY__BODY_LIST);
}

/* With no id it is the caller's only run, even for root: a slip must not end another's. */
static bool find_target(struct target *target, const struct command *command, const char *prefix)
{
    size_t length = prefix ? strlen(prefix) : 0;
    *target = (struct target){ .order = ORDER__INIT };
    if (prefix && (!length || length > 16 || strspn(prefix, "0123456789abcdefABCDEF") != length))
        usage_error("'%s' is not the start of a run's id, which is 16 hexadecimal digits", prefix);
    AUTO_ANSWERS struct answers answers = list_live(&command->hosts);
    AUTO_FOLD struct fold runs = {};
    fold_runs(&runs, &answers);
    const struct alike *found = nullptr;
    for (size_t i = 0; i < runs.count; i++) {
        const struct alike *each = runs.groups[i];
        if (prefix ? strncasecmp(each->text, prefix, length) != 0 : ((ListedRun *)each->data)->uid != geteuid())
            continue;
        if (found) {
            complain("that is ambiguous: it fits both %.16s and %.16s; name one that hydractl runs --live lists",
                     found->text, each->text);
            return false;
        }
        found = each;
    }
    if (tell_refusals(&answers) < answers.count && !found)
        complain("there is no live run of yours%s%s; see hydractl runs, or name one of its nodes with -w HOST",
                 prefix ? " that starts with " : "", prefix ?: "");
    if (!found)
        return false;
    target->order.run = ((ListedRun *)found->data)->run;
    target->order.owner = ((ListedRun *)found->data)->uid;
    for (size_t i = 0; command->hosts.count && i < found->count; i++)
        if (!i || found->hosts[i] != found->hosts[i - 1])
            free(hostlist_expand(&target->hosts, found->hosts[i]));
    return true;
}

static struct answers send_order(struct target *target, bool to_every_host)
{
    struct hostlist hosts = { target->hosts.names, to_every_host ? target->hosts.count : target->hosts.count > 0 };
    return ask(&hosts, REQUEST(ORDER, order, &target->order), REPLY__BODY_OUTCOME);
}

/* False, after a complaint, unless every answer held one. */
static bool add_sights(Sight *sight, const struct answers *answers)
{
    bool whole = !tell_refusals(answers);
    for (const struct answer *answer = answers->list; answer < answers->list + answers->count; answer++) {
        if (answer->refusal)
            continue;
        const Outcome *outcome = answer->reply->outcome;
        AUTO_MESSAGE Sight *part = message_unpack(&sight__descriptor, nullptr, outcome->sight.data, outcome->sight.len);
        if (part)
            sight_add(sight, part);
        if (!part || outcome->too_large)
            complain("%s: the run's answer is %s", answer->host, part ? "too large to pass on" : "damaged");
        whole &= part && !outcome->too_large;
    }
    return whole;
}

/* Returns the exit status. Without hydrun, each node can still speak for itself. */
static int look_at(Sight *sight, const struct command *command, Look__Depth depth)
{
    AUTO_TARGET struct target target;
    if (!find_target(&target, command, command->operand_count ? command->operands[0] : nullptr))
        return EXIT_FAILURE;
    Look look = LOOK__INIT;
    look.depth = depth;
    target.order.what_case = ORDER__WHAT_LOOK;
    target.order.look = &look;
    AUTO_ANSWERS struct answers answers = send_order(&target, false);
    bool whole = add_sights(sight, &answers);
    const Refusal *refusal = answers.list[0].refusal;
    if (!whole && (!refusal || refusal->reason == REFUSAL__REASON__DAEMON_DOWN)) {
        complain("only the ranks on %s follow", command->hosts.count ? "the nodes named" : "this node");
        target.order.local = true;
        AUTO_ANSWERS struct answers parts = send_order(&target, true);
        add_sights(sight, &parts);
    }
    sight_sort(sight);
    if (sight->n_silent_hosts) {
        AUTO_FREE char *hosts = hostlist_fold((const char *const *)sight->silent_hosts, sight->n_silent_hosts);
        complain("%s did not answer, so the ranks there are left out", hosts);
    }
    return whole && !sight->n_silent_hosts ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const char *phase_of(const RankSight *rank)
{
    return rank->in_barrier                            ? "barrier"
           : rank->phase == ENDING__PHASE__INITIALISED ? "initialised"
           : rank->phase == ENDING__PHASE__FINALIZED   ? "finalized"
           : rank->pid                                 ? "before-init"
                                                       : "";
}

static void add_rank(struct table *table, const RankSight *rank)
{
    table_take(table, xasprintf("%u", rank->rank));
    table_add(table, rank->host);
    table_take(table, rank->pid ? xasprintf("%u", rank->pid) : xstrdup(""));
    table_add(table, rank->cpus);
    table_add(table, rank->state);
    if (strcmp(rank->state, "stopped") == 0 || strcmp(rank->state, "disk-wait") == 0)
        table_tint(table, BAD);
    table_take(table, format_duration(rank->cpu_us));
    table_take(table, rank->memory_bytes ? format_bytes(rank->memory_bytes) : xstrdup(""));
    table_add(table, phase_of(rank));
}

int verb_show(int argc, char **argv)
{
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, 1, nullptr, nullptr, nullptr);
    AUTO_MESSAGE Sight *sight = message_new(&sight__descriptor);
    int status = look_at(sight, &command, LOOK__DEPTH__RANKS);
    struct table table = TABLE("rlrllrrl", "RANK", "HOST", "PID", "CPUS", "STATE", "CPU", "MEMORY", "PMI");
    for (size_t i = 0; i < sight->n_ranks; i++) {
        const RankSight *rank = sight->ranks[i];
        if (!command.json)
            add_rank(&table, rank);
        else
            print_json(json_pack("{sI so sI so so sf sI ss}", "rank", (json_int_t)rank->rank, "host",
                                 json_text(rank->host), "pid", (json_int_t)rank->pid, "cpus", json_text(rank->cpus),
                                 "state", json_text(rank->state), "cpu_seconds", (double)rank->cpu_us / SECOND,
                                 "memory_bytes", (json_int_t)rank->memory_bytes, "pmi", phase_of(rank)));
    }
    table_print(&table);
    return status;
}

static void print_place_json(const Place *place)
{
    AUTO_FREE char *ranks = format_ranks(place->ranks, place->n_ranks, 0);
    AUTO_FREE char *hosts = hostlist_fold((const char *const *)place->hosts, place->n_hosts);
    json_t *frames = json_array();
    for (size_t i = 0; i < place->n_frames; i++)
        json_array_append_new(frames, json_text(place->frames[i]));
    print_json(json_pack("{ss sI so so so}", "ranks", ranks, "count", (json_int_t)place->n_ranks, "hosts",
                         json_text(hosts), "where", json_text(place->where), "frames", frames));
}

static void print_place(const Place *place, bool full)
{
    AUTO_FREE char *text = place_text(place, 0), *line = printable(text);
    puts(line);
    for (size_t i = 0; full && i < place->n_frames; i++) {
        AUTO_FREE char *frame = printable(place->frames[i]);
        printf("    %s\n", frame);
    }
}

int verb_stacks(int argc, char **argv)
{
    static const struct option options[] = { { "full", no_argument, nullptr, 'F' }, { 0 } };
    const char *full = nullptr;
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, 1, options, take_value, &full);
    AUTO_MESSAGE Sight *sight = message_new(&sight__descriptor);
    int status = look_at(sight, &command, LOOK__DEPTH__STACKS);
    for (size_t i = 0; i < sight->n_places; i++) {
        if (command.json)
            print_place_json(sight->places[i]);
        else
            print_place(sight->places[i], full);
    }
    return status;
}

static void print_done(const struct command *command, const struct target *target, const char *field, const char *value)
{
    AUTO_FREE char *id = run_name(target->order.run);
    if (command->json)
        print_json(json_pack("{ss ss}", "run", id, field, value));
}

int verb_signal(int argc, char **argv)
{
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, 2, nullptr, nullptr, nullptr);
    if (!command.operand_count)
        usage_error("name a signal, as in: hydractl signal USR1 [RUN]");
    int signal = parse_signal(command.operands[0]);
    if (!signal)
        usage_error("'%s' is not a signal; give one such as USR1 first, and then the run", command.operands[0]);
    AUTO_TARGET struct target target;
    if (!find_target(&target, &command, command.operand_count > 1 ? command.operands[1] : nullptr))
        return EXIT_FAILURE;
    target.order.what_case = ORDER__WHAT_SIGNAL;
    target.order.signal = signal;
    AUTO_ANSWERS struct answers answers = send_order(&target, false);
    AUTO_FREE char *name = format_signal(signal);
    if (!answers.list[0].refusal)
        print_done(&command, &target, "signal", name);
    return finish_answers(&command, &answers);
}

static bool is_live(const struct target *target)
{
    AUTO_ANSWERS struct answers answers = list_live(&target->hosts);
    for (const struct answer *answer = answers.list; answer < answers.list + answers.count; answer++)
        for (size_t i = 0; !answer->refusal && i < answer->reply->list->n_runs; i++)
            if (answer->reply->list->runs[i]->run == target->order.run &&
                answer->reply->list->runs[i]->uid == target->order.owner)
                return true;
    return false;
}

static bool await_end(const struct target *target)
{
    uint64_t deadline = monotonic_us() + KILL_PATIENCE;
    for (uint64_t pause = 10 * MILLISECOND; is_live(target); pause += pause < LONGEST_KILL_POLL ? pause : 0) {
        if (monotonic_us() > deadline)
            return false;
        usleep(pause);
    }
    return true;
}

int verb_kill(int argc, char **argv)
{
    static const struct option options[] = { { "reason", required_argument, nullptr, 'R' }, { 0 } };
    const char *reason = "";
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, 1, options, take_value, &reason);
    if (strlen(reason) > MAX_REASON)
        usage_error("the reason is over %d bytes long; shorten it", MAX_REASON);
    AUTO_TARGET struct target target;
    if (!find_target(&target, &command, command.operand_count ? command.operands[0] : nullptr))
        return EXIT_FAILURE;
    target.order.what_case = ORDER__WHAT_KILL;
    target.order.kill = (char *)reason;
    AUTO_ANSWERS struct answers answers = send_order(&target, true);
    /* Told through one node, the run may be gone from another before that is asked. */
    bool told = false;
    for (size_t i = 0; i < answers.count; i++)
        told |= !answers.list[i].refusal;
    if (!told)
        return finish_answers(&command, &answers);
    bool ended = await_end(&target);
    print_done(&command, &target, "state", ended ? "ended" : "ending");
    if (!ended)
        complain("run " RUN_ID_FORMAT " was told to end, and has not yet; hydractl show tells what is left",
                 target.order.run);
    return ended ? EXIT_SUCCESS : EXIT_FAILURE;
}
