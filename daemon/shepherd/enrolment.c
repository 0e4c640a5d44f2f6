#include "enrolment.h"

#include "call.h"
#include "cgroup.h"
#include "state.h"

#include <stdlib.h>
#include <unistd.h>

#define ENROL_TIMEOUT (10 * SECOND)
#define TESTIFY_TIMEOUT (5 * SECOND)
#define RECONNECT_INTERVAL (500 * MILLISECOND)
#define FLUSH_TIMEOUT SECOND

struct question {
    void (*done)(void *context, const Testimony *testimony); /* NULL once it has been given up */
    void *context;
};

struct enrolment {
    struct shepherd *shepherd;
    const char *socket_path;
    RunKey key;
    struct link *link;
    struct timer reconnect, enrol_wait, answer_wait;
    bool enrol_answered, awaits_cgroup;
    void (*admitted)(struct shepherd *shepherd);
    struct question *questions; /* in the order of their answers */
    size_t question_count, answered;
    Finished finished;
};

static void note_admission(struct enrolment *enrolment)
{
    void (*admitted)(struct shepherd *) = enrolment->admitted;
    enrolment->admitted = nullptr;
    if (admitted)
        admitted(enrolment->shepherd);
}

static void end_enrolling(struct enrolment *enrolment, const char *cgroup)
{
    if (enrolment->awaits_cgroup && cgroup && *cgroup)
        enrolment->shepherd->cgroup = xstrdup(cgroup);
    enrolment->awaits_cgroup = false;
    timer_stop(&enrolment->enrol_wait);
    note_admission(enrolment);
}

static void on_enrol_timeout(void *context)
{
    struct enrolment *enrolment = context;
    send_notice(enrolment->shepherd, "hydrad on %s does not answer, so the run goes on there without it", own_host());
    end_enrolling(enrolment, nullptr);
}

static void answer(struct enrolment *enrolment, size_t index, const Testimony *testimony)
{
    struct question question = enrolment->questions[index];
    enrolment->questions[index].done = nullptr;
    if (question.done)
        question.done(question.context, testimony);
}

static void give_up_questions(void *context)
{
    struct enrolment *enrolment = context;
    for (size_t i = enrolment->answered, count = enrolment->question_count; i < count; i++)
        answer(enrolment, i, nullptr);
}

/* After any other refusal the run goes on without the daemon. */
static void leave_drained_node(struct shepherd *shepherd, Refusal *refusal)
{
    LinkLost lost = LINK_LOST__INIT;
    lost.node = shepherd->node->index;
    lost.refusal = refusal;
    send_up(shepherd, UP(LOST, lost, &lost));
    loop_exit(shepherd->loop);
}

static void on_reply(void *context, void *message)
{
    struct enrolment *enrolment = context;
    const Reply *reply = message;
    if (reply->body_case == REPLY__BODY_ORDER) {
        order_obey(enrolment->shepherd, reply->order);
    } else if (reply->body_case == REPLY__BODY_ADMITTED) {
        /* A lone node's ranks would start from here, where the next reply cannot be read. */
        if (!enrolment->shepherd->launch->go)
            note_admission(enrolment);
    } else if (enrolment->admitted && reply->body_case == REPLY__BODY_REFUSAL &&
               reply->refusal->reason == REFUSAL__REASON__DRAINED) {
        leave_drained_node(enrolment->shepherd, reply->refusal);
    } else if (!enrolment->enrol_answered) {
        enrolment->enrol_answered = true;
        end_enrolling(enrolment, reply->body_case == REPLY__BODY_ENROLLED ? reply->enrolled->cgroup : nullptr);
    } else if (enrolment->answered < enrolment->question_count) {
        answer(enrolment, enrolment->answered++,
               reply->body_case == REPLY__BODY_TESTIMONY ? reply->testimony : nullptr);
    }
}

static void reconnect(void *context);

static void on_closed(void *context, int)
{
    struct enrolment *enrolment = context;
    link_free(enrolment->link);
    enrolment->link = nullptr;
    timer_start(&enrolment->reconnect, enrolment->shepherd->loop, RECONNECT_INTERVAL, reconnect, enrolment);
    size_t first = enrolment->answered, end = enrolment->question_count;
    enrolment->answered = end;
    end_enrolling(enrolment, nullptr);
    for (size_t i = first; i < end; i++)
        answer(enrolment, i, nullptr);
}

/* The kernel lets us start a rank in a cgroup only if we may write to its and our common ancestor. */
static bool needs_moving(void)
{
    if (geteuid() == 0)
        return false;
    AUTO_FREE char *own = cgroup_of(0, nullptr, nullptr);
    AUTO_FREE char *members = own ? xasprintf("%s/cgroup.procs", own) : nullptr;
    return members && access(members, W_OK) < 0;
}

static bool enrol(struct enrolment *enrolment)
{
    static const struct link_reader reader = { &reply__descriptor, REPLY_MAX_FRAME, on_reply, nullptr, on_closed };
    const struct shepherd *shepherd = enrolment->shepherd;
    const Launch *launch = shepherd->launch;
    int fd = daemon_connect(enrolment->socket_path);
    if (fd < 0)
        return false;
    timer_stop(&enrolment->reconnect);
    enrolment->link = link_new(shepherd->loop, fd, &reader, enrolment);
    enrolment->enrol_answered = false;

    Enrol request = ENROL__INIT;
    request.key = &enrolment->key;
    request.job = launch->job;
    request.program = *launch->title ? launch->title : (char *)launch->apps[0]->arguments.data;
    request.size = launch->size;
    request.ranks = shepherd->report->ranks;
    request.n_ranks = shepherd->report->n_ranks;
    request.first_host = launch->first_host;
    request.launcher_pid = shepherd->remote ? 0 : launch->launcher_pid;
    request.keep_leftovers = launch->keep_leftovers;
    request.takes_orders = launch->custody != CUSTODY__WATCHED;
    request.custody = launch->custody;
    request.wants_cgroup = enrolment->awaits_cgroup && request.n_ranks && !launch->custody;
    request.wants_move = request.wants_cgroup && needs_moving();
    link_send(enrolment->link, REQUEST(ENROL, enrol, &request));
    if (shepherd->stage > STAGE_PREPARING)
        enrolment_started(enrolment);
    if (enrolment->finished.report)
        link_send(enrolment->link, REQUEST(FINISHED, finished, &enrolment->finished));
    return true;
}

static void reconnect(void *context)
{
    struct enrolment *enrolment = context;
    if (!enrol(enrolment))
        timer_start(&enrolment->reconnect, enrolment->shepherd->loop, RECONNECT_INTERVAL, reconnect, enrolment);
}

static bool connected(struct enrolment *enrolment)
{
    return enrolment && (enrolment->link || enrol(enrolment));
}

struct enrolment *enrolment_start(struct shepherd *shepherd, const char *socket_path,
                                  void (*admitted)(struct shepherd *shepherd))
{
    struct enrolment *enrolment = xcalloc(1, sizeof *enrolment);
    *enrolment = (struct enrolment){ .shepherd = shepherd,
                                     .socket_path = socket_path,
                                     .key = RUN_KEY__INIT,
                                     .admitted = admitted,
                                     .awaits_cgroup = admitted,
                                     .finished = FINISHED__INIT };
    enrolment->key.run = shepherd->launch->run;
    enrolment->key.node = shepherd->node->index;
    if (shepherd->remote) {
        reconnect(enrolment);
    } else if (enrol(enrolment)) {
        timer_start(&enrolment->enrol_wait, shepherd->loop, ENROL_TIMEOUT, on_enrol_timeout, enrolment);
    } else {
        free(enrolment);
        return nullptr;
    }
    return enrolment;
}

void enrolment_await_cgroup(struct enrolment *enrolment)
{
    while (enrolment && enrolment->awaits_cgroup) {
        if (!link_await(enrolment->link, ENROL_TIMEOUT))
            on_enrol_timeout(enrolment);
    }
}

void enrolment_started(struct enrolment *enrolment)
{
    if (!enrolment || !enrolment->link)
        return;
    const struct shepherd *shepherd = enrolment->shepherd;
    Started started = STARTED__INIT;
    for (size_t i = 0; i < shepherd->rank_count; i++)
        APPEND(started.pids, started.n_pids, shepherd->ranks[i].pid);
    link_send(enrolment->link, REQUEST(STARTED, started, &started));
    free(started.pids);
}

void enrolment_testify(struct enrolment *enrolment, void (*done)(void *context, const Testimony *testimony),
                       void *context)
{
    if (!connected(enrolment)) {
        done(context, nullptr);
        return;
    }
    APPEND(enrolment->questions, enrolment->question_count, ((struct question){ done, context }));
    Testify testify = TESTIFY__INIT;
    testify.all_well = report_all_well(enrolment->shepherd);
    testify.signalled = report_signalled(enrolment->shepherd);
    link_send(enrolment->link, REQUEST(TESTIFY, testify, &testify));
    timer_start(&enrolment->answer_wait, enrolment->shepherd->loop, TESTIFY_TIMEOUT, give_up_questions, enrolment);
}

void enrolment_finished(struct enrolment *enrolment, NodeReport *report, bool keep_leftovers)
{
    if (!enrolment)
        return;
    enrolment->finished.report = report;
    enrolment->finished.keep_leftovers = keep_leftovers;
    if (enrolment->link)
        link_send(enrolment->link, REQUEST(FINISHED, finished, &enrolment->finished));
}

void enrolment_tell(struct enrolment *enrolment, const Request *request)
{
    if (enrolment && enrolment->link)
        link_send(enrolment->link, request);
}

void enrolment_leave(struct enrolment *enrolment, Verdict *verdict)
{
    if (!connected(enrolment))
        return;
    Conclude conclude = CONCLUDE__INIT;
    conclude.key = &enrolment->key;
    conclude.verdict = verdict;
    if (verdict)
        link_send(enrolment->link, REQUEST(CONCLUDE, conclude, &conclude));
    link_flush(enrolment->link, FLUSH_TIMEOUT);
}
