/* One lost link can leave thousands of daemons to be asked, and each call takes a socket, threads and a credential. So
 * calls take turns. One that is slow gives up its place, since a node that is down would hold it for many seconds. */
#include "turns.h"

#include "util.h"

#define PLACES 256
#define LONGEST_TURN (250 * MILLISECOND)

static STAILQ_HEAD(, turn) waiting = STAILQ_HEAD_INITIALIZER(waiting);
static size_t places_taken;

static void on_overdue(void *context)
{
    turn_end(context);
}

static void begin_turns(void)
{
    for (struct turn *turn; places_taken < PLACES && (turn = STAILQ_FIRST(&waiting));) {
        STAILQ_REMOVE_HEAD(&waiting, entry);
        places_taken++;
        turn->has_place = true;
        timer_start(&turn->timer, turn->loop, LONGEST_TURN, on_overdue, turn);
        turn->begin(turn->context);
    }
}

void turn_await(struct turn *turn, struct loop *loop, void (*begin)(void *context), void *context)
{
    *turn = (struct turn){ .loop = loop, .begin = begin, .context = context };
    STAILQ_INSERT_TAIL(&waiting, turn, entry);
    begin_turns();
}

void turn_end(struct turn *turn)
{
    timer_stop(&turn->timer);
    places_taken -= turn->has_place;
    turn->has_place = false;
    begin_turns();
}
