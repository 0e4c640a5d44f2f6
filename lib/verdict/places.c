/* Where the ranks were when hydrun's limit ended the run, and which of them were not where the others were. */
#include "sight.h"
#include "trial.h"

#define MAX_PLACES_TOLD 6
#define MAX_RANGES 6

void tell_places(struct trial *trial)
{
    Place *const *places = trial->findings->places;
    size_t count = trial->findings->n_places, odd_count = 0;
    AUTO_FREE uint32_t *odd = nullptr;
    for (size_t i = 0; i < count; i++) {
        /* The last is the smallest group, which is the likeliest to matter. */
        if (i < MAX_PLACES_TOLD - 1 || i == count - 1)
            add_detail(trial, "%s", clipped(trial, keep(trial, place_text(places[i], MAX_RANGES))));
        else if (i == MAX_PLACES_TOLD - 1)
            add_detail(trial, "%zu more groups of ranks were elsewhere", count - MAX_PLACES_TOLD);
        for (size_t k = 0; i && k < places[i]->n_ranks; k++)
            APPEND(odd, odd_count, places[i]->ranks[k]);
    }
    if (count)
        add_text(trial, "usual_place", places[0]->where);
    if (!odd_count || odd_count >= places[0]->n_ranks)
        return;
    add_detail(trial, "%s %s", ranks_name(trial, odd, odd_count),
               odd_count == 1 ? "is the odd one out" : "are the odd ones out");
    add_text(trial, "odd_ranks", keep(trial, format_ranks(odd, odd_count, 0)));
}
