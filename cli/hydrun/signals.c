/* What hydrun does with the signals that it gets. */
#include "run.h"
#include "shepherd.h"

/* timeout(1) signals its child and then its whole group, which is one signal and not a second Ctrl-C. */
#define ECHO_TIME (100 * MILLISECOND)

static sigset_t handled;

void signals_block(sigset_t *before)
{
    ending_signals(&handled);
    static const int passed_on[] = { SIGUSR1, SIGUSR2, SIGXCPU, SIGTSTP, SIGCONT };
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaddset(&handled, passed_on[i]);

    /* The call that would raise one of these fails instead. */
    sigset_t blocked = handled;
    static const int unwanted[] = { SIGPIPE, SIGXFSZ, SIGTTIN, SIGCHLD };
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        sigaddset(&blocked, unwanted[i]);
    sigprocmask(SIG_BLOCK, &blocked, before);
    /* Ignored, it would take our children's statuses with it. */
    signal(SIGCHLD, SIG_DFL);
    /* A script's `&` ignores these. Local ranks would then outlast one that we pass on, and wait for remote ones. */
    signal(SIGINT, SIG_DFL);
    signal(SIGQUIT, SIG_DFL);
}

static void on_ending_signal(struct run *run, const struct signalfd_siginfo *info)
{
    static int last_signal;
    static uint32_t last_sender;
    static uint64_t last_us;
    int signal = (int)info->ssi_signo;
    bool repeated = signal == last_signal;
    if (repeated && info->ssi_pid && info->ssi_pid == last_sender && monotonic_us() - last_us < ECHO_TIME)
        return;
    last_signal = signal;
    last_sender = info->ssi_pid;
    last_us = monotonic_us();
    if (terminal_signalled_rank(run, info))
        return;

    if (!run->failed && !run->findings.interruption)
        run->findings.interruption = interruption_new(info);
    if (!run->awaited)
        conclude_now(run); /* only a reader of the output was being waited for */
    else if (signal == SIGINT && (repeated || run->failed))
        run_kill(run);
    else if (signal != run->ending_signal || repeated)
        run_pass_ending_signal(run, signal);
}

static void on_signal(void *context, const struct signalfd_siginfo *info)
{
    struct run *run = context;
    int signal = (int)info->ssi_signo;
    if (signal_asks_to_end(signal)) {
        on_ending_signal(run, info);
        return;
    }
    if ((signal == SIGUSR2 || signal == SIGXCPU) && !run->ending_signal)
        run->findings.warning_signal = signal;
    tree_broadcast(run->tree, DOWN(SIGNAL, signal, AMOUNT(signal)));
    if (signal == SIGTSTP) {
        tree_flush(run->tree);
        raise(SIGSTOP);
    }
}

void signals_start(struct run *run)
{
    static struct signal_reader reader;
    reader = (struct signal_reader){ on_signal, run };
    signal_reader_start(&reader, run->loop, &handled);
}
