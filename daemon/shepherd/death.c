/* What the kernel's limits and core pattern say about one process's end. */
#include "state.h"

#include <sys/param.h>
#include <sys/wait.h>
#include <time.h>

static bool death_by_signal(const Death *death)
{
    return death_failed(death) && WIFSIGNALED(death->wait_status);
}

void read_fatal_limits(pid_t pid, struct fatal_limits *limits)
{
    const struct rlimit none = { RLIM_INFINITY, RLIM_INFINITY };
    *limits = (struct fatal_limits){ none, none, none };
    prlimit(pid, RLIMIT_CPU, nullptr, &limits->cpu);
    prlimit(pid, RLIMIT_FSIZE, nullptr, &limits->file_size);
    prlimit(pid, RLIMIT_CORE, nullptr, &limits->core);
}

/* The count of ticks that the kernel holds against RLIMIT_CPU; under load it strays from the times in rusage. */
uint64_t charged_cpu_us(pid_t pid)
{
    struct timespec used = {};
    clock_gettime((clockid_t)(~(unsigned)pid << 3), &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

void death_explain_signal(const struct rank *rank, Death *death, const struct fatal_limits *limits, uint64_t slack_us)
{
    if (!death_by_signal(death))
        return;
    int signal = WTERMSIG(death->wait_status);
    /* The kernel raises the soft limit by a second with each SIGXCPU. */
    if (signal == SIGXCPU && limits->cpu.rlim_cur != RLIM_INFINITY)
        death->cpu_limit_s = MAX(MIN(limits->cpu.rlim_cur, (death->cpu_us + slack_us) / SECOND), 1);
    if (signal == SIGKILL && (death->cpu_us + slack_us) / SECOND >= limits->cpu.rlim_max)
        death->cpu_limit_s = limits->cpu.rlim_max;
    if (signal == SIGXFSZ && limits->file_size.rlim_cur != RLIM_INFINITY)
        death->file_size_limit = limits->file_size.rlim_cur;
    const App *app = rank->shepherd->launch->apps[rank->shepherd->rank_apps[rank_index(rank)]];
    death->core = describe_core(death, app->directory, limits->core.rlim_cur) ?: death->core;
}
