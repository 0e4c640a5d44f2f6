#include "process.h"
#include "shepherd.h"

#include <sys/wait.h>

bool signal_asks_to_end(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

void ending_signals(sigset_t *signals)
{
    sigemptyset(signals);
    for (int signal = 1; signal < SIGRTMIN; signal++)
        if (signal_asks_to_end(signal))
            sigaddset(signals, signal);
    struct sigaction hangup;
    if (sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        sigdelset(signals, SIGHUP);
}

bool status_tells_of_signal(int wait_status, int signal)
{
    return signal && (WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status) - 128) == signal;
}

Interruption *interruption_new(const struct signalfd_siginfo *signal)
{
    Interruption *interruption = message_new(&interruption__descriptor);
    interruption->signal = signal->ssi_signo;
    if (signal->ssi_code == SI_KERNEL)
        return interruption;
    interruption->sender = message_new(&sender__descriptor);
    interruption->sender->pid = signal->ssi_pid;
    interruption->sender->uid = signal->ssi_uid;
    struct process_stat stat;
    if (process_stat((pid_t)signal->ssi_pid, &stat) == 0)
        interruption->sender->command = xstrdup(stat.command);
    return interruption;
}
