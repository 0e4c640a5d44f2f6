#include "cpus.h"

#include "binding.h"

#include <sched.h>
#include <stdlib.h>

struct cpus {
    cpu_set_t bits[MAX_CPUS / CPU_SETSIZE];
};

static struct cpus allowed_cpus(void)
{
    struct cpus cpus = {};
    if (sched_getaffinity(0, sizeof cpus, cpus.bits) < 0)
        CPU_SET_S(0, sizeof cpus, cpus.bits);
    return cpus;
}

uint32_t count_cpus(void)
{
    struct cpus cpus = allowed_cpus();
    return CPU_COUNT_S(sizeof cpus, cpus.bits);
}

uint32_t count_cores(void)
{
    /* Each part of a run may ask. */
    static uint32_t count;
    if (count)
        return count;
    struct cpus cpus = allowed_cpus(), first_threads = {};
    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof cpus, cpus.bits))
            continue;
        char siblings[16];
        bool known = read_text(siblings, sizeof siblings,
                               "/sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", cpu) > 0;
        CPU_SET_S(known ? strtoul(siblings, nullptr, 10) : cpu, sizeof first_threads, first_threads.bits);
    }
    count = CPU_COUNT_S(sizeof first_threads, first_threads.bits);
    return count;
}
