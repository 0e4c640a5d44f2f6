#include "hosts.h"
#include "input.h"
#include "request.h"
#include "text.h"

#include <argz.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* `path` is NULL for the working directory itself, which is looked up once. */
static char *absolute(const char *path, char **working_directory)
{
    if (path && *path == '/')
        return xstrdup(path);
    if (!*working_directory && !(*working_directory = getcwd(nullptr, 0)))
        refuse("cannot find the working directory: %s; change to another, or give -wdir", strerror(errno));
    return path ? xasprintf("%s/%s", *working_directory, path) : xstrdup(*working_directory);
}

/* Relative directories start where the user stands, whatever -wdir says. */
static char *absolute_search_path(const char *directories, char **working_directory)
{
    AUTO_FREE char *copy = xstrdup(directories);
    struct buffer joined = {};
    for (char *rest = copy, *directory; (directory = strtok_r(rest, ":", &rest));) {
        AUTO_FREE char *path = absolute(directory, working_directory);
        if (joined.size)
            buffer_append(&joined, ":", 1);
        buffer_append(&joined, path, strlen(path));
    }
    buffer_append(&joined, "", 1);
    return (char *)joined.data;
}

static void add_apps(Launch *launch, struct request *request)
{
    AUTO_FREE char *working_directory = nullptr;
    const char *run_directory = request->run.directory;
    if (!run_directory && request->dialect == DIALECT_INTEL)
        run_directory = request->parts[0].scope.directory;

    for (const struct part *part = request->parts; part < request->parts + request->part_count; part++) {
        App *app = message_new(&app__descriptor);
        app->rank_count = part->rank_count;
        app->arguments = (ProtobufCBinaryData){ .len = part->arguments.size, .data = part->arguments.data };
        app->directory = absolute(part->scope.directory ?: run_directory, &working_directory);
        const char *search_path = part->scope.search_path ?: request->run.search_path;
        if (search_path)
            app->search_path = absolute_search_path(search_path, &working_directory);
        count_bytes(request, app->arguments.len + strlen(app->directory) + strlen(app->search_path));
        set_app_environment(app, request, part);
        APPEND(launch->apps, launch->n_apps, app);
    }
}

/* A pattern that names no rank or node is one file, which hydrun writes. */
static void add_output(struct plan *plan, const char *pattern, size_t index, char **on_nodes)
{
    if (!pattern)
        return;
    struct buffer path = {};
    if (!pattern_uses(pattern, "rhp")) {
        expand_pattern(&path, pattern, &(struct pattern_values){});
        buffer_append(&path, "", 1);
        plan->output_files[index] = (char *)path.data;
        return;
    }
    AUTO_FREE char *working_directory = nullptr,
                   *start = *pattern == '/' ? xstrdup("") : absolute("", &working_directory);
    for (const char *at = start; *at; at++)
        buffer_append(&path, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
    buffer_append(&path, pattern, strlen(pattern) + 1);
    *on_nodes = (char *)path.data;
}

static void add_port_range(struct plan *plan)
{
    static const char *const names[] = { "MPIEXEC_PORT_RANGE", "MPICH_PORT_RANGE", "I_MPI_PORT_RANGE" };
    for (size_t i = 0; i < COUNT_OF(names) && !plan->last_port; i++) {
        if (!variable(names[i]))
            continue;
        AUTO_FREE char *text = xstrdup(variable(names[i]));
        char *second = text;
        uint64_t first, last;
        if (!parse_number(strsep(&second, ":"), 0, UINT16_MAX, &first) || !second ||
            !parse_number(second, first, UINT16_MAX, &last))
            refuse("%s must be two ports, such as 50000:50100, not '%s'", names[i], variable(names[i]));
        plan->first_port = first;
        plan->last_port = last;
    }
}

static void add_remote_shell(struct plan *plan, const struct request *request)
{
    if (plan->launcher != LAUNCHER_SSH) {
        if (request->shell || request->shell_arguments)
            refuse("hydrad starts remote ranks with no remote shell; leave that out, or add -launcher ssh");
        return;
    }
    const char *shell = request->shell ?: "ssh";
    char *words;
    size_t size;
    if (argz_create_sep(request->shell_arguments ?: "", ' ', &words, &size) != 0 ||
        argz_insert(&words, &size, words, shell) != 0)
        abort();
    plan->remote_shell = (ProtobufCBinaryData){ size, (uint8_t *)words };
    add_port_range(plan);
}

void plan_make(struct plan *plan, int argc, char **argv)
{
    /* The plan points into it. */
    static struct request request;
    request = (struct request){ .plan = plan };
    plan_init(plan);
    Launch *launch = &plan->launch;

    read_command_line(&request, argv + 1, argc > 1 ? argc - 1 : 0);
    read_variables(&request);
    place_ranks(&request);
    settle_binding(&request);
    if (launch->stdin_rank >= launch->size)
        refuse("stdin cannot go to rank %u; the last rank is %u", launch->stdin_rank, launch->size - 1);
    add_apps(launch, &request);
    add_output(plan, request.output_patterns[0], 0, &launch->stdout_pattern);
    add_output(plan, request.output_patterns[1], 1, &launch->stderr_pattern);
    if (request.time_stamps)
        plan->label = xasprintf("%%t %s", plan->label ?: "");
    add_remote_shell(plan, &request);
    launch->environment = run_environment(&request);
    plan_add_surroundings(plan);

    if (request.print_rank_map)
        show_rank_map(launch);
    if (request.dry_run) {
        show_ranks(launch);
        finish_showing();
    }
}
