#include "sets.h"

#include "text.h"

#include <stdlib.h>

void set_free_indirect(hwloc_bitmap_t *set)
{
    hwloc_bitmap_free(*set);
}

hwloc_bitmap_t set_of(const uint32_t *numbers, size_t count)
{
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    for (size_t i = 0; i < count; i++)
        hwloc_bitmap_set(set, numbers[i]);
    return set;
}

uint32_t *set_numbers(hwloc_const_bitmap_t set, size_t *count)
{
    uint32_t *numbers = nullptr;
    *count = 0;
    for (int number = hwloc_bitmap_first(set); number >= 0; number = hwloc_bitmap_next(set, number))
        APPEND(numbers, *count, number);
    return numbers;
}

char *format_set(hwloc_const_bitmap_t set)
{
    size_t count;
    AUTO_FREE uint32_t *numbers = set_numbers(set, &count);
    return format_ranks(numbers, count, 8);
}

void sets_free(struct sets *sets)
{
    for (size_t i = 0; i < sets->count; i++)
        hwloc_bitmap_free(sets->items[i]);
    free(sets->items);
    *sets = (struct sets){};
}

void sets_take(struct sets *sets, hwloc_bitmap_t set)
{
    APPEND(sets->items, sets->count, set);
}

void sets_copy(struct sets *sets, hwloc_const_bitmap_t set)
{
    sets_take(sets, hwloc_bitmap_dup(set));
}

hwloc_bitmap_t sets_join(const struct sets *sets, size_t first, size_t count)
{
    hwloc_bitmap_t joined = hwloc_bitmap_alloc();
    for (size_t i = 0; i < count && i < sets->count; i++)
        hwloc_bitmap_or(joined, joined, sets->items[(first + i) % sets->count]);
    return joined;
}

static hwloc_obj_type_t type_at(hwloc_topology_t topology, Extent__Level level)
{
    static const hwloc_obj_type_t types[] = {
        [EXTENT__LEVEL__MACHINE] = HWLOC_OBJ_MACHINE, [EXTENT__LEVEL__SOCKET] = HWLOC_OBJ_PACKAGE,
        [EXTENT__LEVEL__NUMA] = HWLOC_OBJ_NUMANODE,   [EXTENT__LEVEL__L5] = HWLOC_OBJ_L5CACHE,
        [EXTENT__LEVEL__L4] = HWLOC_OBJ_L4CACHE,      [EXTENT__LEVEL__L3] = HWLOC_OBJ_L3CACHE,
        [EXTENT__LEVEL__L2] = HWLOC_OBJ_L2CACHE,      [EXTENT__LEVEL__L1] = HWLOC_OBJ_L1CACHE,
        [EXTENT__LEVEL__CORE] = HWLOC_OBJ_CORE,       [EXTENT__LEVEL__HWTHREAD] = HWLOC_OBJ_PU,
    };
    if (level == EXTENT__LEVEL__LAST_CACHE)
        for (level = EXTENT__LEVEL__L5; level < EXTENT__LEVEL__L1; level++)
            if (hwloc_get_nbobjs_by_type(topology, types[level]) > 0)
                break;
    hwloc_obj_type_t type = (size_t)level < COUNT_OF(types) ? types[level] : HWLOC_OBJ_PU;
    /* Some virtual machines tell of neither. */
    if (hwloc_get_nbobjs_by_type(topology, type) <= 0)
        return type == HWLOC_OBJ_PACKAGE ? HWLOC_OBJ_MACHINE : type == HWLOC_OBJ_CORE ? HWLOC_OBJ_PU : type;
    return type;
}

struct sets parts_of(hwloc_topology_t topology, Extent__Level level, hwloc_const_bitmap_t within)
{
    struct sets parts = {};
    if (level == EXTENT__LEVEL__NUMBERED_CPU) {
        for (int cpu = hwloc_bitmap_first(within); cpu >= 0; cpu = hwloc_bitmap_next(within, cpu))
            sets_take(&parts, set_of(&(uint32_t){ cpu }, 1));
        return parts;
    }
    /* NUMA nodes share their CPUs where there are several kinds of memory. */
    AUTO_SET hwloc_bitmap_t left = hwloc_bitmap_dup(within);
    hwloc_obj_type_t type = type_at(topology, level);
    for (hwloc_obj_t object = nullptr; (object = hwloc_get_next_obj_by_type(topology, type, object));) {
        if (!hwloc_bitmap_intersects(object->cpuset, left))
            continue;
        hwloc_bitmap_t part = hwloc_bitmap_alloc();
        hwloc_bitmap_and(part, object->cpuset, left);
        hwloc_bitmap_andnot(left, left, part);
        sets_take(&parts, part);
    }
    return parts;
}
