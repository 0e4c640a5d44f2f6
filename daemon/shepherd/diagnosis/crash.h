/* Where a process crashed, for telling a program's own fault from its MPI library's when a peer has gone. */
#pragma once

#include <sys/types.h>

/* True if the process is dumping core, and its main thread stopped in libmpi; false in any doubt. */
bool crashed_in_mpi(pid_t pid);
