#include "bind.h"

#include "call.h"
#include "daemon/shepherd/diagnosis/failure.h"
#include "daemon/shepherd/state.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <string.h>
#include <unistd.h>

/* A claim only improves the choice of CPUs, so neither a slow daemon nor a stream of other runs holds this one up. */
#define CLAIM_TIMEOUT (5 * SECOND)
#define VISIBLE_GPUS "CUDA_VISIBLE_DEVICES="
#define GPU_ORDER "CUDA_DEVICE_ORDER="

struct binding {
    struct shepherd *shepherd;
    const char *socket_path;
    BindQuestion question;
    Bindings *answer;
    struct link *link;
    struct timer timeout;
    void (*done)(struct shepherd *shepherd);
};

/* A lone rank's share is all that it would have anyway. */
static bool changes_nothing(const BindRequest *request, size_t ranks)
{
    return request->method == BIND_REQUEST__METHOD__SHARES && ranks == 1 && !request->one_thread_per_core &&
           !request->n_excluded_cpus && !request->memory && !request->assigns_gpus && !request->report;
}

struct binding *binding_new(struct shepherd *shepherd, const char *socket_path)
{
    BindRequest *request = shepherd->launch->binding;
    if (!request || !shepherd->rank_count || shepherd->alarm_raised || changes_nothing(request, shepherd->rank_count))
        return nullptr;
    struct binding *binding = xcalloc(1, sizeof *binding);
    *binding = (struct binding){ .shepherd = shepherd, .socket_path = socket_path, .question = BIND_QUESTION__INIT };
    binding->question.request = request;
    binding->question.rank_count = shepherd->rank_count;
    const Bindings *answer = binding->answer = bindings_ask(&binding->question);
    if (!*answer->problem)
        return binding;
    rank_fail_launch(shepherd->ranks, launch_failure_new(REASON(BINDING), answer->remedy, "%s", answer->problem));
    return nullptr;
}

static void send_claim(struct binding *binding)
{
    bool listed[MAX_CPUS] = { false };
    AUTO_FREE uint32_t *cpus = nullptr;
    Claim claim = CLAIM__INIT;
    for (size_t i = 0; i < binding->answer->n_ranks; i++) {
        const RankBinding *rank = binding->answer->ranks[i];
        for (size_t k = 0; rank->bound && k < rank->n_cpus; k++) {
            if (!listed[rank->cpus[k]])
                APPEND(cpus, claim.n_cpus, rank->cpus[k]);
            listed[rank->cpus[k]] = true;
        }
    }
    claim.run = binding->shepherd->launch->run;
    claim.node = binding->shepherd->node->index;
    claim.cpus = cpus;
    claim.seen = binding->question.load;
    link_send(binding->link, REQUEST(CLAIM, claim, &claim));
}

static void end_claiming(void *context)
{
    struct binding *binding = context;
    timer_stop(&binding->timeout);
    link_free(binding->link);
    binding->link = nullptr;
    binding->done(binding->shepherd);
}

/* Of runs that race for the same CPUs, one wins each round. */
static void on_reply(void *context, void *message)
{
    struct binding *binding = context;
    const Reply *reply = message;
    if (reply->body_case != REPLY__BODY_CPU_LOAD) {
        end_claiming(binding);
        return;
    }
    message_free(binding->question.load);
    binding->question.load = message_copy(reply->cpu_load);
    AUTO_MESSAGE Bindings *answer = bindings_ask(&binding->question);
    if (!*answer->problem)
        SWAP(binding->answer, answer);
    send_claim(binding);
}

static void on_closed(void *context, int)
{
    end_claiming(context);
}

void binding_claim(struct shepherd *shepherd, void (*done)(struct shepherd *shepherd))
{
    static const struct link_reader reader = { &reply__descriptor, REPLY_MAX_FRAME, on_reply, nullptr, on_closed };
    struct binding *binding = shepherd->binding;
    int fd = binding && binding->socket_path && binding->question.request->method ? daemon_connect(binding->socket_path)
                                                                                  : -1;
    if (fd < 0) {
        done(shepherd);
        return;
    }
    binding->done = done;
    binding->link = link_new(shepherd->loop, fd, &reader, binding);
    timer_start(&binding->timeout, shepherd->loop, CLAIM_TIMEOUT, end_claiming, binding);
    send_claim(binding);
}

/* The numbers in a list that the job came with keep their meaning. Those that we make up count in PCI order. */
static bool sets_gpu_order(const BindRequest *request)
{
    return request->gpus_per_rank && !request->gpus_limited;
}

bool binding_owns_variable(const BindRequest *request, const char *assignment)
{
    return request && ((request->assigns_gpus && strncmp(assignment, VISIBLE_GPUS, strlen(VISIBLE_GPUS)) == 0) ||
                       (sets_gpu_order(request) && strncmp(assignment, GPU_ORDER, strlen(GPU_ORDER)) == 0));
}

static void fill_confinement(struct confinement *confinement, const BindRequest *request, const RankBinding *rank)
{
    const size_t word_bits = 8 * sizeof *confinement->numa_nodes;
    *confinement = (struct confinement){ .sets_cpus = rank->bound };
    for (size_t i = 0; i < rank->n_cpus; i++)
        CPU_SET_S(rank->cpus[i], sizeof confinement->cpus, confinement->cpus);
    confinement->memory_policy = request->memory == BIND_REQUEST__MEMORY__FIRST_TOUCH  ? MPOL_LOCAL
                                 : request->memory == BIND_REQUEST__MEMORY__BIND       ? MPOL_BIND
                                 : request->memory == BIND_REQUEST__MEMORY__INTERLEAVE ? MPOL_INTERLEAVE
                                                                                       : 0;
    for (size_t i = 0; i < rank->n_numa_nodes && confinement->memory_policy != MPOL_LOCAL; i++)
        if (rank->numa_nodes[i] < MAX_NUMA_NODES)
            confinement->numa_nodes[rank->numa_nodes[i] / word_bits] |= 1UL << rank->numa_nodes[i] % word_bits;
}

void binding_prepare(const struct binding *binding, size_t local, struct confinement *confinement,
                     struct buffer *variables)
{
    if (!binding)
        return;
    const BindRequest *request = binding->question.request;
    const RankBinding *rank = binding->answer->ranks[local];
    fill_confinement(confinement, request, rank);
    if (request->assigns_gpus) {
        buffer_append(variables, VISIBLE_GPUS, strlen(VISIBLE_GPUS));
        buffer_append(variables, rank->gpus, strlen(rank->gpus) + 1);
    }
    if (sets_gpu_order(request))
        buffer_append(variables, GPU_ORDER "PCI_BUS_ID", sizeof GPU_ORDER "PCI_BUS_ID");
    if (request->report) {
        struct shepherd *shepherd = binding->shepherd;
        AUTO_FREE char *text = binding_describe(request, rank);
        AUTO_FREE char *line =
            xasprintf("rank %u on %s: %s", shepherd->ranks[local].number, shepherd->node->host, text);
        send_up(shepherd, UP(BINDING, binding, line));
    }
}

const char *confine(const struct confinement *confinement)
{
    if (confinement->sets_cpus && sched_setaffinity(0, sizeof confinement->cpus, confinement->cpus) < 0)
        return "bind it to its CPUs";
    /* The kernel reads one bit fewer than it is told. Without NUMA support, all memory is one node's. */
    if (confinement->memory_policy &&
        syscall(SYS_set_mempolicy, confinement->memory_policy, confinement->numa_nodes, MAX_NUMA_NODES + 1) < 0 &&
        errno != ENOSYS)
        return "set its memory policy for -membind";
    return nullptr;
}
