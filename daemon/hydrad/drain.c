/* A drained node starts no more ranks, but for root's, until it is resumed. Its live runs go on. */
#include "clients.h"
#include "journal.h"
#include "operate.h"

#define FILE_NAME "drain"
#define MAX_REASON 256
#define DISK_POLL (5 * MILLISECOND)

static struct store *store;
static Drain *drain;
static struct wait_queue awaiting_disk = TAILQ_HEAD_INITIALIZER(awaiting_disk);

void drain_open(struct loop *loop, const char *state_directory)
{
    store = store_open(loop, state_directory, "node");
    drain = store_get(store, FILE_NAME, &drain__descriptor);
}

void drain_close(void)
{
    store_flush(store);
}

const Drain *drain_state(void)
{
    return drain && *drain->reason ? drain : nullptr;
}

Refusal *drain_refuse(uid_t uid)
{
    if (!drain_state() || uid == 0)
        return nullptr;
    return refusal_new(REFUSAL__REASON__DRAINED, "use other nodes", "the node is drained: %s", drain->reason);
}

static void answer_once_stored(void *context)
{
    struct client *client = context;
    if (store_busy(store)) {
        wait_on(&client->wait, &awaiting_disk, answer_once_stored, client);
        wait_at_most(&client->wait, client->daemon->loop, DISK_POLL);
    } else if (store_error(store)) {
        client_refuse(client, refusal_new(REFUSAL__REASON__RESOURCES, "mend hydrad's state directory, and do it again",
                                          "that holds now, but cannot be stored to outlast a restart: %s",
                                          strerror(store_error(store))));
    } else {
        client_reply(client, &(Reply)REPLY__INIT);
    }
}

void answer_drain(struct client *client)
{
    const char *reason = client->request->drain->reason;
    if (strlen(reason) > MAX_REASON) {
        client_refuse(client, refusal_new(REFUSAL__REASON__BAD_REQUEST, "shorten it",
                                          "the reason is over %d bytes long", MAX_REASON));
        return;
    }
    if (*reason || drain_state()) {
        events_note(*reason ? "drained" : "resumed", EVERYONE, 0, "%s", reason);
        journal_print(LOG_NOTICE, "%s%s", *reason ? "drained: " : "resumed", reason);
    }
    message_free(drain);
    drain = message_new(&drain__descriptor);
    drain->reason = xstrdup(reason);
    drain->since_us = realtime_us();
    store_put(store, FILE_NAME, drain, true);
    answer_once_stored(client);
}
