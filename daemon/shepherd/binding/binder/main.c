/* hydrad-bind: the one program that loads hwloc. It has its caller's affinity, cpuset and devices.
 *   --map  reads a BindQuestion and writes Bindings
 *   --xml  writes the whole machine's topology */
#include "evidence.h"
#include "mapping.h"

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NVIDIA 0x10de
#define DISPLAY_CLASS 0x03

/* From `xml` if that is given; else from what hwloc's variables name, or from the machine itself. */
static hwloc_topology_t load(const char *xml, bool with_devices)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) < 0)
        return nullptr;
    /* A file, ours or a site's with HWLOC_THISSYSTEM=1, does not know which NUMA nodes this job may use. */
    unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_THISSYSTEM_ALLOWED_RESOURCES;
    if (xml)
        flags |= HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM;
    hwloc_topology_set_io_types_filter(topology,
                                       with_devices ? HWLOC_TYPE_FILTER_KEEP_ALL : HWLOC_TYPE_FILTER_KEEP_NONE);
    if (hwloc_topology_set_flags(topology, flags) == 0 && (!xml || hwloc_topology_set_xml(topology, xml) == 0) &&
        hwloc_topology_load(topology) == 0)
        return topology;
    hwloc_topology_destroy(topology);
    return nullptr;
}

/* MPI libraries look in it for the nearest network card, and the next job may be allowed other CPUs than this one. */
static bool write_xml(int fd)
{
    hwloc_topology_t topology = load(nullptr, true);
    char *xml;
    int size;
    return topology && hwloc_topology_is_thissystem(topology) &&
           hwloc_topology_allow(topology, nullptr, nullptr, HWLOC_ALLOW_FLAG_ALL) == 0 &&
           hwloc_topology_export_xmlbuffer(topology, &xml, &size, 0) == 0 &&
           write_all(fd, xml, strlen(xml)) == strlen(xml);
}

static hwloc_bitmap_t own_cpus(void)
{
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof mask, mask) < 0)
        err(1, "cannot learn the job's CPUs");
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++)
        if (CPU_ISSET_S(cpu, sizeof mask, mask))
            hwloc_bitmap_set(cpus, cpu);
    return cpus;
}

static hwloc_topology_t find_topology(hwloc_const_bitmap_t cpus, bool with_devices)
{
    AUTO_FREE char *cache = topology_is_imposed() ? nullptr : topology_cache(write_xml);
    hwloc_topology_t cached = cache ? load(cache, with_devices) : nullptr;
    if (cached && hwloc_bitmap_isincluded(cpus, hwloc_get_root_obj(cached)->cpuset))
        return cached;
    if (cache) /* it is damaged, or CPUs have come online since */
        unlink(cache);
    return load(nullptr, with_devices);
}

static hwloc_const_bitmap_t cpus_near(hwloc_topology_t topology, hwloc_obj_t device)
{
    return (device ? hwloc_get_non_io_ancestor_obj(topology, device) : hwloc_get_root_obj(topology))->cpuset;
}

/* The driver knows which GPUs this job may open. Another machine's are known only from its PCI devices. */
static void find_gpus(struct machine *machine, const BindRequest *request)
{
    hwloc_topology_t topology = machine->topology;
    struct nearby_gpu present[MAX_GPUS] = {};
    size_t count = 0;
    if (hwloc_topology_is_thissystem(topology)) {
        struct gpu gpus[MAX_GPUS];
        count = list_gpus("/proc", "/dev", gpus);
        for (size_t i = 0; i < count; i++) {
            AUTO_FREE char *address = xasprintf("%s.0", gpus[i].address);
            present[i].cpus = cpus_near(topology, hwloc_get_pcidev_by_busidstring(topology, address));
            memcpy(present[i].name, gpus[i].uuid, sizeof gpus[i].uuid);
        }
    } else {
        for (hwloc_obj_t device = nullptr; count < MAX_GPUS && (device = hwloc_get_next_pcidev(topology, device));)
            if (device->attr->pcidev.vendor_id == NVIDIA && device->attr->pcidev.class_id >> 8 == DISPLAY_CLASS)
                present[count++].cpus = cpus_near(topology, device);
    }
    select_gpus(machine, present, count, request);
}

static Bindings *failure_new(char *problem, char *remedy)
{
    Bindings *failure = message_new(&bindings__descriptor);
    failure->problem = problem;
    failure->remedy = remedy;
    return failure;
}

static Bindings *answer(const BindQuestion *question)
{
    const BindRequest *request = question->request;
    bool needs_gpus = request->gpus_per_rank || request->method == BIND_REQUEST__METHOD__NEAR_GPU;
    struct machine machine = { .cpus = own_cpus() };
    machine.topology = find_topology(machine.cpus, needs_gpus);
    if (!machine.topology)
        return failure_new(xasprintf("hwloc cannot load the node's topology: %s", strerror(errno)),
                           "check the HWLOC_ variables, or give -bind-to none");
    /* In place of a file that it cannot open, hwloc silently takes this machine. That suits a run, but no preview. */
    const char *file = getenv("HWLOC_XMLFILE") ?: "";
    if (question->preview && *file && access(file, R_OK) < 0)
        return failure_new(xasprintf("HWLOC_XMLFILE=%s cannot be read: %s", file, strerror(errno)),
                           "correct it, or unset it");
    if (question->preview && !hwloc_topology_is_thissystem(machine.topology))
        hwloc_bitmap_fill(machine.cpus);
    hwloc_bitmap_and(machine.cpus, machine.cpus, hwloc_get_root_obj(machine.topology)->cpuset);
    machine.numa_nodes = hwloc_bitmap_dup(hwloc_topology_get_allowed_nodeset(machine.topology));
    if (needs_gpus)
        find_gpus(&machine, request);
    return map_ranks(&machine, question);
}

int main(int argc, char **argv)
{
    /* Plugins take longer to load than all the rest, and some wake up GPUs or connect to an X server. */
    setenv("HWLOC_PLUGINS_PATH", "", true);
    setenv("HWLOC_HIDE_ERRORS", "2", false);
    signal(SIGXFSZ, SIG_IGN); /* the cache is not worth dying for */
    if (argc == 2 && strcmp(argv[1], "--xml") == 0)
        return !write_xml(STDOUT_FILENO);

    bool asked = argc == 2 && strcmp(argv[1], "--map") == 0;
    const BindQuestion *question = asked ? read_message(STDIN_FILENO, &bind_question__descriptor) : nullptr;
    if (!question || !question->request || !question->rank_count)
        errx(2, "only hydrun starts this program; hydrun --dry-run shows a run's bindings");
    return !write_message(STDOUT_FILENO, answer(question));
}
