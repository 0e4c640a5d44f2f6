/* -bind-to and -map-by: ranks are dealt round the `map` extents, and each takes the next `bind` extent there. */
#include "mapping.h"

#include <stdlib.h>
#include <sys/param.h>

struct hand {
    size_t *parts; /* the indexes of the `bind` parts that it touches */
    size_t part_count;
    size_t dealt, dealt_this_round;
};

static void fill_hand(struct hand *hand, const struct sets *map, size_t first, size_t count, const struct sets *bind)
{
    AUTO_SET hwloc_bitmap_t covered = hwloc_bitmap_alloc();
    for (size_t i = first; i < first + count; i++) {
        for (size_t part = 0; part < bind->count; part++) {
            if (hwloc_bitmap_intersects(bind->items[part], map->items[i % map->count]) &&
                !hwloc_bitmap_intersects(bind->items[part], covered)) {
                hwloc_bitmap_or(covered, covered, bind->items[part]);
                APPEND(hand->parts, hand->part_count, part);
            }
        }
    }
    /* An extent that is no larger than a part, and straddles two, belongs to the first. */
    AUTO_SET hwloc_bitmap_t cpus = sets_join(map, first, count);
    if (hand->part_count && hwloc_bitmap_weight(cpus) <= hwloc_bitmap_weight(bind->items[hand->parts[0]]))
        hand->part_count = 1;
}

static hwloc_bitmap_t take_from(struct hand *hand, const struct sets *bind, size_t count)
{
    size_t first = count * hand->dealt++;
    hand->dealt_this_round++;
    if (hand->part_count < count)
        return sets_join(bind, hand->part_count ? hand->parts[0] : 0, count);
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    for (size_t i = first; i < first + count; i++)
        hwloc_bitmap_or(cpus, cpus, bind->items[hand->parts[i % hand->part_count]]);
    return cpus;
}

struct sets deal_extents(hwloc_topology_t topology, hwloc_const_bitmap_t usable, const BindRequest *request,
                         size_t ranks)
{
    AUTO_SETS struct sets bind = parts_of(topology, request->bind->level, usable);
    AUTO_SETS struct sets map = parts_of(topology, request->map->level, usable);
    size_t bind_count = MAX(request->bind->count, 1), map_count = MAX(request->map->count, 1);
    struct sets result = {};
    if (bind.count < bind_count || map.count < map_count)
        return result;

    /* Extents go round the machine until one ends where the first began. */
    size_t hand_count = 1;
    while (hand_count * map_count % map.count)
        hand_count++;
    AUTO_FREE struct hand *hands = xcalloc(hand_count, sizeof *hands);
    for (size_t i = 0; i < hand_count; i++)
        fill_hand(&hands[i], &map, i * map_count, map_count, &bind);

    /* A job may have more of one socket than of another. One that is used up waits until all are. */
    for (size_t turn = 0, passed = 0; result.count < ranks; turn = (turn + 1) % hand_count) {
        struct hand *hand = &hands[turn];
        if (hand->dealt_this_round < MAX(hand->part_count / bind_count, 1)) {
            sets_take(&result, take_from(hand, &bind, bind_count));
            passed = 0;
        } else if (++passed == hand_count) {
            for (size_t i = 0; i < hand_count; i++)
                hands[i].dealt_this_round = 0;
        }
    }
    for (size_t i = 0; i < hand_count; i++)
        free(hands[i].parts);
    return result;
}
