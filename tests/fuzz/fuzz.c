#include "fuzz.h"

#include <locale.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <wchar.h>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_input((struct input){ data, size });
    return 0;
}

void violated(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

uint8_t take_byte(struct input *input)
{
    if (!input->size)
        return 0;
    input->size--;
    return *input->data++;
}

struct input take_until(struct input *input, const char *separator)
{
    const uint8_t *found = memmem(input->data, input->size, separator, strlen(separator));
    struct input taken = { input->data, found ? (size_t)(found - input->data) : input->size };
    size_t used = taken.size + (found ? strlen(separator) : 0);
    *input = (struct input){ input->data + used, input->size - used };
    return taken;
}

char *as_text(struct input input)
{
    return strndup((const char *)input.data, input.size);
}

bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && (!a->size || memcmp(a->data, b->data, a->size) == 0);
}

void require_text(const char *text, bool may_have_lines)
{
    static locale_t utf8;
    utf8 = utf8 ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    REQUIRE(utf8);
    locale_t before = uselocale(utf8);
    size_t count = mbstowcs(nullptr, text, 0);
    REQUIRE(count != (size_t)-1);
    AUTO_FREE wchar_t *codes = xcalloc(count + 1, sizeof *codes);
    mbstowcs(codes, text, count);
    uselocale(before);
    for (const wchar_t *code = codes; *code; code++) {
        REQUIRE(*code >= ' ' || (*code == '\n' && may_have_lines));
        REQUIRE((*code < 0x7f || *code >= 0xa0) && *code <= 0x10ffff);
        REQUIRE((*code < 0x2028 || *code > 0x202e) && (*code < 0x2066 || *code > 0x2069));
    }
}

struct loop *shared_loop(void)
{
    static struct loop *loop;
    if (!loop)
        loop = loop_new();
    return loop;
}

void run_until_idle(void)
{
    while (loop_run_once(shared_loop(), 0))
        continue;
}

void open_socket_pair(int pair[2])
{
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0);
}

void feed(int fd, struct input input, size_t step)
{
    for (size_t done = 0; done < input.size; done += step) {
        if (send(fd, input.data + done, MIN(step, input.size - done), MSG_NOSIGNAL) < 0)
            return;
        run_until_idle();
    }
}
