#include "input.h"

#include "plan.h"
#include "text.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FILE_MIB 64
#define MAX_MESSAGE 1024
#define UTF8_MARK "\xef\xbb\xbf"

static const char *current_place;
static size_t current_line;
static jmp_buf *catcher;
static char *refusal;
static struct buffer file; /* the one being read */

void now_reading(const char *place)
{
    current_place = place;
    current_line = 0;
}

void refuse(const char *format, ...)
{
    char message[MAX_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (current_line)
        refusal = xasprintf("%s:%zu: %s", current_place, current_line, message);
    else
        refusal = current_place ? xasprintf("%s: %s", current_place, message) : xstrdup(message);
    if (catcher)
        longjmp(*catcher, 1);
    errx(EXIT_USAGE, "%s", printable(refusal));
}

char *catch_refusal(void (*work)(void *context), void *context)
{
    jmp_buf back;
    catcher = &back;
    refusal = nullptr;
    if (setjmp(back) == 0)
        work(context);
    catcher = nullptr;
    buffer_free(&file);
    now_reading(nullptr);
    return refusal;
}

uint32_t number_or_refuse(const char *what, const char *text, uint32_t min, uint32_t max)
{
    uint64_t number;
    if (!parse_number(text, min, max, &number))
        refuse("%s must be a number from %" PRIu32 " to %" PRIu32 ", not '%s'", what, min, max, text);
    return (uint32_t)number;
}

const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : nullptr;
}

/* Windows tools write UTF-16 with a byte-order mark. What cannot be converted is left as it is. */
static void convert_from_utf16(struct buffer *content)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return;
    struct buffer converted = {};
    size_t in_left = content->size, out_left = 2 * content->size;
    char *in = (char *)content->data, *out = (char *)buffer_reserve(&converted, out_left + 1);
    if (iconv(converter, &in, &in_left, &out, &out_left) == 0) {
        *out = '\0';
        converted.size = out - (char *)converted.data;
        buffer_free(content);
        *content = converted;
    } else {
        buffer_free(&converted);
    }
    iconv_close(converter);
}

void read_lines(const char *what, const char *path, void (*take)(void *context, char *line), void *context)
{
    int result = read_file(AT_FDCWD, path, MAX_FILE_MIB << 20, &file);
    if (result == -EFBIG)
        refuse("the %s %s is larger than %d MiB, which is the limit", what, path, MAX_FILE_MIB);
    if (result < 0)
        refuse("cannot read the %s %s: %s", what, path, strerror(-result));
    if (file.size >= 2 && (!memcmp(file.data, "\xff\xfe", 2) || !memcmp(file.data, "\xfe\xff", 2)))
        convert_from_utf16(&file);
    if (memchr(file.data, '\0', file.size))
        refuse("the %s %s is not text; save it as plain UTF-8", what, path);

    const char *outer_place = current_place;
    now_reading(path);
    for (char *line = (char *)file.data, *next; *line; line = next) {
        char *end = line + strcspn(line, "\r\n");
        next = end + (end[0] == '\r' && end[1] == '\n') + (end[0] != '\0');
        *end = '\0';
        current_line++;
        /* Files that were joined with cat have marks on later lines too. */
        take(context, strncmp(line, UTF8_MARK, strlen(UTF8_MARK)) ? line : line + strlen(UTF8_MARK));
    }
    now_reading(outer_place);
    buffer_free(&file);
}
