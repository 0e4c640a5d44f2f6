/* Phrases that many causes use, and the writing of the verdict's fields. */
#include "hostlist.h"
#include "kinds.h"
#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define MAX_FOREIGN_TEXT 400
#define MAX_RANGES 6

/* Every part of a line is clipped, so none comes near this size. */
#define FORMAT_LINE(line, format)                                                                                      \
    char line[4096];                                                                                                   \
    va_list arguments;                                                                                                 \
    va_start(arguments, format);                                                                                       \
    vsnprintf(line, sizeof(line), format, arguments);                                                                  \
    va_end(arguments)

const char *keep(struct trial *trial, char *text)
{
    APPEND(trial->scratch, trial->scratch_count, text);
    return text;
}

const char *phrase(struct trial *trial, const char *format, ...)
{
    FORMAT_LINE(line, format);
    return keep(trial, xstrdup(line));
}

const char *clipped(struct trial *trial, const char *foreign_text)
{
    int length = (int)strnlen(foreign_text, MAX_FOREIGN_TEXT);
    if (!foreign_text[length])
        return foreign_text;
    while (length && (foreign_text[length] & 0xc0) == 0x80)
        length--;
    return phrase(trial, "%.*s...", length, foreign_text);
}

const char *signal_name(struct trial *trial, int signal)
{
    return keep(trial, format_signal(signal));
}

const char *size_name(struct trial *trial, uint64_t bytes)
{
    return keep(trial, format_bytes(bytes));
}

const char *host_name(struct trial *trial, const NodeReport *report)
{
    return clipped(trial, report->host);
}

const char *hosts_where(struct trial *trial, bool (*holds)(const struct node *))
{
    AUTO_FREE const char **hosts = xcalloc(trial->node_count, sizeof *hosts);
    size_t count = 0;
    FOR_EACH_NODE (trial, node) {
        if (holds(node))
            hosts[count++] = node->report->host;
    }
    return count ? clipped(trial, keep(trial, hostlist_fold(hosts, count))) : nullptr;
}

const char *sender_name(struct trial *trial, const Sender *sender)
{
    if (!sender->pid)
        return phrase(trial, "a process of uid %u", sender->uid);
    return phrase(trial, "pid %u (%s%suid %u)", sender->pid, clipped(trial, sender->command),
                  *sender->command ? ", " : "", sender->uid);
}

const char *shepherd_name(struct trial *trial, uint32_t pid)
{
    return phrase(trial, "the ranks' supervisor (hydrad-shepherd%s)", pid ? phrase(trial, ", pid %u", pid) : "");
}

const char *job_name(struct trial *trial, const Job *job)
{
    return job->key && *job->key->id ? phrase(trial, "job %s", clipped(trial, job->key->id)) : "the job";
}

const char *ranks_name(struct trial *trial, const uint32_t *ranks, size_t count)
{
    return phrase(trial, "rank%s %s", count == 1 ? "" : "s", keep(trial, format_ranks(ranks, count, MAX_RANGES)));
}

const char *status_phrase(struct trial *trial, int wait_status)
{
    if (wait_status == UNKNOWN_STATUS)
        return "ended";
    if (signal_of(wait_status))
        return phrase(trial, "was killed by %s", signal_name(trial, signal_of(wait_status)));
    return phrase(trial, "exited with code %d", WEXITSTATUS(wait_status));
}

uint32_t signal_status(uint32_t signal)
{
    return 128 + (signal && signal < 127 ? signal : SIGTERM);
}

void conclude(struct trial *trial, Cause__Kind kind, Cause__Certainty certainty, const char *format, ...)
{
    FORMAT_LINE(line, format);
    set_text(&trial->cause->message, line);
    trial->cause->kind = kind;
    trial->cause->certainty = certainty;
    trial->verdict->exit_status = kind_of(kind)->status;
    trial->verdict->retry = kind_of(kind)->retry;
}

void add_detail(struct trial *trial, const char *format, ...)
{
    FORMAT_LINE(line, format);
    APPEND(trial->verdict->details, trial->verdict->n_details, xstrdup(line));
}

void add_notice(struct trial *trial, const char *format, ...)
{
    FORMAT_LINE(line, format);
    APPEND(trial->verdict->notices, trial->verdict->n_notices, xstrdup(line));
}

void advise(struct trial *trial, const char *advice)
{
    set_text(&trial->verdict->advice, advice);
}

static Fact *add_fact(struct trial *trial, const char *name, Fact__ValueCase type)
{
    Fact *fact = message_new(&fact__descriptor);
    fact->name = xstrdup(name);
    fact->value_case = type;
    APPEND(trial->cause->evidence, trial->cause->n_evidence, fact);
    return fact;
}

void add_number(struct trial *trial, const char *name, uint64_t number)
{
    if (number)
        add_fact(trial, name, FACT__VALUE_NUMBER)->number = number;
}

void add_text(struct trial *trial, const char *name, const char *text)
{
    if (*text)
        add_fact(trial, name, FACT__VALUE_TEXT)->text = xstrdup(clipped(trial, text));
}

void set_signal(struct trial *trial, uint32_t signal, const Sender *sender)
{
    trial->cause->signal = signal;
    trial->cause->sender = message_copy(sender);
}

void set_wait_status(struct trial *trial, int wait_status)
{
    trial->cause->has_wait_status = wait_status != UNKNOWN_STATUS;
    trial->cause->wait_status = wait_status == UNKNOWN_STATUS ? 0 : wait_status;
}

void exclude_host(struct trial *trial, const char *host)
{
    APPEND(trial->verdict->exclude_hosts, trial->verdict->n_exclude_hosts, xstrdup(host));
}
