#include "caller.h"

#include <poll.h>

void caller_tell(struct loop *loop, int connection, Welcome__Awaited awaited)
{
    static const struct link_reader never_read;
    Welcome welcome = WELCOME__INIT;
    welcome.awaited = awaited;
    struct link *link = link_new(loop, connection, &never_read, nullptr);
    link_send(link, &welcome);
    link_release(link);
}

bool caller_has_left(int connection)
{
    return poll(&(struct pollfd){ .fd = connection, .events = POLLRDHUP }, 1, 0) > 0;
}
