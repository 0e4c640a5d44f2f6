/* fault RANK FAULT [NUMBER]: an MPI program in which one rank misbehaves while the others wait in a collective.
 * Every rank first prints "rank R pid P host H". The table at the end lists the faults and what NUMBER means.
 * With FAULT_SENDERS set, the others keep sending to the culprit instead, and so notice when it has gone. */
#include <err.h>
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MEBIBYTE = 1 << 20, BAD_ADDRESS = 0x10, SECONDS_OF_WORK = 2, USAGE_STATUS = 99 };

enum phase { BEFORE_INIT, IN_MPI, AFTER_FINALIZE };

struct fault {
    const char *name;
    enum phase phase;
    void (*culprit)(int number);
    void (*bystander)(int culprit_pid); /* what one other rank does meanwhile: rank 0, or 1 if 0 is the culprit */
    int default_number;
};

static void segfault(int address)
{
    *(volatile char *)(size_t)address = 1; // NOLINT(clang-analyzer-core.FixedAddressDereference): on purpose
}

static void call_abort(int)
{
    abort();
}

static void call_mpi_abort(int code)
{
    MPI_Abort(MPI_COMM_WORLD, code);
}

static void send_to(int rank)
{
    MPI_Send(&rank, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
}

static void spin(int)
{
    for (volatile bool forever = true; forever;)
        continue;
}

static void fill_memory(int mebibytes)
{
    for (int i = 0; i < mebibytes; i++) {
        void *block = mmap(nullptr, MEBIBYTE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED)
            err(USAGE_STATUS, "mmap");
        memset(block, 1, MEBIBYTE);
    }
}

static void allocate_until_killed(int at_most_mebibytes)
{
    fill_memory(at_most_mebibytes);
    errx(USAGE_STATUS, "still alive with %d MiB", at_most_mebibytes);
}

static void set_soft_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    getrlimit(resource, &limit);
    limit.rlim_cur = value;
    if (setrlimit(resource, &limit) < 0)
        err(USAGE_STATUS, "setrlimit");
}

static void dump_large_core(int mebibytes)
{
    set_soft_limit(RLIMIT_CORE, RLIM_INFINITY);
    fill_memory(mebibytes);
    signal(SIGSEGV, SIG_DFL); /* UCX's handler would print a backtrace first */
    segfault(BAD_ADDRESS);
}

static void write_past_limit(int mebibytes)
{
    static const char block[MEBIBYTE];
    set_soft_limit(RLIMIT_FSIZE, (rlim_t)mebibytes * MEBIBYTE);
    int fd = open("fault.out", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    while (write(fd, block, sizeof block) > 0)
        continue;
    err(USAGE_STATUS, "fault.out");
}

static void on_release(int)
{
}

static void wait_for_signal(int)
{
    sigset_t release, others;
    sigemptyset(&release);
    sigaddset(&release, SIGUSR1);
    sigprocmask(SIG_BLOCK, &release, &others);
    signal(SIGUSR1, on_release);
    puts("waiting");
    sigsuspend(&others);
}

static bool is_dumping_or_gone(int pid)
{
    char path[32], status[4096];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return true;
    ssize_t length = read(fd, status, sizeof status);
    close(fd);
    const char healthy[] = "CoreDumping:\t0";
    return length <= 0 || !memmem(status, length, healthy, strlen(healthy));
}

/* A fabric tells a peer of the failure at once; TCP would not until the dump is over. So this watches the culprit's
 * /proc entry, which needs the nodes to share a PID namespace, as the test cluster's do. */
static void abort_when_dumping(int culprit_pid)
{
    while (!is_dumping_or_gone(culprit_pid))
        usleep(200);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void work_on(int)
{
    sleep(SECONDS_OF_WORK);
    puts("results written");
}

static const struct fault faults[] = {
    { "segv", IN_MPI, segfault, nullptr, BAD_ADDRESS },                 /* the address */
    { "abort", IN_MPI, call_abort, nullptr, 0 },                        /* none */
    { "exit", IN_MPI, exit, nullptr, 3 },                               /* the status */
    { "mpi-abort", IN_MPI, call_mpi_abort, nullptr, 7 },                /* the code */
    { "bad-rank", IN_MPI, send_to, nullptr, 1000 },                     /* the rank that it sends to */
    { "no-finalize", IN_MPI, exit, nullptr, 0 },                        /* the status */
    { "exit-before-init", BEFORE_INIT, exit, nullptr, 0 },              /* the status */
    { "quick-exit-after-finalize", AFTER_FINALIZE, _exit, work_on, 0 }, /* the status; no exit handlers run */
    { "exit-after-finalize", AFTER_FINALIZE, exit, work_on, 2 },        /* the status */
    { "slow-core", IN_MPI, dump_large_core, abort_when_dumping, 64 },   /* MiB in the core */
    { "spin", IN_MPI, spin, nullptr, 0 },                               /* none; set a CPU limit outside */
    { "file-size", IN_MPI, write_past_limit, nullptr, 1 },              /* the limit in MiB; writes ./fault.out */
    { "allocate", IN_MPI, allocate_until_killed, nullptr, 2048 },       /* the MiB at which to give up */
    { "wait", IN_MPI, wait_for_signal, nullptr, 0 },                    /* none; SIGUSR1 lets the run succeed */
};

static const struct fault *find_fault(const char *name)
{
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        if (strcmp(faults[i].name, name) == 0)
            return &faults[i];
    errx(USAGE_STATUS, "unknown fault '%s'", name);
}

static int to_int(const char *text)
{
    return (int)strtol(text, nullptr, 0);
}

static void introduce(int rank)
{
    char host[256];
    gethostname(host, sizeof host);
    dprintf(STDOUT_FILENO, "rank %d pid %d host %s\n", rank, getpid(), host);
}

static void play_part(const struct fault *fault, int number, int rank, int culprit, int culprit_pid)
{
    if (rank == culprit)
        fault->culprit(number);
    else if (fault->bystander && rank == (culprit == 0 ? 1 : 0))
        fault->bystander(culprit_pid);
    while (rank != culprit && getenv("FAULT_SENDERS")) {
        usleep(1000);
        send_to(culprit);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(USAGE_STATUS, "usage: fault RANK FAULT [NUMBER]");
    int culprit = to_int(argv[1]);
    const struct fault *fault = find_fault(argv[2]);
    int number = argc > 3 ? to_int(argv[3]) : fault->default_number;
    setlinebuf(stdout);

    const char *launcher_rank = getenv("PMI_RANK");
    if (fault->phase == BEFORE_INIT && launcher_rank && to_int(launcher_rank) == culprit) {
        introduce(culprit);
        fault->culprit(number);
    }

    int rank, culprit_pid = getpid();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    introduce(rank);
    MPI_Bcast(&culprit_pid, 1, MPI_INT, culprit, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);

    if (fault->phase == IN_MPI)
        play_part(fault, number, rank, culprit, culprit_pid);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (fault->phase == AFTER_FINALIZE)
        play_part(fault, number, rank, culprit, culprit_pid);
    return 0;
}
