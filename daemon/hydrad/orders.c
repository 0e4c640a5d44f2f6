/* Passes hydractl's orders to a run's shepherd, which carries them out as the user, and its answer back unread. */
#include "clients.h"
#include "fields.h"
#include "journal.h"
#include "operate.h"
#include "run_end.h"
#include "text.h"

/* Longer than hydrun waits for its nodes. */
#define PATIENCE (10 * SECOND)
#define KILL_DEADLINE (60 * SECOND)
#define RECONNECT_POLL (100 * MILLISECOND)

static struct run *find_run(const struct client *client)
{
    const Order *order = client->request->order;
    struct run *run;
    TAILQ_FOREACH (run, &client->daemon->runs, entry) {
        const RunRecord *record = run->record;
        if (record->key->run == order->run && record->uid == order->owner && may_see(client->uid, record->uid) &&
            run->state == RUN_LIVE && (!order->ticket || record->key->node == order->node))
            break;
    }
    return run;
}

static void note_order(const struct client *client, const Order *order)
{
    if (order->what_case == ORDER__WHAT_LOOK)
        return;
    bool kills = order->what_case == ORDER__WHAT_KILL;
    AUTO_FREE char *what = kills ? xstrdup(order->kill) : format_signal((int)order->signal);
    AUTO_FREE char *text = xasprintf("by uid %u%s%s", client->uid, *what ? ": " : "", what);
    const char *kind = kills ? "killed" : "signalled";
    events_note(kind, order->owner, order->run, "%s", text);
    journal_for_user(client->uid, "run " RUN_ID_FORMAT " of uid %u was %s %s", order->run, order->owner, kind, text);
}

static void enforce_kill(void *run)
{
    run_kill(run);
}

static void send_order(struct client *client, const struct run *run)
{
    static uint64_t last_ticket;
    const struct client *shepherd = run->connected ? TAILQ_FIRST(&run->connection)->context : nullptr;
    if (!shepherd || link_backlog(shepherd->link))
        return;
    Order *order = client->request->order;
    Sender sender = SENDER__INIT;
    sender.uid = client->uid;
    sender.pid = client->pid;
    SET_MESSAGE(order->sender, &sender);
    /* An answer to an earlier daemon's order must not pass for this one's. */
    order->ticket = last_ticket = (last_ticket ?: client->daemon->started_us) + 1;
    order->node = run->record->key->node;
    Reply reply = REPLY__INIT;
    reply.body_case = REPLY__BODY_ORDER;
    reply.order = order;
    link_send(shepherd->link, &reply);
    if (order->what_case == ORDER__WHAT_KILL)
        process_signal(&run->shepherd, SIGCONT);
    note_order(client, order);
}

static void answer_done(struct client *client)
{
    CLIENT_ANSWER(client, OUTCOME, outcome, &(Outcome)OUTCOME__INIT);
}

static void pursue(void *context)
{
    struct client *client = context;
    const Order *order = client->request->order;
    struct run *run = find_run(client);
    uint64_t waited = monotonic_us() - client->asked_us;
    if (!run && order->ticket && order->what_case != ORDER__WHAT_LOOK) {
        answer_done(client);
    } else if (!run) {
        client_refuse(client, refusal_new(REFUSAL__REASON__NOT_FOUND, "hydractl why tells how it ended",
                                          "no run " RUN_ID_FORMAT " of yours is live here", order->run));
    } else if (run->enrolled && !run->takes_orders) {
        client_refuse(client, refusal_new(REFUSAL__REASON__BAD_REQUEST, "use the scheduler's own commands",
                                          "the scheduler started this run, not hydrun"));
    } else if (waited < PATIENCE) {
        /* Whatever the shepherd answers. */
        if (order->what_case == ORDER__WHAT_KILL && client->uid != run->record->uid && !timer_running(&run->timer))
            timer_start(&run->timer, client->daemon->loop, KILL_DEADLINE, enforce_kill, run);
        if (!order->ticket)
            send_order(client, run);
        wait_on(&client->wait, &run->changes, pursue, client);
        wait_at_most(&client->wait, client->daemon->loop, order->ticket ? PATIENCE - waited : RECONNECT_POLL);
    } else if (order->what_case == ORDER__WHAT_KILL) {
        /* A shepherd that is frozen or traced does not save a run. */
        run_kill(run);
        answer_done(client);
    } else {
        client_refuse(client, refusal_new(REFUSAL__REASON__DAEMON_DOWN, "it may be stopped or suspended",
                                          "the run's %s does not answer", order->local ? "shepherd" : "hydrun"));
    }
}

void answer_order(struct client *client)
{
    client->request->order->ticket = 0;
    pursue(client);
}

void hear_outcome(struct client *shepherd, const Request *request)
{
    struct wait *wait;
    TAILQ_FOREACH (wait, &shepherd->run->changes, entry) {
        struct client *client = wait->context;
        if (wait->resume == pursue && client->request->order->ticket == request->outcome->ticket) {
            wait_cancel(wait);
            CLIENT_ANSWER(client, OUTCOME, outcome, request->outcome);
            return;
        }
    }
}
