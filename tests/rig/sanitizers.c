/* Built into the sanitizers' runtime. A remote shepherd has no environment to take options from and no stderr, and
 * variables would reach the ranks. */
#include <signal.h>
#include <stddef.h>

#ifndef REPORTS
#define REPORTS "."
#endif

/* A cluster mounts a directory of its own on REPORTS. */
#define LOG "log_path=" REPORTS "/report log_exe_name=1 "

/* Ranks inherit the limit on cores, so it is left alone. */
const char *__asan_default_options(void)
{
    return LOG "handle_abort=1 handle_sigill=1 disable_coredump=0 "
               "detect_stack_use_after_return=1 detect_leaks=0 print_legend=0 quarantine_size_mb=16 "
               "allocator_may_return_null=1";
}

const char *__ubsan_default_options(void)
{
    return LOG "print_stacktrace=1";
}

int __interceptor_sigprocmask(int how, const sigset_t *set, sigset_t *before);
int __interceptor_pthread_sigmask(int how, const sigset_t *set, sigset_t *before);

/* Shepherds and threads block every signal, and a fault whose signal is blocked kills with no report. */
static const sigset_t *but_faults(const sigset_t *set, sigset_t *copy)
{
    if (!set)
        return nullptr;
    *copy = *set;
    sigdelset(copy, SIGBUS);
    sigdelset(copy, SIGFPE);
    sigdelset(copy, SIGILL);
    sigdelset(copy, SIGSEGV);
    return copy;
}

int sigprocmask(int how, const sigset_t *set, sigset_t *oset)
{
    return __interceptor_sigprocmask(how, but_faults(set, &(sigset_t){}), oset);
}

int pthread_sigmask(int how, const sigset_t *newmask, sigset_t *oldmask)
{
    return __interceptor_pthread_sigmask(how, but_faults(newmask, &(sigset_t){}), oldmask);
}
