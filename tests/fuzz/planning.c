#include "planning.h"

#include "cli/hydrun/plan/input.h"
#include "hostlist.h"

#include <netdb.h>
#include <pwd.h>

/* Larger plans are checked by their totals, and not printed. */
#define SMALL 512

static struct input file_content;
static bool planning;

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizer's name
const char *__asan_default_options(void)
{
    return "detect_leaks=0:malloc_context_size=0";
}

int STAND_IN(read_file)(int, const char *, size_t, struct buffer *content)
{
    buffer_append(content, file_content.data, file_content.size);
    *buffer_reserve(content, 1) = '\0';
    return 0;
}

int STAND_IN(getaddrinfo)(const char *, const char *, const struct addrinfo *, struct addrinfo **)
{
    return EAI_NONAME;
}

struct passwd *STAND_IN(getpwnam)(const char *)
{
    return nullptr;
}

[[noreturn]] void ORIGINAL(exit)(int status);

void STAND_IN(exit)(int status)
{
    if (planning)
        refuse("it has shown what was asked for");
    ORIGINAL(exit)(status);
}

char **STAND_IN(preview_bindings)(const Launch *)
{
    return nullptr;
}

void ORIGINAL(show_ranks)(const Launch *launch), ORIGINAL(show_rank_map)(const Launch *launch);

void STAND_IN(show_ranks)(const Launch *launch)
{
    if (launch->size <= SMALL)
        ORIGINAL(show_ranks)(launch);
}

void STAND_IN(show_rank_map)(const Launch *launch)
{
    if (launch->size <= SMALL)
        ORIGINAL(show_rank_map)(launch);
}

static void check_node(const Launch *launch, const Node *node, uint64_t *ranks, bool taken[SMALL])
{
    require_text(node->host, false);
    REQUIRE(*node->host && *node->host != '-' && !strpbrk(node->host, " /$;'\"`"));
    uint64_t count = 0;
    for (size_t i = 0; i < node->n_ranks; i++) {
        const RankSpan *span = node->ranks[i];
        REQUIRE(span->count && span->repeat && span->stride >= span->count);
        REQUIRE(span->first + (uint64_t)(span->repeat - 1) * span->stride + span->count <= launch->size);
        count += (uint64_t)span->count * span->repeat;
    }
    REQUIRE(count <= MAX_RANKS_PER_NODE && (count || !node->index));
    *ranks += count;
    AUTO_FREE uint32_t *numbers = launch->size <= SMALL ? node_ranks(node, &count) : nullptr;
    for (size_t i = 0; numbers && i < count; i++) {
        REQUIRE(!taken[numbers[i]] && node_has_rank(node, numbers[i]));
        taken[numbers[i]] = true;
    }
}

static void check_launch(const Launch *launch)
{
    REQUIRE(launch->size && launch->size <= MAX_RANKS && launch->n_nodes <= MAX_HOSTS + 1);
    REQUIRE(launch->fanout && launch->node_timeout_us && launch->stdin_rank < launch->size);
    bool taken[SMALL] = { false };
    uint64_t on_nodes = 0, in_apps = 0;
    for (size_t i = 0; i < launch->n_nodes; i++) {
        REQUIRE(launch->nodes[i]->index == i);
        check_node(launch, launch->nodes[i], &on_nodes, taken);
    }
    for (size_t i = 0; i < launch->n_apps; i++) {
        const App *app = launch->apps[i];
        REQUIRE(app->rank_count && *app->directory == '/');
        REQUIRE(app->arguments.len > 1 && *app->arguments.data && !app->arguments.data[app->arguments.len - 1]);
        REQUIRE(!app->environment.len || !app->environment.data[app->environment.len - 1]);
        in_apps += app->rank_count;
    }
    REQUIRE(on_nodes == launch->size && in_apps == launch->size);
    if (launch->size <= SMALL)
        message_free(message_copy(launch));
}

struct attempt {
    planner *make;
    struct plan *plan;
    char **argv;
};

static void attempt_plan(void *context)
{
    const struct attempt *attempt = context;
    int argc = 0;
    while (attempt->argv[argc])
        argc++;
    attempt->make(attempt->plan, argc, attempt->argv);
}

bool try_plan(planner *make, struct plan *plan, char **argv, struct input file)
{
    file_content = file;
    planning = true;
    AUTO_FREE char *refusal = catch_refusal(attempt_plan, &(struct attempt){ make, plan, argv });
    planning = false;
    if (refusal)
        REQUIRE(*refusal);
    else
        check_launch(&plan->launch);
    return !refusal;
}
