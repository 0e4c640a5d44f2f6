/* A scheduler's plugin asks for a shepherd that watches the scheduler's own tasks, and is handed the connection. */
#include "admission.h"
#include "clients.h"
#include "journal.h"
#include "launch.h"

#include <stdlib.h>

static void on_launched(void *context, const Refusal *refusal)
{
    AUTO_FREE int *fd = context;
    if (refusal)
        journal_print(LOG_WARNING, "a scheduler's tasks go unwatched: %s", refusal->message);
    close_fd(fd);
}

void answer_watch(struct client *client)
{
    struct daemon *daemon = client->daemon;
    AUTO_MESSAGE Watch *watch = message_copy(client->request->watch);
    const Job *job = nullptr;
    Refusal *refusal = watch->enter ? admit_job(daemon, watch->uid, watch->enter->job, &job) : nullptr;
    /* The connection is not encrypted from here on. */
    if (!job || !watch->enter->key || !client->pid) {
        client_refuse(client, refusal
                                  ?: refusal_new(REFUSAL__REASON__JOB, "record the job first, from its own node",
                                                 "only the tasks of a recorded job can be watched"));
        return;
    }
    /* At once, so that the scheduler does not wait for a name service or an exec. */
    client_reply(client, &(Reply)REPLY__INIT);
    int *fd = xcalloc(1, sizeof *fd);
    *fd = client_release(client);
    Ticket ticket = TICKET__INIT;
    ticket.enter = watch->enter;
    launch_start(daemon, &ticket, watch->uid, watch->gid, *fd, on_launched, fd);
}
