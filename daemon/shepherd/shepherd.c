/* The link to the parent, and the course of the run on this node: prepare, go, report, farewell. */
#include "shepherd.h"

#include "binding/bind.h"
#include "call.h"
#include "enrolment.h"
#include "input.h"
#include "output.h"
#include "proxy/proxy.h"
#include "state.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define KEPT_MEMORY (16 << 20)

void send_up(struct shepherd *shepherd, Up *up)
{
    if (!up->clock_us) {
        up->node = shepherd->node->index;
        up->clock_us = monotonic_us();
    }
    if (shepherd->parent)
        link_send(shepherd->parent, up);
}

void send_notice(struct shepherd *shepherd, const char *format, ...)
{
    char notice[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(notice, sizeof notice, format, arguments);
    va_end(arguments);
    send_up(shepherd, UP(NOTICE, notice, notice));
}

static void leave(struct shepherd *shepherd)
{
    tree_close(shepherd->tree);
    enrolment_leave(shepherd->enrolment, shepherd->verdict);
    loop_exit(shepherd->loop);
}

static void on_output_drained(void *context)
{
    struct shepherd *shepherd = context;
    tree_contribute(shepherd->tree, UP(DRAINED, drained, &nothing));
}

static void on_testimony(void *context, const Testimony *testimony)
{
    struct shepherd *shepherd = context;
    shepherd->report->testimony = message_copy(testimony);
    shepherd->stage = STAGE_REPORTED;
    link_cork(shepherd->parent, true);
    send_up(shepherd, UP(REPORT, report, shepherd->report));
    enrolment_finished(shepherd->enrolment, shepherd->report, shepherd->launch->keep_leftovers && !shepherd->stopping);
    custody_release();
    if (shepherd->parent)
        output_drain(shepherd->output, on_output_drained);
    else
        leave(shepherd);
    link_cork(shepherd->parent, false);
}

void shepherd_finish(struct shepherd *shepherd)
{
    shepherd->stage = STAGE_TESTIFYING;
    timer_stop(&shepherd->grace);
    timer_stop(&shepherd->barrier_wait);
    input_finish(shepherd->input);
    report_complete(shepherd);
    if (shepherd->stopping || !report_all_well(shepherd))
        remove_abandoned_shared_memory(shepherd->started_us);
    enrolment_testify(shepherd->enrolment, on_testimony, shepherd);
}

static void become_orphan(struct shepherd *shepherd, const Orphaning *orphaning)
{
    shepherd->report->orphaning = message_copy(orphaning);
    liveness_stop(&shepherd->parent_liveness);
    link_free(shepherd->parent);
    shepherd->parent = nullptr;
    tree_broadcast(shepherd->tree, DOWN(ORPHANING, orphaning, shepherd->report->orphaning));
    tree_close(shepherd->tree);
    output_discard(shepherd->output);
    if (shepherd->stage == STAGE_REPORTED) {
        enrolment_finished(shepherd->enrolment, shepherd->report, shepherd->launch->keep_leftovers);
        leave(shepherd);
    } else {
        ranks_stop(shepherd, shepherd->launch->grace_us);
    }
}

static void lose_parent(struct shepherd *shepherd, bool unreachable)
{
    Orphaning orphaning = ORPHANING__INIT;
    orphaning.parent_host = shepherd->launch->parent_host;
    orphaning.launcher_pid = shepherd->launch->launcher_pid;
    orphaning.unreachable = unreachable;
    become_orphan(shepherd, &orphaning);
}

static void on_parent_closed(void *context, int)
{
    struct shepherd *shepherd = context;
    lose_parent(shepherd, shepherd->parent_liveness.silent_us > 0);
}

static void on_parent_silence(void *context, enum silence silence)
{
    if (silence == SILENCE_TOO_LONG)
        lose_parent(context, true);
}

static void on_down(void *context, void *message)
{
    struct shepherd *shepherd = context;
    const Down *down = message;
    if (down->body_case != DOWN__BODY_OUTPUT_TAKEN && down->body_case != DOWN__BODY_ORPHANING)
        tree_broadcast(shepherd->tree, down);

    switch (down->body_case) {
    case DOWN__BODY_GO:
        ranks_start(shepherd);
        break;
    case DOWN__BODY_STOP:
        ranks_stop(shepherd, shepherd->launch->grace_us);
        break;
    case DOWN__BODY_SIGNAL:
        ranks_forward_signal(shepherd, (int)down->signal->value);
        break;
    case DOWN__BODY_BARRIER:
        wireup_release(shepherd, down->barrier);
        break;
    case DOWN__BODY_ANSWER:
        wireup_answer(shepherd, down->answer);
        break;
    case DOWN__BODY_OUTPUT_TAKEN:
        output_taken(shepherd->output, down->output_taken->value);
        break;
    case DOWN__BODY_STDIN_CLOSED:
        input_close(shepherd->input);
        break;
    case DOWN__BODY_CENSUS:
        census_take(shepherd);
        break;
    case DOWN__BODY_CARRY_ON:
        proxy_carry_on(shepherd);
        break;
    case DOWN__BODY_FALLBACK:
        enrolment_tell(shepherd->enrolment, REQUEST(FALLBACK, fallback, down->fallback));
        break;
    case DOWN__BODY_LOOK:
        inspection_start(shepherd, down->look, 0);
        break;
    case DOWN__BODY_OUTCOME:
        if (down->outcome->node == shepherd->node->index)
            enrolment_tell(shepherd->enrolment, REQUEST(OUTCOME, outcome, down->outcome));
        break;
    case DOWN__BODY_VERDICT:
        shepherd->verdict = message_copy(down->verdict);
        if (shepherd->stage == STAGE_REPORTED)
            leave(shepherd);
        else /* hydrun has given up waiting for this node */
            lose_parent(shepherd, false);
        break;
    case DOWN__BODY_ORPHANING:
        become_orphan(shepherd, down->orphaning);
        break;
    default:
        break;
    }
}

static void on_stdin(void *context, const struct bulk *bulk)
{
    struct shepherd *shepherd = context;
    tree_send_stdin(shepherd->tree, bulk);
    input_write(shepherd->input, bulk->data, bulk->size);
}

const struct link_reader parent_reader = { &down__descriptor, TREE_MAX_FRAME, on_down, on_stdin, on_parent_closed };

static void send_drained(void *context)
{
    send_up(context, UP(DRAINED, drained, &nothing));
}

static void on_tree_message(void *context, Up *up)
{
    struct shepherd *shepherd = context;
    if (up->body_case == UP__BODY_DRAINED) /* the children's last output may still be queued here */
        output_drain(shepherd->output, send_drained);
    else
        send_up(shepherd, up);
}

static void on_tree_output(void *context, struct branch *branch, const struct bulk *bulk)
{
    struct shepherd *shepherd = context;
    output_relay(shepherd->output, branch, bulk);
}

/* A scheduler or a shutdown signals every process, so this is passed on as hydrun would, and starts no timer. */
static void on_interruption(struct shepherd *shepherd, const struct signalfd_siginfo *signal)
{
    /* A scheduler warns its own children, and a second signal could cut a checkpoint short. */
    if (shepherd->launch->custody)
        return;
    foretell_after(shepherd, signal);
    if (shepherd->ending_signal || shepherd->stopping || shepherd->stage > STAGE_SWEEPING)
        return;
    shepherd->report->interruption = interruption_new(signal);
    send_up(shepherd, UP(INTERRUPTED, interrupted, shepherd->report->interruption));
    ranks_forward_signal(shepherd, (int)signal->ssi_signo);
    shepherd->awaited_echo = (int)signal->ssi_signo;
}

static void on_signal(void *context, const struct signalfd_siginfo *signal)
{
    struct shepherd *shepherd = context;
    if (signal->ssi_signo != SIGCHLD) {
        on_interruption(shepherd, signal);
        return;
    }
    link_cork(shepherd->parent, true);
    ranks_reap(shepherd);
    link_cork(shepherd->parent, false);
}

static void become_ready(struct shepherd *shepherd)
{
    if (shepherd->launch->go && !shepherd->alarm_raised)
        ranks_start(shepherd);
    tree_contribute(shepherd->tree, UP(READY, ready, &nothing));
}

static void on_admitted(struct shepherd *shepherd)
{
    binding_claim(shepherd, become_ready);
}

void shepherd_init(struct shepherd *shepherd)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, nullptr);

    mallopt(M_ARENA_MAX, 1);
    /* Else the memory for queued output is given back and faulted in again with each window. */
    mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY / 2);
    mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY);
    prctl(PR_SET_NAME, "hydrad-shepherd");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    raise_descriptor_limit();
    shepherd->loop = loop_new();
}

/* Until there is a launch to apply them to, they stay pending. */
static void take_signals(struct shepherd *shepherd)
{
    sigset_t signals;
    ending_signals(&signals);
    sigaddset(&signals, SIGCHLD);
    shepherd->signals = (struct signal_reader){ on_signal, shepherd };
    signal_reader_start(&shepherd->signals, shepherd->loop, &signals);
}

void shepherd_begin(struct shepherd *shepherd, const Launch *launch, const char *socket_path)
{
    static const struct tree_events tree_events = { on_tree_message, on_tree_output };
    shepherd->launch = launch;
    take_signals(shepherd);
    shepherd->started_us = realtime_us();
    shepherd->node = launch->nodes[0];
    shepherd->report = node_report_new(shepherd->node);

    shepherd->tree = tree_new(shepherd->loop, launch, shepherd->node, &tree_events, shepherd);
    tree_launch(shepherd->tree, launch->nodes + 1, launch->n_nodes - 1);
    shepherd->enrolment =
        socket_path ? enrolment_start(shepherd, socket_path, shepherd->remote ? nullptr : on_admitted) : nullptr;
    ranks_prepare(shepherd);
    shepherd->binding = binding_new(shepherd, socket_path);
    if (shepherd->remote && shepherd->parent) {
        shepherd->parent_liveness = (struct liveness){ .loop = shepherd->loop,
                                                       .fd = link_fd(shepherd->parent),
                                                       .daemon_port = launch->network->port,
                                                       .timeout_us = launch->node_timeout_us,
                                                       .changed = on_parent_silence,
                                                       .context = shepherd };
        liveness_start(&shepherd->parent_liveness);
    }
    if (shepherd->remote || !shepherd->enrolment)
        on_admitted(shepherd);
}

int shepherd_run_local(const struct local_start *start)
{
    static struct shepherd shepherd;
    shepherd.rank_signal_mask = *start->rank_signal_mask;
    shepherd.oom = start->oom;
    /* The terminal's signals are for hydrun. The session stays the same, since PBS follows a job by it. */
    setpgid(0, 0);
    shepherd_init(&shepherd);
    shepherd.parent = link_new(shepherd.loop, start->link_fd, &parent_reader, &shepherd);
    shepherd_begin(&shepherd, start->launch, start->embedded ? nullptr : daemon_socket());
    loop_run(shepherd.loop);
    return 0;
}
