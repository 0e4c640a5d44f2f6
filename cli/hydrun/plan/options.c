/* Finds an option in the table and hands it its value. */
#include "options.h"

#include "input.h"

#include <stdio.h>
#include <string.h>

#define HELP_COLUMN 32

/* The position of a word among others with `separator` between, or -1. */
static int word_index(const char *words, char separator, const char *word, size_t length, bool skip_dashes)
{
    for (int index = 0; *words; index++) {
        while (skip_dashes && *words == '-')
            words++;
        const char *end = strchrnul(words, separator);
        if ((size_t)(end - words) == length && memcmp(words, word, length) == 0)
            return index;
        words = *end ? end + 1 : end;
    }
    return -1;
}

bool is_one_of(const char *value, const char *choices)
{
    return word_index(choices, '|', value, strlen(value), false) >= 0;
}

int choice(const struct use *use)
{
    int index = word_index(use->option->value, '|', use->value, strlen(use->value), false);
    if (index < 0)
        refuse("%s takes %s, not '%s'", use->name, use->option->value, use->value);
    return index;
}

const char *extend_list(struct buffer *list, const char *items)
{
    if (list->size)
        list->data[list->size - 1] = ',';
    buffer_append(list, items, strlen(items) + 1);
    return (const char *)list->data;
}

static void ignore(const struct use *)
{
}

static void unsupported(const struct use *use)
{
    refuse("%s is not supported; %s", use->name, use->option->text);
}

// clang-format off
static const struct option foreign_rows[] = {
    /* These ask for what hydrun does anyway, or tune what it does not have. */
    { "-verbose -v -disable-x -noconf -ordered-output -silent-abort -hybrid-hosts -disable-hostname-propagation "
      "-enable-auto-cleanup -oversubscribe -allow-run-as-root", nullptr, ignore, nullptr, RUN, 0 },
    { "-demux -topolib -pmi-connect", "NAME", ignore, nullptr, RUN, 0 },

    { "-gpu-subdevs-per-proc", nullptr, unsupported, "use -gpus-per-proc", RUN, 0 },
    { "-output-from", nullptr, unsupported, "give each rank a file with -outfile-pattern", RUN, 0 },
    { "-enable-x", nullptr, unsupported, "X11 is not forwarded; set DISPLAY with -genv", RUN, 0 },
    { "-disable-auto-cleanup", nullptr, unsupported, "a failure that would leave ranks waiting always ends the run", RUN, 0 },
    { "-nameserver", nullptr, unsupported, "pass MPI port names between runs in a file", RUN, 0 },
    { "-rankmap -order-nodes", nullptr, unsupported, "list the hosts in the ranks' order with -machinefile", RUN, 0 },
    { "-gdb -gdb-args -gtool -gtoolfile -aps -mps", nullptr, unsupported,
      "name the tool as the program, as in: hydrun -n 1 gdb ./program", RUN, 0 },
    { "-tune", nullptr, unsupported, "use -genv I_MPI_TUNING_BIN FILE", RUN, 0 },
    { "-mca -gmca", nullptr, unsupported, "use -genv OMPI_MCA_name value", RUN, 0 },
    { "-profile -prot -memory-alloc-kinds", nullptr, unsupported, "leave it out", RUN, 0 },
};
// clang-format on

static const struct option_group foreign_options = { nullptr, foreign_rows, COUNT_OF(foreign_rows) };

static const struct option_group *const groups[] = {
    &placement_options, &binding_options, &environment_options, &stream_options,
    &ending_options,    &launch_options,  &foreign_options,
};

static void show_option(const struct option *option)
{
    int width = printf("%c %s %s", option->reach == PART ? '*' : ' ', option->names, option->value ?: "");
    if (width >= HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - width, "", option->text);
}

void show_help(const struct use *)
{
    puts("Usage: hydrun [options] program [arguments] [: [options] program [arguments]]...\n"
         "Starts an MPI program and, if it fails, says why.\n\n"
         "Options take one dash or two, and a value after a blank or '='. Those marked * hold for one part.\n"
         "After --, all words are the program and its arguments, colons too.");
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if (!groups[i]->title)
            continue;
        printf("\n%s:\n", groups[i]->title);
        for (size_t k = 0; k < groups[i]->count; k++)
            if (groups[i]->options[k].text)
                show_option(&groups[i]->options[k]);
    }
    finish_showing();
}

static const struct option *find_option(const char *typed)
{
    const char *name = typed + (typed[1] == '-' ? 2 : 1);
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        for (size_t k = 0; k < groups[i]->count; k++)
            if (word_index(groups[i]->options[k].names, ' ', name, length, true) >= 0)
                return &groups[i]->options[k];
    refuse("unknown option %s; hydrun --help lists the options, and the program's own go after its name", typed);
}

static bool was_given(const struct request *request, const struct option *option)
{
    for (size_t i = 0; i < request->given_count; i++)
        if (request->given[i] == option)
            return true;
    return false;
}

static void apply(struct request *request, const struct option *option, const char *name, const char *value)
{
    struct scope *scope = option->reach == PART ? &request->open_part.scope : &request->run;
    if (!was_given(request, option))
        APPEND(request->given, request->given_count, option);
    option->apply(&(struct use){ option, request, request->plan, scope, name, value });
}

size_t take_option(struct request *request, char *const *words, size_t count)
{
    const char *value = strchr(words[0], '=');
    AUTO_FREE char *name = xstrdup(words[0]);
    if (value)
        name[value++ - words[0]] = '\0';
    const struct option *option = find_option(name);
    if (value && !option->value && option->apply != unsupported)
        refuse("%s takes no value", name);

    size_t used = 1;
    if (option->value && !value && used < count)
        value = words[used++];
    AUTO_FREE char *setting = nullptr;
    if (value && option->value && strcmp(option->value, SETTING_FORM) == 0 && !strchr(value, '='))
        value = setting = used < count ? xasprintf("%s=%s", value, words[used++]) : nullptr;
    bool may_be_empty = option->value && is_one_of(option->value, "TEXT|NAMES");
    if (option->value && (!value || (!*value && !may_be_empty)))
        refuse("%s needs a value: %s %s", name, name, option->value);

    if (option->reach == PART)
        request->open_part.last_option = words[0];
    apply(request, option, name, value);
    return used;
}

void default_option(struct request *request, const char *name, const char *value)
{
    const struct option *option = find_option(name);
    if (!was_given(request, option))
        apply(request, option, name, value);
}
