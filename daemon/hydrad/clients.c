#include "clients.h"

#include "call.h"
#include "run_end.h"

#include <stdlib.h>
#include <sys/socket.h>

/* Shepherds are not counted here: they are as many as the runs. */
#define MAX_VISITORS 2048
#define MAX_USER_VISITORS 256
#define VISIT_TIMEOUT (60 * SECOND)
#define MAX_ANSWERS_IN_A_TURN 8
#define RELIEF_INTERVAL (100 * MILLISECOND)
#define SMALL_REPLY (4 << 10)
#define SMALL_CLIENT (32 << 10)

enum role { VISITOR = 1, LOCAL_VISITOR = 2, ADMINISTRATOR = 4, SHEPHERD = 8 };

static TAILQ_HEAD(, client) visitors = TAILQ_HEAD_INITIALIZER(visitors);

static void client_free(void *context)
{
    struct client *client = context;
    struct run *run = client->run;
    if (!run)
        TAILQ_REMOVE(&visitors, client, entry);
    LIST_REMOVE(client, of_user);
    client->budget->client_bytes -= client->bytes;
    if (LIST_EMPTY(&client->budget->clients))
        timer_stop(&client->budget->relief);
    wait_cancel(&client->wait);
    wait_cancel(&client->tie);
    timer_stop(&client->lifetime);
    timer_stop(&client->postponement);
    link_free(client->link);
    message_free(client->request);
    free(client->terminated.runs);
    free(client);
    if (run)
        run_disconnected(run);
}

int client_release(struct client *client)
{
    int fd = link_release(client->link);
    client->link = nullptr;
    client_free(client);
    return fd;
}

void client_tie(struct client *client, struct run *run)
{
    TAILQ_REMOVE(&visitors, client, entry);
    timer_stop(&client->lifetime);
    client->run = run;
    run->connected = run->enrolled = true;
    wait_on(&client->tie, &run->connection, client_free, client);
}

static void count_bytes(struct client *client)
{
    client->budget->client_bytes -= client->bytes;
    client->bytes = link_buffer_bytes(client->link) + (client->request ? client->request_bytes : 0);
    client->budget->client_bytes += client->bytes;
}

static void send_reply(struct client *client, const Reply *reply)
{
    link_send(client->link, reply);
    message_free(client->request);
    client->request = nullptr;
    count_bytes(client);
}

static void refuse_for_memory(struct client *client)
{
    AUTO_MESSAGE Refusal *refusal = refusal_new(REFUSAL__REASON__RESOURCES, "ask fewer things at once",
                                                "hydrad holds at most %d MiB for one user's connections", MAX_USER_MIB);
    send_reply(client, &(Reply){ PROTOBUF_C_MESSAGE_INIT(&reply__descriptor), .body_case = REPLY__BODY_REFUSAL,
                                 .refusal = refusal });
}

void client_reply(struct client *client, const Reply *reply)
{
    size_t size = reply__get_packed_size(reply);
    if (size > SMALL_REPLY && client->budget->client_bytes + size > MAX_USER_BYTES)
        refuse_for_memory(client);
    else
        send_reply(client, reply);
}

void client_refuse(struct client *client, Refusal *refusal)
{
    CLIENT_ANSWER(client, REFUSAL, refusal, refusal);
    message_free(refusal);
}

static const struct permission {
    Request__BodyCase body;
    enum role role;
    void (*answer)(struct client *client);
    void (*hear)(struct client *shepherd, const Request *request);
} permissions[] = {
    { REQUEST__BODY_ENROL, LOCAL_VISITOR, .answer = answer_enrol },
    { REQUEST__BODY_CLAIM, LOCAL_VISITOR, .answer = answer_claim },
    { REQUEST__BODY_OFFER, LOCAL_VISITOR, .answer = answer_offer },
    { REQUEST__BODY_STARTED, SHEPHERD, .hear = hear_started },
    { REQUEST__BODY_TESTIFY, SHEPHERD, .answer = answer_testify },
    { REQUEST__BODY_FINISHED, SHEPHERD, .hear = hear_finished },
    { REQUEST__BODY_CONCLUDE, SHEPHERD, .hear = hear_conclude },
    { REQUEST__BODY_FALLBACK, SHEPHERD, .hear = hear_fallback },
    { REQUEST__BODY_CONCLUDE, VISITOR, .answer = answer_conclude },
    { REQUEST__BODY_INQUEST, VISITOR, .answer = answer_inquest },
    { REQUEST__BODY_STATUS, VISITOR, .answer = answer_status },
    { REQUEST__BODY_WHY, VISITOR, .answer = answer_why },
    { REQUEST__BODY_LIST, VISITOR, .answer = answer_list },
    { REQUEST__BODY_EVENTS, VISITOR, .answer = answer_events },
    { REQUEST__BODY_METRICS, VISITOR, .answer = answer_metrics },
    { REQUEST__BODY_ORDER, VISITOR, .answer = answer_order },
    { REQUEST__BODY_OUTCOME, SHEPHERD, .hear = hear_outcome },
    { REQUEST__BODY_DRAIN, ADMINISTRATOR, .answer = answer_drain },
    { REQUEST__BODY_RELOAD, ADMINISTRATOR, .answer = answer_reload },
    { REQUEST__BODY_JOB, ADMINISTRATOR, .answer = answer_job },
    { REQUEST__BODY_TERMINATE, ADMINISTRATOR, .answer = answer_terminate },
    { REQUEST__BODY_WATCH, ADMINISTRATOR, .answer = answer_watch },
};

static const struct permission *find_permission(const struct client *client, const Request *request)
{
    unsigned roles = SHEPHERD;
    if (!client->run)
        roles = VISITOR | (client->pid ? LOCAL_VISITOR : 0) | (is_administrator(client->uid) ? ADMINISTRATOR : 0);
    if (geteuid() != 0 && !is_administrator(client->uid))
        roles = 0;
    for (size_t i = 0; i < COUNT_OF(permissions); i++)
        if (permissions[i].body == request->body_case && (permissions[i].role & roles))
            return &permissions[i];
    return nullptr;
}

static Refusal *forbidden(const struct client *client, const Request *request)
{
    if (geteuid() != 0 && !is_administrator(client->uid))
        return not_our_user();
    if (request->body_case == REQUEST__BODY_JOB)
        return refusal_new(REFUSAL__REASON__NOT_ALLOWED, "run this as root", "only root may write job records");
    if (request->body_case == REQUEST__BODY_DRAIN || request->body_case == REQUEST__BODY_RELOAD)
        return refusal_new(REFUSAL__REASON__NOT_ALLOWED, "run this as root", "only root may drain, resume or reload");
    return refusal_new(REFUSAL__REASON__BAD_REQUEST, "install the same release of hydrad on every node",
                       "hydrad " PACKAGE_VERSION " does not take that request from this caller");
}

/* Bounds what a client that never reads can make us hold. Only a shepherd may ask again before it has an answer. */
static bool asks_too_much(const struct client *client, const struct permission *permission)
{
    if (client->run && permission)
        return client->testimonies_owed > MAX_RUN_RANKS || link_backlog(client->link) > 2 * MAX_BACKLOG;
    return client->request || link_backlog(client->link);
}

static void after_read(void *context);

static void set_priority(struct client *client)
{
    link_ration(client->link, client->budget->priority, after_read);
    if (timer_running(&client->postponement))
        source_set_priority(client->postponement.source, client->budget->priority);
}

static void relieve(void *context);

static void charge(struct budget *budget, struct loop *loop)
{
    struct client *client;
    if (budget_charge(budget, loop))
        LIST_FOREACH (client, &budget->clients, of_user)
            set_priority(client);
    if (budget->priority && !LIST_EMPTY(&budget->clients) && !timer_running(&budget->relief))
        timer_start(&budget->relief, loop, RELIEF_INTERVAL, relieve, budget);
}

/* Debt wanes with time, so a user gets their share even while strangers keep the loop busy. */
static void relieve(void *context)
{
    struct budget *budget = context;
    charge(budget, LIST_FIRST(&budget->clients)->daemon->loop);
}

/* Only the large are shed, so that a user's excess does not cost their other runs a witness. */
static void after_read(void *context)
{
    struct client *client = context;
    charge(client->budget, client->daemon->loop);
    count_bytes(client);
    if (client->bytes <= SMALL_CLIENT || client->budget->client_bytes <= MAX_USER_BYTES)
        return;
    refuse_for_memory(client);
    client_free(client);
}

static void take_next_step(void *context)
{
    struct client *client = context;
    struct budget *budget = client->budget;
    struct loop *loop = client->daemon->loop;
    client->next_step(client);
    charge(budget, loop);
}

void client_resume(void *context)
{
    struct client *client = context;
    timer_start(&client->postponement, client->daemon->loop, 0, take_next_step, client);
    set_priority(client);
}

/* One read can bring thousands of requests, which would keep the loop from everyone else. */
static void answer_in_turn(struct client *client, const struct permission *permission)
{
    uint64_t turn = loop_turn(client->daemon->loop).number;
    client->answers_in_turn = turn == client->turn ? client->answers_in_turn + 1 : 1;
    client->turn = turn;
    client->next_step = permission->answer;
    if (client->answers_in_turn > MAX_ANSWERS_IN_A_TURN)
        client_resume(client);
    else
        permission->answer(client);
}

static void on_request(void *context, void *message)
{
    struct client *client = context;
    struct budget *budget = client->budget;
    struct loop *loop = client->daemon->loop;
    const struct permission *permission = find_permission(client, message);
    if (permission && permission->hear) {
        permission->hear(client, message);
    } else if (asks_too_much(client, permission)) {
        client_free(client);
    } else if (client->request) {
        client->testimonies_owed++;
    } else if (permission) {
        client->request = message_copy(message);
        client->request_bytes = link_message_bytes(client->link);
        client->asked_us = monotonic_us();
        answer_in_turn(client, permission);
    } else {
        client_refuse(client, forbidden(client, message));
    }
    charge(budget, loop);
}

static void on_closed(void *context, int)
{
    struct client *client = context;
    charge(client->budget, client->daemon->loop);
    client_free(client);
}

static const struct link_reader request_reader = {
    .type = &request__descriptor, .max_frame = REQUEST_MAX_FRAME, .message = on_request, .closed = on_closed
};

/* The oldest, or the newcomer's own oldest if that user has the most allowed. */
static struct client *one_too_many(uid_t uid)
{
    struct client *client, *oldest_own = nullptr;
    size_t all = 0, own = 0;
    TAILQ_FOREACH (client, &visitors, entry) {
        all++;
        if (client->uid == uid && own++ == 0)
            oldest_own = client;
    }
    return own >= MAX_USER_VISITORS ? oldest_own : all >= MAX_VISITORS ? TAILQ_FIRST(&visitors) : nullptr;
}

static void make_room(uid_t uid)
{
    struct client *client = one_too_many(uid);
    if (!client)
        return;
    /* In a burst it may be a shepherd that has yet to be heard. */
    link_read_now(client->link);
    if (!(client = one_too_many(uid)))
        return;
    client_refuse(client, refusal_new(REFUSAL__REASON__RESOURCES, "ask fewer things at once",
                                      "hydrad holds at most %d requests at a time from one user, and %d in all",
                                      MAX_USER_VISITORS, MAX_VISITORS));
    client_free(client);
}

void client_add(struct daemon *daemon, struct link *link, uid_t uid, pid_t pid)
{
    make_room(uid);
    struct client *client = xcalloc(1, sizeof *client);
    *client = (struct client){ .daemon = daemon, .link = link, .uid = uid, .pid = pid, .budget = budget_of(uid) };
    LIST_INSERT_HEAD(&client->budget->clients, client, of_user);
    link_redirect(link, &request_reader, client);
    TAILQ_INSERT_TAIL(&visitors, client, entry);
    timer_start(&client->lifetime, daemon->loop, VISIT_TIMEOUT, client_free, client);
    set_priority(client);
    charge(client->budget, daemon->loop);
}

void client_accept(struct daemon *daemon, int fd)
{
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) == 0)
        client_add(daemon, link_new(daemon->loop, fd, &request_reader, nullptr), peer.uid, peer.pid);
    else
        close(fd);
}
