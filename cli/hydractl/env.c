/* hydractl env: the variables that make each MPI library's own launcher use hydrad-rsh. */
#include "hydractl.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RSH nullptr

/* A group begins where `library` is set. The hydrad-rsh modulefile reads what this prints. */
static const struct {
    const char *library, *name, *value;
} variables[] = {
    /* Naming the kind of launcher keeps a scheduler's own from being chosen. Unlike ssh, rsh has no rate limit. */
    { "MPICH and MVAPICH", "HYDRA_LAUNCHER", "rsh" },
    { nullptr, "HYDRA_LAUNCHER_EXEC", RSH },
    { nullptr, "HYDRA_LAUNCHER_AUTOFORK", "0" },
    /* Slurm sets these to options for srun. */
    { nullptr, "HYDRA_LAUNCHER_EXTRA_ARGS", "" },
    { "Intel MPI", "I_MPI_HYDRA_BOOTSTRAP", "rsh" },
    { nullptr, "I_MPI_HYDRA_BOOTSTRAP_EXEC", RSH },
    { nullptr, "I_MPI_HYDRA_BOOTSTRAP_AUTOFORK", "0" },
    { nullptr, "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "" },
    /* A detached daemon would send the words of the hydrad-rsh that it starts to /dev/null. */
    { "Open MPI 4", "OMPI_MCA_plm", "rsh" },
    { nullptr, "OMPI_MCA_plm_rsh_agent", RSH },
    { nullptr, "OMPI_MCA_orte_leave_session_attached", "1" },
    { "Open MPI 5", "PRTE_MCA_plm", "ssh" },
    { nullptr, "PRTE_MCA_plm_ssh_agent", RSH },
};

static void print_export(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value; value++)
        if (*value == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*value);
    puts("'");
}

int verb_env(int argc, char **argv)
{
    struct command command;
    parse_command(&command, argc, argv, 0, nullptr, nullptr, nullptr);
    if (command.hosts.count)
        usage_error("env is the same on every node; leave -w out");
    AUTO_FREE char *self = realpath("/proc/self/exe", nullptr);
    if (!self) {
        complain("cannot find where hydrad-rsh is installed: /proc/self/exe: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    AUTO_FREE char *rsh = xasprintf("%s/hydrad-rsh", dirname(self));

    json_t *object = command.json ? json_object() : nullptr;
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = variables[i].value ?: rsh;
        if (object) {
            json_object_set_new(object, variables[i].name, json_text(value));
            continue;
        }
        if (variables[i].library)
            printf("# %s\n", variables[i].library);
        print_export(variables[i].name, value);
    }
    if (object)
        print_json(object);
    return EXIT_SUCCESS;
}
