#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Whether any TCP socket of the process has carried data within this time. Such messages may leave no mark in memory.
 */
bool had_tcp_traffic(pid_t pid, uint64_t within_us);
