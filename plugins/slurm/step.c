/* srun's tasks on their node. slurmstepd stays their parent, and we tell a shepherd their pids and how they end.
 * For plain srun hydrad starts one at our request, which only watches. With --hydrad, srun's hydrun starts it. */
#include "call.h"
#include "plugin.h"
#include "text.h"
#include "variables.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHEPHERD_TIMEOUT (20 * SECOND)
#define LOOK_INTERVAL_MS 2
#define EXIT_NOT_LAUNCHED 125

static struct {
    int fd; /* to the shepherd */
    bool serves_pmi;
    uint64_t run;
    uint32_t count, ended, succeeded;
    RankNews started;
    RankEnvironments *environments;
} tasks = { .fd = -1, .started = RANK_NEWS__INIT };

static uint32_t global_id(spank_t spank, uint32_t local)
{
    uint32_t id = 0;
    spank_get_item(spank, S_JOB_LOCAL_TO_GLOBAL_ID, local, &id);
    return id;
}

static uint32_t local_id(spank_t spank)
{
    int id = 0;
    spank_get_item(spank, S_TASK_ID, &id);
    return id;
}

static void tell_shepherd(const void *message)
{
    if (!talk_send(tasks.fd, message))
        close_fd(&tasks.fd);
}

static Node *describe_node(spank_t spank, const struct step *step)
{
    Node *node = message_new(&node__descriptor);
    node->index = step->node;
    node->host = xstrdup(own_host());
    for (uint32_t i = 0; i < tasks.count; i++) {
        RankSpan *span = message_new(&rank_span__descriptor);
        span->first = global_id(spank, i);
        span->count = span->stride = span->repeat = 1;
        APPEND(node->ranks, node->n_ranks, span);
    }
    return node;
}

static void describe_run(spank_t spank, struct step *step)
{
    char **words = nullptr;
    int word_count = 0;
    spank_get_item(spank, S_JOB_ARGV, &word_count, &words);
    char *program = word_count ? words[0] : "";
    App app = APP__INIT;
    app.arguments = (ProtobufCBinaryData){ strlen(program) + 1, (uint8_t *)program };
    spank_get_item(spank, S_JOB_TOTAL_TASK_COUNT, &app.rank_count);

    AUTO_MESSAGE Node *node = describe_node(spank, step);
    Launch launch = LAUNCH__INIT;
    launch.custody = CUSTODY__WATCHED;
    launch.run = tasks.run;
    launch.size = app.rank_count;
    launch.job = &step->job;
    launch.nodes = &node;
    launch.apps = (App *[]){ &app };
    launch.n_nodes = launch.n_apps = 1;
    launch.network = &(Network)NETWORK__INIT;
    launch.inheritance = &(Inheritance)INHERITANCE__INIT;
    Down down = DOWN__INIT;
    down.body_case = DOWN__BODY_LAUNCH;
    down.launch = &launch;
    tell_shepherd(&down);
}

static void ask_for_watcher(spank_t spank, struct step *step)
{
    RunKey key = RUN_KEY__INIT;
    key.run = tasks.run;
    key.node = step->node;
    Enter enter = ENTER__INIT;
    enter.key = &key;
    enter.job = &step->job;
    Watch watch = WATCH__INIT;
    watch.enter = &enter;
    watch.uid = step->uid;
    spank_get_item(spank, S_JOB_GID, &watch.gid);

    tasks.fd = daemon_connect(daemon_socket());
    tell_shepherd(REQUEST(WATCH, watch, &watch));
    AUTO_MESSAGE Reply *reply = talk_receive(tasks.fd, &reply__descriptor, ANSWER_TIMEOUT);
    if (reply && reply->body_case != REPLY__BODY_REFUSAL)
        describe_run(spank, step);
    else
        close_fd(&tasks.fd);
}

static void find_shepherd(spank_t spank, const struct step *step)
{
    char secret[64] = "";
    spank_getenv(spank, SECRET_VARIABLE, secret, sizeof secret);
    spank_unsetenv(spank, SECRET_VARIABLE);
    AUTO_CLOSE int daemon = daemon_connect(daemon_socket());
    /* With no hydrad there can only be the shepherd of srun's own node, which is soon there. */
    uint64_t deadline = monotonic_us() + (daemon < 0 ? ANSWER_TIMEOUT : SHEPHERD_TIMEOUT);
    close_fd(&daemon);
    while ((tasks.fd = custody_connect(secret, global_id(spank, 0), step->uid)) < 0 && monotonic_us() < deadline)
        poll(nullptr, 0, LOOK_INTERVAL_MS);
    tasks.environments = talk_receive(tasks.fd, &rank_environments__descriptor, VERDICT_TIMEOUT);
    if (!tasks.environments || tasks.environments->n_blocks != tasks.count)
        close_fd(&tasks.fd);
}

void step_begin(spank_t spank, struct step *step, bool serves_pmi)
{
    char run[32];
    tasks.serves_pmi = serves_pmi;
    if (spank_getenv(spank, RUN_VARIABLE, run, sizeof run) != ESPANK_SUCCESS)
        return;
    spank_unsetenv(spank, RUN_VARIABLE);
    tasks.run = strtoull(run, nullptr, 16);
    spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &tasks.count);
    if (serves_pmi)
        find_shepherd(spank, step);
    else
        ask_for_watcher(spank, step);
}

/* No task runs before the last has been through here. */
void step_task_forked(spank_t spank)
{
    pid_t pid = 0;
    if (tasks.fd < 0)
        return;
    spank_get_item(spank, S_TASK_PID, &pid);
    APPEND(tasks.started.pids, tasks.started.n_pids, pid);
    if (tasks.started.n_pids == tasks.count)
        tell_shepherd(&tasks.started);
}

/* Those of Slurm's MpiDefault would lead the MPI library past ours. */
static void drop_pmi_variables(spank_t spank)
{
    char **environment = nullptr;
    spank_get_item(spank, S_JOB_ENV, &environment);
    AUTO_FREE char **names = nullptr;
    size_t count = 0;
    for (; environment && *environment; environment++)
        if (pmi_owns_variable(*environment))
            APPEND(names, count, xasprintf("%.*s", (int)strcspn(*environment, "="), *environment));
    for (size_t i = 0; i < count; i++) {
        spank_unsetenv(spank, names[i]);
        free(names[i]);
    }
}

/* In the task itself, as the user, just before exec. */
void step_enter_task(spank_t spank)
{
    if (!tasks.serves_pmi)
        return;
    /* Without PMI each task would run as an MPI job of its own. srun's side says what went wrong. */
    if (tasks.fd < 0)
        _exit(EXIT_NOT_LAUNCHED);
    drop_pmi_variables(spank);
    AUTO_FREE char **assignments = block_words(tasks.environments->blocks[local_id(spank)], 0);
    for (char **assignment = assignments; *assignment; assignment++) {
        char *value = *assignment, *name = strsep(&value, "=");
        spank_setenv(spank, name, value ?: "", false);
    }
    AUTO_FREE char *run = xasprintf(RUN_ID_FORMAT, tasks.run);
    spank_setenv(spank, "HYDRAD_RUN", run, true);
}

void step_task_ended(spank_t spank)
{
    if (tasks.fd < 0)
        return;
    RankNews ended = RANK_NEWS__INIT;
    ended.local = local_id(spank);
    spank_get_item(spank, S_TASK_EXIT_STATUS, &ended.wait_status);
    tell_shepherd(&ended);
    tasks.succeeded += ended.wait_status == 0;
    if (++tasks.ended < tasks.count)
        return;
    uint32_t total = 0;
    spank_get_item(spank, S_JOB_TOTAL_TASK_COUNT, &total);
    /* The shepherd hangs up when it has reported. After this hook Slurm removes the cgroups that count OOM kills, and
     * lets srun return and ask for the report, unless the whole step has succeeded. */
    if (tasks.serves_pmi || tasks.succeeded < total)
        message_free(talk_receive(tasks.fd, &rank_environments__descriptor, VERDICT_TIMEOUT));
    close_fd(&tasks.fd);
}
