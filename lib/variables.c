#include "variables.h"

#include "util.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

bool pmi_owns_variable(const char *assignment)
{
    /* The first match decides. Those that stay are users' settings, and lead to no outer launcher. */
    static const struct {
        const char *prefix;
        bool owned;
    } rules[] = {
        { "PMI_DEBUG=", false }, { "PMIX_MCA_", false },       { "PMI_", true },
        { "PMIX_", true },       { "MPI_LOCALRANKID=", true }, { "MPI_LOCALNRANKS=", true },
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (strncmp(assignment, rules[i].prefix, strlen(rules[i].prefix)) == 0)
            return rules[i].owned;
    return false;
}

int compare_variables(const void *a, const void *b)
{
    size_t left = strcspn(a, "="), right = strcspn(b, "=");
    return memcmp(a, b, MIN(left, right)) ?: (left > right) - (left < right);
}

void variables_add(void **set, const char *variable)
{
    const char **place = (const char **)tsearch(variable, set, compare_variables);
    if (!place)
        abort();
    *place = variable;
}

const char *variables_find(void *const *set, const char *variable)
{
    const char **place = (const char **)tfind(variable, set, compare_variables);
    return place ? *place : nullptr;
}

static void leave(void *)
{
}

void variables_free(void *set)
{
    tdestroy(set, leave);
}
