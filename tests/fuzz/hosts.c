/* The input as a range of hosts, as a host list, and as a host file. */
#include "hostlist.h"
#include "planning.h"

#include <unistd.h>

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Folding and expanding again gives each name once. */
static void check_range(const char *text)
{
    struct hostlist list = {}, again = {};
    AUTO_FREE char *complaint = hostlist_expand(&list, text);
    REQUIRE(list.count <= MAX_HOSTS);
    if (complaint) {
        require_text(complaint, false);
    } else if (list.count <= 1000) {
        AUTO_FREE char *folded = hostlist_fold((const char *const *)list.names, list.count);
        REQUIRE(!hostlist_expand(&again, folded));
        qsort((void *)list.names, list.count, sizeof *list.names, compare_names);
        qsort((void *)again.names, again.count, sizeof *again.names, compare_names);
        size_t distinct = 0;
        for (size_t i = 0; i < list.count; i++) {
            if (i && strcmp(list.names[i - 1], list.names[i]) == 0)
                continue;
            REQUIRE(distinct < again.count && !strcmp(list.names[i], again.names[distinct]));
            distinct++;
        }
        REQUIRE(distinct == again.count);
    }
    hostlist_free(&list);
    hostlist_free(&again);
}

/* Empty if it is refused. */
static struct buffer place(char *option, char *value, struct input file)
{
    struct plan plan;
    struct buffer packed = {};
    if (try_plan(plan_make, &plan, (char *[]){ "hydrun", option, value, "true", nullptr }, file))
        message_pack(&plan.launch, &packed);
    return packed;
}

/* The file as Windows would save it gives the same run. */
static void check_file(struct input file)
{
    struct buffer plain = place("-f", "hosts", file), saved = {};
    if (plain.size && plain.size < 4096 && *file.data < 0x80 && !memchr(file.data, '\r', file.size)) {
        buffer_append(&saved, "\xef\xbb\xbf", 3);
        while (file.size) {
            struct input line = take_until(&file, "\n");
            buffer_append(&saved, line.data, line.size);
            buffer_append(&saved, " \r\n", 3);
        }
        struct buffer windows = place("-f", "hosts", (struct input){ saved.data, saved.size });
        REQUIRE(same_bytes(&plain, &windows));
        buffer_free(&windows);
    }
    buffer_free(&plain);
    buffer_free(&saved);
}

void try_input(struct input input)
{
    char **outer = environ;
    environ = (char *[]){ nullptr };
    uint8_t form = take_byte(&input);
    AUTO_FREE char *text = as_text(input);
    if (form == 'r') {
        check_range(text);
    } else if (form == 'l') {
        struct buffer packed = place("-hosts", text, input);
        buffer_free(&packed);
    } else {
        check_file(input);
    }
    environ = outer;
}
