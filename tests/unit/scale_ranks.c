/* The simulated ranks: their puts and their ends. A report holds what the shepherd's own code would keep. */
#include "scale.h"

#include "daemon/shepherd/pmi/engine.h"
#include "daemon/shepherd/state.h"
#include "exchange.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define KEY_FORMAT "bc-%07u"
#define TAIL_SIZE 2048
#define SIGHTINGS 64

/* The value begins like the key. */
void ranks_put(const Node *node, struct buffer *puts)
{
    size_t count;
    AUTO_FREE uint32_t *ranks = node_ranks(node, &count);
    buffer_reserve(puts, count * scenario->put_size);
    for (size_t i = 0; i < count; i++, puts->size += scenario->put_size) {
        char *put = memset(puts->data + puts->size, 'f', scenario->put_size);
        int length = sprintf(put, KEY_FORMAT, ranks[i]);
        memcpy(put + length + 1, put, length);
        put[scenario->put_size - 1] = '\0';
    }
}

void ranks_check_puts(const Launch *launch, const Barrier *barrier)
{
    struct pmi_node node = { .launch = launch };
    pmi_node_init(&node, nullptr, nullptr, 0);
    uint64_t began_us = monotonic_us();
    pmi_node_release(&node, barrier->puts.data, barrier->puts.len);
    figures->store_us += monotonic_us() - began_us;
    for (uint32_t rank = 0; barrier->puts.len && rank < launch->size; rank++) {
        char key[16];
        size_t length = sprintf(key, KEY_FORMAT, rank);
        const char *value = pmi_store_get(&node.store, key);
        figures->puts_found +=
            value && strncmp(value, key, length) == 0 && length + strlen(value) + 2 == scenario->put_size;
    }
    pmi_node_clear(&node);
}

void ranks_check_layout(const Launch *whole, const Layout *layout)
{
    size_t size;
    AUTO_FREE uint32_t *hosts = layout_rank_hosts(layout, &size);
    for (uint32_t rank = 0; rank < size; rank++) {
        const Node *node = whole->nodes[hosts[rank]];
        figures->hosts_found += node_has_rank(node, rank) && strcmp(layout->hosts[hosts[rank]], node->host) == 0;
    }
}

bool node_crashes(uint32_t index)
{
    return scenario->fate == LOSE_NODES && index % 3 == 1;
}

static int status_of(const Launch *launch, uint32_t rank, size_t local)
{
    if (scenario->fate == EXIT_DIFFERENTLY)
        return rank == launch->size - 1 ? SIGFPE : W_EXITCODE(1 + local % RANKS_PER_NODE, 0);
    return scenario->fate == EXIT_ALIKE ? W_EXITCODE(3, 0) : 0;
}

static Ending *ending_new(uint32_t rank, int status)
{
    static const char tail[TAIL_SIZE] = "the input file is missing\n";
    Ending *ending = message_new(&ending__descriptor);
    ending->rank = rank;
    ending->time_us = monotonic_us();
    if (scenario->fate == LACK_PROGRAM) {
        ending->launch_failure = message_new(&launch_failure__descriptor);
        ending->launch_failure->reason = LAUNCH_FAILURE__REASON__NOT_FOUND;
        ending->launch_failure->message = xstrdup("./app does not exist");
        return ending;
    }
    ending->phase = status ? ENDING__PHASE__INITIALISED : ENDING__PHASE__FINALIZED;
    ending->process = message_new(&death__descriptor);
    ending->process->pid = 1000 + rank;
    ending->process->status_known = true;
    ending->process->wait_status = status;
    if (status)
        ending->stderr_tail = (ProtobufCBinaryData){ sizeof tail, xmemdup(tail, sizeof tail) };
    return ending;
}

static void witness(Testimony *testimony, const struct rank *rank)
{
    Sighting *sighting = message_new(&sighting__descriptor);
    sighting->process = rank_process_new(rank, (pid_t)(1000 + rank->number), "app");
    sighting->wait_status = rank->wait_status;
    APPEND(testimony->sightings, testimony->n_sightings, sighting);
}

NodeReport *ranks_report(const Launch *launch, bool stopped)
{
    NodeReport *report = node_report_new(launch->nodes[0]);
    struct shepherd shepherd = { .launch = launch, .report = report };
    report->testimony = message_new(&testimony__descriptor);
    for (size_t i = 0; i < report->n_ranks; i++) {
        struct rank rank = { .shepherd = &shepherd, .number = report->ranks[i] };
        rank.wait_status = stopped ? SIGTERM : status_of(launch, rank.number, i);
        if (stopped) {
            APPEND(report->casualties, report->n_casualties, rank.number);
        } else {
            rank.ending = ending_new(rank.number, rank.wait_status);
            report_keep_ending(&rank);
        }
        if (scenario->fate == LACK_PROGRAM)
            continue;
        if (!stopped && rank.wait_status && report->testimony->n_sightings < SIGHTINGS)
            witness(report->testimony, &rank);
        APPEND(report->wait_statuses, report->n_wait_statuses, rank.wait_status);
        APPEND(report->held_bytes, report->n_held_bytes, UINT64_C(2) << 30);
        APPEND(report->cpu_us, report->n_cpu_us, 3600 * SECOND);
    }
    return report;
}
