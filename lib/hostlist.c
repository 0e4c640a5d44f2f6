#include "hostlist.h"

#include "text.h"
#include "util.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "._-+:%"
#define MAX_NAME 255
#define MAX_DIGITS 18
#define QUOTED(number) #number
#define AS_TEXT(macro) QUOTED(macro)

static const char bad_range[] = "has a bad range; write it as node[01-16,20]";
static const char too_long[] = "is longer than a host name can be";

/* Returns how many digits it took: 0 if there is no number. */
static int take_number(const char **at, uint64_t *number)
{
    size_t length = strspn(*at, DIGITS);
    if (length == 0 || length > MAX_DIGITS)
        return 0;
    *number = strtoull(*at, nullptr, 10);
    *at += length;
    return (int)length;
}

/* Appends each name that starts with name[0..length) and goes on as `rest` says. Returns NULL or a complaint. */
// NOLINTNEXTLINE(misc-no-recursion): each level lengthens the name, which is bounded
static const char *expand_rest(struct hostlist *list, char *name, size_t length, const char *rest)
{
    size_t plain = strspn(rest, NAME_CHARACTERS);
    if (length + plain > MAX_NAME)
        return too_long;
    memcpy(name + length, rest, plain);
    length += plain;
    rest += plain;
    if (!*rest) {
        if (list->count >= MAX_HOSTS)
            return "makes more than " AS_TEXT(MAX_HOSTS) " hosts, which is the limit";
        name[length] = '\0';
        APPEND(list->names, list->count, xstrdup(name));
        return nullptr;
    }
    if (*rest != '[')
        return "is not a host name; use letters, digits, dots and dashes";

    const char *close = strchr(rest, ']');
    if (!close)
        return bad_range;
    while (rest++ != close) {
        uint64_t first = 0;
        int width = take_number(&rest, &first);
        uint64_t last = first;
        if (*rest == '-') {
            rest++;
            if (!take_number(&rest, &last))
                return bad_range;
        }
        if (!width || last < first || (*rest != ',' && rest != close))
            return bad_range;
        for (uint64_t number = first; number <= last; number++) {
            size_t longer = length + sprintf(name + length, "%0*" PRIu64, width, number);
            const char *complaint = expand_rest(list, name, longer, close + 1);
            if (complaint)
                return complaint;
        }
    }
    return nullptr;
}

size_t hostlist_item_length(const char *text)
{
    size_t length = 0;
    for (bool inside = false; text[length] && (inside || text[length] != ','); length++)
        inside = text[length] == '[' || (inside && text[length] != ']');
    return length;
}

char *hostlist_expand(struct hostlist *list, const char *text)
{
    for (;; text++) {
        size_t length = hostlist_item_length(text);
        if (length == 0)
            return xstrdup("a host name is missing");
        AUTO_FREE char *item = xasprintf("%.*s", (int)length, text);
        char name[MAX_NAME + MAX_DIGITS + 1];
        const char *complaint =
            *item == '-' ? "is not a host name; none begins with a dash" : expand_rest(list, name, 0, item);
        if (complaint) {
            AUTO_FREE char *shown = printable_bytes(item, MIN(length, 80));
            return xasprintf("'%s%s' %s", shown, length > 80 ? "..." : "", complaint);
        }
        text += length;
        if (!*text)
            return nullptr;
    }
}

void hostlist_free(struct hostlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->names[i]);
    free((void *)list->names);
    *list = (struct hostlist){};
}

/* A name, cut around its last number. */
struct numbered {
    const char *name, *suffix;
    int prefix_length, width; /* the width is 0 if there is no number */
    uint64_t number;
};

static struct numbered cut_name(const char *name)
{
    const char *end = strchr(name, '\0'), *suffix = end;
    while (suffix > name && !isdigit((unsigned char)suffix[-1]))
        suffix--;
    const char *digits = suffix;
    while (digits > name && isdigit((unsigned char)digits[-1]))
        digits--;
    struct numbered cut = { .name = name, .suffix = digits, .prefix_length = (int)(digits - name) };
    cut.width = take_number(&cut.suffix, &cut.number);
    return cut.width ? cut : (struct numbered){ .name = name, .suffix = end, .prefix_length = (int)(end - name) };
}

/* 0 for names that can share a pair of brackets, and for equal ones. */
static int compare_families(const struct numbered *a, const struct numbered *b)
{
    return memcmp(a->name, b->name, MIN(a->prefix_length, b->prefix_length))
               ?: (a->prefix_length - b->prefix_length) ?: strcmp(a->suffix, b->suffix) ?: !b->width - !a->width;
}

static int compare_numbered(const void *left, const void *right)
{
    const struct numbered *a = left, *b = right;
    return compare_families(a, b) ?: (a->width - b->width) ?: (a->number > b->number) - (a->number < b->number);
}

static bool continues_range(const struct numbered *first, const struct numbered *last, const struct numbered *next)
{
    return next->number == last->number + 1 &&
           next->width == snprintf(nullptr, 0, "%0*" PRIu64, first->width, next->number);
}

static void append_number(struct buffer *text, char before, const struct numbered *cut)
{
    buffer_append(text, &before, 1);
    buffer_append(text, cut->name + cut->prefix_length, cut->width);
}

static void append_family(struct buffer *text, const struct numbered *family, size_t count)
{
    if (count == 1) {
        buffer_append(text, family->name, strlen(family->name));
        return;
    }
    buffer_append(text, family->name, family->prefix_length);
    for (size_t first = 0, last; first < count; first = last + 1) {
        for (last = first; last + 1 < count && continues_range(&family[first], &family[last], &family[last + 1]);)
            last++;
        append_number(text, first ? ',' : '[', &family[first]);
        if (last != first)
            append_number(text, '-', &family[last]);
    }
    buffer_append(text, "]", 1);
    buffer_append(text, family->suffix, strlen(family->suffix));
}

char *hostlist_fold(const char *const *names, size_t count)
{
    AUTO_FREE struct numbered *cuts = xcalloc(count, sizeof *cuts);
    for (size_t i = 0; i < count; i++)
        cuts[i] = cut_name(names[i]);
    qsort(cuts, count, sizeof *cuts, compare_numbered);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        if (!distinct || compare_numbered(&cuts[distinct - 1], &cuts[i]) != 0)
            cuts[distinct++] = cuts[i];

    struct buffer text = {};
    for (size_t first = 0, end; first < distinct; first = end) {
        for (end = first + 1; end < distinct && compare_families(&cuts[first], &cuts[end]) == 0;)
            end++;
        if (first)
            buffer_append(&text, ",", 1);
        append_family(&text, cuts + first, end - first);
    }
    buffer_append(&text, "", 1);
    return (char *)text.data;
}

char *hostlist_fold_briefly(const char *const *names, size_t count)
{
    constexpr int LONGEST = 400;
    AUTO_FREE char *folded = hostlist_fold(names, count);
    return xasprintf("%.*s%s", LONGEST, folded, strlen(folded) > LONGEST ? "..." : "");
}
