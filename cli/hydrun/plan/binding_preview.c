/* The bindings that --dry-run shows. Every node is taken to be like this one, and idle. */
#include "binding.h"
#include "input.h"
#include "request.h"

char **preview_bindings(const Launch *launch)
{
    if (!launch->binding)
        return nullptr;
    char **texts = xcalloc(launch->size, sizeof *texts);
    /* Nodes with as many ranks have the same bindings. */
    AUTO_FREE char ***by_count = xcalloc(MAX_RANKS_PER_NODE + 1, sizeof *by_count);
    for (size_t node = 0; node < launch->n_nodes; node++) {
        size_t count;
        AUTO_FREE uint32_t *ranks = node_ranks(launch->nodes[node], &count);
        if (count && !by_count[count]) {
            BindQuestion question = BIND_QUESTION__INIT;
            question.request = launch->binding;
            question.rank_count = count;
            question.preview = true;
            AUTO_MESSAGE Bindings *answer = bindings_ask(&question);
            if (*answer->problem)
                refuse("on %s, %s; %s", own_host(), answer->problem, answer->remedy);
            by_count[count] = xcalloc(count, sizeof **by_count);
            for (size_t i = 0; i < count; i++)
                by_count[count][i] = binding_describe(launch->binding, answer->ranks[i]);
        }
        for (size_t i = 0; i < count; i++)
            texts[ranks[i]] = by_count[count][i];
    }
    return texts;
}
