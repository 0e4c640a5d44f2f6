/* Planning what a rank asks to spawn. */
#pragma once

#include "plan.h"

/* Makes the launch, with ranks and nodes numbered from 0 as in a plan. `placed` ranks have taken slots before it.
 * Returns NULL, or why it cannot be had, which the caller frees. */
char *plan_spawn(const struct plan *plan, const Launch *parent, const Spawn *spawn, uint32_t placed, Launch *launch);
/* Frees what a launch from plan_spawn() holds. */
void plan_discard_spawn(Launch *launch);
uint32_t plan_slot_count(const struct plan *plan);
