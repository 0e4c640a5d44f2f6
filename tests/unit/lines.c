/* Line assembly, for random output in random reads. */
#include "daemon/shepherd/lines.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <cmocka.h>

#define LARGEST_READ 65536

struct stream {
    struct lines lines;
    struct buffer written, emitted;
    bool ending;
};

static unsigned short seed[3] = { 4, 5, 6 };

static void on_piece(void *context, const uint8_t *data, size_t size)
{
    struct stream *stream = context;
    assert_in_range(size, 1, MAX_LINE + LARGEST_READ);
    if (data[size - 1] != '\n') {
        assert_true(stream->ending || size >= MAX_LINE);
        assert_null(memchr(data, '\n', size));
    }
    buffer_append(&stream->emitted, data, size);
}

static void write_line(struct buffer *text, size_t length)
{
    uint8_t *line = buffer_reserve(text, length + 1), byte = nrand48(seed);
    for (size_t i = 0; i < length; i++, byte = 5 * byte + 1)
        line[i] = byte == '\n' ? '\r' : byte;
    line[length] = '\n';
    text->size += length + 1;
}

/* Every byte comes out once and in order, and each line as soon as it is whole. */
static void read_in_pieces(struct stream *stream, size_t largest)
{
    const struct buffer *written = &stream->written, *emitted = &stream->emitted;
    for (size_t done = 0, size; done < written->size; done += size) {
        size = 1 + nrand48(seed) % largest;
        size = MIN(size, written->size - done);
        /* No more room than is promised, for the sanitizers to watch. */
        AUTO_FREE uint8_t *room = xrealloc(nullptr, LINE_HEADROOM + size, 1);
        // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a buffer with a size has data
        uint8_t *data = memcpy(room + LINE_HEADROOM, written->data + done, size);
        size_t before = emitted->size;
        bool any = lines_add(&stream->lines, data, size, on_piece, stream);
        assert_int_equal(any, emitted->size > before);
        assert_int_equal(emitted->size + stream->lines.held.size, done + size);
        assert_true(stream->lines.held.size < MAX_LINE);
        size_t fresh = MIN(stream->lines.held.size, size);
        assert_null(memchr(written->data + done + size - fresh, '\n', fresh));
    }
    stream->ending = true;
    lines_flush(&stream->lines, on_piece, stream);
    assert_int_equal(emitted->size, written->size);
    assert_memory_equal(emitted->data, written->data, written->size);
    buffer_free(&stream->written);
    buffer_free(&stream->emitted);
}

static void lines_stay_whole_however_they_are_read(void **)
{
    static const size_t lengths[] = { 0, 1, 80, LINE_HEADROOM - 2, 3 * (size_t)LINE_HEADROOM };
    static const size_t reads[] = { 3, 100, LINE_HEADROOM, LARGEST_READ };
    for (int round = 0; round < 400; round++) {
        struct stream stream = {};
        size_t largest = reads[round % COUNT_OF(reads)];
        for (long count = 1 + nrand48(seed) % 6; count--;)
            write_line(&stream.written, lengths[nrand48(seed) % (largest == 3 && round > 40 ? 3 : COUNT_OF(lengths))] +
                                            nrand48(seed) % 4);
        stream.written.size -= nrand48(seed) % 2;
        read_in_pieces(&stream, largest);
    }
}

static void only_a_line_past_the_limit_is_cut(void **)
{
    for (size_t length = MAX_LINE - 1; length < 3 * (size_t)MAX_LINE; length += length < MAX_LINE ? 1 : MAX_LINE + 7) {
        struct stream stream = {};
        write_line(&stream.written, 80);
        write_line(&stream.written, length);
        write_line(&stream.written, 80);
        read_in_pieces(&stream, LARGEST_READ);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_stay_whole_however_they_are_read),
        cmocka_unit_test(only_a_line_past_the_limit_is_cut),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
