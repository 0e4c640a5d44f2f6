/* Words into options and parts, from the command line and from a configuration file. */
#include "input.h"
#include "request.h"

#include <string.h>

#define MAX_PARTS (1 << 18)
#define MAX_WORDS (1 << 22)
#define MAX_WORD_KIB 128 /* what Linux allows one argument */
#define MAX_PARTS_MIB 256

void count_bytes(struct request *request, size_t bytes)
{
    request->bytes += bytes;
    if (request->bytes > (size_t)MAX_PARTS_MIB << 20)
        refuse(
            "the parts' arguments, directories and environments pass %d MiB, which is the limit; use fewer parts, or "
            "give what they share once, as with -genv and -genvlist",
            MAX_PARTS_MIB);
}

static void close_part(struct request *request)
{
    if (!request->open_part.arguments.size)
        return;
    if (request->part_count == MAX_PARTS)
        refuse("more than %d parts, which is the limit; join those of one program with -n", MAX_PARTS);
    request->has_uncounted_part |= !request->open_part.rank_count;
    APPEND(request->parts, request->part_count, request->open_part);
    request->open_part = (struct part){};
}

/* Options with no program after them stay open for the next call: a file may give them a line of their own. */
static void take_words(struct request *request, char *const *words, size_t count)
{
    struct part *part = &request->open_part;
    bool literal = false;
    for (size_t i = 0; i < count;) {
        const char *word = words[i];
        bool has_program = part->arguments.size;
        if (!literal && strcmp(word, ":") == 0) {
            if (!has_program && part->last_option)
                refuse("no program between %s and ':'; each part needs one", part->last_option);
            close_part(request);
        } else if (literal || has_program || *word != '-') {
            if (!has_program && !*word)
                refuse("the program's name is empty; is a variable unset?");
            buffer_append(&part->arguments, word, strlen(word) + 1);
        } else if (strcmp(word, "--") == 0) {
            literal = true;
        } else {
            i += take_option(request, words + i, count - i);
            continue;
        }
        i++;
    }
    close_part(request);
}

/* Quotes and backslashes work as in the shell, but nothing is expanded. wordexp() cannot be told to leave * and $. */
static char *take_quoted_word(char **rest)
{
    char *in = *rest, *word = in, *out = in, quote = 0;
    for (; *in && (quote || !strchr(BLANKS, *in)); in++) {
        if (*in == '\\' && in[1] && (!quote || (quote == '"' && strchr("\"\\", in[1]))))
            *out++ = *++in;
        else if (*in == quote)
            quote = 0;
        else if (!quote && strchr("'\"", *in))
            quote = *in;
        else if (!quote && *in == '\\')
            refuse("a backslash cannot continue a line; write each part on one line");
        else
            *out++ = *in;
    }
    if (quote)
        refuse("a %c is not closed", quote);
    if (out - word >= MAX_WORD_KIB << 10)
        refuse(
            "a word is longer than %d KiB, which is the limit; put hosts in a host file, and data in a file of its own",
            MAX_WORD_KIB);
    *rest = in;
    return xasprintf("%.*s", (int)(out - word), word);
}

static void take_config_line(void *context, char *line)
{
    struct request *request = context;
    size_t first = request->word_count;
    while (*(line += strspn(line, BLANKS)) && *line != '#') {
        if (request->word_count == MAX_WORDS)
            refuse("more than %d words, which is the limit; give what the parts share once, as with -genv", MAX_WORDS);
        APPEND(request->words, request->word_count, take_quoted_word(&line));
    }
    if (request->word_count > first)
        take_words(request, request->words + first, request->word_count - first);
}

void read_command_line(struct request *request, char *const *words, size_t count)
{
    take_words(request, words, count);

    const char *path = request->config_path ?: variable("HYDRA_CONFIG_FILE");
    if (path) {
        request->config_path = nullptr;
        read_lines("configuration file", path, take_config_line, request);
        if (request->config_path)
            refuse("%s: one configuration file cannot name another; join them", path);
    }
    if (!request->part_count && path)
        refuse("the configuration file %s names no program; write a line such as: -n 4 ./program", path);
    if (!request->part_count)
        refuse("no program to run; try: hydrun -n 4 ./program, or hydrun --help");
    if (request->open_part.last_option)
        refuse("no program after %s; each part needs one", request->open_part.last_option);
}
