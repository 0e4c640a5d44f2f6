/* Each line of the input is a request, and is given its length, unless it starts with a blank or a digit. */
#include "pmi.h"

#include <ctype.h>

void try_input(struct input input)
{
    struct buffer framed = {};
    buffer_reserve(&framed, 1);
    while (input.size) {
        for (struct input turn = take_until(&input, "\f"); turn.size;) {
            struct input request = take_until(&turn, "\n");
            AUTO_FREE char *header = xasprintf("%-6zu", request.size);
            if (request.size && *request.data != ' ' && !isdigit(*request.data))
                buffer_append(&framed, header, strlen(header));
            buffer_append(&framed, request.data, request.size);
            buffer_append(&framed, "\n", !request.size);
        }
        buffer_append(&framed, "\f", 1);
    }
    converse_in_pmi((struct input){ framed.data, framed.size }, "cmd=init pmi_version=2\n");
    buffer_free(&framed);
}
