/* Host lists and host files, as people write them. */
#include "hostlist.h"
#include "hosts.h"
#include "input.h"
#include "plan.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

/* 0 for what was not said. */
struct counts {
    uint32_t slots, max_slots;
};

static uint32_t slot_count(const char *text)
{
    return number_or_refuse("the count of slots", text, 1, MAX_RANKS);
}

/* Cuts :N from a host. The colons of an IPv6 address stay. */
static const char *cut_count(char *item)
{
    char *colon = strchr(item, ':');
    if (!colon)
        return nullptr;
    AUTO_FREE char *address = xasprintf("%.*s", (int)strcspn(item, "%"), item);
    if (inet_pton(AF_INET6, address, &(struct in6_addr){}) == 1)
        return nullptr;
    *colon = '\0';
    return colon + 1;
}

static void add_items(struct entries *entries, char *list, struct counts counts)
{
    while (*list) {
        char *item = list;
        list += hostlist_item_length(list);
        if (*list)
            *list++ = '\0';
        if (!*item)
            continue;
        const char *count = cut_count(item);
        if (count && counts.slots && slot_count(count) != counts.slots)
            refuse("%s has two counts of slots, %s and %u; keep one", item, count, counts.slots);
        entries_add_names(entries, item, count ? slot_count(count) : counts.slots ?: counts.max_slots,
                          counts.max_slots);
    }
}

/* Leaves one space between words, and none at the ends or around punctuation. */
static void tidy_blanks(char *text)
{
    static const char no_break_space[] = "\xc2\xa0"; /* from web pages */
    for (char *at = text; (at = strstr(at, no_break_space));)
        at[0] = at[1] = ' ';
    char *out = text;
    for (const char *in = text; *in;) {
        size_t blanks = strspn(in, BLANKS "\r\n");
        in += blanks;
        if (!blanks)
            *out++ = *in++;
        else if (*in && out > text && !strchr(",:=", *in) && !strchr(",:=", out[-1]))
            *out++ = ' ';
    }
    *out = '\0';
}

void read_host_list(struct entries *entries, const char *list)
{
    set_text(&entries->hosts->list, list);
    char *copy = entries->hosts->list;
    tidy_blanks(copy);
    add_items(entries, copy, (struct counts){});
    if (!entries->count)
        refuse("'%s' names no host; write a list as a,b:4,node[01-16]", list);
}

static void take_attribute(struct counts *counts, const char *host, char *word)
{
    char *value = word;
    const char *key = isdigit((unsigned char)*word) ? "slots" : strsep(&value, "=");
    if (!value)
        refuse("'%s' follows the host %s; write one host to a line, as HOST, HOST:N or HOST slots=N", word, host);
    bool is_max = !strcasecmp(key, "max_slots") || !strcasecmp(key, "max-slots");
    if (!is_max && strcasecmp(key, "slots") != 0 && strcasecmp(key, "cpu") != 0)
        refuse("%s= is not supported; a host takes only :N, slots=N and max_slots=N", key);
    uint32_t *count = is_max ? &counts->max_slots : &counts->slots;
    if (*count)
        refuse("%s has two counts of slots, %u and %s; keep one", host, *count, value);
    *count = slot_count(value);
}

static void take_line(void *context, char *line)
{
    struct entries *entries = context;
    /* Schedulers write a line for each slot. */
    struct host *last = entries->count ? entries->items[entries->count - 1].host : nullptr;
    if (last && strcmp(line, last->name) == 0) {
        entries_add(entries, last, 0);
        return;
    }
    *strchrnul(line, '#') = '\0';
    tidy_blanks(line);
    char *list = strsep(&line, " ");
    struct counts counts = {};
    while (line) {
        take_attribute(&counts, list, strsep(&line, " "));
        entries->says_slots = true;
    }
    add_items(entries, list, counts);
}

void read_host_file(struct entries *entries, const char *path)
{
    read_lines("host file", path, take_line, entries);
    if (!entries->count)
        refuse("the host file %s names no host; write one to a line", path);
}
