/* A launch's task asks the name service and goes straight on to start the shepherd. If the answer is late, the loop
 * takes the launch away from that task, and starts it with the user's last answer. */
#include "admission.h"

#include "accounts.h"
#include "call.h"
#include "caller.h"
#include "jobs.h"
#include "journal.h"
#include "text.h"

#include <argz.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE (250 * MILLISECOND)
#define MAX_LOOKUPS 512
#define MAX_USER_LOOKUPS 8
/* For the users of live jobs, so that theirs are never too old to use. */
#define REFRESH_AGE (ACCOUNT_MAX_AGE / 4)

struct lookup {
    LIST_ENTRY(lookup) entry;
    uid_t uid;
    char *allow_groups; /* an argz vector of its own, since it may outlast a reload */
    size_t allow_groups_size;
    _Atomic(struct account *) answer;
    _Atomic(struct admission *) waiter; /* belongs to the thread that takes it from here */
    struct admission *served;
};

static LIST_HEAD(, lookup) lookups;
static struct wait_queue unasked = TAILQ_HEAD_INITIALIZER(unasked);

static Refusal *not_allowed(const char *user, const JobKey *named, const char *unknown_group)
{
    const char *remedy = "launch from inside a job that has this node, or ask its administrator to add one of your "
                         "groups to allow_groups in hydrad.conf";
    AUTO_FREE char *note =
        unknown_group ? xasprintf(" (which names %s, a group that is unknown here)", unknown_group) : xstrdup("");
    if (job_key_valid(named))
        return refusal_new(REFUSAL__REASON__NOT_ALLOWED, remedy,
                           "%s is not allowed to launch: hydrad has no record that %s job %s is theirs, and they are "
                           "in no group of allow_groups%s",
                           user, named->scheduler, named->id, note);
    return refusal_new(REFUSAL__REASON__NOT_ALLOWED, remedy,
                       "%s is not allowed to launch: they have no job here, and are in no group of allow_groups%s",
                       user, note);
}

Refusal *admit_job(struct daemon *daemon, uid_t uid, const JobKey *named, const Job **job)
{
    const Job *found = jobs_named(daemon->jobs, named);
    *job = nullptr;
    if (found && found->state >= JOB__STATE__ENDING && (!found->has_uid || found->uid == uid))
        return refusal_new(REFUSAL__REASON__JOB, "launch from a job that is running", "%s job %s %s", named->scheduler,
                           named->id, found->state == JOB__STATE__ENDED ? "has ended" : "is ending");
    if (job_belongs_to(found, uid))
        *job = found;
    else if (found && !is_administrator(uid))
        return refusal_new(REFUSAL__REASON__JOB, "launch from a job of your own", "%s job %s belongs to another user",
                           named->scheduler, named->id);
    return nullptr;
}

static bool needs_allowed_group(const struct admission *admission)
{
    return !admission->has_job && admission->handover->uid != 0;
}

static void give_ids(Handover *handover, const struct account *account)
{
    handover->groups = xmemdup(account->groups, account->group_count * sizeof *account->groups);
    handover->n_groups = account->group_count;
    /* A group chosen with newgrp carries over, if this node agrees that it is the user's. */
    if (!account_has_group(account, handover->gid))
        handover->gid = account->gid;
}

static Refusal *admit_account(const struct admission *admission, const struct account *account)
{
    if (account->error && account->name)
        return overloaded(account->error);
    if (account->error == ENOENT)
        return refusal_new(REFUSAL__REASON__NO_USER, CHECK_THE_NAME_SERVICE,
                           "no user with uid %u was found, and a source in nsswitch.conf is unavailable", account->uid);
    if (account->error)
        return refusal_new(REFUSAL__REASON__RESOURCES, CHECK_THE_NAME_SERVICE, "uid %u could not be looked up: %s",
                           account->uid, strerror(account->error));
    if (!account->name)
        return refusal_new(REFUSAL__REASON__NO_USER, "give the user an account with that uid on every node",
                           "there is no user with uid %u", account->uid);
    if (needs_allowed_group(admission) && !account->allowed_by) {
        AUTO_FREE char *who = xasprintf("user %s", account->name);
        return not_allowed(who, admission->named, account->unknown_group);
    }
    give_ids(admission->handover, account);
    return nullptr;
}

static void finish(void *context)
{
    struct admission *admission = context;
    timer_stop(&admission->patience);
    admission->done(admission->context, admission->refusal);
}

static void refuse(struct admission *admission, Refusal *refusal)
{
    admission->refusal = refusal;
    finish(admission);
}

static void start_in_task(void *context)
{
    struct admission *admission = context;
    admission->refusal = admission->start(admission->context);
}

static void start_without_asking(struct admission *admission)
{
    int result = task_start(admission->daemon->loop, start_in_task, finish, admission);
    if (result < 0)
        refuse(admission, overloaded(-result));
}

static void look_up_in_task(void *context)
{
    struct lookup *lookup = context;
    lookup->answer = account_look_up(lookup->uid, lookup->allow_groups, lookup->allow_groups_size);
    struct admission *admission = lookup->served = atomic_exchange(&lookup->waiter, nullptr);
    if (admission)
        admission->refusal = admit_account(admission, lookup->answer) ?: admission->start(admission->context);
}

static void lookup_free(struct lookup *lookup)
{
    LIST_REMOVE(lookup, entry);
    free(lookup->allow_groups);
    free(lookup);
}

static void looked_up(void *context)
{
    struct lookup *lookup = context;
    account_remember(lookup->answer);
    if (lookup->served)
        finish(lookup->served);
    lookup_free(lookup);
    wake_all(&unasked);
}

static bool has_room(uid_t uid, size_t most_in_all, size_t most_own)
{
    size_t all = 0, own = 0;
    const struct lookup *lookup;
    LIST_FOREACH (lookup, &lookups, entry) {
        if (lookup->answer) /* its task has gone on to start the shepherd */
            continue;
        all++;
        own += lookup->uid == uid;
    }
    return all < most_in_all && own < most_own;
}

/* `admission` may be NULL. */
static int start_lookup(struct daemon *daemon, uid_t uid, struct admission *admission)
{
    struct lookup *lookup = xcalloc(1, sizeof *lookup);
    LIST_INSERT_HEAD(&lookups, lookup, entry);
    lookup->uid = uid;
    lookup->waiter = admission;
    if (admission)
        admission->lookup = lookup;
    const struct settings *settings = &daemon->settings;
    for (size_t i = 0; admission && needs_allowed_group(admission) && i < settings->allow_group_count; i++)
        if (argz_add(&lookup->allow_groups, &lookup->allow_groups_size, settings->allow_groups[i]) != 0)
            abort();
    int result = task_start(daemon->loop, look_up_in_task, looked_up, lookup);
    if (result < 0)
        lookup_free(lookup);
    return result;
}

static void ask(void *context)
{
    struct admission *admission = context;
    uid_t uid = admission->handover->uid;
    if (!has_room(uid, MAX_LOOKUPS, MAX_USER_LOOKUPS)) {
        wait_on(&admission->turn, &unasked, ask, admission);
        return;
    }
    int result = start_lookup(admission->daemon, uid, admission);
    if (result < 0)
        refuse(admission, overloaded(-result));
}

/* False if the answer has come after all, and its task has the launch. */
static bool stop_waiting(struct admission *admission)
{
    wait_cancel(&admission->turn);
    return !admission->lookup || atomic_exchange(&admission->lookup->waiter, nullptr);
}

static void start_from_memory(struct admission *admission, const struct account *account)
{
    AUTO_FREE char *age = format_duration(monotonic_us() - account->asked_us);
    journal_for_user(account->uid, "the name service is slow to look up uid %u; a launch uses its answer of %s ago",
                     account->uid, age);
    give_ids(admission->handover, account);
    start_without_asking(admission);
}

static void on_late_answer(void *context)
{
    struct admission *admission = context;
    struct daemon *daemon = admission->daemon;
    uid_t uid = admission->handover->uid;
    const struct account *account = account_recall(uid, ACCOUNT_MAX_AGE);
    if (!admission->lookup && has_room(uid, MAX_LOOKUPS, MAX_USER_LOOKUPS)) {
        wait_cancel(&admission->turn);
        admit_user(admission);
    } else if (account && (!needs_allowed_group(admission) || account_is_allowed(account, &daemon->settings))) {
        if (stop_waiting(admission))
            start_from_memory(admission, account);
    } else if (caller_has_left(admission->connection)) {
        if (stop_waiting(admission))
            refuse(admission, refusal_new(REFUSAL__REASON__RESOURCES, CHECK_THE_NAME_SERVICE,
                                          "the name service did not look up uid %u before the caller left", uid));
    } else if (!admission->lookup || admission->lookup->waiter) {
        /* With no key it is a scheduler's plugin, which has had its answer. */
        if (!admission->told && admission->handover->key.len)
            caller_tell(daemon->loop, admission->connection, WELCOME__AWAITED__NAME_SERVICE);
        admission->told = true;
        timer_start(&admission->patience, daemon->loop, PATIENCE, on_late_answer, admission);
    }
}

void admit_user(struct admission *admission)
{
    if (geteuid() == 0) {
        timer_start(&admission->patience, admission->daemon->loop, PATIENCE, on_late_answer, admission);
        ask(admission);
        return;
    }
    Handover *handover = admission->handover;
    int count = getgroups(0, nullptr);
    handover->gid = getegid();
    handover->groups = xcalloc(count, sizeof *handover->groups);
    handover->n_groups = count > 0 && getgroups(count, handover->groups) == count ? count : 0;
    start_without_asking(admission);
}

void admission_reconsider(void)
{
    struct lookup *lookup;
    LIST_FOREACH (lookup, &lookups, entry) {
        struct admission *admission = lookup->allow_groups ? atomic_exchange(&lookup->waiter, nullptr) : nullptr;
        if (admission) {
            admission->lookup = nullptr;
            ask(admission);
        }
    }
}

void admission_foresee(struct daemon *daemon, const Job *job)
{
    if (geteuid() == 0 && job->has_uid && job->state < JOB__STATE__ENDING && !account_recall(job->uid, REFRESH_AGE) &&
        has_room(job->uid, MAX_LOOKUPS / 2, 1))
        start_lookup(daemon, job->uid, nullptr);
}

void admission_foresee_always(void *context)
{
    static struct timer next;
    struct daemon *daemon = context;
    size_t count;
    Job *const *jobs = jobs_list(daemon->jobs, &count);
    for (size_t i = 0; i < count; i++)
        admission_foresee(daemon, jobs[i]);
    timer_start_plain(&next, daemon->loop, REFRESH_AGE, admission_foresee_always, daemon);
}
