#include "boots.h"

#include "journal.h"

#include <stdlib.h>
#include <string.h>

#define KEPT_BOOTS 64
#define UNWITNESSED "hydrad did not see the node go down, so it may also have crashed"

struct boots {
    struct store *store;
    char current[40];
    char *recent[KEPT_BOOTS];
    size_t count;
};

static void on_file(void *context, const struct stored_file *file)
{
    struct boots *boots = context;
    char **slot = &boots->recent[boots->count++ % KEPT_BOOTS];
    if (*slot)
        store_remove(boots->store, *slot);
    free(*slot);
    *slot = xstrdup(file->name);
}

static void note_fate(struct boots *boots, Loss__Fate fate, char *detail)
{
    Loss loss = LOSS__INIT;
    loss.fate = fate;
    loss.detail = detail;
    store_put(boots->store, boots->current, &loss, true);
}

struct boots *boots_open(struct loop *loop, const char *state_directory)
{
    struct boots *boots = xcalloc(1, sizeof *boots);
    if (read_text(boots->current, sizeof boots->current, "/proc/sys/kernel/random/boot_id") <= 0)
        fatal("cannot read /proc/sys/kernel/random/boot_id; mount /proc");
    boots->current[strcspn(boots->current, "\n")] = '\0';
    boots->store = store_open(loop, state_directory, "boots");
    store_scan(boots->store, on_file, boots);
    note_fate(boots, LOSS__FATE__CRASHED, "");
    return boots;
}

void boots_note_shutdown(struct boots *boots)
{
    note_fate(boots, LOSS__FATE__REBOOTED, "");
}

void boots_close(struct boots *boots, bool shutting_down)
{
    note_fate(boots, LOSS__FATE__REBOOTED, shutting_down ? "" : UNWITNESSED);
    store_flush(boots->store);
}

const char *boots_current(const struct boots *boots)
{
    return boots->current;
}

Loss *boots_loss(struct boots *boots, const char *boot_id)
{
    /* The id may come from a client, so it is only compared. */
    Loss *loss = nullptr;
    for (size_t i = 0; i < KEPT_BOOTS && !loss; i++)
        if (boots->recent[i] && strcmp(boots->recent[i], boot_id) == 0)
            loss = store_get(boots->store, boots->recent[i], &loss__descriptor);
    if (!loss) {
        loss = message_new(&loss__descriptor);
        loss->fate = LOSS__FATE__REBOOTED;
        loss->detail = xstrdup(UNWITNESSED);
    }
    return loss;
}
