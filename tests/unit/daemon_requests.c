/* Requests to a daemon within this process, over socket pairs. A child that only waits stands in for a shepherd. */
#include "call.h"
#include "daemon/hydrad/boots.h"
#include "daemon/hydrad/clients.h"
#include "daemon/hydrad/jobs.h"
#include "daemon/hydrad/witness/witness.h"
#include "daemon_support.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct caller {
    struct link *link;
    Reply *reply;
    size_t replies;
    bool closed;
};

static struct daemon hydrad;
static RunKey key = { PROTOBUF_C_MESSAGE_INIT(&run_key__descriptor), .run = 0xabcd000000000001 };
static JobKey job_key = { PROTOBUF_C_MESSAGE_INIT(&job_key__descriptor), .scheduler = "pbs", .id = "5" };
static struct caller shepherd;
static pid_t shepherd_pid;

static void on_reply(void *context, void *reply)
{
    struct caller *caller = context;
    message_free(caller->reply);
    caller->reply = message_copy(reply);
    caller->replies++;
}

static void on_closed(void *context, int)
{
    ((struct caller *)context)->closed = true;
}

/* With no pid, it comes from another node. */
static void connect_as(struct caller *caller, uid_t uid, pid_t pid)
{
    static const struct link_reader reader = { &reply__descriptor, REPLY_MAX_FRAME, on_reply, nullptr, on_closed };
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    *caller = (struct caller){ .link = link_new(loop, pair[0], &reader, caller) };
    client_add(&hydrad, link_new(loop, pair[1], &reader, nullptr), uid, pid);
}

static Reply *ask(uid_t uid, const Request *request)
{
    struct caller caller;
    connect_as(&caller, uid, 0);
    link_send(caller.link, request);
    while (!caller.reply)
        turn_loop();
    link_free(caller.link);
    return caller.reply;
}

static Reply *inquest(uid_t uid, char *boot_id)
{
    Inquest question = INQUEST__INIT;
    question.key = &key;
    question.boot_id = boot_id;
    return ask(uid, REQUEST(INQUEST, inquest, &question));
}

static Reply *why(uid_t uid, char *prefix)
{
    WhyRequest question = WHY_REQUEST__INIT;
    question.run_prefix = prefix;
    return ask(uid, REQUEST(WHY, why, &question));
}

static Reply *tell_job(uid_t uid, Job__State state)
{
    Job job = JOB__INIT;
    job.key = &job_key;
    job.state = state;
    job.has_uid = true;
    job.uid = getuid();
    job.reason = state == JOB__STATE__ENDED ? JOB__REASON__WALLTIME : JOB__REASON__UNKNOWN;
    return ask(uid, REQUEST(JOB, job, &job));
}

static void send_enrol(struct caller *caller)
{
    Enrol enrol = ENROL__INIT;
    enrol.key = &key;
    enrol.job = &job_key;
    enrol.ranks = (uint32_t[]){ 2, 3 };
    enrol.n_ranks = 2;
    enrol.launcher_pid = 1;
    link_send(caller->link, REQUEST(ENROL, enrol, &enrol));
}

static void enrol_shepherd(void)
{
    connect_as(&shepherd, getuid(), shepherd_pid);
    send_enrol(&shepherd);
    while (!shepherd.reply)
        turn_loop();
    assert_int_equal(shepherd.reply->body_case, REPLY__BODY_ENROLLED);
}

static void end_shepherd(void)
{
    kill(shepherd_pid, SIGTERM);
    link_free(shepherd.link);
    shepherd.link = nullptr;
}

static int start_daemon(void **state)
{
    shepherd_pid = fork();
    if (shepherd_pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(pause());
    }
    if (shepherd_pid < 0 || scratch_setup(state))
        return -1;
    hydrad = (struct daemon){ .loop = loop,
                              .settings = { .record_max_age_us = 3600 * SECOND, .record_max_bytes = 1 << 20 } };
    TAILQ_INIT(&hydrad.runs);
    hydrad.witness = witness_new(loop, false);
    hydrad.boots = boots_open(loop, scratch);
    turn_loop();
    hydrad.jobs = jobs_open(loop, scratch, boots_current(hydrad.boots));
    hydrad.records = records_open(loop, scratch, &hydrad.settings);
    shepherd = (struct caller){};
    return 0;
}

static int stop_daemon(void **state)
{
    end_shepherd();
    while (!TAILQ_EMPTY(&hydrad.runs))
        turn_loop();
    settle(records_store(hydrad.records));
    settle(jobs_store(hydrad.jobs));
    while (loop_run_once(loop, 0))
        continue;
    waitpid(shepherd_pid, nullptr, 0);
    message_free(shepherd.reply);
    witness_free(hydrad.witness);
    return scratch_teardown(state);
}

static void a_dead_shepherd_is_explained_to_its_owner_alone(void **)
{
    enrol_shepherd();
    end_shepherd();
    AUTO_MESSAGE Reply *own = inquest(getuid(), ""), *others = inquest(getuid() + 1, ""), *latest = why(getuid(), ""),
                       *pried = why(getuid() + 1, "abcd");
    assert_int_equal(own->report->loss->fate, LOSS__FATE__SHEPHERD_DIED);
    assert_int_equal(own->report->loss->shepherd->wait_status, SIGTERM);
    assert_int_equal(own->report->n_casualties, 2);
    assert_true(others->body_case == REPLY__BODY_REFUSAL || !others->report->n_ranks);
    assert_int_equal(latest->record->key->run, key.run);
    assert_int_equal(latest->record->launcher_pid, 0);
    assert_int_equal(pried->body_case, REPLY__BODY_REFUSAL);
}

static void speak_after_exit(void)
{
    kill(shepherd_pid, SIGTERM);
    while (TAILQ_FIRST(&hydrad.runs)->state == RUN_LIVE)
        turn_loop();
    Finished finished = FINISHED__INIT;
    finished.report = &(NodeReport)NODE_REPORT__INIT;
    Conclude conclude = CONCLUDE__INIT;
    conclude.verdict = &(Verdict)VERDICT__INIT;
    conclude.verdict->cause = &(Cause)CAUSE__INIT;
    conclude.verdict->exit_status = 3;
    link_send(shepherd.link, REQUEST(FINISHED, finished, &finished));
    link_send(shepherd.link, REQUEST(CONCLUDE, conclude, &conclude));
    end_shepherd();
}

static void assert_last_words_recorded(void)
{
    AUTO_MESSAGE Reply *reply = why(getuid(), "abcd");
    assert_null(reply->record->report->loss);
    assert_int_equal(reply->record->verdict->exit_status, 3);
}

static void last_words_are_heard_though_the_exit_is_seen_first(void **)
{
    enrol_shepherd();
    speak_after_exit();
    assert_last_words_recorded();
}

static void run_into_debt(uid_t uid)
{
    budget_of(uid)->debt_us = 60 * SECOND;
    budget_of(uid)->charged_us = monotonic_us();
}

static void last_words_are_heard_from_a_user_in_debt_however_late(void **)
{
    run_into_debt(getuid());
    enrol_shepherd();
    speak_after_exit();
    /* Others have had the loop until the wait for them is over. */
    usleep(300 * MILLISECOND);
    assert_last_words_recorded();
    budget_of(getuid())->debt_us = 0;
}

static void a_shepherd_may_ask_again_before_it_has_an_answer(void **)
{
    connect_as(&shepherd, getuid(), shepherd_pid);
    send_enrol(&shepherd);
    for (int i = 0; i < 3; i++)
        link_send(shepherd.link, REQUEST(TESTIFY, testify, &(Testify)TESTIFY__INIT));
    while (shepherd.replies < 4)
        turn_loop();
    assert_int_equal(shepherd.reply->body_case, REPLY__BODY_TESTIMONY);
}

static void a_job_that_ends_takes_its_runs_with_it(void **)
{
    message_free(tell_job(getuid(), JOB__STATE__RUNNING));
    enrol_shepherd();
    AUTO_MESSAGE Reply *forged = tell_job(getuid() + 1, JOB__STATE__ENDED);
    assert_int_equal(forged->refusal->reason, REFUSAL__REASON__NOT_ALLOWED);
    assert_false(TAILQ_FIRST(&hydrad.runs)->doomed);

    message_free(tell_job(getuid(), JOB__STATE__ENDED));
    AUTO_MESSAGE Reply *reply = inquest(getuid(), "");
    assert_int_equal(reply->report->loss->shepherd->wait_status, SIGKILL);
    assert_int_equal(reply->report->testimony->job->reason, JOB__REASON__WALLTIME);
}

static void only_a_users_own_local_process_can_be_a_shepherd(void **)
{
    const struct {
        uid_t uid;
        pid_t pid;
    } impostors[] = { { getuid(), 0 }, { getuid() + 1, shepherd_pid } };
    for (size_t i = 0; i < COUNT_OF(impostors); i++) {
        struct caller caller;
        connect_as(&caller, impostors[i].uid, impostors[i].pid);
        send_enrol(&caller);
        link_send(caller.link, REQUEST(TESTIFY, testify, &(Testify)TESTIFY__INIT));
        while (caller.replies < 2)
            turn_loop();
        assert_int_equal(caller.reply->body_case, REPLY__BODY_REFUSAL);
        assert_true(TAILQ_EMPTY(&hydrad.runs));
        message_free(caller.reply);
        link_free(caller.link);
    }
}

static void a_request_that_swells_when_unpacked_is_not_taken(void **)
{
    static Ending ending = ENDING__INIT, *endings[100000];
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        endings[i] = &ending;
    Finished finished = FINISHED__INIT;
    finished.report = &(NodeReport)NODE_REPORT__INIT;
    finished.report->endings = endings;
    finished.report->n_endings = COUNT_OF(endings);
    enrol_shepherd();
    link_send(shepherd.link, REQUEST(FINISHED, finished, &finished));
    while (!shepherd.closed && !TAILQ_FIRST(&hydrad.runs)->record->finished)
        turn_loop();
    assert_true(shepherd.closed);
}

static void a_burst_of_requests_cannot_hold_the_loop(void **)
{
    struct caller caller;
    connect_as(&caller, getuid(), 0);
    for (int i = 0; i < 100; i++)
        link_send(caller.link, REQUEST(WHY, why, &(WhyRequest)WHY_REQUEST__INIT));
    while (!caller.closed && caller.replies < 100)
        turn_loop();
    assert_true(caller.closed);
    message_free(caller.reply);
    link_free(caller.link);

    enrol_shepherd();
    for (int i = 0; i < 100; i++)
        link_send(shepherd.link, REQUEST(TESTIFY, testify, &(Testify)TESTIFY__INIT));
    while (shepherd.replies < 101)
        turn_loop();
    assert_int_equal(shepherd.reply->body_case, REPLY__BODY_TESTIMONY);
}

static void the_limit_on_ranks_covers_all_of_a_users_runs(void **)
{
    static uint32_t ranks[MAX_RUN_RANKS];
    Enrol enrol = ENROL__INIT;
    enrol.key = &(RunKey)RUN_KEY__INIT;
    enrol.ranks = ranks;
    enrol.n_ranks = COUNT_OF(ranks);
    enrol_shepherd();
    /* What it was enrolled with still takes memory. */
    Finished finished = FINISHED__INIT;
    finished.report = &(NodeReport)NODE_REPORT__INIT;
    link_send(shepherd.link, REQUEST(FINISHED, finished, &finished));
    while (!TAILQ_FIRST(&hydrad.runs)->record->finished)
        turn_loop();
    struct caller caller;
    connect_as(&caller, getuid(), shepherd_pid);
    link_send(caller.link, REQUEST(ENROL, enrol, &enrol));
    while (!caller.reply)
        turn_loop();
    AUTO_MESSAGE Reply *reply = caller.reply;
    link_free(caller.link);
    assert_int_equal(reply->body_case, REPLY__BODY_REFUSAL);
}

static void another_boot_id_proves_a_reboot_without_a_record(void **)
{
    AUTO_MESSAGE Reply *same = inquest(getuid(), (char *)boots_current(hydrad.boots)),
                       *other = inquest(getuid(), "../lock");
    assert_int_equal(same->report->loss->fate, LOSS__FATE__UNEXPLAINED);
    assert_int_equal(other->report->loss->fate, LOSS__FATE__REBOOTED);
}

static void a_run_that_only_names_anothers_job_is_not_shown_as_its(void **)
{
    RunRecord record = RUN_RECORD__INIT;
    record.format = RECORD_FORMAT;
    record.uid = 61001;
    record.key = &key;
    record.job = &job_key;
    record.report = &(NodeReport)NODE_REPORT__INIT;
    record.ended_us = realtime_us();
    records_save(hydrad.records, &record, false);
    Job job = JOB__INIT;
    job.key = &job_key;
    job.state = JOB__STATE__RUNNING;
    job.has_uid = true;
    job.uid = 61002;
    WhyRequest question = WHY_REQUEST__INIT;
    question.job_id = job_key.id;
    AUTO_MESSAGE Reply *before = ask(0, REQUEST(WHY, why, &question));
    assert_int_equal(before->body_case, REPLY__BODY_RECORD);
    message_free(ask(0, REQUEST(JOB, job, &job)));
    AUTO_MESSAGE Reply *after = ask(0, REQUEST(WHY, why, &question));
    assert_int_equal(after->body_case, REPLY__BODY_REFUSAL);
}

static void a_reboot_is_the_nodes_fault_only_on_the_daemons_own_word(void **)
{
    RunRecord record = RUN_RECORD__INIT;
    record.format = RECORD_FORMAT;
    record.uid = getuid();
    record.key = &key;
    record.report = &(NodeReport)NODE_REPORT__INIT;
    record.report->loss = &(Loss)LOSS__INIT;
    record.report->loss->fate = LOSS__FATE__CRASHED;
    record.ended_us = realtime_us();
    RunFilter filter = RUN_FILTER__INIT;
    filter.past = true;
    for (record.finished = 0; record.finished <= 1; record.finished++) {
        records_save(hydrad.records, &record, false);
        AUTO_MESSAGE Reply *reply = ask(getuid(), REQUEST(LIST, list, &filter));
        assert_int_equal(reply->list->runs[0]->node_fault,
                         record.finished ? CAUSE__KIND__UNKNOWN : CAUSE__KIND__NODE_REBOOTED);
    }
}

static void idle_connections_make_room_for_new_ones(void **)
{
    static struct caller idle[256];
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        connect_as(&idle[i], getuid(), 0);
    AUTO_MESSAGE Reply *reply = why(getuid(), "");
    assert_int_equal(reply->refusal->reason, REFUSAL__REASON__NOT_FOUND);
    while (!idle[0].closed)
        turn_loop();
    assert_int_equal(idle[0].reply->refusal->reason, REFUSAL__REASON__RESOURCES);
    assert_false(idle[1].closed);
    message_free(idle[0].reply);
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        link_free(idle[i].link);
}

static void a_burst_of_connections_does_not_evict_a_shepherd_that_has_yet_to_be_heard(void **)
{
    static struct caller idle[256];
    connect_as(&shepherd, getuid(), shepherd_pid);
    send_enrol(&shepherd);
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        connect_as(&idle[i], getuid(), 0);
    while (!shepherd.reply)
        turn_loop();
    assert_int_equal(shepherd.reply->body_case, REPLY__BODY_ENROLLED);
    for (size_t i = 0; i < COUNT_OF(idle); i++) {
        assert_null(idle[i].reply);
        link_free(idle[i].link);
    }
}

static void the_loops_time_is_charged_to_the_user_and_forgiven(void **)
{
    struct budget *budget = budget_of(getuid() + 7);
    loop_run_once(loop, 0);
    usleep(60 * MILLISECOND);
    assert_true(budget_charge(budget, loop));
    assert_true(budget->priority > 0);

    struct caller idle;
    budget->debt_us = 60 * MILLISECOND;
    connect_as(&idle, budget->uid, 0);
    while (budget->priority)
        turn_loop();
    link_free(idle.link);
}

static void a_user_who_has_had_much_of_the_loop_goes_last(void **)
{
    static struct caller heavy[100];
    struct caller light;
    const Request *request = REQUEST(WHY, why, &(WhyRequest)WHY_REQUEST__INIT);
    struct budget *budget = budget_of(getuid() + 8);
    run_into_debt(budget->uid);
    for (size_t i = 0; i < COUNT_OF(heavy); i++) {
        connect_as(&heavy[i], budget->uid, 0);
        link_send(heavy[i].link, request);
    }
    connect_as(&light, getuid() + 9, 0);
    link_send(light.link, request);
    while (!light.reply)
        turn_loop();
    /* libevent polls for twice as many descriptors each time that it has found no end of them. */
    size_t served = 0;
    for (size_t i = 0; i < COUNT_OF(heavy); i++)
        served += recv(link_fd(heavy[i].link), &(char){}, 1, MSG_PEEK | MSG_DONTWAIT) > 0 || heavy[i].reply;
    assert_in_range(served, 0, 2);

    for (size_t i = 0; i < COUNT_OF(heavy); i++) {
        while (!heavy[i].reply)
            turn_loop();
        message_free(heavy[i].reply);
        link_free(heavy[i].link);
    }
    message_free(light.reply);
    link_free(light.link);
}

static void successes_leave_half_of_a_users_lines_for_failures(void **)
{
    size_t successes = 0, failures = 0;
    for (int i = 0; i < 2 * MAX_USER_LINES; i++)
        successes += budget_take_line(getuid() + 10, true) == LINE_ALLOWED;
    for (int i = 0; i < 2 * MAX_USER_LINES; i++)
        failures += budget_take_line(getuid() + 10, false) == LINE_ALLOWED;
    assert_int_equal(successes, MAX_USER_LINES / 2);
    assert_int_equal(failures, MAX_USER_LINES / 2);
}

int main(void)
{
#define DAEMON_TEST(test) cmocka_unit_test_setup_teardown(test, start_daemon, stop_daemon)
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(a_dead_shepherd_is_explained_to_its_owner_alone),
        DAEMON_TEST(last_words_are_heard_though_the_exit_is_seen_first),
        DAEMON_TEST(last_words_are_heard_from_a_user_in_debt_however_late),
        DAEMON_TEST(a_shepherd_may_ask_again_before_it_has_an_answer),
        DAEMON_TEST(a_job_that_ends_takes_its_runs_with_it),
        DAEMON_TEST(only_a_users_own_local_process_can_be_a_shepherd),
        DAEMON_TEST(a_request_that_swells_when_unpacked_is_not_taken),
        DAEMON_TEST(a_burst_of_requests_cannot_hold_the_loop),
        DAEMON_TEST(the_limit_on_ranks_covers_all_of_a_users_runs),
        DAEMON_TEST(another_boot_id_proves_a_reboot_without_a_record),
        DAEMON_TEST(a_run_that_only_names_anothers_job_is_not_shown_as_its),
        DAEMON_TEST(a_reboot_is_the_nodes_fault_only_on_the_daemons_own_word),
        DAEMON_TEST(idle_connections_make_room_for_new_ones),
        DAEMON_TEST(a_burst_of_connections_does_not_evict_a_shepherd_that_has_yet_to_be_heard),
        DAEMON_TEST(the_loops_time_is_charged_to_the_user_and_forgiven),
        DAEMON_TEST(a_user_who_has_had_much_of_the_loop_goes_last),
        cmocka_unit_test(successes_leave_half_of_a_users_lines_for_failures),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
