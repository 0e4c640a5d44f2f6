/* hydractl job: how a scheduler's hook tells hydrad of a job. */
#include "call.h"
#include "hydractl.h"
#include "letter.h"
#include "text.h"

#include <argz.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const states[] = { [JOB__STATE__RUNNING] = "running",
                                      [JOB__STATE__SUSPENDED] = "suspended",
                                      [JOB__STATE__ENDING] = "ending",
                                      [JOB__STATE__ENDED] = "ended" };

static const char *const reasons[] = {
    [JOB__REASON__UNKNOWN] = "unknown",     [JOB__REASON__COMPLETED] = "completed",
    [JOB__REASON__WALLTIME] = "walltime",   [JOB__REASON__CPUTIME] = "cputime",
    [JOB__REASON__MEMORY] = "memory",       [JOB__REASON__CANCELLED] = "cancelled",
    [JOB__REASON__PREEMPTED] = "preempted", [JOB__REASON__REQUEUED] = "requeued",
};

enum {
    SCHED = 256,
    ID,
    ATTEMPT,
    STATE,
    UID,
    CGROUP,
    ATTACH,
    JOIN_BY_OFFER,
    OFFER,
    REASON,
    DETAIL,
    INFERRED_FROM,
    TIME_LIMIT,
    TIME_USED,
    CPUTIME_LIMIT,
    MEMORY_LIMIT,
    LEASE,
    INQUIRY,
    SIGNAL_MEANS,
    TERMINATE,
    WAIT
};

struct draft {
    Job job;
    JobKey key;
    JobEntry entry;
    bool terminate, offer;
    uint64_t wait_us;
};

const char *job_state_name(Job__State state)
{
    return (size_t)state < COUNT_OF(states) && states[state] ? states[state] : "unknown";
}

static size_t choose(const char *option, const char *value, const char *const *names, size_t count)
{
    struct buffer choices = {};
    for (size_t i = 0; i < count; i++) {
        if (names[i] && strcasecmp(value, names[i]) == 0) {
            buffer_free(&choices);
            return i;
        }
        if (names[i]) {
            buffer_append(&choices, names[i], strlen(names[i]));
            buffer_append(&choices, i + 1 < count ? ", " : "\0", 2);
        }
    }
    usage_error("%s cannot be '%s'; give one of %s", option, value, (char *)choices.data);
}

static uint32_t number(const char *option, const char *value)
{
    uint64_t parsed;
    if (!parse_number(value, 0, UINT32_MAX - 1, &parsed))
        usage_error("%s needs a whole number, not '%s'", option, value);
    return parsed;
}

static uint64_t duration(const char *option, const char *value)
{
    uint64_t us;
    if (!parse_duration(value, &us))
        usage_error("%s needs a time, such as 90 or 2h, not '%s'", option, value);
    return us;
}

/* No shell reads it, so that a job's id needs no quoting. */
static ProtobufCBinaryData command_words(const char *option, const char *value)
{
    char *words;
    size_t size;
    if (value[0] != '/' || argz_create_sep(value, ' ', &words, &size) != 0)
        usage_error("%s needs a program's absolute path and its arguments, not '%s'", option, value);
    return (ProtobufCBinaryData){ size, (uint8_t *)words };
}

static void add_signal_meaning(Job *job, const char *value)
{
    AUTO_FREE char *name = xstrdup(value);
    char *reason = strchr(name, '=');
    if (reason)
        *reason++ = '\0';
    Job__SignalMeaning *meaning = message_new(&job__signal_meaning__descriptor);
    meaning->signal = parse_signal(name);
    if (!reason || !meaning->signal)
        usage_error("--signal-means needs a signal and a reason, such as USR2=walltime, not '%s'", value);
    meaning->reason = choose("--signal-means", reason, reasons, COUNT_OF(reasons));
    APPEND(job->signal_meanings, job->n_signal_meanings, meaning);
}

static void take_option(void *context, int option, const char *value)
{
    struct draft *draft = context;
    Job *job = &draft->job;
    switch (option) {
    case SCHED:
        draft->key.scheduler = (char *)value;
        break;
    case ID:
        draft->key.id = (char *)value;
        break;
    case ATTEMPT:
        draft->key.attempt = number("--attempt", value);
        break;
    case STATE:
        job->state = choose("--state", value, states, COUNT_OF(states));
        break;
    case UID:
        job->has_uid = true;
        job->uid = number("--uid", value);
        break;
    case CGROUP:
        if (value[0] != '/')
            usage_error("--cgroup needs an absolute path, not '%s'", value);
        draft->entry.cgroup = (char *)value;
        job->entry = &draft->entry;
        break;
    case ATTACH:
        draft->entry.attach_command = command_words("--attach", value);
        job->entry = &draft->entry;
        break;
    case JOIN_BY_OFFER:
        job->joined_by_offer = true;
        break;
    case OFFER:
        draft->offer = true;
        break;
    case TIME_LIMIT:
        job->time_limit_us = duration("--time-limit", value);
        break;
    case TIME_USED:
        job->time_used_us = duration("--time-used", value);
        break;
    case CPUTIME_LIMIT:
        job->cputime_limit_us = duration("--cputime-limit", value);
        break;
    case MEMORY_LIMIT:
        if (!parse_size(value, &job->memory_limit_bytes))
            usage_error("--memory-limit needs a size, such as 64G, not '%s'", value);
        break;
    case LEASE:
        job->lease_us = duration("--lease", value);
        break;
    case INQUIRY:
        job->inquiry_command = command_words("--inquiry", value);
        break;
    case SIGNAL_MEANS:
        add_signal_meaning(job, value);
        break;
    case TERMINATE:
        draft->terminate = true;
        break;
    case WAIT:
        draft->wait_us = duration("--wait", value);
        break;
    case INFERRED_FROM:
        job->grounds = (char *)value;
        break;
    case REASON:
        job->reason = choose("--reason", value, reasons, COUNT_OF(reasons));
        break;
    default:
        job->detail = (char *)value;
    }
}

/* Returns how many hosts refused, or still have runs after a wait. */
static size_t terminate_runs(const struct hostlist *hosts, struct draft *draft)
{
    Terminate terminate = TERMINATE__INIT;
    terminate.key = &draft->key;
    terminate.wait_us = draft->wait_us;
    AUTO_ANSWERS struct answers answers = ask(hosts, REQUEST(TERMINATE, terminate, &terminate), REPLY__BODY_TERMINATED);
    size_t failed = tell_refusals(&answers);
    for (const struct answer *answer = answers.list; answer < answers.list + answers.count; answer++) {
        if (!answer->refusal && draft->wait_us && answer->reply->terminated->remaining) {
            complain("%s: job %s still has runs after the wait", answer->host, draft->key.id);
            failed++;
        }
    }
    return failed;
}

int verb_job(int argc, char **argv)
{
    static const struct option options[] = {
        { "sched", required_argument, nullptr, SCHED },
        { "id", required_argument, nullptr, ID },
        { "attempt", required_argument, nullptr, ATTEMPT },
        { "state", required_argument, nullptr, STATE },
        { "uid", required_argument, nullptr, UID },
        { "cgroup", required_argument, nullptr, CGROUP },
        { "reason", required_argument, nullptr, REASON },
        { "detail", required_argument, nullptr, DETAIL },
        { "inferred-from", required_argument, nullptr, INFERRED_FROM },
        { "attach", required_argument, nullptr, ATTACH },
        { "join-by-offer", no_argument, nullptr, JOIN_BY_OFFER },
        { "offer", no_argument, nullptr, OFFER },
        { "time-limit", required_argument, nullptr, TIME_LIMIT },
        { "time-used", required_argument, nullptr, TIME_USED },
        { "cputime-limit", required_argument, nullptr, CPUTIME_LIMIT },
        { "memory-limit", required_argument, nullptr, MEMORY_LIMIT },
        { "lease", required_argument, nullptr, LEASE },
        { "inquiry", required_argument, nullptr, INQUIRY },
        { "signal-means", required_argument, nullptr, SIGNAL_MEANS },
        { "terminate", no_argument, nullptr, TERMINATE },
        { "wait", required_argument, nullptr, WAIT },
        { 0 },
    };
    struct draft draft = { .job = JOB__INIT, .key = JOB_KEY__INIT, .entry = JOB_ENTRY__INIT };
    struct command command;
    parse_command(&command, argc, argv, 0, options, take_option, &draft);
    if (!*draft.key.scheduler || !*draft.key.id)
        usage_error("job needs --sched and --id");
    if (draft.offer)
        return offer_place(&draft.key);
    draft.job.key = &draft.key;

    Request request = REQUEST__INIT;
    request.body_case = REQUEST__BODY_JOB;
    request.job = &draft.job;
    bool leaves_letter = !command.hosts.count && geteuid() == 0;
    if (leaves_letter)
        letter_post(daemon_socket(), &draft.job);
    AUTO_ANSWERS struct answers answers = ask(&command.hosts, &request, REPLY__BODY__NOT_SET);
    const Refusal *refusal = answers.list->refusal;
    if (leaves_letter && (!refusal || refusal->reason != REFUSAL__REASON__DAEMON_DOWN))
        letter_delivered(daemon_socket(), &draft.job);
    for (size_t i = 0; command.json && i < answers.count; i++) {
        if (answers.list[i].refusal)
            print_json_refusal(&answers.list[i]);
        else
            print_json(json_pack("{so sb}", "host", json_text(answers.list[i].host), "recorded", true));
    }
    size_t refused = tell_refusals(&answers);
    if (draft.terminate && !refused)
        refused = terminate_runs(&command.hosts, &draft);
    hostlist_free(&command.hosts);
    return refused ? EXIT_FAILURE : EXIT_SUCCESS;
}
