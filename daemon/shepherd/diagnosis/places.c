#include "places.h"

#include "activity.h"
#include "probe/answer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static Place *place_new(const char *where)
{
    Place *place = message_new(&place__descriptor);
    place->where = xstrdup(where);
    return place;
}

static Place *parse_place(char *line)
{
    Place *place = place_new(strsep(&line, "\t"));
    while (line)
        APPEND(place->frames, place->n_frames, xstrdup(strsep(&line, "\t")));
    return place;
}

/* Fills at least one place. The probe gives up at a process that holds it up, and the next goes on from there. */
static size_t ask_probe(const pid_t *pids, size_t count, Place **places)
{
    AUTO_FREE char **arguments = xcalloc(count + 3, sizeof *arguments);
    arguments[1] = PROBE_STACKS;
    for (size_t i = 0; i < count; i++)
        arguments[i + 2] = xasprintf("%d", pids[i]);
    struct buffer answer = {};
    bool started = probe_run(arguments, &answer);
    for (size_t i = 0; i < count; i++)
        free(arguments[i + 2]);

    size_t done = 0;
    for (char *rest = (char *)answer.data; done < count && strchr(rest, '\n');)
        places[done++] = parse_place(strsep(&rest, "\n"));
    buffer_free(&answer);
    while (!started && done < count)
        places[done++] = place_new("with no stack to show: hydrad-probe, which needs libdw, cannot be run");
    if (done < count)
        places[done++] = place_new("with a stack that could not be read in time");
    return done;
}

Place **places_of(const pid_t *pids, size_t count)
{
    /* A process can have only one tracer. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    Place **places = xcalloc(count + 1, sizeof(Place *));
    pthread_mutex_lock(&lock);
    for (size_t done = 0; done < count;)
        done += ask_probe(pids + done, count - done, places + done);
    pthread_mutex_unlock(&lock);
    return places;
}
