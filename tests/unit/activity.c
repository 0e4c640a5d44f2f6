/* The real probe on real processes. A few functions with MPI's names stand in for the library. */
#include "daemon/shepherd/diagnosis/activity.h"

#include "daemon/shepherd/diagnosis/probe/thread.h"
#include "util.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

/* ASan would move the frame to the heap, which a waiting rank does not write. */
#define KEEP_FRAME [[gnu::noinline, gnu::no_sanitize_address]]
#define PATIENCE (60 * SECOND)

static pid_t rank;
static volatile bool arrived;
static volatile struct {
    bool started;
    uint64_t messages[16];
    unsigned signals, interruptions;
} *shared;

KEEP_FRAME static void compute(int steps)
{
    for (volatile int i = 0; i < steps; i++)
        continue;
}

KEEP_FRAME static bool MPIDI_progress(void)
{
    volatile char frame[1024];
    frame[0] = 0;
    compute(1000);
    return arrived || frame[0];
}

KEEP_FRAME static void MPI_Recv(void)
{
    while (!MPIDI_progress())
        continue;
}

KEEP_FRAME static void MPI_File_write(void)
{
    while (!MPIDI_progress())
        compute(1);
}

KEEP_FRAME static void MPI_Finalize(void)
{
    while (!arrived)
        poll(nullptr, 0, -1);
}

static void polls_between_sleeps(void)
{
    while (!MPIDI_progress())
        usleep(1000);
}

static void *computes_on_a_thread(void *)
{
    for (;;)
        compute(1000);
    return nullptr;
}

static void computes_between_polls(void)
{
    while (!MPIDI_progress())
        compute(1000000);
}

static void waits_beside_a_worker(void)
{
    pthread_t thread;
    pthread_create(&thread, nullptr, computes_on_a_thread, nullptr);
    MPI_Recv();
}

static void sleeps_after_a_poll(void)
{
    MPIDI_progress();
    for (;;)
        shared->interruptions += usleep(1000) < 0;
}

static void exchanges_messages(void)
{
    for (uint64_t sequence = 0; !MPIDI_progress(); sequence++)
        shared->messages[sequence % COUNT_OF(shared->messages)] = sequence;
}

static void exchanges_over_tcp(void)
{
    /* It connects to itself. */
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, &address, sizeof address) < 0 ||
        getsockname(fd, &address, &(socklen_t){ sizeof address }) < 0 || connect(fd, &address, sizeof address) < 0)
        return;
    for (char byte = 0; send(fd, &byte, 1, 0) == 1 && recv(fd, &byte, 1, 0) == 1;)
        for (int i = 0; i < 1000; i++)
            MPIDI_progress();
}

static void writes_between_polls(void)
{
    for (int fd = open("/dev/null", O_WRONLY | O_CLOEXEC); write(fd, "", 1) == 1;)
        MPIDI_progress();
}

static void waits_for_events(void)
{
    for (int fd = epoll_create1(EPOLL_CLOEXEC);;)
        if (epoll_wait(fd, &(struct epoll_event){}, 1, 1) < 0)
            shared->interruptions++;
}

static void count_signal(int)
{
    shared->signals++;
}

static void start(void (*behave)(void))
{
    shared = mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    rank = fork();
    if (rank == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, getppid());
        signal(SIGRTMIN, count_signal);
        shared->started = true;
        behave();
        _exit(1);
    }
    assert_true(rank > 0);
    while (!shared->started)
        usleep(1000);
}

static int stop(void **)
{
    bool lived = waitpid(rank, nullptr, WNOHANG) == 0;
    return lived && kill(rank, SIGKILL) == 0 && waitpid(rank, nullptr, 0) == rank ? 0 : -1;
}

/* On a busy machine the probe may be in doubt, and is asked again. */
static void is_stuck(void **state)
{
    start(*state);
    for (uint64_t deadline = monotonic_us() + PATIENCE; !waits_in_mpi(rank);)
        assert_true(monotonic_us() < deadline);
}

static void is_healthy(void **state)
{
    start(*state);
    for (int i = 0; i < 3; i++)
        assert_false(waits_in_mpi(rank));
    assert_int_equal(shared->interruptions, 0);
}

static void a_stopped_rank_stays_stopped(void **)
{
    start(MPI_Recv);
    kill(rank, SIGSTOP);
    assert_int_equal(waitpid(rank, nullptr, WUNTRACED), rank);
    assert_false(waits_in_mpi(rank));
    assert_false(thread_hold(rank));
    assert_int_equal(waitpid(rank, nullptr, WNOHANG | WCONTINUED), 0);
}

static void hold_briefly(void)
{
    if (thread_hold(rank))
        thread_let_go(rank);
}

static void holding_loses_no_signal(void **)
{
    constexpr int SIGNALS = 200;
    start(MPI_Recv);
    for (int i = 0; i < SIGNALS; i++) {
        assert_int_equal(kill(rank, SIGRTMIN), 0);
        hold_briefly();
    }
    for (uint64_t deadline = monotonic_us() + PATIENCE; shared->signals < SIGNALS; usleep(1000))
        assert_true(monotonic_us() < deadline);
    assert_int_equal(shared->signals, SIGNALS);
}

static void holding_interrupts_no_call(void **)
{
    start(waits_for_events);
#ifndef __x86_64__
    skip();
#endif
    for (int i = 0; i < 100; i++, usleep(300))
        hold_briefly();
    assert_int_equal(shared->interruptions, 0);
}

#define RANK(behaviour, test) { #behaviour " " #test, test, nullptr, stop, behaviour }

int main(void)
{
    setenv("HYDRAD_PROBE", "./hydrad-probe", false);
    const struct CMUnitTest tests[] = {
        RANK(MPI_Recv, is_stuck),
#ifdef __x86_64__
        RANK(MPI_Finalize, is_stuck),
#endif
        RANK(polls_between_sleeps, is_stuck),
        RANK(MPI_File_write, is_healthy),
        RANK(computes_between_polls, is_healthy),
        RANK(waits_beside_a_worker, is_healthy),
        RANK(sleeps_after_a_poll, is_healthy),
        RANK(exchanges_messages, is_healthy),
        RANK(exchanges_over_tcp, is_healthy),
        RANK(writes_between_polls, is_healthy),
        RANK(waits_for_events, is_healthy),
        cmocka_unit_test_teardown(a_stopped_rank_stays_stopped, stop),
        cmocka_unit_test_teardown(holding_loses_no_signal, stop),
        cmocka_unit_test_teardown(holding_interrupts_no_call, stop),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
