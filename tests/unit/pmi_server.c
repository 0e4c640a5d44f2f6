/* The PMI server, through real sockets, with this process as every rank. */
#include "daemon/shepherd/pmi/engine.h"

#include <arpa/inet.h>
#include <envz.h>
#include <errno.h>
#include <poll.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define PATIENCE (30 * SECOND)
#define NOBODY 65534

static struct loop *loop;
static struct pmi_server *server;
static App app = APP__INIT, *apps[] = { &app, &app };
static Node node = NODE__INIT, *nodes[] = { &node };
static Launch launch;
static char told[1024]; /* the events since they were last checked */
static ino_t last_socket;
static struct buffer last_puts;
static Ask *last_ask;

#define TELL(...) snprintf(told + strlen(told), sizeof told - strlen(told), __VA_ARGS__)

static void on_initialised(void *, size_t local, ino_t socket)
{
    last_socket = socket;
    TELL("init %zu;", local);
}

static void on_finalized(void *, size_t local)
{
    TELL("finalize %zu;", local);
}

static void on_disconnected(void *, size_t local)
{
    pmi_server_catch_up(server, local);
    TELL("gone %zu;", local);
}

static void on_aborted(void *, size_t local, int code, const char *message)
{
    pmi_server_catch_up(server, local);
    TELL("abort %zu %d %s;", local, code, message);
}

static void on_entered_barrier(void *, size_t local)
{
    TELL("barrier %zu;", local);
}

static void on_barrier_full(void *, const uint8_t *puts, size_t size)
{
    buffer_free(&last_puts);
    buffer_append(&last_puts, puts, size);
    TELL("full;");
}

static void on_misbehaved(void *, size_t local, const char *why)
{
    TELL("%zu %s;", local, why);
}

static void on_ask(void *, Ask *request)
{
    message_free(last_ask);
    last_ask = message_copy(request);
    TELL("ask;");
}

static void on_spoke_pmix(void *, int fd, ino_t, const char *)
{
    TELL("pmix %zd;", read(fd, (char[8]){}, 8));
    close(fd);
}

/* Ranks 1 and 3 of 4, in the first and second programs. */
static int start(bool descriptor)
{
    static const struct pmi_events events = { .initialised = on_initialised,
                                              .finalized = on_finalized,
                                              .disconnected = on_disconnected,
                                              .aborted = on_aborted,
                                              .entered_barrier = on_entered_barrier,
                                              .barrier_full = on_barrier_full,
                                              .misbehaved = on_misbehaved,
                                              .refused = on_misbehaved,
                                              .ask = on_ask,
                                              .spoke_pmix = on_spoke_pmix };
    static const uint32_t ranks[] = { 1, 3 }, app_of[] = { 0, 1 };
    launch = (Launch)LAUNCH__INIT;
    launch.run = 0xabc;
    launch.size = 4;
    launch.nodes = nodes;
    launch.apps = apps;
    launch.n_apps = COUNT_OF(apps);
    launch.pmi_mapping = "(vector,(0,2,1),(0,2,1))";
    launch.pmi_descriptor = descriptor;
    *told = '\0';
    loop = loop_new();
    return pmi_server_new(loop, &launch, ranks, app_of, 2, &events, nullptr, &server) < 0;
}

static int start_on_port(void **)
{
    return start(false);
}

static int start_on_descriptors(void **)
{
    return start(true);
}

static int stop(void **)
{
    pmi_server_free(server);
    loop_free(loop);
    return 0;
}

/* Valid until the next call. */
static const char *variable(size_t local, const char *name)
{
    static struct buffer block;
    buffer_free(&block);
    pmi_server_environment(server, local, &block);
    return envz_get((char *)block.data, block.size, name);
}

#define SERVE_UNTIL(condition)                                                                                         \
    for (uint64_t deadline = monotonic_us() + PATIENCE; !(condition); loop_run_once(loop, MILLISECOND))                \
    assert_true(monotonic_us() < deadline)

static bool readable(int fd)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0;
}

static void say(int fd, const char *text)
{
    assert_int_equal(write_all(fd, text, strlen(text)), strlen(text));
}

static void hear(int fd, const char *expected)
{
    char reply[1024] = "";
    for (size_t size = 0; size < strlen(expected);) {
        SERVE_UNTIL(readable(fd));
        ssize_t got = read(fd, reply + size, strlen(expected) - size);
        assert_true(got > 0);
        size += got;
    }
    assert_string_equal(reply, expected);
}

static void ask(int fd, const char *request, const char *expected)
{
    say(fd, request);
    hear(fd, expected);
}

static void expect_closed(int fd)
{
    SERVE_UNTIL(readable(fd));
    assert_true(read(fd, &(char){}, 1) <= 0);
    close(fd);
}

static void expect_told(const char *expected)
{
    SERVE_UNTIL(strlen(told) >= strlen(expected));
    assert_string_equal(told, expected);
    *told = '\0';
}

static int dial(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    address.sin_port = htons(strtol(strchr(variable(0, "PMI_PORT"), ':') + 1, nullptr, 10));
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(connect(fd, &address, sizeof address), 0);
    return fd;
}

static int show_token(int fd, size_t local)
{
    AUTO_FREE char *request = xasprintf("cmd=initack pmiid=%s\n", variable(local, "PMI_ID"));
    say(fd, request);
    return fd;
}

static int join(size_t local)
{
    int fd = show_token(dial(), local);
    hear(fd, "cmd=initack\ncmd=set size=4\n");
    hear(fd, local ? "cmd=set rank=3\ncmd=set debug=0\n" : "cmd=set rank=1\ncmd=set debug=0\n");
    ask(fd, "cmd=init pmi_version=1 pmi_subversion=1\n", "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n");
    expect_told(local ? "init 1;" : "init 0;");
    return fd;
}

static void assert_socket_reported(int fd)
{
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    assert_int_equal(last_socket, status.st_ino);
}

static void answers_each_request(void **)
{
    static const char *const exchanges[][2] = {
        { "cmd=get_maxes\n", "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0\n" },
        { "cmd=get_appnum\n", "cmd=appnum appnum=1 rc=0\n" },
        { "cmd=get_my_kvsname\n", "cmd=my_kvsname kvsname=hydrad_0000000000000abc rc=0\n" },
        { "cmd=get_universe_size\n", "cmd=universe_size size=-1 rc=0\n" },
        { "cmd=get kvsname=K key=PMI_process_mapping\n", "cmd=get_result rc=0 value=(vector,(0,2,1),(0,2,1))\n" },
        { "cmd=get kvsname=K key=-a/[0]\n", "cmd=get_result rc=1 msg=not_found\n" },
        { "cmd=put kvsname=K key=-a/[0] value=old\n", "cmd=put_result rc=0\n" },
        { "cmd=put kvsname=K key=-a/[0] value=segments=9 key=#$\n", "cmd=put_result rc=0\n" },
        { "cmd=get kvsname=K key=-a/[0]\n", "cmd=get_result rc=0 value=segments=9 key=#$\n" },
        { "cmd=finalize\n", "cmd=finalize_ack rc=0\n" },
    };
    int fd = join(1);
    assert_socket_reported(fd);
    for (size_t i = 0; i < COUNT_OF(exchanges); i++)
        ask(fd, exchanges[i][0], exchanges[i][1]);
    close(fd);
    expect_told("finalize 1;gone 1;");
}

static void counts_a_barrier_by_rank(void **)
{
    AUTO_CLOSE int first = join(0);
    AUTO_CLOSE int again = join(0);
    AUTO_CLOSE int other = join(1);
    ask(first, "cmd=put key=mine value=1\ncmd=barrier_in\n", "cmd=put_result rc=0\n");
    ask(again, "cmd=barrier_in\ncmd=get_appnum\n", "cmd=appnum appnum=0 rc=0\n");
    expect_told("barrier 0;");
    say(other, "cmd=barrier_in\n");
    expect_told("barrier 1;full;");
    assert_int_equal(last_puts.size, 7);
    assert_memory_equal(last_puts.data, "mine\0001", 7);
    assert_false(readable(other));

    static const uint8_t all[] = "empty\0\0theirs\0002\0unpaired\0cut";
    pmi_server_release(server, all, sizeof all - 1);
    hear(first, "cmd=barrier_out rc=0\n");
    hear(again, "cmd=barrier_out rc=0\n");
    ask(other, "cmd=get key=theirs\n", "cmd=barrier_out rc=0\ncmd=get_result rc=0 value=2\n");

    close_fd(&first);
    say(again, "cmd=barrier_in\n");
    expect_told("barrier 0;");
    say(other, "cmd=barrier_in\n");
    expect_told("barrier 1;full;");
    assert_int_equal(last_puts.size, 0);
}

static void catches_up_with_an_abort(void **)
{
    int fd = pmi_server_open_descriptor(server, 1);
    say(fd, "cmd=init pmi_version=1\ncmd=abort exitcode=-7 message=Fatal error, stack:\nMPI_Send(1): failed\n");
    close(fd);
    pmi_server_catch_up(server, 1);
    assert_string_equal(told, "init 1;abort 1 -7 Fatal error, stack:;gone 1;");
}

static void say2(int fd, const char *body)
{
    AUTO_FREE char *request = xasprintf("%-6zu%s", strlen(body), body);
    say(fd, request);
}

static void hear2(int fd, const char *body)
{
    AUTO_FREE char *reply = xasprintf("%6zu%s", strlen(body), body);
    hear(fd, reply);
}

static void join2(int fd, size_t local, const char *token_field)
{
    ask(fd, "cmd=init pmi_version=2 pmi_subversion=0\n", "cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n");
    AUTO_FREE char *request = xasprintf("cmd=fullinit;%s=%s;", token_field, variable(local, "PMI_ID") ?: "0");
    AUTO_FREE char *reply = xasprintf("cmd=fullinit-response;pmi-version=2;pmi-subversion=0;rank=%zu;size=4;appnum=%zu;"
                                      "debugged=FALSE;pmiverbose=FALSE;rc=0;",
                                      2 * local + 1, local);
    say2(fd, request);
    hear2(fd, reply);
}

static void speaks_pmi2(void **)
{
    AUTO_CLOSE int a = dial();
    AUTO_CLOSE int b = dial();
    join2(a, 0, "srcid");
    join2(b, 1, "pmirank");
    say(a, "    34cmd=kvs-put;key=k0;value=a;;b c=d;");
    hear2(a, "cmd=kvs-put-response;rc=0;");
    say2(b, "cmd=info-getnodeattr;key=n;wait=TRUE;");
    say2(b, "cmd=kvs-get;key=k0;");
    hear2(b, "cmd=kvs-get-response;found=TRUE;value=a;;b c=d;rc=0;");
    say2(a, "cmd=info-putnodeattr;key=n;value=v;");
    hear2(a, "cmd=info-putnodeattr-response;rc=0;");
    hear2(b, "cmd=info-getnodeattr-response;found=TRUE;value=v;rc=0;");
    say2(a, "cmd=kvs-fence;thrid=0x1;");
    expect_told("init 0;init 1;barrier 0;");
    say2(b, "cmd=kvs-fence;");
    expect_told("barrier 1;full;");
    pmi_server_release(server, nullptr, 0);
    hear2(a, "cmd=kvs-fence-response;thrid=0x1;rc=0;");
    say2(a, "cmd=abort;isworld=TRUE;msg=oh;; dear;");
    expect_told("abort 0 1 oh; dear;");
    say(b, "-1    ");
    expect_told("1 sent a PMI-2 request that does not start with its length;gone 1;");
}

static void answer_last_ask(const char *data)
{
    Answer answer = ANSWER__INIT;
    answer.ticket = last_ask->ticket;
    answer.failed = !data;
    answer.data = (ProtobufCBinaryData){ data ? strlen(data) : 0, (uint8_t *)data };
    pmi_server_answer(server, &answer);
}

#define assert_block(block, text)                                                                                      \
    (assert_int_equal((block).len, sizeof(text)), assert_memory_equal((block).data, text, sizeof(text)))

static void asks_for_names_and_spawns(void **)
{
    AUTO_CLOSE int fd = join(1);
    say(fd, "cmd=publish_name service=my svc port=a b=c\n");
    expect_told("ask;");
    assert_string_equal(last_ask->publish->key, "my svc");
    assert_int_equal(last_ask->publish->value.len, strlen("a b=c"));
    answer_last_ask(nullptr);
    hear(fd, "cmd=publish_result rc=1 msg=not_published\n");

    say(fd, "mcmd=spawn\nnprocs=2\nexecname=a\ntotspawns=2\nspawnssofar=1\narg1=cmd=abort\narg2=\narg3="
            "two\nlines\nargcnt=3\n"
            "preput_num=1\npreput_key_0=k\npreput_val_0=v\ninfo_num=1\ninfo_key_0=wdir\ninfo_val_0=/\nendcmd\n"
            "mcmd=spawn\nnprocs=1\nexecname=b\ntotspawns=2\nspawnssofar=2\nendcmd\n");
    expect_told("ask;");
    assert_int_equal(last_ask->spawn->rank, 3);
    assert_int_equal(last_ask->spawn->parts[0]->rank_count, 2);
    assert_block(last_ask->spawn->parts[0]->arguments, "a\0cmd=abort\0\0two\nlines");
    assert_block(last_ask->spawn->parts[0]->info, "wdir=/");
    assert_block(last_ask->spawn->parts[1]->arguments, "b");
    assert_block(last_ask->spawn->puts, "k\0v");
    answer_last_ask("");
    hear(fd, "cmd=spawn_result rc=0\n");

    AUTO_CLOSE int second = dial();
    join2(second, 0, "srcid");
    say2(second, "cmd=name-lookup;thrid=7;name=a;;b;");
    expect_told("init 0;ask;");
    assert_string_equal(last_ask->lookup->key, "a;b");
    answer_last_ask("p");
    hear2(second, "cmd=name-lookup-response;thrid=7;found=TRUE;port=p;value=p;rc=0;");
    say2(second,
         "cmd=spawn;ncmds=1;preputcount=1;ppkey0=k;ppval0=v;subcmd=c;maxprocs=3;argc=1;argv0=x;infokeycount=0;");
    expect_told("ask;");
    assert_block(last_ask->spawn->parts[0]->arguments, "c\0x");
    assert_block(last_ask->spawn->puts, "k\0v");
}

static void serves_programs_in_turn_on_a_descriptor(void **)
{
    assert_string_equal(variable(0, "PMI_FD"), "6");
    assert_null(variable(0, "PMI_PORT"));
    AUTO_CLOSE int fd = pmi_server_open_descriptor(server, 0);
    join2(fd, 0, "pmirank");
    say2(fd, "cmd=finalize;");
    hear2(fd, "cmd=finalize-response;rc=0;");
    ask(fd, "cmd=init pmi_version=1\n", "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n");
    expect_told("init 0;finalize 0;init 0;");
    assert_socket_reported(fd);
}

static void closes_on_a_bad_request(void **)
{
    AUTO_FREE char *long_line = xasprintf("cmd=put key=k value=%*s\n", (int)PMI_REQUEST_LIMIT, "");
    const char *const cases[][2] = {
        { "cmd=get_maxes\033[m\n", "0 sent the PMI command \"get_maxes\\x1b[m\", which hydrad does not know;gone 0;" },
        { "cmd=put key=k\n", "0 sent a PMI request without \"value\";gone 0;" },
        { "hello\n", "0 sent a PMI request without \"cmd\";gone 0;" },
        { "cmd=barrier_in\ncmd=barrier_in\n", "barrier 0;0 entered a PMI barrier while it was in one;gone 0;" },
        { long_line, "0 sent a PMI request longer than the limit of 16 KiB;gone 0;" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int fd = join(0);
        say(fd, cases[i][0]);
        expect_closed(fd);
        expect_told(cases[i][1]);
    }
}

static void limits_puts(void **)
{
    AUTO_FREE char *put = xasprintf("cmd=put key=k value=%8189s\n", "");
    int fd = join(0);
    for (size_t total = 0; total < PMI_PUTS_LIMIT; total += 8192)
        ask(fd, put, "cmd=put_result rc=0\n");
    say(fd, put);
    expect_closed(fd);
    expect_told("0 passed its node's limit of 16 MiB of PMI puts between barriers;gone 0;");
}

static void limits_a_ranks_connections(void **)
{
    int fds[PMI_CONNECTIONS_LIMIT];
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fds[i] = join(0);
    expect_closed(show_token(dial(), 0));
    expect_told("0 passed the limit of 256 PMI connections at a time;");
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close(fds[i]);
    expect_told("gone 0;");
}

static void keeps_replies_for_a_slow_reader(void **)
{
    AUTO_CLOSE int fd = pmi_server_open_descriptor(server, 0);
    static const char request[] = "cmd=get_appnum\n";
    size_t sent = 0;
    for (bool served = true; served;) {
        while (send(fd, request, strlen(request), MSG_DONTWAIT) > 0)
            sent++;
        served = loop_run_once(loop, 0);
    }
    while (sent--)
        hear(fd, "cmd=appnum appnum=0 rc=0\n");
    assert_false(readable(fd));
}

static void serves_nobody_without_a_token(void **)
{
    static const char *const requests[] = { "cmd=initack pmiid=0\n",    "cmd=initack\n", "cmd=init pmi_version=1\n",
                                            "cmd=abort exitcode=1\n",   "mcmd=spawn\n",  "cmd=get key=k\n",
                                            "cmd=initack pmiid=-1 x=\n" };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        int fd = dial();
        say(fd, requests[i]);
        expect_closed(fd);
    }
    assert_string_equal(told, "");
}

static void serves_no_other_user(void **)
{
    if (geteuid() != 0)
        skip();
    /* A socket belongs to its maker's file-system uid. One that is closed already shows none. */
    setfsuid(NOBODY);
    int closed = dial(), open = dial(), pmix = dial();
    setfsuid(0);
    say(pmix, "\xff\xff\xff\xff");
    expect_closed(pmix);
    close(show_token(closed, 0));
    expect_closed(show_token(open, 0));
    assert_string_equal(told, "");
}

static void hands_over_pmix_unread(void **)
{
    AUTO_CLOSE int fd = dial();
    say(fd, "\xff\xff\xff\xff");
    expect_told("pmix 4;");
}

static void drops_the_oldest_stranger(void **)
{
    int strangers[2 + 64 + 1];
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        strangers[i] = dial();
    expect_closed(strangers[0]);
    assert_false(readable(strangers[1]));
    close(join(0));
    for (size_t i = 1; i < COUNT_OF(strangers); i++)
        close(strangers[i]);
}

static void tells_when_descriptors_run_out(void **)
{
    int first = dial();
    AUTO_CLOSE int second = dial();
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    int lowest_free = dup(first);
    close(lowest_free);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ lowest_free, before.rlim_max });

    size_t wakes = 0;
    while (wakes < 100 && loop_run_once(loop, 0))
        wakes++;
    show_token(first, 0);
    SERVE_UNTIL(*told);
    setrlimit(RLIMIT_NOFILE, &before);
    assert_true(wakes < 100);
    assert_non_null(strstr(told, "0 cannot use PMI: its shepherd is out of file descriptors"));
    expect_closed(first);
    hear(show_token(second, 1), "cmd=initack\n");
}

static void sets_the_environment(void **)
{
    static const char *const expected[][2] = { { "PMI_RANK", "3" },
                                               { "PMI_SIZE", "4" },
                                               { "MPI_LOCALRANKID", "1" },
                                               { "MPI_LOCALNRANKS", "2" },
                                               { "MPIR_CVAR_PMI_VERSION", "1" },
                                               { "GFORTRAN_UNBUFFERED_PRECONNECTED", "y" } };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(variable(1, expected[i][0]), expected[i][1]);
    assert_null(variable(1, "PMI_FD"));

    static uint8_t own[] = "MPIR_CVAR_PMI_VERSION=2";
    launch.environment = (ProtobufCBinaryData){ sizeof own, own };
    assert_null(variable(1, "MPIR_CVAR_PMI_VERSION"));
    assert_false(pmi_owns_variable((char *)own));
    assert_false(pmi_owns_variable("PMI_DEBUG=1"));
    assert_true(pmi_owns_variable("PMI_FD=9"));
    assert_true(pmi_owns_variable("PMIX_NAMESPACE=outer"));
    assert_true(pmi_owns_variable("MPI_LOCALNRANKS=1"));
}

#define ON_PORT(test) cmocka_unit_test_setup_teardown(test, start_on_port, stop)
#define ON_DESCRIPTORS(test) cmocka_unit_test_setup_teardown(test, start_on_descriptors, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PORT(answers_each_request),
        ON_PORT(counts_a_barrier_by_rank),
        ON_DESCRIPTORS(catches_up_with_an_abort),
        ON_PORT(speaks_pmi2),
        ON_PORT(asks_for_names_and_spawns),
        ON_PORT(hands_over_pmix_unread),
        ON_DESCRIPTORS(serves_programs_in_turn_on_a_descriptor),
        ON_PORT(closes_on_a_bad_request),
        ON_PORT(limits_puts),
        ON_PORT(limits_a_ranks_connections),
        ON_DESCRIPTORS(keeps_replies_for_a_slow_reader),
        ON_PORT(serves_nobody_without_a_token),
        ON_PORT(serves_no_other_user),
        ON_PORT(drops_the_oldest_stranger),
        ON_PORT(tells_when_descriptors_run_out),
        ON_PORT(sets_the_environment),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
