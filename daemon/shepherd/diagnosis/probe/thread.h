/* What a process's main thread is doing, and holding it still for a moment. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum thread_state {
    THREAD_UNKNOWN, /* it has gone, or may not be looked at */
    THREAD_RUNNING,
    THREAD_PAUSING, /* it sleeps for a set time, or yields */
    THREAD_BLOCKED, /* in any other system call */
};

/* `sp` and `pc` are 0 while it is on a processor or waits for one. */
struct thread_place {
    enum thread_state state;
    uintptr_t sp, pc;
};

/* This disturbs nothing. */
struct thread_place thread_look(pid_t pid);
/* How often it has gone to sleep. */
uint64_t thread_sleeps(pid_t pid);
/* Finer than process_stat() has it. */
uint64_t process_cpu_us(pid_t pid);
/* The bytes that the process has read and written, other than with send() and recv(). */
uint64_t process_io_bytes(pid_t pid);
/* Whether any other thread computes or waits for a disk. */
bool other_threads_busy(pid_t pid);

/* Only for a thread that was just seen running or pausing: a stop would restart the timeout of some other calls. */
bool thread_hold(pid_t pid);
void thread_let_go(pid_t pid);

bool remote_read(pid_t pid, uintptr_t address, void *data, size_t size);
bool remote_write(pid_t pid, uintptr_t address, const void *data, size_t size);
