/* The verdict for people. It may come from another user's process or a later release, so nothing in it is trusted. */
#include "verdict.h"

#include "text.h"

#include <string.h>

static void add_line(struct buffer *text, const char *lead, const char *words)
{
    AUTO_FREE char *line = xasprintf("%s%s", lead, words);
    AUTO_FREE char *safe = printable(line);
    buffer_append(text, safe, strlen(safe));
    buffer_append(text, "\n", 1);
}

static void add_failure(struct buffer *text, const Verdict *verdict, const char *lead)
{
    const Cause *cause = verdict->cause;
    add_line(text, lead, cause && *cause->message ? cause->message : "the run ended for a reason that is not known");
    for (size_t i = 0; i < verdict->n_details; i++)
        add_line(text, "  ", verdict->details[i]);

    if (*verdict->record_host) {
        AUTO_FREE char *advice = xasprintf("%s%sdetails: hydractl why -w %s %08" PRIx64, verdict->advice,
                                           *verdict->advice ? "; " : "", verdict->record_host, verdict->run >> 32);
        add_line(text, "  ", advice);
    } else if (*verdict->advice) {
        add_line(text, "  ", verdict->advice);
    }
}

char *verdict_text(const Verdict *verdict, const char *speaker)
{
    struct buffer text = {};
    AUTO_FREE char *lead = xasprintf("%s: ", speaker);
    if (!verdict->quiet) {
        if (!verdict->cause || verdict->cause->kind != CAUSE__KIND__SUCCESS)
            add_failure(&text, verdict, lead);
        for (size_t i = 0; i < verdict->n_notices; i++)
            add_line(&text, lead, verdict->notices[i]);
    }
    buffer_append(&text, "", 1);
    return (char *)text.data;
}
