#include "systemd.h"

#include "cgroup.h"
#include "run_cgroup.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define SERVICE "org.freedesktop.systemd1"
#define MANAGER SERVICE, "/org/freedesktop/systemd1", SERVICE ".Manager"
#define RUNS_UNIT "hydrad-runs.service"
#define RUNS_OBJECT "/org/freedesktop/systemd1/unit/hydrad_2druns_2eservice"
#define START_TIMEOUT (10 * SECOND)
#define AUTO_BUS [[gnu::cleanup(sd_bus_flush_close_unrefp)]]

bool started_by_systemd(void)
{
    return getenv("NOTIFY_SOCKET") && sd_booted() > 0;
}

/* Root's private way to systemd works without a bus, which may be absent or already stopped. */
static sd_bus *open_system_manager(void)
{
    sd_bus *bus = nullptr;
    if (geteuid() != 0)
        return sd_bus_open_system(&bus) < 0 ? nullptr : bus;
    if (sd_bus_new(&bus) < 0 || sd_bus_set_address(bus, "unix:path=/run/systemd/private") < 0 || sd_bus_start(bus) < 0)
        return sd_bus_unref(bus);
    return bus;
}

char *systemd_ask_shutdown(const void *)
{
    AUTO_BUS sd_bus *bus = sd_booted() > 0 ? open_system_manager() : nullptr;
    char *state = nullptr;
    if (bus && sd_bus_get_property_string(bus, MANAGER, "SystemState", nullptr, &state) >= 0 &&
        strcmp(state, "stopping") == 0)
        return state;
    free(state);
    return nullptr;
}

/* systemd removes the cgroup of a unit that has no process, hence the sleep. As the unit starts after hydrad, it and
 * the runs in it are stopped first at shutdown; nothing else ties the two. This fails harmlessly if the unit exists. */
static void start_runs_unit(sd_bus *bus)
{
    // clang-format off
    sd_bus_call_method(bus, MANAGER, "StartTransientUnit", nullptr, nullptr, "ssa(sv)a(sa(sv))", RUNS_UNIT, "fail", 7,
                       "Description", "s", "Runs that hydrad has started outside any job",
                       "ExecStart", "a(sasb)", 1, "/bin/sleep", 2, "sleep", "infinity", false,
                       "After", "as", 1, "hydrad.service",
                       "Delegate", "b", true,
                       "TasksMax", "t", UINT64_MAX,
                       "TimeoutStopUSec", "t", 20 * SECOND,
                       "CollectMode", "s", "inactive-or-failed",
                       0);
    // clang-format on
}

/* Until it has got that far, it or systemd may still put it in the unit's own cgroup. */
static pid_t sleeping_keeper(sd_bus *bus)
{
    uint32_t pid = 0;
    struct process_stat stat;
    sd_bus_get_property_trivial(bus, SERVICE, RUNS_OBJECT, SERVICE ".Service", "MainPID", nullptr, 'u', &pid);
    return pid && process_stat((pid_t)pid, &stat) == 0 && strcmp(stat.command, "sleep") == 0 ? (pid_t)pid : 0;
}

/* Runs then get equal shares of busy CPUs, however many processes each has. That takes a parent with none of its own.
 */
static void share_cpus_by_run(const char *directory, pid_t keeper)
{
    AUTO_FREE char *leaf = xasprintf("%s/keeper", directory),
                   *control = xasprintf("%s/cgroup.subtree_control", directory);
    mkdir(leaf, 0755);
    if (run_cgroup_move(leaf, keeper) == 0)
        write_text(AT_FDCWD, control, "+cpu");
}

char *systemd_runs_cgroup(void)
{
    size_t mount_length;
    AUTO_FREE char *own = cgroup_of(0, nullptr, &mount_length);
    AUTO_BUS sd_bus *bus = nullptr;
    if (geteuid() == 0)
        bus = open_system_manager();
    else
        sd_bus_open_user(&bus);
    if (!own || !bus)
        return nullptr;

    start_runs_unit(bus);
    for (uint64_t deadline = monotonic_us() + START_TIMEOUT; monotonic_us() < deadline; usleep(5 * MILLISECOND)) {
        AUTO_FREE char *path = nullptr;
        if (sd_bus_get_property_string(bus, SERVICE, RUNS_OBJECT, SERVICE ".Service", "ControlGroup", nullptr, &path) <
            0)
            break;
        pid_t keeper = *path ? sleeping_keeper(bus) : 0;
        if (keeper) {
            char *directory = xasprintf("%.*s%s", (int)mount_length, own, path);
            share_cpus_by_run(directory, keeper);
            return directory;
        }
    }
    return nullptr;
}
