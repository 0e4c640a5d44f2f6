/* The latest events, in memory. An event's time is its name, so a follower's place holds across a restart. */
#include "clients.h"
#include "operate.h"

#include <stdio.h>
#include <sys/param.h>

#define MAX_EVENTS 1024
#define MAX_TEXT 512
#define PATIENCE (20 * SECOND)

static Event *ring[MAX_EVENTS];
static size_t oldest;
static uint64_t latest_us, forgotten_us;
static struct wait_queue followers = TAILQ_HEAD_INITIALIZER(followers);

void events_note(const char *kind, uid_t uid, uint64_t run, const char *format, ...)
{
    char text[MAX_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    Event *event = message_new(&event__descriptor);
    event->time_us = latest_us = MAX(realtime_us(), latest_us + 1);
    event->kind = xstrdup(kind);
    event->has_uid = uid != EVERYONE;
    event->uid = uid;
    event->run = run;
    event->text = xstrdup(text);
    if (ring[oldest])
        forgotten_us = ring[oldest]->time_us;
    message_free(ring[oldest]);
    ring[oldest] = event;
    oldest = (oldest + 1) % MAX_EVENTS;
    wake_all(&followers);
}

static void tell_events(void *context)
{
    struct client *client = context;
    const EventsRequest *request = client->request->events;
    Event *shown[MAX_EVENTS];
    Events answer = EVENTS__INIT;
    answer.events = shown;
    for (size_t i = 0; i < MAX_EVENTS; i++) {
        Event *event = ring[(oldest + i) % MAX_EVENTS];
        if (event && event->time_us > request->after_us && (!event->has_uid || may_see(client->uid, event->uid)))
            shown[answer.n_events++] = event;
    }
    uint64_t waited = monotonic_us() - client->asked_us;
    answer.latest_us = latest_us;
    answer.missed = request->after_us && request->after_us < forgotten_us;
    if (!answer.n_events && !answer.missed && request->wait && waited < PATIENCE) {
        client->request->events->after_us = MAX(request->after_us, latest_us);
        wait_on(&client->wait, &followers, tell_events, client);
        wait_at_most(&client->wait, client->daemon->loop, PATIENCE - waited);
        return;
    }
    CLIENT_ANSWER(client, EVENTS, events, &answer);
}

void answer_events(struct client *client)
{
    tell_events(client);
}
