#include "call.h"

#include <errno.h>
#include <netdb.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

void handshake_proof(const uint8_t key[LINK_KEY_SIZE], const uint8_t nonce[HANDSHAKE_NONCE_SIZE],
                     uint8_t proof[HANDSHAKE_PROOF_SIZE])
{
    crypto_generichash(proof, HANDSHAKE_PROOF_SIZE, nonce, HANDSHAKE_NONCE_SIZE, key, LINK_KEY_SIZE);
}

char *handshake_address(int fd, bool is_daemon)
{
    struct sockaddr_storage storage;
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t size = sizeof storage;
    char host[NI_MAXHOST];
    if ((is_daemon ? getsockname(fd, address, &size) : getpeername(fd, address, &size)) < 0 ||
        getnameinfo(address, size, host, sizeof host, nullptr, 0, NI_NUMERICHOST) != 0)
        return xstrdup("");

    /* Each side has its own name for the interface, and a daemon's IPv6 socket shows IPv4 addresses mapped. */
    host[strcspn(host, "%")] = '\0';
    static const char mapped[] = "::ffff:";
    bool is_mapped = strncmp(host, mapped, strlen(mapped)) == 0 && strchr(host, '.');
    return xstrdup(is_mapped ? host + strlen(mapped) : host);
}

/* Only the text tells a stalled munged, or its full queue, from an absent one. */
bool munged_is_stalled(const char *error_text, bool has_stalled)
{
    if (strstr(error_text, "Timed-out") || strstr(error_text, strerror(EAGAIN)))
        return true;
    if (has_stalled)
        sleep(1);
    return has_stalled;
}
