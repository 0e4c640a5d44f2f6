/* A spawned group is one more tree of shepherds in the run. Its ranks and nodes are numbered on from the last. */
#include "cli/hydrun/plan/spawn.h"

#include "cli/hydrun/crowd.h"
#include "service.h"
#include "verdict.h"

#include <stdlib.h>
#include <sys/wait.h>

static void on_ready(struct group *group)
{
    const struct run *run = group->run;
    /* Its shepherds may have missed a signal or a census while they were being started. */
    for (size_t i = 0; i < group->node_count; i++)
        group->nodes[i].owes_census = false;
    if (run->failed || run->ending_signal) {
        tree_broadcast(group->tree, DOWN(STOP, stop, &nothing));
        if (!run->failed)
            refuse_asker(&group->spawner);
        return;
    }
    tree_broadcast(group->tree, DOWN(GO, go, &nothing));
    Answer answer = ANSWER__INIT;
    Layout *layout = group->spawner.pmix ? group_layout(group) : nullptr;
    answer.number = group->launch->group;
    answer.layouts = &layout;
    answer.n_layouts = layout != nullptr;
    answer_asker(&group->spawner, &answer);
    /* To meet the spawner is a spawned rank's first barrier. */
    stall_note_waiting(group->nodes, 1);
}

static void on_message(void *context, Up *up)
{
    struct group *group = context;
    if (up->body_case == UP__BODY_READY) {
        on_ready(group);
    } else if (up->body_case == UP__BODY_BARRIER) {
        crowd_release_barrier(group->run, group->tree, up->barrier);
    } else if (up->body_case == UP__BODY_DRAINED) {
        group->drained = true;
        group->run->undrained_spawns--;
        conclude_if_over(group->run);
    } else {
        run_tree_events.message(group->run, up);
    }
}

static void on_output(void *context, struct branch *branch, const struct bulk *bulk)
{
    run_tree_events.output(((struct group *)context)->run, branch, bulk);
}

static void dismiss_if_successful(struct group *group)
{
    Findings findings = FINDINGS__INIT;
    findings.run = group->launch->run;
    findings.size = group->launch->size;
    findings.first_host = group->launch->first_host;
    AUTO_FREE NodeReport **reports = findings.nodes = (NodeReport **)xcalloc(group->node_count, sizeof(NodeReport *));
    for (; findings.n_nodes < group->node_count; findings.n_nodes++)
        if (!(reports[findings.n_nodes] = group->nodes[findings.n_nodes].report))
            return;
    AUTO_MESSAGE Verdict *verdict = judge(&findings);
    group->dismissed = verdict->cause->kind == CAUSE__KIND__SUCCESS;
    if (group->dismissed) {
        tree_broadcast(group->tree, DOWN(VERDICT, verdict, verdict));
        tree_close(group->tree);
    }
}

/* Shepherds wait for the run's verdict, so those of a program that spawns again and again would pile up. */
static void dismiss_earlier_groups(const struct service *service)
{
    for (size_t i = 1; i < service->group_count; i++) {
        struct group *group = service->groups[i];
        if (group->drained && !group->dismissed)
            dismiss_if_successful(group);
        for (struct node *node = group->nodes; group->dismissed && node < group->nodes + group->node_count; node++)
            if (node->forked_pid && waitpid(node->forked_pid, nullptr, WNOHANG) > 0)
                node->forked_pid = 0;
    }
}

/* launch->nodes[0] stays this node as the tree's root, and has a shepherd only if it has ranks. */
static void add_nodes(struct group *group, Launch *launch)
{
    struct run *run = group->run;
    group->nodes = run->nodes + run->node_count;
    Node **nodes = nullptr;
    size_t count = 0;
    APPEND(nodes, count, run->nodes[0].plan);
    for (size_t i = !launch->nodes[0]->n_ranks; i < launch->n_nodes; i++) {
        Node *node = launch->nodes[i];
        node->index = run->node_count;
        for (size_t k = 0; k < node->n_ranks; k++)
            node->ranks[k]->first += launch->first_rank;
        APPEND(nodes, count, node);
        run->nodes[run->node_count++] = (struct node){
            .run = run, .plan = node, .group = launch->group, .forked = i == 0 || run->plan.launcher == LAUNCHER_FORK
        };
    }
    free((void *)launch->nodes);
    launch->nodes = nodes;
    launch->n_nodes = count;
    group->node_count = count - 1;
    run->awaited += group->node_count;
}

static void record(struct run *run, const Launch *launch, uint32_t spawner)
{
    SpawnedGroup *spawned = message_new(&spawned_group__descriptor);
    spawned->first_rank = launch->first_rank;
    spawned->size = launch->size;
    spawned->spawner = spawner;
    spawned->program = (char *)launch->apps[0]->arguments.data;
    APPEND(run->findings.spawned, run->findings.n_spawned, spawned);
    run->findings.size += launch->size;
}

static void start_group(struct service *service, const struct asker *asker, const Spawn *spawn, Launch *launch)
{
    static const struct tree_events events = { on_message, on_output };
    struct run *run = service->run;
    launch->group = service->group_count;
    launch->first_rank = run->findings.size;
    struct group *group = xcalloc(1, sizeof *group);
    *group = (struct group){ .run = run, .launch = launch, .spawner = *asker, .spawner_rank = spawn->rank };
    APPEND(service->groups, service->group_count, group);
    add_nodes(group, launch);
    run->undrained_spawns++;
    group->tree = tree_new(run->loop, launch, nullptr, &events, group);
    tree_graft(run->tree, group->tree);
    for (struct node *node = group->nodes; node < group->nodes + group->node_count && node->forked; node++)
        forks_add(node, launch);
    run_launch_nodes(run, group->tree, launch->nodes + 1, group->node_count);
}

void spawn_group(struct service *service, const struct asker *asker, const Spawn *spawn)
{
    struct run *run = service->run;
    if (run->failed)
        return;
    dismiss_earlier_groups(service);
    const Launch *parent = service->groups[asker->node->group]->launch;
    uint32_t spawner = parent->first_rank + spawn->rank;
    Launch launch = LAUNCH__INIT;
    AUTO_FREE char *refusal = run->ending_signal ? xstrdup("the run has been asked to end")
                                                 : plan_spawn(&run->plan, parent, spawn, run->findings.size, &launch);
    if (!refusal && run->node_count + launch.n_nodes > run->plan.launch.n_nodes + MAX_SPAWNED_NODES) {
        refusal =
            xasprintf("a run's spawns may start %d shepherds in all; spawn more ranks at a time", MAX_SPAWNED_NODES);
        plan_discard_spawn(&launch);
    }
    if (refusal) {
        AUTO_FREE char *notice = xasprintf("rank %u on %s cannot spawn: %s", spawner, asker->node->plan->host, refusal);
        crowd_pass_on_notice(run, notice);
        refuse_asker(asker);
        return;
    }
    Launch *kept = xmemdup(&launch, sizeof launch);
    start_group(service, asker, spawn, kept);
    record(run, kept, spawner);
}
