/* The Hydras' environment variables, as defaults for options. */
#include "input.h"
#include "request.h"

#include <string.h>

static const struct {
    const char *name;
    enum dialect dialect;
    const char *option;
    const char *only_value; /* other values are passed over; NULL for any */
} defaults[] = {
    { "I_MPI_JOB_TIMEOUT", DIALECT_ANY, "--timeout", nullptr },
    { "I_MPI_MPIEXEC_TIMEOUT", DIALECT_ANY, "--timeout", nullptr },
    { "MPIEXEC_TIMEOUT", DIALECT_ANY, "--timeout", nullptr },
    { "MPIEXEC_UNIVERSE_SIZE", DIALECT_ANY, "-usize", nullptr },
    { "HYDRA_RMK", DIALECT_MPICH, "-rmk", nullptr },
    { "I_MPI_HYDRA_RMK", DIALECT_INTEL, "-rmk", nullptr },
    /* Slurm and sites' modules set these for the stock launchers, which is no reason to bypass hydrad. */
    { "HYDRA_LAUNCHER", DIALECT_MPICH, "-launcher", "fork" },
    { "HYDRA_BOOTSTRAP", DIALECT_MPICH, "-launcher", "fork" },
    { "I_MPI_HYDRA_BOOTSTRAP", DIALECT_INTEL, "-launcher", "fork" },
    { "HYDRA_BINDING", DIALECT_MPICH, "-bind-to", nullptr },
    { "HYDRA_MAPPING", DIALECT_MPICH, "-map-by", nullptr },
    { "HYDRA_MEMBIND", DIALECT_MPICH, "-membind", nullptr },
};

static void default_from(struct request *request, const char *name, const char *option, const char *only_value)
{
    const char *value = variable(name);
    if (!value || (only_value && strcmp(value, only_value) != 0))
        return;
    now_reading(name);
    default_option(request, option, value);
    now_reading(nullptr);
}

void read_variables(struct request *request)
{
    if (!request->dialect)
        request->dialect = variable("I_MPI_ROOT") ? DIALECT_INTEL : DIALECT_MPICH;
    bool intel = request->dialect == DIALECT_INTEL;

    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        if (!defaults[i].dialect || defaults[i].dialect == request->dialect)
            default_from(request, defaults[i].name, defaults[i].option, defaults[i].only_value);

    /* Several options can settle each of these. */
    if (intel && !request->ranks_per_node)
        default_from(request, "I_MPI_PERHOST", "-ppn", nullptr);
    if (!intel && !request->run.passing)
        default_from(request, "HYDRA_ENV", "-genvnone", "none");
    bool has_hosts = request->run.hosts.form;
    for (size_t i = 0; i < request->part_count; i++)
        has_hosts |= request->parts[i].scope.hosts.form != FORM_NONE;
    if (!has_hosts)
        default_from(request, intel ? "I_MPI_HYDRA_HOST_FILE" : "HYDRA_HOST_FILE", "-f", nullptr);
}
