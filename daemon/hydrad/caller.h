/* A caller from another node that has said hello, and has yet to get its welcome. */
#pragma once

#include "link.h"

/* Says what it is kept waiting for, so that its user can be told. */
void caller_tell(struct loop *loop, int connection, Welcome__Awaited awaited);
bool caller_has_left(int connection);
