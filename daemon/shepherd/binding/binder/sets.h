/* Sets of CPUs, and the parts of a machine as lists of them. */
#pragma once

#include "binding.h"

#include <hwloc.h>

#define AUTO_SET [[gnu::cleanup(set_free_indirect)]]
#define AUTO_SETS [[gnu::cleanup(sets_free)]]

/* Owns its items. Zeroed is empty. */
struct sets {
    hwloc_bitmap_t *items;
    size_t count;
};

void set_free_indirect(hwloc_bitmap_t *set);
hwloc_bitmap_t set_of(const uint32_t *numbers, size_t count);
uint32_t *set_numbers(hwloc_const_bitmap_t set, size_t *count);
char *format_set(hwloc_const_bitmap_t set);

void sets_free(struct sets *sets);
void sets_take(struct sets *sets, hwloc_bitmap_t set);
void sets_copy(struct sets *sets, hwloc_const_bitmap_t set);
/* The union of `count` items from `first` on, going round past the end. */
hwloc_bitmap_t sets_join(const struct sets *sets, size_t first, size_t count);

/* What lies `within` of each object at that level, in the topology's order. None is empty, and no two overlap. */
struct sets parts_of(hwloc_topology_t topology, Extent__Level level, hwloc_const_bitmap_t within);
