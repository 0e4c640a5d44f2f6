#include "store.h"

#include "util.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* An entry is one allocation, the key and then the value, so it compares as its key. */
static const char *value_of(const char *entry)
{
    return entry + strlen(entry) + 1;
}

static size_t entry_size(const char *key, const char *value)
{
    return strlen(key) + strlen(value) + 2;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

void pmi_store_put(struct pmi_store *store, const char *key, const char *value)
{
    char *entry = xrealloc(nullptr, entry_size(key, value), 1);
    stpcpy(stpcpy(entry, key) + 1, value);
    char **slot = tsearch(entry, &store->tree, compare_keys);
    if (!slot)
        abort();
    store->bytes += entry_size(key, value);
    if (*slot != entry) {
        store->bytes -= entry_size(*slot, value_of(*slot));
        free(*slot);
        *slot = entry;
    }
}

const char *pmi_store_get(const struct pmi_store *store, const char *key)
{
    char **slot = tfind(key, &store->tree, compare_keys);
    return slot ? value_of(*slot) : nullptr;
}

void pmi_store_free(struct pmi_store *store)
{
    tdestroy(store->tree, free);
    *store = (struct pmi_store){};
}
