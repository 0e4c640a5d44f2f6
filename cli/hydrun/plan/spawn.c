#include "spawn.h"

#include "input.h"
#include "slots.h"

#include <envz.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

uint32_t plan_slot_count(const struct plan *plan)
{
    uint64_t count = 0;
    for (size_t i = 0; i < plan->slots->stop_count; i++)
        count += plan->slots->stops[i].slots;
    return MIN(count, INT32_MAX);
}

/* The run's slots from the first free one on, as a host list: one lap, or as many as are wanted. */
static char *next_slots(const struct plan *plan, uint64_t taken, uint64_t wanted)
{
    const struct ring *ring = plan->slots;
    uint64_t lap = MAX(plan_slot_count(plan), 1);
    struct buffer list = {};
    taken %= lap;
    wanted = MIN(wanted, lap);
    for (size_t i = 0; wanted; i = (i + 1) % ring->stop_count) {
        uint64_t skipped = MIN(taken, ring->stops[i].slots);
        uint64_t slots = MIN(ring->stops[i].slots - skipped, wanted);
        taken -= skipped;
        wanted -= slots;
        AUTO_FREE char *entry = xasprintf("%s:%ju,", ring->stops[i].host->name, (uintmax_t)slots);
        if (slots)
            buffer_append(&list, entry, strlen(entry) + !wanted);
    }
    list.data[list.size - 2] = '\0';
    return (char *)list.data;
}

static bool is_block(ProtobufCBinaryData block)
{
    return !block.len || !block.data[block.len - 1];
}

static const char *info(const SpawnPart *part, const char *name)
{
    return envz_get((const char *)part->info.data, part->info.len, name);
}

static char *path_from(const App *spawner, const char *path)
{
    return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", spawner->directory, path);
}

static struct host_source hosts_of(const SpawnPart *part, const App *spawner)
{
    const char *list = info(part, "host") ?: info(part, "hosts"), *file = info(part, "hostfile");
    if (list)
        return (struct host_source){ FORM_LIST, xstrdup(list) };
    return file ? (struct host_source){ FORM_FILE, path_from(spawner, file) } : (struct host_source){};
}

static App *app_new(const SpawnPart *part, const App *spawner)
{
    App *app = message_new(&app__descriptor);
    const char *directory = info(part, "wdir"), *path = info(part, "path");
    app->rank_count = part->rank_count;
    app->arguments = (ProtobufCBinaryData){ part->arguments.len, xmemdup(part->arguments.data, part->arguments.len) };
    app->directory = directory ? path_from(spawner, directory) : xstrdup(spawner->directory);
    app->search_path = path ? path_from(spawner, path) : xstrdup(spawner->search_path);
    app->own_environment = spawner->own_environment;
    app->environment = overlay_settings(spawner->environment, part->environment);
    return app;
}

static const App *app_of(const Launch *launch, uint32_t rank)
{
    size_t i = 0;
    for (; i + 1 < launch->n_apps && rank >= launch->apps[i]->rank_count; i++)
        rank -= launch->apps[i]->rank_count;
    return launch->apps[i];
}

/* It has the run's settings, but no claim on stdin or on the terminal. */
static void inherit(Launch *launch, const Launch *first)
{
    *launch = *first;
    launch->size = launch->n_nodes = launch->n_apps = 0;
    launch->nodes = nullptr;
    launch->apps = nullptr;
    launch->pmi_mapping = nullptr;
    launch->first_puts = (ProtobufCBinaryData){};
    launch->go = launch->raw_output = launch->stdin_inherited = false;
    launch->stdin_mode = LAUNCH__STDIN__NO_RANK;
    launch->terminal = message_copy(first->terminal);
    if (launch->terminal)
        launch->terminal->shared = launch->terminal->shares_stderr = false;
}

struct order {
    const struct plan *plan;
    const App *spawner;
    const Spawn *spawn;
    uint32_t placed;
    struct plan made;
    struct request request;
};

static void make_plan(void *context)
{
    struct order *order = context;
    const Spawn *spawn = order->spawn;
    const Launch *first = &order->plan->launch;
    Launch *launch = &order->made.launch;
    uint64_t size = 0;
    for (size_t i = 0; i < spawn->n_parts; i++) {
        const SpawnPart *part = spawn->parts[i];
        if (!part->rank_count || !part->arguments.len || !is_block(part->arguments) || !is_block(part->info) ||
            !is_block(part->environment))
            refuse("each program needs a name and at least one rank");
        size += part->rank_count;
    }
    if (!size || order->placed + size > MAX_RANKS)
        refuse("it must start at least one rank, and the run at most %d in all", MAX_RANKS);

    inherit(launch, first);
    struct request *request = &order->request;
    *request = (struct request){ .plan = &order->made, .dialect = DIALECT_MPICH, .own_name = first->nodes[0]->host };
    request->run.hosts = (struct host_source){ FORM_LIST, next_slots(order->plan, order->placed, size) };
    for (size_t i = 0; i < spawn->n_parts; i++) {
        struct part part = { .scope.hosts = hosts_of(spawn->parts[i], order->spawner),
                             .rank_count = spawn->parts[i]->rank_count };
        APPEND(request->parts, request->part_count, part);
        App *app = app_new(spawn->parts[i], order->spawner);
        APPEND(launch->apps, launch->n_apps, app);
        count_bytes(request,
                    app->arguments.len + app->environment.len + strlen(app->directory) + strlen(app->search_path));
    }
    place_ranks(request);
    launch->nodes[0]->host = first->nodes[0]->host;
    if (spawn->puts.len)
        launch->first_puts = (ProtobufCBinaryData){ spawn->puts.len, xmemdup(spawn->puts.data, spawn->puts.len) };
}

static void request_free(struct request *request)
{
    hosts_free(request->hosts);
    free((void *)request->run.hosts.text);
    for (size_t i = 0; i < request->part_count; i++)
        free((void *)request->parts[i].scope.hosts.text);
    free(request->parts);
}

void plan_discard_spawn(Launch *launch)
{
    for (size_t i = 0; i < launch->n_nodes; i++)
        message_free(launch->nodes[i]);
    for (size_t i = 0; i < launch->n_apps; i++)
        message_free(launch->apps[i]);
    free((void *)launch->nodes);
    free((void *)launch->apps);
    message_free(launch->terminal);
    free(launch->pmi_mapping);
    free(launch->first_puts.data);
}

char *plan_spawn(const struct plan *plan, const Launch *parent, const Spawn *spawn, uint32_t placed, Launch *launch)
{
    struct order order = { plan, app_of(parent, spawn->rank), spawn, placed, .made.launcher = plan->launcher };
    char *refusal = catch_refusal(make_plan, &order);
    *launch = order.made.launch;
    for (size_t i = 0; i < launch->n_nodes; i++)
        launch->nodes[i]->host = xstrdup(launch->nodes[i]->host);
    request_free(&order.request);
    if (refusal)
        plan_discard_spawn(launch);
    return refusal;
}
