/* Starting the ranks. */
#include "binding/bind.h"
#include "cgroup.h"
#include "diagnosis/program.h"
#include "enrolment.h"
#include "input.h"
#include "output.h"
#include "proxy/proxy.h"
#include "state.h"
#include "streams.h"
#include "text.h"
#include "variables.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void add_variables(struct program *program, const Launch *launch, char **variables, char *const *ours,
                          char *const *overrides)
{
    void *taken = nullptr;
    for (; *ours; ours++)
        variables_add(&taken, *ours);
    for (; *overrides; overrides++)
        variables_add(&taken, *overrides);
    for (char **variable = variables; *variable; variable++)
        if (!pmi_owns_variable(*variable) && !binding_owns_variable(launch->binding, *variable) &&
            !variables_find(&taken, *variable))
            APPEND(program->environment, program->variable_count, *variable);
    variables_free(taken);
}

/* These would go on naming hydrun's node. */
static void name_this_node(struct program *program, const char *host)
{
    static const char *const names[] = { "HOSTNAME=", "SLURMD_NODENAME=" };
    for (size_t i = 0; i < program->variable_count; i++)
        for (size_t k = 0; k < COUNT_OF(names); k++)
            if (strncmp(program->environment[i], names[k], strlen(names[k])) == 0)
                program->environment[i] = xasprintf("%s%s", names[k], host);
}

static void prepare_environment(struct program *program, const Launch *launch, const App *app)
{
    char *ours[] = { xasprintf("PWD=%s", app->directory), xasprintf("HYDRAD_RUN=" RUN_ID_FORMAT, launch->run),
                     nullptr };
    AUTO_FREE char **own = block_words(app->environment, 0);
    AUTO_FREE char **shared = block_words(launch->environment, 0);
    if (!app->own_environment)
        add_variables(program, launch, shared, ours, own);
    if (launch->nodes[0]->index)
        name_this_node(program, launch->nodes[0]->host);
    add_variables(program, launch, own, ours, (char *[]){ nullptr });
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        APPEND(program->environment, program->variable_count, ours[i]);
    program->variable_count--;
}

static LaunchFailure *prepare_program(struct program *program, const Launch *launch, const App *app)
{
    prepare_environment(program, launch, app);
    program->arguments = block_words(app->arguments, 1) + 1;
    /* A scheduler finds its own tasks' program. */
    return launch->custody ? nullptr : program_find(app, program->environment, &program->path);
}

static void create_ranks(struct shepherd *shepherd)
{
    const Launch *launch = shepherd->launch;
    size_t count = shepherd->rank_count = shepherd->report->n_ranks;
    shepherd->ranks = xcalloc(count, sizeof *shepherd->ranks);
    shepherd->rank_apps = xcalloc(count, sizeof *shepherd->rank_apps);
    shepherd->programs = xcalloc(launch->n_apps, sizeof *shepherd->programs);
    uint32_t app = 0, app_end = launch->first_rank + launch->apps[0]->rank_count;
    for (size_t i = 0; i < count; i++) {
        uint32_t number = shepherd->report->ranks[i];
        while (number >= app_end && app + 1 < launch->n_apps)
            app_end += launch->apps[++app]->rank_count;
        shepherd->ranks[i] = (struct rank){ .shepherd = shepherd, .number = number, .wait_status = -1 };
        shepherd->rank_apps[i] = app;
    }
}

/* What can be known to fail is found now, so that no node starts ranks in vain. */
void ranks_prepare(struct shepherd *shepherd)
{
    create_ranks(shepherd);
    shepherd->output = output_new(shepherd);
    shepherd->input = input_new(shepherd);
    for (size_t i = 0; i < shepherd->rank_count; i++) {
        uint32_t app = shepherd->rank_apps[i];
        struct program *program = &shepherd->programs[app];
        LaunchFailure *failure =
            program->arguments ? nullptr : prepare_program(program, shepherd->launch, shepherd->launch->apps[app]);
        if (failure)
            rank_fail_launch(&shepherd->ranks[i], failure);
    }
    bool serves_pmi = shepherd->rank_count && shepherd->launch->custody != CUSTODY__WATCHED && !shepherd->launch->rsh;
    int result = serves_pmi && !shepherd->alarm_raised ? wireup_start(shepherd) : 0;
    if (result < 0)
        rank_fail_launch(shepherd->ranks, program_explain_step("open a port for PMI", -result));
    if (shepherd->launch->custody)
        custody_prepare(shepherd);
}

/* What is the same for every rank of the node. */
struct setting {
    pid_t shepherd_pid;
    pid_t process_group; /* 0 for one of its own */
    int null_fd, cgroup_fd;
    int last_fd; /* our ends of the ranks' pipes are kept above this, so that later ranks need not copy them */
    bool sets_nice;
    struct {
        int resource;
        struct rlimit value;
    } limits[RLIM_NLIMITS];
    size_t limit_count;
};

struct child {
    const struct shepherd *shepherd;
    const struct setting *setting;
    const struct program *program;
    const char *directory;
    char **environment;
    int streams[3], pmi_fd;
    struct confinement confinement;
    /* The child's answer, through the memory that it shares. */
    const char *failed_step;
    int error;
};

static void choose_limits(struct setting *setting, const Inheritance *inheritance)
{
    for (size_t i = 0; i < MIN(inheritance->n_limits, RLIM_NLIMITS); i++) {
        const ResourceLimit *wanted = inheritance->limits[i];
        struct rlimit ours, theirs;
        if (getrlimit(wanted->resource, &ours) < 0)
            continue;
        theirs.rlim_max = ours.rlim_max;
        theirs.rlim_cur = MIN(wanted->soft, theirs.rlim_max);
        if (theirs.rlim_cur != ours.rlim_cur) {
            setting->limits[setting->limit_count].resource = (int)wanted->resource;
            setting->limits[setting->limit_count++].value = theirs;
        }
    }
    setting->sets_nice = getpriority(PRIO_PROCESS, 0) != inheritance->nice;
}

static bool place_fd(int fd, int number)
{
    return fd < 0 || (fd == number ? fcntl(fd, F_SETFD, 0) : dup2(fd, number)) >= 0;
}

static int child_failed(struct child *child, const char *step)
{
    child->error = errno;
    child->failed_step = step;
    return 126;
}

static int become_rank(void *context)
{
    struct child *child = context;
    const struct setting *setting = child->setting;
    const struct program *program = child->program;
    setpgid(0, setting->process_group);
    /* The last resort, for when whoever would sweep up after us is killed too. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != setting->shepherd_pid)
        return child_failed(child, "follow its shepherd");
    prctl(PR_SET_PTRACER, setting->shepherd_pid); /* for hydrad-probe, under Yama */
    if (!place_fd(child->streams[0], 0) || !place_fd(child->streams[1], 1) || !place_fd(child->streams[2], 2) ||
        !place_fd(child->pmi_fd, PMI_DESCRIPTOR))
        return child_failed(child, "set up its descriptors");
    if (chdir(child->directory) < 0)
        return child_failed(child, "enter its directory");
    const char *failed_step = confine(&child->confinement);
    if (failed_step)
        return child_failed(child, failed_step);
    for (size_t i = 0; i < setting->limit_count; i++)
        setrlimit(setting->limits[i].resource, &setting->limits[i].value);
    if (setting->sets_nice)
        setpriority(PRIO_PROCESS, 0, child->shepherd->launch->inheritance->nice);
    sigprocmask(SIG_SETMASK, &child->shepherd->rank_signal_mask, nullptr);
    execve(program->needs_shell ? "/bin/sh" : program->path, program->arguments, child->environment);
    return child_failed(child, nullptr);
}

/* Returns -1 where a rank can have no cgroup of its own. The shepherd's, and the subreaper, still hold it. */
static int make_rank_cgroup(const struct rank *rank, int run_fd)
{
    char name[32];
    snprintf(name, sizeof name, RANK_CGROUP_PREFIX "%u", rank->number);
    if (run_fd < 0 || (mkdirat(run_fd, name, 0755) < 0 && errno != EEXIST))
        return -1;
    return openat(run_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Returns the pid, or 0 with the child's answer filled in. */
static pid_t spawn(const struct rank *rank, struct child *child)
{
    AUTO_CLOSE int cgroup_fd = make_rank_cgroup(rank, child->setting->cgroup_fd);
    child->error = 0;
    int last_fd = MAX(child->setting->last_fd, child->pmi_fd);
    for (size_t i = 0; i < COUNT_OF(child->streams); i++)
        last_fd = MAX(last_fd, child->streams[i]);
    pid_t pid = process_spawn_up_to(last_fd, cgroup_fd, become_rank, child);
    if (pid < 0 && cgroup_fd >= 0 && pid != -EAGAIN && pid != -ENOMEM)
        pid = process_spawn_up_to(last_fd, -1, become_rank, child);
    if (pid < 0) {
        child->error = -pid;
        child->failed_step = "start a process";
    } else if (child->error) {
        waitpid(pid, nullptr, 0);
    }
    return child->error ? 0 : pid;
}

/* As execvp() does for a script without "#!". */
static void use_shell(struct program *program)
{
    program->needs_shell = true;
    program->arguments[0] = program->path;
    *--program->arguments = "sh";
}

static LaunchFailure *run_program(struct rank *rank, struct child *child)
{
    struct shepherd *shepherd = rank->shepherd;
    const App *app = shepherd->launch->apps[shepherd->rank_apps[rank_index(rank)]];
    struct program *program = &shepherd->programs[shepherd->rank_apps[rank_index(rank)]];
    struct buffer own = {};
    if (shepherd->pmi)
        pmi_server_environment(shepherd->pmi, rank_index(rank), &own);
    binding_prepare(shepherd->binding, rank_index(rank), &child->confinement, &own);
    AUTO_FREE char **environment = block_words((ProtobufCBinaryData){ own.size, own.data }, program->variable_count);
    child->environment = memcpy(environment, program->environment, program->variable_count * sizeof *environment);
    child->program = program;
    child->directory = app->directory;

    rank->pid = spawn(rank, child);
    if (child->error == ENOEXEC && !program->needs_shell && program_is_plain_script(app->directory, program->path)) {
        use_shell(program);
        rank->pid = spawn(rank, child);
    }
    buffer_free(&own);
    if (rank->pid)
        return nullptr;
    return child->failed_step ? program_explain_step(child->failed_step, child->error)
                              : program_explain_exec(app, program->path, child->error);
}

static LaunchFailure *start_rank(struct rank *rank, const struct setting *setting)
{
    struct shepherd *shepherd = rank->shepherd;
    const Launch *launch = shepherd->launch;
    size_t index = rank_index(rank);
    bool reads = launch->stdin_mode == LAUNCH__STDIN__ALL_RANKS ||
                 (launch->stdin_mode == LAUNCH__STDIN__ONE_RANK && rank->number == launch->stdin_rank);
    int in = !reads ? setting->null_fd : launch->stdin_inherited ? STDIN_FILENO : input_open(shepherd->input, index);
    if (in < 0)
        return program_explain_step("make a pipe", -in);
    LaunchFailure *failure = nullptr;
    AUTO_CLOSE int out = open_stream(rank, STDOUT_FILENO, setting->last_fd, &failure);
    AUTO_CLOSE int err = failure ? -1 : open_stream(rank, STDERR_FILENO, setting->last_fd, &failure);
    if (failure)
        return failure;
    AUTO_CLOSE int pmi = launch->pmi_descriptor ? pmi_server_open_descriptor(shepherd->pmi, index) : -1;
    if (launch->pmi_descriptor && pmi < 0)
        return program_explain_step("make a socket for PMI", -pmi);
    struct child child = { .shepherd = shepherd, .setting = setting, .streams = { in, out, err }, .pmi_fd = pmi };
    return run_program(rank, &child);
}

static void note_descriptor(void *highest, int fd)
{
    *(int *)highest = MAX(*(int *)highest, fd);
}

/* Beyond all that ranks may inherit from hydrun, with room for one rank's own. */
static int choose_last_fd(size_t rank_count)
{
    enum { FEW_RANKS = 32, ROOM = 8 };
    int highest = 0;
    if (rank_count > FEW_RANKS)
        process_list(getpid(), "fd", note_descriptor, &highest);
    return highest ? highest + ROOM : INT_MAX;
}

void ranks_start(struct shepherd *shepherd)
{
    enrolment_await_cgroup(shepherd->enrolment);
    if (shepherd->stage != STAGE_PREPARING || (shepherd->launch->custody && shepherd->rank_count))
        return;
    shepherd->stage = STAGE_RUNNING;
    AUTO_CLOSE int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    struct setting setting = { .shepherd_pid = getpid(), .null_fd = null_fd < 0 ? -errno : null_fd };
    AUTO_CLOSE int cgroup_fd = shepherd->cgroup ? open(shepherd->cgroup, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    setting.cgroup_fd = cgroup_fd;
    setting.last_fd = choose_last_fd(shepherd->rank_count);
    if (shepherd->launch->terminal && shepherd->launch->terminal->shared)
        setting.process_group = getpgid((pid_t)shepherd->launch->launcher_pid);
    choose_limits(&setting, shepherd->launch->inheritance);

    for (size_t i = 0; i < shepherd->rank_count && !shepherd->alarm_raised; i++) {
        struct rank *rank = &shepherd->ranks[i];
        LaunchFailure *failure = start_rank(rank, &setting);
        if (failure) {
            rank_fail_launch(rank, failure);
        } else {
            rank->running = true;
            shepherd->unsettled++;
        }
    }
    proxy_start(shepherd);
    enrolment_started(shepherd->enrolment);
    if (!shepherd->unsettled)
        ranks_reap(shepherd);
}
