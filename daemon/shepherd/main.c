/* hydrad-shepherd: what hydrad, or a remote shell, starts for a launch from another node. */
#include "admission.h"
#include "birth.h"
#include "call.h"
#include "call_back.h"
#include "cgroup.h"
#include "shared_memory.h"
#include "state.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/* The parent sends its launch at once. Without this, one that never does would leave us here for good. */
#define LAUNCH_TIMEOUT (300 * SECOND)
/* A hydrad that ends just after starting us may not have welcomed the parent, which then waits as we do. */
#define LAUNCH_TIMEOUT_WITHOUT_DAEMON (3 * SECOND)

static struct shepherd shepherd;
static const char *socket_path;
static Refusal *refusal;
static struct timer launch_wait;
static struct liveness caller;
static pid_t daemon_pid;

static void give_up(void *)
{
    loop_exit(shepherd.loop);
}

static void await_launch(void *context)
{
    static uint64_t left_us = LAUNCH_TIMEOUT;
    if (daemon_pid && getppid() != daemon_pid)
        left_us = MIN(left_us, LAUNCH_TIMEOUT_WITHOUT_DAEMON);
    if (!left_us) {
        give_up(context);
        return;
    }
    left_us -= SECOND;
    timer_start(&launch_wait, shepherd.loop, SECOND, await_launch, nullptr);
}

static void on_closed(void *context, int)
{
    give_up(context);
}

static void on_silence(void *context, enum silence silence)
{
    if (silence == SILENCE_TOO_LONG)
        give_up(context);
}

static void on_first_message(void *context, void *message)
{
    const Down *down = message;
    const Launch *launch = down->body_case == DOWN__BODY_LAUNCH ? down->launch : nullptr;
    if (!launch || !launch->n_nodes || !launch->network || !launch->inheritance) {
        give_up(context);
    } else if (refusal) {
        LinkLost lost = LINK_LOST__INIT;
        lost.node = launch->nodes[0]->index;
        lost.refusal = refusal;
        link_send(shepherd.parent, UP(LOST, lost, &lost));
        give_up(context);
    } else {
        timer_stop(&launch_wait);
        liveness_stop(&caller);
        umask(launch->inheritance->umask);
        link_redirect(shepherd.parent, &parent_reader, &shepherd);
        shepherd_begin(&shepherd, message_copy(launch), socket_path);
    }
}

static const uint8_t *take_over_from_daemon(int *link_fd)
{
    daemon_pid = getppid();
    const Handover *handover = nursery_serve(link_fd);
    refusal = enter_job_as_user(handover);
    /* An attach command may have moved us into the job's cgroup, and the ranks must not leave that. */
    AUTO_FREE char *cgroup =
        handover->entry && handover->entry->attach_command.len ? cgroup_of(0, nullptr, nullptr) : nullptr;
    bool moved = cgroup && strcmp(cgroup, handover->cgroup) != 0;
    shepherd.cgroup = *handover->cgroup && !moved ? handover->cgroup : nullptr;
    socket_path = handover->socket;
    caller = (struct liveness){
        .fd = *link_fd, .daemon_port = handover->port, .timeout_us = handover->node_timeout_us, .changed = on_silence
    };
    return handover->key.len ? handover->key.data : nullptr;
}

int main(int argc, char **argv)
{
    static const struct link_reader reader = { &down__descriptor, TREE_MAX_FRAME, on_first_message, nullptr,
                                               on_closed };
    if (argc == 4 && strcmp(argv[1], "--tidy") == 0)
        _exit(tidy_for_user(argv[2], argv[3]));
    Summons *summons = nullptr;
    int fd = argc == 2 && strcmp(argv[1], "--call-back") == 0 ? call_back(&summons) : -1;
    const uint8_t *key = summons ? summons->key.data : take_over_from_daemon(&fd);

    shepherd.remote = true;
    shepherd.oom = oom_baseline_new(0);
    sigemptyset(&shepherd.rank_signal_mask);
    shepherd_init(&shepherd);
    shepherd.parent = link_new(shepherd.loop, fd, &reader, nullptr);
    if (summons)
        link_send(shepherd.parent, summons->caller);
    if (key)
        link_encrypt(shepherd.parent, key, false);
    await_launch(nullptr);
    caller.loop = shepherd.loop;
    if (caller.timeout_us)
        liveness_start(&caller);
    loop_run(shepherd.loop);
    _exit(0); /* exit() would fault in a page or two of every library */
}
