#include "pmi-client.h"

#include <err.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    if (!value)
        errx(1, "%s is not set", name);
    return value;
}

static int to_int(const char *text)
{
    return (int)strtol(text, nullptr, 10);
}

static const char *read_reply(struct pmi_client *client)
{
    if (!fgets(client->reply, sizeof client->reply, client->replies))
        errx(1, "the PMI server closed the connection");
    client->reply[strcspn(client->reply, "\n")] = '\0';
    return client->reply;
}

const char *pmi_call(struct pmi_client *client, const char *format, ...)
{
    char line[PMI_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (length >= PMI_LINE_MAX)
        errx(1, "the request is too long");

    line[length++] = '\n';
    if (write(client->fd, line, length) != length)
        err(1, "cannot write to the PMI server");
    return read_reply(client);
}

void pmi_expect(const struct pmi_client *client, const char *start)
{
    if (strncmp(client->reply, start, strlen(start)) != 0)
        errx(1, "wanted '%s', got '%s'", start, client->reply);
}

char *pmi_field(const struct pmi_client *client, const char *key)
{
    char prefix[64];
    int length = snprintf(prefix, sizeof prefix, " %s=", key);
    const char *found = strstr(client->reply, prefix);
    if (!found)
        errx(1, "no %s in '%s'", key, client->reply);
    return strndup(found + length, strcspn(found + length, " "));
}

static int connect_to(const char *address)
{
    char host[256], port[16];
    struct addrinfo *found, hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
    if (sscanf(address, "%255[^:]:%15s", host, port) != 2 || getaddrinfo(host, port, &hints, &found) != 0)
        errx(1, "bad PMI_PORT '%s'", address);

    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, found->ai_addr, found->ai_addrlen) < 0)
        err(1, "cannot connect to %s", address);
    freeaddrinfo(found);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    return fd;
}

static int read_setting(struct pmi_client *client, const char *key)
{
    read_reply(client);
    char *text = pmi_field(client, key);
    int value = to_int(text);
    free(text);
    return value;
}

void pmi_connect(struct pmi_client *client)
{
    const char *inherited = getenv("PMI_FD");
    client->fd = inherited ? to_int(inherited) : connect_to(variable("PMI_PORT"));
    client->replies = fdopen(client->fd, "r");
    if (!client->replies)
        err(1, "PMI_FD");

    if (inherited) {
        client->size = to_int(variable("PMI_SIZE"));
        client->rank = to_int(variable("PMI_RANK"));
        return;
    }
    pmi_call(client, "cmd=initack pmiid=%s", variable("PMI_ID"));
    pmi_expect(client, "cmd=initack");
    client->size = read_setting(client, "size");
    client->rank = read_setting(client, "rank");
    read_setting(client, "debug");
}

void pmi_barrier(struct pmi_client *client)
{
    pmi_call(client, "cmd=barrier_in");
    pmi_expect(client, "cmd=barrier_out");
}
