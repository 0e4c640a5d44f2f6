/* hydractl events: what has happened lately, and with --follow what happens from now on. */
#include "fold.h"
#include "hydractl.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Longer than hydrad holds a request. */
#define FOLLOW_TIMEOUT (30 * SECOND)
#define RETRY_INTERVAL SECOND

struct sighted {
    const char *host;
    const Event *event;
};

struct source {
    struct loop *loop;
    const Network *network;
    const struct command *command;
    const char *host;
    uint64_t after_us;
    bool away;
    struct timer retry;
};

static void print_event(const char *host, const Event *event, bool json)
{
    AUTO_FREE char *run = event->run ? run_name(event->run) : xstrdup("-"), *moment = format_moment(event->time_us);
    const char *user = event->has_uid ? user_name(event->uid) : "-";
    if (json) {
        json_t *object = json_pack("{sf so so so}", "time", (double)event->time_us / SECOND, "host", json_text(host),
                                   "event", json_text(event->kind), "text", json_text(event->text));
        if (event->run)
            json_object_set_new(object, "run", json_string(run));
        if (event->has_uid)
            json_object_set_new(object, "user", json_text(user));
        print_json(object);
        return;
    }
    AUTO_FREE char *text =
        xasprintf("%s  %s  %-9s  %-16s  %-8s  %s", moment, host, event->kind, run, user, event->text);
    AUTO_FREE char *line = printable(text);
    puts(line);
}

static int compare_times(const void *a, const void *b)
{
    uint64_t left = ((const struct sighted *)a)->event->time_us, right = ((const struct sighted *)b)->event->time_us;
    return (left > right) - (left < right);
}

/* Each of a run's nodes has the same words for its end, and each drained node the same reason. */
static void print_past(const struct answers *answers, bool json)
{
    AUTO_FREE struct sighted *all = nullptr;
    size_t count = 0;
    for (const struct answer *answer = answers->list; answer < answers->list + answers->count; answer++)
        for (size_t i = 0; !answer->refusal && i < answer->reply->events->n_events; i++)
            APPEND(all, count, ((struct sighted){ answer->host, answer->reply->events->events[i] }));
    if (count)
        qsort(all, count, sizeof *all, compare_times);
    for (size_t first = 0, alike; first < count; first += alike) {
        AUTO_FOLD struct fold hosts = {};
        const Event *event = all[first].event;
        fold_add(&hosts, "", all[first].host);
        for (alike = 1; !json && first + alike < count; alike++) {
            const Event *next = all[first + alike].event;
            if (next->run != event->run || next->uid != event->uid || strcmp(next->kind, event->kind) != 0 ||
                strcmp(next->text, event->text) != 0 || fold_add(&hosts, "", all[first + alike].host)->count > 1)
                break;
        }
        AUTO_FREE const char **names = xcalloc(alike, sizeof *names);
        for (size_t i = 0; i < alike; i++)
            names[i] = all[first + i].host;
        AUTO_FREE char *folded = hostlist_fold(names, alike);
        print_event(folded, event, json);
    }
}

static void ask_source(void *context);

static void on_events(void *context, const Reply *reply)
{
    struct source *source = context;
    if (reply->body_case != REPLY__BODY_EVENTS) {
        if (!source->away)
            complain("%s: %s; still trying", source->host,
                     reply->body_case == REPLY__BODY_REFUSAL ? reply->refusal->message : "its answer makes no sense");
        source->away = true;
        timer_start(&source->retry, source->loop, RETRY_INTERVAL, ask_source, source);
        return;
    }
    const Events *events = reply->events;
    if (source->away)
        complain("%s answers again", source->host);
    if (events->missed)
        complain("%s: some events came too fast, and were missed", source->host);
    source->away = false;
    source->after_us = events->latest_us;
    for (size_t i = 0; i < events->n_events; i++)
        print_event(source->host, events->events[i], source->command->json);
    if (fflush(stdout) != 0)
        loop_exit(source->loop);
    timer_start(&source->retry, source->loop, 0, ask_source, source);
}

static void ask_source(void *context)
{
    struct source *source = context;
    EventsRequest request = EVENTS_REQUEST__INIT;
    request.after_us = source->after_us;
    request.wait = !source->away;
    call_start(source->loop, source->network, source->command->hosts.count ? source->host : nullptr,
               REQUEST(EVENTS, events, &request), FOLLOW_TIMEOUT, on_events, source);
}

/* Until it is interrupted, or its output fails. */
static void follow(const struct command *command, const struct answers *past)
{
    struct loop *loop;
    Network network;
    network_from_environment(&network);
    loop = loop_new();
    AUTO_FREE struct source *sources = xcalloc(past->count, sizeof *sources);
    for (size_t i = 0; i < past->count; i++) {
        const struct answer *answer = &past->list[i];
        sources[i] = (struct source){ loop, &network, command, answer->host, .away = answer->refusal };
        sources[i].after_us = answer->refusal ? 0 : answer->reply->events->latest_us;
        ask_source(&sources[i]);
    }
    loop_run(loop);
}

int verb_events(int argc, char **argv)
{
    static const struct option options[] = { { "follow", no_argument, nullptr, 'F' }, { 0 } };
    const char *follows = nullptr;
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, 0, options, take_value, &follows);
    AUTO_ANSWERS struct answers answers =
        ask(&command.hosts, REQUEST(EVENTS, events, &(EventsRequest)EVENTS_REQUEST__INIT), REPLY__BODY_EVENTS);
    print_past(&answers, command.json);
    int status = finish_answers(&command, &answers);
    if (follows)
        follow(&command, &answers);
    return status;
}
