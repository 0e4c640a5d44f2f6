/* Both sides of the handshake, over a socket pair. An input is 'd', a ticket, a PAUSE and what a caller sends to
 * hydrad; or 'c' and what a daemon sends to a caller, with a PAUSE wherever it waits. MUNGE vouches for any ticket, and
 * every random byte is an 'n'. */
#include "daemon/hydrad/handshake.h"
#include "call.h"
#include "daemon/hydrad/boots.h"
#include "daemon/hydrad/clients.h"
#include "daemon/hydrad/launch.h"
#include "fuzz.h"

#include <munge.h>
#include <netdb.h>
#include <sodium.h>

#define PAUSE "\f\f"
#define NOT_RANDOM "nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn"
#define OWN_HOST "node1"

static struct input ticket_bytes;
static int callers_end;
static size_t admissions, answers, links;

void STAND_IN(randombytes_buf)(void *bytes, size_t size)
{
    memset(bytes, 'n', size);
}

const char *STAND_IN(own_host)(void)
{
    return OWN_HOST;
}

const char *STAND_IN(boots_current)(const struct boots *)
{
    return "boot";
}

struct task {
    void (*work)(void *), (*done)(void *), *context;
    struct timer start;
};

static void run_task(void *context)
{
    AUTO_FREE struct task *task = context;
    task->work(task->context);
    task->done(task->context);
}

/* With no thread, an input always takes the same course. */
int STAND_IN(task_start)(struct loop *loop, void (*work)(void *), void (*done)(void *), void *context)
{
    struct task *task = xcalloc(1, sizeof *task);
    *task = (struct task){ .work = work, .done = done, .context = context };
    timer_start(&task->start, loop, 0, run_task, task);
    return 0;
}

munge_err_t STAND_IN(munge_decode)(const char *text, munge_ctx_t munge, void **payload, int *size, uid_t *uid,
                                   gid_t *gid)
{
    if (strncmp(text, "MUNGE", strlen("MUNGE")) != 0)
        return EMUNGE_SNAFU + (uint8_t)*text % EMUNGE_CRED_UNAUTHORIZED;
    munge_ctx_set(munge, MUNGE_OPT_UID_RESTRICTION, geteuid());
    munge_ctx_set(munge, MUNGE_OPT_CIPHER_TYPE, MUNGE_CIPHER_AES128);
    *payload = xmemdup(ticket_bytes.data, ticket_bytes.size);
    *size = (int)ticket_bytes.size;
    *uid = *gid = 1000;
    return EMUNGE_SUCCESS;
}

static void admit(bool to_launch)
{
    AUTO_MESSAGE Ticket *ticket = ticket__unpack(nullptr, ticket_bytes.size, ticket_bytes.data);
    REQUIRE(++admissions == 1 && ticket && ticket->key.len == LINK_KEY_SIZE);
    REQUIRE(ticket->nonce.len == HANDSHAKE_NONCE_SIZE && !memcmp(ticket->nonce.data, NOT_RANDOM, ticket->nonce.len));
    AUTO_FREE char *address = handshake_address(callers_end, false);
    REQUIRE(
        (strcspn(ticket->host, ".") == strlen(OWN_HOST) && !strncasecmp(ticket->host, OWN_HOST, strlen(OWN_HOST))) ||
        (*address && !strcmp(ticket->address, address)));
    REQUIRE(to_launch ? ticket->enter && ticket->enter->key : !ticket->enter);
}

void STAND_IN(launch_start)(struct daemon *, const Ticket *, uid_t, gid_t, int, void (*done)(void *, const Refusal *),
                            void *context)
{
    admit(true);
    done(context, nullptr);
}

void STAND_IN(client_add)(struct daemon *, struct link *link, uid_t, pid_t)
{
    admit(false);
    link_free(link);
}

bool STAND_IN(jobs_expected)(const struct jobs *)
{
    return false;
}

void STAND_IN(journal_print)(int, const char *, ...)
{
}

static void call_the_daemon(struct input input)
{
    static struct daemon daemon;
    daemon.loop = shared_loop();
    daemon.settings.job_wait_us = SECOND;
    ticket_bytes = take_until(&input, PAUSE);
    admissions = 0;
    int pair[2];
    open_socket_pair(pair);
    callers_end = pair[1];
    handshake_start(&daemon, pair[0]);
    feed(callers_end, input, input.size);
    shutdown(callers_end, SHUT_WR);
    run_until_idle();

    /* It has hung up, and has shown its proof only to one whom it admitted. */
    uint8_t said[2 * HANDSHAKE_MAX_FRAME], proof[HANDSHAKE_PROOF_SIZE];
    ssize_t size = read(callers_end, said, sizeof said);
    REQUIRE(size > 0 && send(callers_end, "", 0, MSG_NOSIGNAL) < 0);
    AUTO_MESSAGE Ticket *ticket = ticket__unpack(nullptr, ticket_bytes.size, ticket_bytes.data);
    if (ticket && ticket->key.len == LINK_KEY_SIZE) {
        handshake_proof(ticket->key.data, (const uint8_t *)NOT_RANDOM, proof);
        REQUIRE((memmem(said, size, proof, sizeof proof) != nullptr) == admissions);
    }
    close(callers_end);
}

int ORIGINAL(getaddrinfo)(const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **found);

int STAND_IN(getaddrinfo)(const char *, const char *port, const struct addrinfo *hints, struct addrinfo **found)
{
    return ORIGINAL(getaddrinfo)("127.0.0.1", port, hints, found);
}

int STAND_IN(socket)(int, int, int)
{
    return take_fd(&callers_end);
}

int STAND_IN(connect)(int, const struct sockaddr *, socklen_t)
{
    return 0;
}

static uint8_t due_proof[HANDSHAKE_PROOF_SIZE];

munge_err_t STAND_IN(munge_encode)(char **text, munge_ctx_t munge, const void *payload, int size)
{
    uid_t reader = MUNGE_UID_ANY;
    munge_ctx_get(munge, MUNGE_OPT_UID_RESTRICTION, &reader);
    REQUIRE(reader == 0 || reader == geteuid());
    AUTO_MESSAGE Ticket *ticket = ticket__unpack(nullptr, size, payload);
    REQUIRE(ticket->nonce.len == HANDSHAKE_NONCE_SIZE);
    handshake_proof(ticket->key.data, ticket->nonce.data, due_proof);
    *text = xstrdup("MUNGE");
    return EMUNGE_SUCCESS;
}

static void on_dialled(void *, struct link *link, const char *, const Refusal *refusal)
{
    REQUIRE(!link != !refusal);
    answers++;
    links += link != nullptr;
    link_free(link);
}

static void answer_the_caller(struct input input)
{
    int pair[2];
    open_socket_pair(pair);
    callers_end = pair[0];
    answers = links = 0;
    memset(due_proof, 0, sizeof due_proof);
    Network network = NETWORK__INIT;
    dial_start(shared_loop(), &network, OWN_HOST, nullptr, on_dialled, nullptr);
    for (struct input rest = input; rest.size;) {
        struct input piece = take_until(&rest, PAUSE);
        feed(pair[1], piece, piece.size);
    }
    close(pair[1]);
    run_until_idle();
    REQUIRE(answers == 1);
    /* A pause may fall within the proof. */
    struct buffer sent = {};
    buffer_reserve(&sent, 1);
    while (input.size) {
        struct input piece = take_until(&input, PAUSE);
        buffer_append(&sent, piece.data, piece.size);
    }
    REQUIRE(!links || (!sodium_is_zero(due_proof, sizeof due_proof) &&
                       memmem(sent.data, sent.size, due_proof, sizeof due_proof)));
    buffer_free(&sent);
}

void try_input(struct input input)
{
    if (take_byte(&input) % 2 == 'd' % 2)
        call_the_daemon(input);
    else
        answer_the_caller(input);
}
