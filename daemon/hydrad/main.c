/* hydrad: admits launches, owns their cgroups, witnesses how they end and keeps the records. */
#include "admission.h"
#include "boots.h"
#include "call.h"
#include "cgroup_notes.h"
#include "credential.h"
#include "jobs.h"
#include "journal.h"
#include "listeners.h"
#include "nursery.h"
#include "operate.h"
#include "run_cgroup.h"
#include "runs.h"
#include "systemd.h"
#include "witness/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#define DRAIN_TIMEOUT (15 * SECOND)
#define USAGE "usage: hydrad [--config FILE] [--state-dir DIR]"

/* Static, since tasks may still be using it while the process exits. */
static struct daemon hydrad;

struct arguments {
    const char *config;
    char *state_directory;
};

static struct arguments parse_arguments(int argc, char **argv)
{
    static const struct option options[] = { { "config", required_argument, nullptr, 'c' },
                                             { "state-dir", required_argument, nullptr, 's' },
                                             { "help", no_argument, nullptr, 'h' },
                                             { "version", no_argument, nullptr, 'V' },
                                             { 0 } };
    struct arguments arguments = {};
    int option;
    while ((option = getopt_long(argc, argv, "+:h", options, nullptr)) == 'c' || option == 's') {
        if (option == 'c')
            arguments.config = optarg;
        else
            arguments.state_directory = optarg;
    }
    if (option == 'h' || option == 'V') {
        puts(option == 'h' ? USAGE : "hydrad " PACKAGE_VERSION);
        exit(EXIT_SUCCESS);
    }
    if (option != -1 || optind < argc) {
        journal_print(LOG_ERR, option == ':' ? "%s needs a value; " USAGE : "%s is not an option; " USAGE,
                      argv[option == -1 ? optind : optind - 1]);
        exit(2);
    }
    return arguments;
}

static char *absolute(const char *path)
{
    AUTO_FREE char *here = path[0] == '/' ? nullptr : get_current_dir_name();
    return here ? xasprintf("%s/%s", here, path) : xstrdup(path);
}

/* Puts the process in the state that shepherds are to inherit: see become_nursery(). */
static void prepare_process(void)
{
    int null;
    do
        null = open("/dev/null", O_RDWR); // NOLINT(android-cloexec-open): it may become 0, 1 or 2
    while (null >= 0 && null <= NURSERY_FD);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 || chdir("/") < 0)
        fatal("cannot open /dev/null: %s", strerror(errno));
    close(null);
    umask(022);
    raise_descriptor_limit();

    static const int blocked[] = { SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGPIPE, SIGXFSZ };
    sigset_t mask;
    sigemptyset(&mask);
    for (size_t i = 0; i < COUNT_OF(blocked); i++)
        sigaddset(&mask, blocked[i]);
    sigprocmask(SIG_SETMASK, &mask, nullptr);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
            signal(number, SIG_DFL);
    }
}

/* Two daemons would each take up the other's runs. The lock lasts as long as the process. */
static void lock_state(const char *directory)
{
    AUTO_FREE char *path = xasprintf("%s/lock", directory);
    make_directories(directory, 0755);
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && lockf(fd, F_TLOCK, 0) < 0 && (errno == EAGAIN || errno == EACCES))
        fatal("a hydrad is already running with the state directory %s; stop it, or give another --state-dir",
              directory);
}

static void stop(void *)
{
    loop_exit(hydrad.loop);
}

/* A restart leaves the runs alone. A shutdown ends those that systemd has not, while there is still a witness. */
static void stop_or_drain(void *)
{
    static struct timer deadline;
    if (!hydrad.shutdown.finding || !runs_busy(&hydrad)) {
        stop(nullptr);
        return;
    }
    boots_note_shutdown(hydrad.boots);
    runs_drain(&hydrad);
    timer_start(&deadline, hydrad.loop, DRAIN_TIMEOUT, stop, nullptr);
}

static void on_stop_signal(void *, const struct signalfd_siginfo *)
{
    static struct wait wait;
    static bool stopping;
    if (stopping)
        return;
    stopping = true;
    sd_notify(false, "STOPPING=1");
    probe_refresh(&hydrad.shutdown, &wait, stop_or_drain, nullptr);
    /* systemd is at its busiest now, and the answer decides between "rebooted" and "not known". */
    wait_at_most(&wait, hydrad.loop, DRAIN_TIMEOUT);
}

static void log_munge(void *)
{
    if (hydrad.munge.finding)
        journal_print(LOG_WARNING, "%s", hydrad.munge.finding);
}

static void announce(void)
{
    static struct wait wait;
    const struct settings *settings = &hydrad.settings;
    journal_print(LOG_INFO, "version " PACKAGE_VERSION " is listening on %s and TCP port %u", settings->socket,
                  settings->port);
    if (strcmp(settings->socket, daemon_socket()) != 0)
        journal_print(LOG_INFO, "hydrun and hydractl need HYDRAD_SOCKET=%s", settings->socket);
    if (strcmp(hydrad.cgroup_health, "ok") != 0)
        journal_print(LOG_NOTICE, "%s", hydrad.cgroup_health);
    probe_refresh(&hydrad.munge, &wait, log_munge, nullptr);
    timer_stop(&wait.timer);
    sd_notify(false, "READY=1");
}

static void feed_watchdog(void *)
{
    static struct timer timer;
    uint64_t limit_us;
    if (sd_watchdog_enabled(false, &limit_us) > 0) {
        sd_notify(false, "WATCHDOG=1");
        timer_start_plain(&timer, hydrad.loop, limit_us / 4, feed_watchdog, nullptr);
    }
}

static void start(const char *config, const char *state_directory, int activated)
{
    static struct signal_reader stop_signals = { on_stop_signal, nullptr };
    struct settings *settings = &hydrad.settings;
    if (sodium_init() < 0)
        fatal("cannot start: libsodium has no source of random numbers");
    hydrad.loop = loop_new();
    hydrad.started_us = realtime_us();
    hydrad.under_systemd = sd_booted() > 0;
    hydrad.cgroup_health = run_cgroups_check(settings);
    TAILQ_INIT(&hydrad.runs);
    TAILQ_INIT(&hydrad.awaiting_job);
    TAILQ_INIT(&hydrad.offers);
    probe_init(&hydrad.munge, hydrad.loop, credential_ask_munged, settings->munge_socket);
    probe_init(&hydrad.shutdown, hydrad.loop, systemd_ask_shutdown, nullptr);
    signal_reader_add(&stop_signals, hydrad.loop, SIGTERM);
    signal_reader_add(&stop_signals, hydrad.loop, SIGINT);
    feed_watchdog(nullptr);
    reload_init(&hydrad, config);

    lock_state(state_directory);
    listeners_open(&hydrad, activated, state_directory);
    hydrad.witness = witness_new(hydrad.loop, settings->bpf);
    hydrad.boots = boots_open(hydrad.loop, state_directory);
    hydrad.jobs = jobs_open(hydrad.loop, state_directory, boots_current(hydrad.boots));
    jobs_catch_up(hydrad.jobs, settings->socket);
    hydrad.records = records_open(hydrad.loop, state_directory, settings);
    drain_open(hydrad.loop, state_directory);
    cgroup_notes_open(&hydrad);
    runs_take_up(&hydrad);
    admission_foresee_always(&hydrad);
    announce();
}

int main(int argc, char **argv)
{
    struct arguments arguments = parse_arguments(argc, argv);
    const char *complaint = settings_load(&hydrad.settings, arguments.config);
    if (complaint)
        fatal("%s", complaint);
    AUTO_FREE char *state_directory =
        arguments.state_directory ? absolute(arguments.state_directory) : default_state_directory();
    static const char *config; /* a reload may be reading it as the process exits */
    config = arguments.config ? absolute(arguments.config) : nullptr;
    int activated = sd_listen_fds(true);
    prepare_process();
    start(config, state_directory, activated);

    loop_run(hydrad.loop);
    listeners_close(&hydrad);
    runs_save_all(&hydrad);
    store_flush(records_store(hydrad.records));
    store_flush(jobs_store(hydrad.jobs));
    drain_close();
    boots_close(hydrad.boots, hydrad.shutdown.finding);
    return EXIT_SUCCESS;
}
