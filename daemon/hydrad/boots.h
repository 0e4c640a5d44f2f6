/* How each of this node's recent boots ended. */
#pragma once

#include "store.h"

struct boots;

/* Notes that this boot will have crashed, unless boots_close() is reached. */
struct boots *boots_open(struct loop *loop, const char *state_directory);
void boots_note_shutdown(struct boots *boots);
void boots_close(struct boots *boots, bool shutting_down);
const char *boots_current(const struct boots *boots);
/* What became of the runs of an earlier boot. Free it with message_free(). */
Loss *boots_loss(struct boots *boots, const char *boot_id);
