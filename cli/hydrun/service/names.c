/* The name service. Its names are the run's own, and end with it. */
#include "cli/hydrun/crowd.h"
#include "service.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#define NAMES_LIMIT_MIB 64

/* One that waits for its name to be published. */
struct lookup {
    LIST_ENTRY(lookup) entry;
    struct asker asker;
    Name *name;
    struct timer timeout;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const Name *)a)->key, ((const Name *)b)->key);
}

static Name *find_name(struct service *service, const Name *wanted)
{
    Name *const *found = (Name **)tfind(wanted, &service->names, compare_names);
    return found ? *found : nullptr;
}

static size_t size_of(const Name *name)
{
    return sizeof *name + strlen(name->key) + name->value.len;
}

static void remove_name(struct service *service, Name *name)
{
    service->name_bytes -= size_of(name);
    tdelete(name, &service->names, compare_names);
    message_free(name);
}

static bool answer_if_published(struct service *service, const struct asker *asker, const Name *wanted)
{
    Name *name = find_name(service, wanted);
    if (!name)
        return false;
    Answer answer = ANSWER__INIT;
    answer.data = name->value;
    answer_asker(asker, &answer);
    if (name->once)
        remove_name(service, name);
    return true;
}

static void end_lookup(struct lookup *lookup)
{
    LIST_REMOVE(lookup, entry);
    timer_stop(&lookup->timeout);
    message_free(lookup->name);
    free(lookup);
}

void names_publish(struct service *service, const struct asker *asker, const Name *name)
{
    bool full = service->name_bytes + size_of(name) > (size_t)NAMES_LIMIT_MIB << 20;
    if (full) {
        AUTO_FREE char *notice =
            xasprintf("a name was not published: the run's names have reached their limit of %d MiB; unpublish some",
                      NAMES_LIMIT_MIB);
        crowd_pass_on_notice(service->run, notice);
    }
    if (full || find_name(service, name)) {
        refuse_asker(asker);
        return;
    }
    if (!tsearch(message_copy(name), &service->names, compare_names))
        abort();
    service->name_bytes += size_of(name);
    answer_asker(asker, nullptr);
    for (struct lookup *lookup = LIST_FIRST(&service->lookups), *next; lookup; lookup = next) {
        next = LIST_NEXT(lookup, entry);
        if (answer_if_published(service, &lookup->asker, lookup->name))
            end_lookup(lookup);
    }
}

static void on_lookup_timeout(void *context)
{
    struct lookup *lookup = context;
    refuse_asker(&lookup->asker);
    end_lookup(lookup);
}

void names_look_up(struct service *service, const struct asker *asker, const Name *name)
{
    if (answer_if_published(service, asker, name))
        return;
    if (!name->wait) {
        refuse_asker(asker);
        return;
    }
    struct lookup *lookup = xcalloc(1, sizeof *lookup);
    *lookup = (struct lookup){ .asker = *asker, .name = message_copy(name) };
    LIST_INSERT_HEAD(&service->lookups, lookup, entry);
    if (name->timeout_s)
        timer_start(&lookup->timeout, service->run->loop, name->timeout_s * SECOND, on_lookup_timeout, lookup);
}

void names_unpublish(struct service *service, const struct asker *asker, const Name *name)
{
    Name *published = find_name(service, name);
    if (published) {
        remove_name(service, published);
        answer_asker(asker, nullptr);
    } else {
        refuse_asker(asker);
    }
}
