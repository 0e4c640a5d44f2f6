/* hydractl job --offer: holds a place in a job for one launch from another node, until its shepherd has gone. */
#include "call.h"
#include "hydractl.h"
#include "process.h"

#include <stdlib.h>

static void leave(void *loop)
{
    loop_exit(loop);
}

static void on_reply(void *loop, const Reply *reply)
{
    static struct process shepherd;
    const Taken *taken = reply->body_case == REPLY__BODY_TAKEN ? reply->taken : nullptr;
    if (taken && taken->shepherd_pid &&
        process_open(&shepherd, (pid_t)taken->shepherd_pid, taken->shepherd_start_time) == 0)
        process_watch(&shepherd, loop, leave, loop);
    else
        leave(loop);
}

/* It fails silently: the launch then fails too and says why, and a scheduler may end a job when a task of it fails. */
int offer_place(JobKey *job)
{
    struct loop *loop;
    loop = loop_new();
    call_start(loop, &(Network)NETWORK__INIT, nullptr, REQUEST(OFFER, offer, job), 2 * OFFER_LIFETIME, on_reply, loop);
    loop_run(loop);
    return EXIT_SUCCESS;
}
