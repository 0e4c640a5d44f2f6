/* The GPUs that CUDA_VISIBLE_DEVICES gives a rank. A GPU's failure is blamed for the end of a rank that has it, so
 * whatever is in doubt is left out: every GPU when the variable is unset, and numbers whose order is CUDA's secret. */
#include "sources.h"
#include "text.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *find_variable(char *const *environment, const char *name_and_equals)
{
    size_t length = strlen(name_and_equals);
    for (; *environment; environment++)
        if (strncmp(*environment, name_and_equals, length) == 0)
            return *environment + length;
    return "";
}

/* False for one that CUDA does not count: a job's device filter hides the GPUs of other jobs. */
static bool read_gpu(const char *directory, const char *dev, struct gpu *gpu)
{
    char text[2048];
    uint64_t minor;
    read_text(text, sizeof text, "%s/information", directory);
    if (!find_number(text, "Device Minor:", &minor))
        return false;

    const char *name = strrchr(directory, '/') + 1, *uuid = strstr(text, "GPU-");
    *gpu = (struct gpu){};
    snprintf(gpu->address, sizeof gpu->address, "%.*s", (int)strcspn(name, "."), name);
    if (uuid)
        snprintf(gpu->uuid, sizeof gpu->uuid, "%.*s", (int)strcspn(uuid, "\n"), uuid);
    AUTO_FREE char *device = xasprintf("%s/nvidia%" PRIu64, dev, minor);
    return access(device, R_OK | W_OK) == 0;
}

size_t list_gpus(const char *proc, const char *dev, struct gpu gpus[MAX_GPUS])
{
    AUTO_FREE char *wildcard = xasprintf("%s/driver/nvidia/gpus/*", proc);
    glob_t directories = {};
    size_t count = 0;
    glob(wildcard, 0, nullptr, &directories);
    for (size_t i = 0; i < directories.gl_pathc && count < MAX_GPUS; i++)
        count += read_gpu(directories.gl_pathv[i], dev, &gpus[count]);
    globfree(&directories);
    return count;
}

/* Takes a number or a unique prefix of a UUID. */
static bool choose(struct gpu *gpus, size_t count, const char *name)
{
    uint64_t number;
    if (parse_number(name, 0, count - 1, &number)) {
        gpus[number].by_number = true;
        return true;
    }
    struct gpu *match = nullptr;
    for (size_t i = 0; i < count && *name; i++) {
        if (strncmp(gpus[i].uuid, name, strlen(name)) != 0)
            continue;
        if (match)
            return false;
        match = &gpus[i];
    }
    if (match)
        match->by_uuid = true;
    return match != nullptr;
}

void note_gpus_from(Ending *ending, char *const *environment, const char *proc, const char *dev)
{
    AUTO_FREE char *list = xstrdup(find_variable(environment, "CUDA_VISIBLE_DEVICES="));
    struct gpu gpus[MAX_GPUS];
    size_t count = *list ? list_gpus(proc, dev, gpus) : 0;

    /* CUDA ignores all that follows an entry that names no GPU. */
    for (char *rest = list; count && rest;)
        if (!choose(gpus, count, strsep(&rest, ",")))
            break;

    bool all_numbered = true;
    for (size_t i = 0; i < count; i++)
        all_numbered &= gpus[i].by_number;
    bool numbers_known = all_numbered || strcmp(find_variable(environment, "CUDA_DEVICE_ORDER="), "PCI_BUS_ID") == 0;
    for (size_t i = 0; i < count; i++)
        if (gpus[i].by_uuid || (gpus[i].by_number && numbers_known))
            APPEND(ending->devices, ending->n_devices, xstrdup(gpus[i].address));
}

void note_gpus(Ending *ending, char *const *environment)
{
    note_gpus_from(ending, environment, "/proc", "/dev");
}
