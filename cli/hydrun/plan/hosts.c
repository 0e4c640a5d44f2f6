/* Which names are one host, and which are this node. */
#include "hosts.h"

#include "input.h"
#include "plan.h"
#include "slots.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_MENTIONS (1 << 22)

struct alias {
    const char *name;
    struct host *host;
    bool owns_host;
};

void hosts_init(struct hosts *hosts, const char *own_alias)
{
    *hosts = (struct hosts){
        .own.name = xstrdup(own_host()),
        .own_names = { own_host(), "localhost", variable("SLURMD_NODENAME"), own_alias },
    };
}

static void alias_free(void *item)
{
    struct alias *alias = item;
    if (alias->owns_host)
        free(alias->host);
    free(alias);
}

void hosts_free(struct hosts *hosts)
{
    if (!hosts)
        return;
    for (size_t i = 0; i < hosts->ring_count; i++) {
        free(hosts->rings[i]->named.items);
        free(hosts->rings[i]->stops);
        free(hosts->rings[i]);
    }
    free((void *)hosts->rings);
    free((void *)hosts->part_rings);
    tdestroy(hosts->by_name, alias_free);
    freeifaddrs(hosts->interfaces);
    hostlist_free(&hosts->names);
    free(hosts->list);
    free(hosts->complaint);
    free(hosts->own.name);
    free(hosts);
}

static bool same_address(const struct sockaddr *a, const struct sockaddr *b)
{
    if (!a || a->sa_family != b->sa_family)
        return false;
    if (a->sa_family == AF_INET)
        return ((const struct sockaddr_in *)a)->sin_addr.s_addr == ((const struct sockaddr_in *)b)->sin_addr.s_addr;
    return IN6_ARE_ADDR_EQUAL(&((const struct sockaddr_in6 *)a)->sin6_addr,
                              &((const struct sockaddr_in6 *)b)->sin6_addr);
}

static bool is_own_address(struct hosts *hosts, const struct sockaddr *address)
{
    /* Debian gives the host's name this address, which no interface lists. */
    const struct sockaddr_in debian = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr("127.0.1.1") };
    if (same_address((const struct sockaddr *)&debian, address))
        return true;
    if (!hosts->interfaces && getifaddrs(&hosts->interfaces) < 0)
        return false;
    for (const struct ifaddrs *interface = hosts->interfaces; interface; interface = interface->ifa_next)
        if (same_address(interface->ifa_addr, address))
            return true;
    return false;
}

static bool has_own_address(struct hosts *hosts, const char *name, int flags)
{
    struct addrinfo *addresses;
    if (getaddrinfo(name, nullptr, &(struct addrinfo){ .ai_flags = flags, .ai_socktype = SOCK_STREAM }, &addresses) !=
        0)
        return false;
    bool own = false;
    for (const struct addrinfo *address = addresses; address; address = address->ai_next)
        own |= is_own_address(hosts, address->ai_addr);
    freeaddrinfo(addresses);
    return own;
}

static bool looks_numeric(const char *name)
{
    return strchr(name, ':') || (strchr(name, '.') && !name[strspn(name, "0123456789.")]);
}

bool resolves_to_this_node(struct hosts *hosts, const struct host *host)
{
    return !looks_numeric(host->name) && has_own_address(hosts, host->name, 0);
}

static bool is_own_name(struct hosts *hosts, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(hosts->own_names); i++)
        if (hosts->own_names[i] && same_host(name, hosts->own_names[i]))
            return true;
    return looks_numeric(name) && has_own_address(hosts, name, AI_NUMERICHOST);
}

void name_this_node(struct hosts *hosts, const char *name)
{
    hosts->own_was_named = true;
    bool means_nothing_elsewhere = same_host(name, "localhost") || !strncmp(name, "127.", 4) || !strcmp(name, "::1");
    if (hosts->own.fullest_name || means_nothing_elsewhere)
        return;
    if (strcasecmp(name, hosts->own.name) != 0)
        set_text(&hosts->own.name, name);
    hosts->own.fullest_name = hosts->own.name;
}

static int compare_aliases(const void *a, const void *b)
{
    return strcasecmp(((const struct alias *)a)->name, ((const struct alias *)b)->name);
}

/* A new one has no host yet. */
static struct alias *find_alias(struct hosts *hosts, const char *name, size_t length)
{
    struct alias *alias = xcalloc(1, sizeof *alias + length + 1);
    alias->name = memcpy(alias + 1, name, length);
    struct alias **found = (struct alias **)tsearch(alias, &hosts->by_name, compare_aliases);
    if (!found)
        refuse("out of memory for the hosts");
    if (*found != alias)
        free(alias);
    return *found;
}

/* node1 and node1.a are one host, but node1.b is then another. */
static struct host *find_host(struct hosts *hosts, const char *name)
{
    if (is_own_name(hosts, name)) {
        name_this_node(hosts, name);
        return &hosts->own;
    }
    struct alias *full = find_alias(hosts, name, strlen(name));
    if (full->host)
        return full->host;

    struct alias *bare = strchr(name, '.') ? find_alias(hosts, name, strcspn(name, ".")) : full;
    if (bare->host && same_host(bare->host->fullest_name, name)) {
        full->host = bare->host;
    } else {
        if (++hosts->count > MAX_HOSTS)
            refuse("more than %d hosts, which is the limit", MAX_HOSTS);
        full->host = xcalloc(1, sizeof *full->host);
        full->owns_host = true;
        full->host->name = (char *)full->name;
        bare->host = bare->host ?: full->host;
    }
    full->host->fullest_name = full->name;
    return full->host;
}

void entries_add(struct entries *entries, struct host *host, uint32_t slots)
{
    size_t last = entries->count - 1;
    if (entries->count && entries->items[last].host == host && entries->items[last].slots == slots)
        entries->items[last].mentions++;
    else
        APPEND(entries->items, entries->count, ((struct host_entry){ host, slots, 1 }));
}

void entries_add_names(struct entries *entries, const char *names, uint32_t slots, uint32_t max_ranks)
{
    struct hostlist *list = &entries->hosts->names;
    if ((entries->hosts->complaint = hostlist_expand(list, names)))
        refuse("%s", entries->hosts->complaint);
    entries->hosts->mentions += list->count;
    if (entries->hosts->mentions > MAX_MENTIONS)
        refuse("hosts are named more than %d times, which is the limit; write HOST:N for repeats", MAX_MENTIONS);
    for (size_t i = 0; i < list->count; i++) {
        struct host *host = find_host(entries->hosts, list->names[i]);
        host->max_ranks = MIN(host->max_ranks + max_ranks, MAX_RANKS);
        entries_add(entries, host, slots);
    }
    hostlist_free(list);
}
