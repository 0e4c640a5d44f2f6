#include "tracer.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU

alignas(8) static const unsigned char tracer_object[] = {
#embed "tracer.bpf"
};

static const char *const program_names[] = { "on_signal", "on_exit" };

/* An entry that we put in one of the kernel's maps. */
struct followed {
    uint32_t watch;
    uint32_t pid; /* 0 for a cgroup */
    bool family;
    uint64_t cgroup;
};

struct tracer {
    struct bpf_object *object;
    struct bpf_link *links[COUNT_OF(program_names)];
    struct ring_buffer *ring;
    int counts_fd, cgroups_fd, processes_fd;
    death_handler *handler;
    void *context;
    struct followed *followed;
    size_t followed_count;
    uint32_t counts[FOLLOWED_KINDS];
};

static int on_death(void *context, void *event, size_t)
{
    struct tracer *tracer = context;
    tracer->handler(tracer->context, event);
    return 0;
}

static int load(struct tracer *tracer)
{
    struct bpf_object *object = bpf_object__open_mem(tracer_object, sizeof tracer_object, nullptr);
    int error = (int)libbpf_get_error(object);
    if (error)
        return error;
    tracer->object = object;

    /* Each CPU keeps up to 128 free entries of such a map to itself. */
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "origins"), 4096 + 128 * libbpf_num_possible_cpus());
    error = bpf_object__load(object);
    if (error)
        return error;
    tracer->counts_fd = bpf_object__find_map_fd_by_name(object, "counts");
    tracer->cgroups_fd = bpf_object__find_map_fd_by_name(object, "cgroups");
    tracer->processes_fd = bpf_object__find_map_fd_by_name(object, "processes");
    tracer->ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "deaths"), on_death, tracer, nullptr);
    if (!tracer->ring)
        return -errno;

    for (size_t i = 0; i < COUNT_OF(program_names); i++) {
        struct bpf_link *link = bpf_program__attach(bpf_object__find_program_by_name(object, program_names[i]));
        error = (int)libbpf_get_error(link);
        if (error)
            return error;
        tracer->links[i] = link;
    }
    return 0;
}

static const char *obstacle(void)
{
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != INITIAL_PID_NAMESPACE)
        return "hydrad is in a PID namespace, where the kernel's pids mean nothing";
    if (access("/sys/kernel/btf/vmlinux", F_OK) < 0)
        return "the kernel has no BTF (CONFIG_DEBUG_INFO_BTF)";
    return nullptr;
}

struct tracer *tracer_load(death_handler *handler, void *context, char **problem)
{
    const char *known = obstacle();
    if (known) {
        *problem = xstrdup(known);
        return nullptr;
    }
    struct tracer *tracer = xcalloc(1, sizeof *tracer);
    tracer->handler = handler;
    tracer->context = context;
    libbpf_set_print(nullptr);
    int error = load(tracer);
    if (!error)
        return tracer;

    char reason[128];
    libbpf_strerror(error, reason, sizeof reason);
    *problem = xasprintf("the kernel did not load the BPF program: %s", reason);
    tracer_free(tracer);
    return nullptr;
}

void tracer_free(struct tracer *tracer)
{
    if (!tracer)
        return;
    for (size_t i = 0; i < COUNT_OF(tracer->links); i++)
        bpf_link__destroy(tracer->links[i]);
    ring_buffer__free(tracer->ring);
    bpf_object__close(tracer->object);
    free(tracer->followed);
    free(tracer);
}

int tracer_fd(const struct tracer *tracer)
{
    return ring_buffer__epoll_fd(tracer->ring);
}

void tracer_drain(struct tracer *tracer)
{
    ring_buffer__consume(tracer->ring);
}

static void count(struct tracer *tracer, const struct followed *followed, int change)
{
    if (followed->pid && !followed->family)
        return;
    uint32_t kind = followed->pid ? FOLLOWED_FAMILIES : FOLLOWED_CGROUPS;
    tracer->counts[kind] += change;
    bpf_map_update_elem(tracer->counts_fd, &kind, &tracer->counts[kind], BPF_ANY);
}

static void remember(struct tracer *tracer, struct followed followed)
{
    APPEND(tracer->followed, tracer->followed_count, followed);
    count(tracer, &followed, 1);
}

void tracer_follow_cgroup(struct tracer *tracer, uint32_t watch, uint64_t id)
{
    if (bpf_map_update_elem(tracer->cgroups_fd, &id, &watch, BPF_NOEXIST) == 0)
        remember(tracer, (struct followed){ .watch = watch, .cgroup = id });
}

/* The first watch to claim a process keeps it: pids come from users, and must not take another's evidence away. */
void tracer_follow_process(struct tracer *tracer, uint32_t watch, uint32_t pid, bool with_descendants)
{
    struct followed_process value = { watch, with_descendants, monotonic_us() };
    if (pid && bpf_map_update_elem(tracer->processes_fd, &pid, &value, BPF_NOEXIST) == 0)
        remember(tracer, (struct followed){ .watch = watch, .pid = pid, .family = with_descendants });
}

static void unfollow(struct tracer *tracer, const struct followed *followed)
{
    struct followed_process current;
    if (!followed->pid)
        bpf_map_delete_elem(tracer->cgroups_fd, &followed->cgroup);
    else if (bpf_map_lookup_elem(tracer->processes_fd, &followed->pid, &current) == 0 &&
             current.watch == followed->watch)
        bpf_map_delete_elem(tracer->processes_fd, &followed->pid);
    count(tracer, followed, -1);
}

void tracer_forget(struct tracer *tracer, uint32_t watch)
{
    size_t kept = 0;
    for (size_t i = 0; i < tracer->followed_count; i++) {
        if (tracer->followed[i].watch == watch)
            unfollow(tracer, &tracer->followed[i]);
        else
            tracer->followed[kept++] = tracer->followed[i];
    }
    tracer->followed_count = kept;
}
