#include "daemon/hydrad/admission.h"
#include "daemon/hydrad/jobs.h"
#include "daemon_support.h"

enum { ALICE = 61001, BOB = 61002, ACCEPTED = -1 };

static struct daemon hydrad;

static JobKey key_of(uint32_t attempt)
{
    JobKey key = JOB_KEY__INIT;
    key.scheduler = "slurm";
    key.id = "7";
    key.attempt = attempt;
    return key;
}

static void restart(const char *boot_id)
{
    hydrad.jobs = jobs_open(loop, scratch, boot_id);
    settle(jobs_store(hydrad.jobs));
}

static int update(uint32_t attempt, Job job)
{
    JobKey key = key_of(attempt);
    Job complete = JOB__INIT;
    complete.key = &key;
    complete.state = job.state;
    complete.has_uid = job.uid;
    complete.uid = job.uid;
    complete.reason = job.reason;
    complete.entry = job.entry;
    complete.expires_us = job.expires_us;
    const Job *result;
    AUTO_MESSAGE Refusal *refusal = jobs_update(hydrad.jobs, &complete, &result);
    settle(jobs_store(hydrad.jobs));
    return refusal ? (int)refusal->reason : ACCEPTED;
}

static void start_job(uint32_t attempt)
{
    assert_int_equal(update(attempt, (Job){ .state = JOB__STATE__RUNNING, .uid = ALICE }), ACCEPTED);
}

static bool admits(uid_t uid, uint32_t attempt)
{
    JobKey key = key_of(attempt);
    const Job *job;
    AUTO_MESSAGE Refusal *refusal = admit_job(&hydrad, uid, &key, &job);
    return !refusal && job;
}

static void a_job_admits_its_user_until_it_is_ending(void **)
{
    restart("boot");
    assert_false(admits(ALICE, 0));
    start_job(0);
    assert_true(admits(ALICE, 0));
    assert_false(admits(BOB, 0));
    assert_int_equal(update(0, (Job){ .state = JOB__STATE__RUNNING, .uid = BOB }), REFUSAL__REASON__JOB);
    assert_int_equal(update(0, (Job){ .state = JOB__STATE__ENDING }), ACCEPTED);
    assert_int_equal(update(0, (Job){ .state = JOB__STATE__RUNNING }), REFUSAL__REASON__JOB);
    assert_false(admits(ALICE, 0));
}

static void attempt_0_means_the_latest(void **)
{
    restart("boot");
    start_job(0);
    start_job(1);
    assert_int_equal(update(0, (Job){ .state = JOB__STATE__ENDED }), ACCEPTED);
    assert_true(admits(ALICE, 0) && admits(ALICE, 1));
    assert_false(admits(ALICE, 2));
}

static void the_first_specific_reason_stands(void **)
{
    restart("boot");
    start_job(0);
    update(0, (Job){ .state = JOB__STATE__ENDED });
    update(0, (Job){ .reason = JOB__REASON__WALLTIME });
    update(0, (Job){ .state = JOB__STATE__ENDING, .reason = JOB__REASON__COMPLETED });
    JobKey key = key_of(0);
    const Job *job = jobs_get(hydrad.jobs, &key);
    assert_int_equal(job->state, JOB__STATE__ENDED);
    assert_int_equal(job->reason, JOB__REASON__WALLTIME);
}

static void a_job_outlives_a_restart_but_not_its_boot_or_lease(void **)
{
    restart("boot");
    start_job(1);
    start_job(2);
    assert_int_equal(update(2, (Job){ .expires_us = 1 }), ACCEPTED);
    restart("boot");
    assert_true(admits(ALICE, 1));
    assert_false(admits(ALICE, 2));
    restart("next");
    assert_false(admits(ALICE, 1));
}

static void an_incomplete_or_wrong_record_is_refused(void **)
{
    restart("boot");
    JobEntry entry = JOB_ENTRY__INIT;
    entry.cgroup = scratch;
    assert_int_equal(update(0, (Job){ .state = JOB__STATE__RUNNING }), REFUSAL__REASON__BAD_REQUEST);
    assert_int_equal(update(0, (Job){ .state = JOB__STATE__RUNNING, .uid = ALICE, .entry = &entry }),
                     REFUSAL__REASON__BAD_REQUEST);
    assert_false(admits(ALICE, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_job_admits_its_user_until_it_is_ending),
        SCRATCH_TEST(attempt_0_means_the_latest),
        SCRATCH_TEST(the_first_specific_reason_stands),
        SCRATCH_TEST(a_job_outlives_a_restart_but_not_its_boot_or_lease),
        SCRATCH_TEST(an_incomplete_or_wrong_record_is_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
