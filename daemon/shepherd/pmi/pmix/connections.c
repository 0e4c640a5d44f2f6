/* libpmix listens on a TCP port, and believes whatever uid a client claims there. It offers no other way in, so its
 * calls to listen() and accept() end here: its port never opens, and it gets the clients that the shepherd has checked.
 */
#include "daemon/shepherd/pmi/pmix_child.h"
#include "host.h"

#include "descriptors.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define EXPORTED [[gnu::visibility("default")]]

static bool diverted;

bool connections_are_ours(void)
{
    return diverted;
}

/* Under names of their own, as glibc's prototypes differ between versions. */
EXPORTED int divert_listener(int fd, int backlog) __asm__("listen");
EXPORTED int take_client(int listener, struct sockaddr *address, const socklen_t *size) __asm__("accept");

int divert_listener(int fd, int)
{
    diverted = dup2(PMIX_CLIENTS_FD, fd) >= 0;
    return diverted ? 0 : -1;
}

int take_client(int listener, struct sockaddr *address, const socklen_t *size)
{
    int fd;
    int result = descriptors_receive(listener, &fd, 1);
    if (result <= 0) {
        errno = result ? -result : EINVAL;
        return -1;
    }
    if (address)
        getpeername(fd, address, &(socklen_t){ *size });
    return fd;
}
