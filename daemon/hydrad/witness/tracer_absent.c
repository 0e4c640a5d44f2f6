/* For a build without libbpf. No tracer can be loaded, so there is none to call the rest with. */
#include "tracer.h"

struct tracer *tracer_load(death_handler *, void *, char **problem)
{
    *problem = xstrdup("hydrad was built without libbpf");
    return nullptr;
}

void tracer_free(struct tracer *)
{
}

int tracer_fd(const struct tracer *)
{
    return -1;
}

void tracer_drain(struct tracer *)
{
}

void tracer_follow_cgroup(struct tracer *, uint32_t, uint64_t)
{
}

void tracer_follow_process(struct tracer *, uint32_t, uint32_t, bool)
{
}

void tracer_forget(struct tracer *, uint32_t)
{
}
