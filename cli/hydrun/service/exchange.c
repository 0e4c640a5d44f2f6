/* PMIx's data between chosen ranks: gathered from all of a set, or fetched from one. hydrun does not look into it. */
#include "service.h"

#include "cli/hydrun/crowd.h"
#include "exchange.h"

#include <stdlib.h>
#include <string.h>

struct gathering {
    TAILQ_ENTRY(gathering) entry;
    struct buffer identity, data;
    struct asker *askers;
    size_t asker_count, node_count;
    Layout **layouts;
    size_t layout_count;
    bool too_large, timed_out;
    struct timer timeout;
};

struct fetch {
    TAILQ_ENTRY(fetch) entry;
    struct asker asker;
    const struct node *owner;
    uint64_t ticket;
};

static struct group *group_of(const struct service *service, const Member *member)
{
    struct group *group = member->group < service->group_count ? service->groups[member->group] : nullptr;
    return group && member->rank < (int64_t)group->launch->size ? group : nullptr;
}

static struct node *node_of(struct group *group, uint32_t rank)
{
    group->rank_hosts = group->rank_hosts ?: layout_rank_hosts(group_layout(group), &(size_t){});
    return &group->nodes[group->rank_hosts[rank]];
}

static int compare_members(const void *a, const void *b)
{
    return memcmp(a, b, 2 * sizeof(uint32_t));
}

/* Nodes may list the members in different orders. */
static struct buffer identify(const Gather *gather)
{
    struct buffer identity = {};
    for (size_t i = 0; i < gather->n_members; i++) {
        const uint32_t member[] = { gather->members[i]->group, gather->members[i]->rank };
        buffer_append(&identity, member, sizeof member);
    }
    qsort(identity.data, gather->n_members, 2 * sizeof(uint32_t), compare_members);
    buffer_append(&identity, gather->name, strlen(gather->name));
    return identity;
}

static void count_members(struct gathering *gathering, const struct service *service, const Gather *gather)
{
    const struct run *run = service->run;
    AUTO_FREE bool *counted = xcalloc(run->node_count, sizeof *counted);
    AUTO_FREE bool *described = xcalloc(service->group_count, sizeof *described);
    for (size_t i = 0; i < gather->n_members; i++) {
        const Member *member = gather->members[i];
        struct group *group = group_of(service, member);
        struct node *node = member->rank < 0 ? group->nodes : node_of(group, member->rank);
        for (const struct node *end = node + (member->rank < 0 ? group->node_count : 1); node < end; node++) {
            gathering->node_count += node->plan->n_ranks && !counted[node - run->nodes];
            counted[node - run->nodes] = true;
        }
        if (!described[member->group])
            APPEND(gathering->layouts, gathering->layout_count, group_layout(group));
        described[member->group] = true;
    }
}

static bool has_joined(const struct gathering *gathering, const struct node *node)
{
    for (size_t i = 0; i < gathering->asker_count; i++)
        if (gathering->askers[i].node == node)
            return true;
    return false;
}

static struct gathering *gathering_for(struct service *service, const struct node *node, const Gather *gather)
{
    struct buffer identity = identify(gather);
    struct gathering *gathering;
    TAILQ_FOREACH (gathering, &service->gatherings, entry) {
        if (gathering->identity.size == identity.size &&
            memcmp(gathering->identity.data, identity.data, identity.size) == 0 && !has_joined(gathering, node)) {
            buffer_free(&identity);
            return gathering;
        }
    }
    gathering = xcalloc(1, sizeof *gathering);
    gathering->identity = identity;
    count_members(gathering, service, gather);
    TAILQ_INSERT_TAIL(&service->gatherings, gathering, entry);
    return gathering;
}

static void end_gathering(struct service *service, struct gathering *gathering)
{
    Answer answer = ANSWER__INIT;
    answer.timed_out = gathering->timed_out;
    answer.failed = gathering->too_large || gathering->timed_out;
    answer.data = (ProtobufCBinaryData){ answer.failed ? 0 : gathering->data.size, gathering->data.data };
    answer.number = ++service->gathering_count;
    answer.layouts = gathering->layouts;
    answer.n_layouts = gathering->layout_count > 1 ? gathering->layout_count : 0; /* each knows its own */
    answer_askers(gathering->askers, gathering->asker_count, &answer);
    TAILQ_REMOVE(&service->gatherings, gathering, entry);
    timer_stop(&gathering->timeout);
    service->gathered_bytes -= gathering->data.size;
    buffer_free(&gathering->identity);
    buffer_free(&gathering->data);
    free(gathering->askers);
    free((void *)gathering->layouts);
    free(gathering);
}

static void on_gathering_timeout(void *context)
{
    struct gathering *gathering = context;
    gathering->timed_out = true;
    end_gathering(gathering->askers[0].node->run->service, gathering);
}

static void add_data(struct service *service, struct gathering *gathering, ProtobufCBinaryData data)
{
    if (gathering->too_large)
        return;
    gathering->too_large = service->gathered_bytes + data.len > BARRIER_LIMIT;
    if (gathering->too_large) {
        AUTO_FREE char *notice = xasprintf(
            "a PMIx fence fails: those under way have reached their limit of %zu MiB; put less", BARRIER_LIMIT >> 20);
        crowd_pass_on_notice(service->run, notice);
        return;
    }
    buffer_append(&gathering->data, data.data, data.len);
    service->gathered_bytes += data.len;
}

void exchange_gather(struct service *service, const struct asker *asker, const Gather *gather)
{
    bool valid = gather->n_members;
    for (size_t i = 0; i < gather->n_members; i++)
        valid &= group_of(service, gather->members[i]) != nullptr;
    if (!valid) {
        refuse_asker(asker);
        return;
    }
    struct gathering *gathering = gathering_for(service, asker->node, gather);
    APPEND(gathering->askers, gathering->asker_count, *asker);
    add_data(service, gathering, gather->data);
    if (gathering->asker_count == gathering->node_count)
        end_gathering(service, gathering);
    else if (gather->timeout_s && !timer_running(&gathering->timeout))
        timer_start(&gathering->timeout, service->run->loop, gather->timeout_s * SECOND, on_gathering_timeout,
                    gathering);
}

/* Every node will want its own group's, so that goes to all of them once. */
static void send_layout(struct group *group, const struct asker *asker)
{
    Layout *layout = group_layout(group);
    Answer answer = ANSWER__INIT, common = ANSWER__INIT;
    common.own_layout = layout;
    answer.with_own_layout = asker->node->group == layout->group;
    answer.layouts = &layout;
    answer.n_layouts = !answer.with_own_layout;
    if (answer.with_own_layout && !group->knows_layout)
        tree_broadcast(group->tree, DOWN(ANSWER, answer, &common));
    group->knows_layout |= answer.with_own_layout;
    answer_asker(asker, &answer);
}

void exchange_fetch(struct service *service, const struct asker *asker, const Member *member)
{
    struct group *group = group_of(service, member);
    Answer answer = ANSWER__INIT;
    if (group && member->rank < 0) {
        send_layout(group, asker);
        return;
    }
    struct node *owner = group ? node_of(group, member->rank) : nullptr;
    if (!owner || owner->report) {
        refuse_asker(asker);
        return;
    }
    struct fetch *fetch = xcalloc(1, sizeof *fetch);
    *fetch = (struct fetch){ .asker = *asker, .owner = owner, .ticket = ++service->fetch_count };
    TAILQ_INSERT_TAIL(&service->fetches, fetch, entry);
    answer.wanted = (Member *)member;
    answer_asker(&(struct asker){ owner, fetch->ticket, true }, &answer);
}

static void end_fetch(struct service *service, struct fetch *fetch)
{
    TAILQ_REMOVE(&service->fetches, fetch, entry);
    free(fetch);
}

void exchange_supply(struct service *service, const Answer *supply)
{
    struct fetch *fetch;
    TAILQ_FOREACH (fetch, &service->fetches, entry) {
        if (fetch->ticket == supply->ticket) {
            answer_asker(&fetch->asker, supply);
            end_fetch(service, fetch);
            return;
        }
    }
}

void exchange_forget_node(struct service *service, const struct node *node)
{
    for (struct fetch *fetch = TAILQ_FIRST(&service->fetches), *next; fetch; fetch = next) {
        next = TAILQ_NEXT(fetch, entry);
        if (fetch->owner == node) {
            refuse_asker(&fetch->asker);
            end_fetch(service, fetch);
        }
    }
}
