#include "crash.h"

#include "process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool crashed_in_mpi(pid_t pid)
{
    struct process_stat stat;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = process_stat(pid, &stat) == 0 && stat.last_instruction ? fopen(path, "re") : nullptr;
    if (!maps)
        return false;

    AUTO_FREE char *line = nullptr;
    size_t capacity = 0;
    bool found = false;
    while (!found && getline(&line, &capacity, maps) > 0) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, nullptr, 16);
        const char *file = strrchr(line, '/');
        found = start <= stat.last_instruction && stat.last_instruction < end && file &&
                strncmp(file, "/libmpi", strlen("/libmpi")) == 0;
    }
    fclose(maps);
    return found;
}
