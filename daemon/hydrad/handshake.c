#include "handshake.h"

#include "boots.h"
#include "call.h"
#include "caller.h"
#include "clients.h"
#include "credential.h"
#include "jobs.h"
#include "journal.h"
#include "launch.h"
#include "offers.h"
#include "operate.h"

#include <endian.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>

#define MAX_STRANGERS 2048
#define CROWD 64
#define MAX_DECODERS 128
#define MUNGED_NOTICE (500 * MILLISECOND)
#define MUNGED_TIMEOUT (240 * SECOND) /* a credential lasts for 300 s */
#define MAX_USER_AWAITING 256
#define HELLO_TIMEOUT (60 * SECOND)
#define LOG_INTERVAL SECOND

struct handshake {
    struct daemon *daemon;
    struct link *link; /* NULL while a task has the connection: what follows the hello is not for us to read */
    int fd;
    struct polled parked; /* in place of `link`, until the hello is whole */
    size_t awaited_bytes;
    struct wait wait;
    uint8_t nonce[HANDSHAKE_NONCE_SIZE];
    char *text;
    struct credential credential;
    Refusal *refusal;
    struct timer slow_munged;
    uint64_t hello_us, decoded_us;
};

/* Connections that have yet to say hello, and those whose credential awaits a decoder. */
static struct wait_queue silent = TAILQ_HEAD_INITIALIZER(silent), undecoded = TAILQ_HEAD_INITIALIZER(undecoded);
static size_t strangers, decoders;
static struct poller *parking;

static void handshake_free(void *context)
{
    struct handshake *handshake = context;
    Ticket *ticket = handshake->credential.ticket;
    if (ticket && ticket->key.len)
        sodium_memzero(ticket->key.data, ticket->key.len);
    message_free(ticket);
    message_free(handshake->refusal);
    wait_cancel(&handshake->wait);
    link_free(handshake->link);
    close_fd(&handshake->fd);
    if (parking)
        poller_close(parking, &handshake->parked);
    close_fd(&handshake->parked.fd);
    free(handshake->text);
    free(handshake);
}

static void turn_away(void *context)
{
    strangers--;
    handshake_free(context);
}

static void on_closed(void *context, int)
{
    turn_away(context);
}

static void on_hello(void *context, void *message);

static const struct link_reader hello_reader = {
    .type = &hello__descriptor, .max_frame = HANDSHAKE_MAX_FRAME, .message = on_hello, .closed = on_closed
};

static void log_refusal(const Refusal *refusal)
{
    static uint64_t quiet_until;
    if (monotonic_us() < quiet_until)
        return;
    quiet_until = monotonic_us() + LOG_INTERVAL;
    journal_print(LOG_NOTICE, "refused a caller from another node: %s", refusal->message);
}

static void send_welcome(struct handshake *handshake, const Refusal *refusal)
{
    uint8_t proof[HANDSHAKE_PROOF_SIZE];
    Welcome welcome = WELCOME__INIT;
    welcome.refusal = (Refusal *)refusal;
    if (refusal) {
        log_refusal(refusal);
        note_refusal(handshake->credential.ticket ? handshake->credential.uid : 0, refusal);
    } else {
        handshake_proof(handshake->credential.ticket->key.data, handshake->nonce, proof);
        welcome.proof = (ProtobufCBinaryData){ sizeof proof, proof };
    }
    handshake->link = link_new(handshake->daemon->loop, take_fd(&handshake->fd), &hello_reader, handshake);
    link_send(handshake->link, &welcome);
}

static void send_last_word(void *context, const Refusal *refusal)
{
    struct handshake *handshake = context;
    send_welcome(handshake, refusal);
    link_flush(handshake->link, 10 * MILLISECOND); /* it is queued only if the kernel was short of memory */
    handshake_free(handshake);
}

static Refusal *check_ticket(const struct handshake *handshake)
{
    const Ticket *ticket = handshake->credential.ticket;
    if (ticket->nonce.len != HANDSHAKE_NONCE_SIZE ||
        sodium_memcmp(ticket->nonce.data, handshake->nonce, HANDSHAKE_NONCE_SIZE) != 0)
        return refusal_new(REFUSAL__REASON__BAD_CREDENTIAL, "try again",
                           "the credential was made for another connection");
    if (*ticket->host && same_host(ticket->host, own_host()))
        return nullptr;
    AUTO_FREE char *address = handshake_address(handshake->fd, true);
    if (address && *address && strcmp(address, ticket->address) == 0)
        return nullptr;
    return refusal_new(REFUSAL__REASON__BAD_CREDENTIAL, "call the node by its own name, or by an address that it has",
                       "the credential was made for another host: the node that answered is %s", own_host());
}

static void decode_in_task(void *context)
{
    struct handshake *handshake = context;
    handshake->refusal =
        credential_decode(handshake->daemon->settings.munge_socket, handshake->text, &handshake->credential)
            ?: check_ticket(handshake);
}

/* A launch may outrun its job's record, where a plugin writes those, or the offer of a place in the job. */
static bool job_is_awaited(struct handshake *handshake)
{
    struct daemon *daemon = handshake->daemon;
    const JobKey *named = handshake->credential.ticket->enter->job;
    if (!job_key_valid(named) || !jobs_expected(daemon->jobs))
        return false;
    const Job *job = jobs_named(daemon->jobs, named);
    if (job && (!job->joined_by_offer || job->state >= JOB__STATE__ENDING ||
                !job_belongs_to(job, handshake->credential.uid) || offer_find(daemon, job)))
        return false;
    size_t own = 0;
    const struct wait *wait;
    TAILQ_FOREACH (wait, &daemon->awaiting_job, entry)
        own += CONTAINER_OF(wait, struct handshake, wait)->credential.uid == handshake->credential.uid;
    return own < MAX_USER_AWAITING;
}

static void launch_when_due(void *context)
{
    struct handshake *handshake = context;
    struct daemon *daemon = handshake->daemon;
    const struct credential *credential = &handshake->credential;
    uint64_t waited = monotonic_us() - handshake->decoded_us;
    if (waited < daemon->settings.job_wait_us && job_is_awaited(handshake)) {
        wait_on(&handshake->wait, &daemon->awaiting_job, launch_when_due, handshake);
        wait_at_most(&handshake->wait, daemon->loop, daemon->settings.job_wait_us - waited);
    } else {
        launch_start(daemon, credential->ticket, credential->uid, credential->gid, handshake->fd, send_last_word,
                     handshake);
    }
}

static void serve(struct handshake *handshake)
{
    const struct credential *credential = &handshake->credential;
    strangers--;
    if (!handshake->refusal && !timer_running(&handshake->slow_munged))
        caller_tell(handshake->daemon->loop, handshake->fd, WELCOME__AWAITED__HYDRAD);
    timer_stop(&handshake->slow_munged);
    if (handshake->refusal) {
        send_last_word(handshake, handshake->refusal);
    } else if (credential->ticket->enter) {
        handshake->decoded_us = monotonic_us();
        launch_when_due(handshake);
    } else {
        send_welcome(handshake, nullptr);
        link_encrypt(handshake->link, credential->ticket->key.data, false);
        client_add(handshake->daemon, handshake->link, credential->uid, 0);
        handshake->link = nullptr;
        handshake_free(handshake);
    }
}

static void decode(void *context);

/* libmunge gives up after 10 s. How long a launch waits is its user's choice. */
static void decoded(void *context)
{
    struct handshake *handshake = context;
    decoders--;
    if (handshake->credential.timed_out && monotonic_us() - handshake->hello_us < MUNGED_TIMEOUT &&
        !caller_has_left(handshake->fd))
        wait_on(&handshake->wait, &undecoded, decode, handshake);
    else
        serve(handshake);
    wake_first(&undecoded);
}

static void decode(void *context)
{
    struct handshake *handshake = context;
    if (decoders == MAX_DECODERS) {
        wait_on(&handshake->wait, &undecoded, decode, handshake);
        return;
    }
    decoders++;
    message_free(handshake->refusal);
    int result = task_start(handshake->daemon->loop, decode_in_task, decoded, handshake);
    if (result < 0) {
        handshake->refusal = overloaded(-result);
        handshake->credential.timed_out = false;
        decoded(handshake);
    }
}

static void on_slow_munged(void *context)
{
    const struct handshake *handshake = context;
    caller_tell(handshake->daemon->loop, handshake->fd, WELCOME__AWAITED__MUNGED);
}

static void on_hello(void *context, void *message)
{
    struct handshake *handshake = context;
    const Hello *hello = message;
    uint32_t version = hello->version;
    handshake->text = xstrdup(hello->credential);
    wait_cancel(&handshake->wait);
    handshake->fd = link_release(handshake->link);
    handshake->link = nullptr;
    if (version == WIRE_VERSION) {
        handshake->hello_us = monotonic_us();
        timer_start(&handshake->slow_munged, handshake->daemon->loop, MUNGED_NOTICE, on_slow_munged, handshake);
        decode(handshake);
        return;
    }
    strangers--;
    handshake->refusal =
        refusal_new(REFUSAL__REASON__PROTOCOL, "install the same release of hydrad on both nodes",
                    "its hydrad " PACKAGE_VERSION " speaks protocol %d, and the caller %u", WIRE_VERSION, version);
    send_last_word(handshake, handshake->refusal);
}

static void await_bytes(struct handshake *handshake, int fd, int count)
{
    handshake->awaited_bytes = count;
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &count, sizeof count);
}

static void on_parked_ready(struct polled *polled, uint32_t events)
{
    struct handshake *handshake = CONTAINER_OF(polled, struct handshake, parked);
    struct {
        uint32_t length;
        uint8_t body[HANDSHAKE_MAX_FRAME];
    } frame = {};
    ssize_t peeked = recv(polled->fd, &frame, sizeof frame, MSG_PEEK | MSG_DONTWAIT);
    size_t got = MAX(peeked, 0);
    size_t whole = sizeof frame.length + (got < sizeof frame.length ? 0 : be32toh(frame.length));
    if (events == EPOLLIN && got < whole && whole <= sizeof frame && whole > handshake->awaited_bytes) {
        await_bytes(handshake, polled->fd, (int)whole);
        return;
    }
    int fd = got >= whole ? fcntl(polled->fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (fd < 0) {
        turn_away(handshake);
        return;
    }
    poller_close(parking, polled);
    await_bytes(handshake, fd, 1);
    handshake->link = link_new(handshake->daemon->loop, fd, &hello_reader, handshake);
}

/* Each turn of the loop costs as much as there are links with something to read. So in a crowd the kernel collects
 * the hello, however it dribbles, and a link is made only then. */
static void park(struct handshake *handshake)
{
    handshake->parked = (struct polled){ link_release(handshake->link), on_parked_ready };
    handshake->link = nullptr;
    if ((!parking && poller_new(handshake->daemon->loop, &parking) < 0) ||
        poller_add(parking, &handshake->parked, EPOLLIN | EPOLLRDHUP) < 0)
        turn_away(handshake);
}

void handshake_start(struct daemon *daemon, int fd)
{
    /* The longest silent makes room, so that idle connections cannot shut others out. */
    if (strangers == MAX_STRANGERS)
        wake_first(&silent);
    if (strangers == MAX_STRANGERS) {
        close(fd);
        return;
    }
    strangers++;
    struct handshake *handshake = xcalloc(1, sizeof *handshake);
    handshake->daemon = daemon;
    handshake->fd = handshake->parked.fd = -1;
    handshake->link = link_new(daemon->loop, fd, &hello_reader, handshake);
    randombytes_buf(handshake->nonce, sizeof handshake->nonce);
    wait_on(&handshake->wait, &silent, turn_away, handshake);
    wait_at_most(&handshake->wait, daemon->loop, HELLO_TIMEOUT);

    Greeting greeting = GREETING__INIT;
    greeting.version = WIRE_VERSION;
    greeting.uid = geteuid();
    greeting.nonce = (ProtobufCBinaryData){ sizeof handshake->nonce, handshake->nonce };
    greeting.boot_id = (char *)boots_current(daemon->boots);
    link_send(handshake->link, &greeting);
    if (strangers > CROWD)
        park(handshake);
}
