/* Ranks that are a scheduler's children. Their parent starts, signals and reaps them, and tells us of that on a link.
 */
#include "custody.h"

#include "diagnosis/program.h"
#include "enrolment.h"
#include "state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_EXEC_CHECK MILLISECOND
#define LAST_EXEC_CHECK (10 * SECOND)

static struct {
    int listener;
    struct source *listening;
    struct link *link;
    struct timer exec_wait;
    uint64_t exec_check_us;
} keeper;

/* hydrad follows only the user's own processes, and until its exec a rank looks like root's. */
static void announce_ranks(void *context)
{
    struct shepherd *shepherd = context;
    for (size_t i = 0; i < shepherd->rank_count && keeper.exec_check_us < LAST_EXEC_CHECK; i++) {
        AUTO_FREE char *path = xasprintf("/proc/%d", shepherd->ranks[i].pid);
        struct stat process;
        if (shepherd->ranks[i].running && stat(path, &process) == 0 && process.st_uid != geteuid()) {
            keeper.exec_check_us += keeper.exec_check_us / 4 + FIRST_EXEC_CHECK;
            timer_start(&keeper.exec_wait, shepherd->loop, keeper.exec_check_us, announce_ranks, shepherd);
            return;
        }
    }
    enrolment_started(shepherd->enrolment);
}

static void take_ranks(struct shepherd *shepherd, const RankNews *news)
{
    if (shepherd->stage != STAGE_PREPARING || news->n_pids != shepherd->rank_count)
        return;
    shepherd->stage = STAGE_RUNNING;
    for (size_t i = 0; i < shepherd->rank_count; i++) {
        shepherd->ranks[i].pid = (pid_t)news->pids[i];
        shepherd->ranks[i].running = true;
    }
    shepherd->unsettled = shepherd->rank_count;
    /* Their memory limits are not those above us. */
    oom_baseline_free(shepherd->oom);
    shepherd->oom = oom_baseline_of_both(shepherd->ranks[0].pid, shepherd->ranks[shepherd->rank_count - 1].pid);
    announce_ranks(shepherd);
}

static void on_news(void *context, void *message)
{
    struct shepherd *shepherd = context;
    const RankNews *news = message;
    if (news->n_pids)
        take_ranks(shepherd, news);
    else if (news->local < shepherd->rank_count && shepherd->ranks[news->local].running)
        rank_note_exit(&shepherd->ranks[news->local], news->wait_status);
}

/* Nothing more can be learnt of the ranks, so we go as a shepherd that has been lost. */
static void on_keeper_lost(void *context, int)
{
    struct shepherd *shepherd = context;
    bool ranks_remain = shepherd->stage == STAGE_PREPARING;
    for (size_t i = 0; i < shepherd->rank_count; i++)
        ranks_remain |= shepherd->ranks[i].running;
    if (ranks_remain)
        _exit(EXIT_FAILURE);
    custody_release();
}

static const struct link_reader keeper_reader = { &rank_news__descriptor, TREE_MAX_FRAME, on_news, nullptr,
                                                  on_keeper_lost };

static void send_environments(const struct shepherd *shepherd)
{
    AUTO_MESSAGE RankEnvironments *environments = message_new(&rank_environments__descriptor);
    for (size_t i = 0; i < shepherd->rank_count; i++) {
        struct buffer block = {};
        pmi_server_environment(shepherd->pmi, i, &block);
        APPEND(environments->blocks, environments->n_blocks, ((ProtobufCBinaryData){ block.size, block.data }));
    }
    link_send(keeper.link, environments);
}

static void on_keeper_calls(void *context, int listener)
{
    struct shepherd *shepherd = context;
    int fd = custody_accept(listener);
    if (fd < 0)
        return;
    custody_release();
    keeper.link = link_new(shepherd->loop, fd, &keeper_reader, shepherd);
    send_environments(shepherd);
}

static const char *find_secret(const Launch *launch)
{
    AUTO_FREE char **variables = block_words(launch->environment, 0);
    for (char **variable = variables; *variable; variable++)
        if (strncmp(*variable, CUSTODY_VARIABLE "=", sizeof CUSTODY_VARIABLE) == 0)
            return *variable + sizeof CUSTODY_VARIABLE;
    return "";
}

void custody_prepare(struct shepherd *shepherd)
{
    if (shepherd->launch->custody == CUSTODY__WATCHED) {
        keeper.link = shepherd->parent;
        shepherd->parent = nullptr;
        link_redirect(keeper.link, &keeper_reader, shepherd);
        /* No link joins the nodes, so their ranks' ends are compared by the time of day. */
        shepherd->report->clock_offset_us = (int64_t)(realtime_us() - monotonic_us());
    } else if (shepherd->pmi) {
        keeper.listener = custody_listen(find_secret(shepherd->launch), shepherd->ranks->number);
        if (keeper.listener < 0)
            rank_fail_launch(shepherd->ranks, program_explain_step("open a socket", -keeper.listener));
        else
            must(source_read(shepherd->loop, &keeper.listening, keeper.listener, on_keeper_calls, shepherd));
    }
}

void custody_release(void)
{
    if (keeper.listening) {
        source_drop(&keeper.listening);
        close_fd(&keeper.listener);
    }
    link_free(keeper.link);
    keeper.link = nullptr;
}
