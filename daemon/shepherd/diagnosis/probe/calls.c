#include "calls.h"

#include <string.h>

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, nullptr })

static bool mentions(const char *name, const char *const *words)
{
    for (; *words; words++)
        if (strcasestr(name, *words))
            return true;
    return false;
}

/* UCX's names stand in for the library's inner ones where that is stripped. */
static bool is_mpi_function(const char *name)
{
    for (const char *const *prefix = WORDS("MPI_", "PMPI_", "MPIR_", "MPID", "MPII_", "MPIC_", "ucp_"); *prefix;
         prefix++)
        if (strncmp(name, *prefix, strlen(*prefix)) == 0)
            return true;
    return false;
}

/* These can end with no help from the run's other ranks. */
static bool is_independent_function(const char *name)
{
    return is_mpi_function(name) &&
           mentions(name, WORDS("_file_", "reduce_local", "comm_accept", "comm_connect", "comm_join", "comm_spawn"));
}

bool is_waiting_function(const char *name)
{
    /* A PMI client is kept waiting only by a barrier. */
    if (strncmp(name, "PMIU_", strlen("PMIU_")) == 0)
        return true;
    return is_mpi_function(name) && !is_independent_function(name) &&
           mentions(name,
                    WORDS("progress", "test", "wait", "probe", "send", "recv", "barrier", "bcast", "reduce", "gather",
                          "scatter", "alltoall", "scan", "fence", "finalize", "comm_dup", "comm_split", "comm_create"));
}

enum doing stack_doing(struct unwinder *unwinder, const struct stack *stack, const char *program)
{
    bool waits = false, idles = false, in_program = false;
    for (size_t i = 0; i < stack->depth; i++) {
        const char *name = function_at(unwinder, stack->frames[i]);
        const char *file = file_at(unwinder, stack->frames[i]);
        bool own = strcmp(file, program) == 0;
        if (is_independent_function(name))
            return DOING_WORK;
        /* The library may have called the program back, for a reduction or an attribute. */
        if (is_waiting_function(name) && (own || !in_program))
            waits = true;
        if (!in_program && !own &&
            (strncmp(file, "[vdso", strlen("[vdso")) == 0 ||
             mentions(name, WORDS("sleep", "sched_yield", "select", "wtime", "clock_gettime", "gettimeofday"))))
            idles = true;
        in_program |= own;
    }
    return waits ? DOING_WAIT : idles ? DOING_NOTHING : DOING_WORK;
}
