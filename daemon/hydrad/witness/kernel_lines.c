/* Users choose their commands' names, which the kernel prints, at times first in a line. So every pattern is anchored,
 * and demands more fixed text than the 15 bytes of a name could supply. */
#include "kernel_lines.h"

#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_GROUPS 9
#define MCI_STATUS_UNCORRECTED (UINT64_C(1) << 61)

enum line {
    OOM_CONTEXT,
    OOM_CHOICE,
    OOM_KILL,
    XID,
    GPU_OFF_BUS,
    POISONED_PROCESS,
    UNCORRECTED_MEMORY,
    MEMORY_CONTROLLER,
    PAGE_RETIRED,
    MACHINE_CHECK_BANK,
    UNCORRECTED_REPORT,
    CORRECTED_REPORT,
    LINE_KINDS,
};

#define PCI_ADDRESS "([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2})"
#define OUT_OF_MEMORY "(Memory cgroup out|Out) of memory[a-z_() ]*: "
#define HARDWARE_ERROR "^(mce: |\\{[0-9]+\\})?\\[Hardware Error\\]: "

static const char *const patterns[LINE_KINDS] = {
    [OOM_CONTEXT] = "^oom-kill:constraint=.*,(global_oom|oom_memcg=(.*)),task_memcg=.*,pid=([0-9]+),uid=([0-9]+)$",
    [OOM_CHOICE] = "^" OUT_OF_MEMORY "Kill process ",
    [OOM_KILL] = "^(" OUT_OF_MEMORY ")?Killed process ([0-9]+) \\((.*)\\),? total-vm:[0-9]+kB, anon-rss:([0-9]+)kB, "
                 "file-rss:([0-9]+)kB, shmem-rss:([0-9]+)kB(, UID:[0-9]+)?",
    [XID] = "^NVRM: Xid \\((PCI:)?" PCI_ADDRESS "[^)]*\\): ([0-9]+)(, pid='?([0-9]+))?",
    [GPU_OFF_BUS] = "^NVRM: GPU (at )?" PCI_ADDRESS ".* has fallen off the bus",
    [POISONED_PROCESS] = "^(mce: )?(MCE|Memory failure)(:? 0x[0-9a-f]+)?: (Killing|forcibly killing|Sending SIGBUS to) "
                         ".*:([0-9]+) (due to hardware memory corruption|because of failure to unmap)",
    [UNCORRECTED_MEMORY] = "^mce: (Uncorrected hardware memory error|Memory error not recovered)",
    [MEMORY_CONTROLLER] = "^EDAC [a-z0-9_ ]*MC[0-9]+: [0-9]+ (CE|UE) [^[]*on .*\\(.*page:0x",
    [PAGE_RETIRED] = "^Memory failure: 0x[0-9a-f]+: recovery action for ",
    [MACHINE_CHECK_BANK] = HARDWARE_ERROR "CPU [0-9]+: Machine Check.* Bank [0-9]+: ([0-9a-f]+)",
    [UNCORRECTED_REPORT] = HARDWARE_ERROR "(event severity: (fatal|recoverable)|Uncorrected|System Fatal error)",
    [CORRECTED_REPORT] =
        HARDWARE_ERROR "(event severity: corrected|Corrected error|Deferred error|Machine check events)",
};

static regex_t compiled[LINE_KINDS];

struct match {
    const char *line;
    regmatch_t groups[MAX_GROUPS];
};

static void compile_patterns(void)
{
    for (int kind = 0; kind < LINE_KINDS; kind++)
        if (regcomp(&compiled[kind], patterns[kind], REG_EXTENDED) != 0)
            abort();
}

static bool matches(struct match *match, enum line kind)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compile_patterns);
    return regexec(&compiled[kind], match->line, MAX_GROUPS, match->groups, 0) == 0;
}

/* A group that took no part is empty. */
static const char *start_of(const struct match *match, int group)
{
    return match->groups[group].rm_so < 0 ? "" : match->line + match->groups[group].rm_so;
}

static char *text_of(const struct match *match, int group)
{
    return xasprintf("%.*s", (int)(match->groups[group].rm_eo - match->groups[group].rm_so), start_of(match, group));
}

static uint64_t number_of(const struct match *match, int group)
{
    return strtoull(start_of(match, group), nullptr, 10);
}

static OomKill *oom_kill_new(const struct match *match, const struct oom_preamble *preamble, uint32_t *uid)
{
    OomKill *kill = message_new(&oom_kill__descriptor);
    kill->process = message_new(&rank_process__descriptor);
    kill->process->rank = -1;
    kill->process->pid = number_of(match, 3);
    kill->process->command = text_of(match, 4);
    kill->held_bytes = 1024 * (number_of(match, 5) + number_of(match, 6) + number_of(match, 7));
    kill->node_wide = *start_of(match, 2) ? *start_of(match, 2) == 'O' : preamble->node_wide;

    *uid = UNKNOWN_UID;
    if (preamble->pid == kill->process->pid) {
        *uid = preamble->uid;
        kill->cgroup = xstrdup(preamble->limit_cgroup);
    }
    if (*start_of(match, 8))
        *uid = strtoul(start_of(match, 8) + strlen(", UID:"), nullptr, 10);
    return kill;
}

OomKill *parse_oom_line(const char *line, struct oom_preamble *preamble, uint32_t *uid)
{
    struct match match = { .line = line };
    if (matches(&match, OOM_CONTEXT)) {
        AUTO_FREE char *cgroup = text_of(&match, 2);
        snprintf(preamble->limit_cgroup, sizeof preamble->limit_cgroup, "%s", cgroup);
        preamble->pid = number_of(&match, 3);
        preamble->uid = number_of(&match, 4);
    } else if (matches(&match, OOM_CHOICE)) {
        preamble->node_wide = *line == 'O';
    } else if (matches(&match, OOM_KILL)) {
        OomKill *kill = oom_kill_new(&match, preamble, uid);
        *preamble = (struct oom_preamble){};
        return kill;
    }
    return nullptr;
}

/* Most Xids, such as 13, 31, 43 and 45, come from a program's own bug or its end. These mean that the GPU failed. */
static bool xid_is_fatal(uint64_t xid)
{
    switch (xid) {
    case 48:  /* double-bit ECC error */
    case 62:  /* micro-controller halt */
    case 64:  /* a bad row could not be remapped */
    case 74:  /* NVLink error */
    case 79:  /* fallen off the bus */
    case 94:  /* contained ECC error */
    case 95:  /* uncontained ECC error */
    case 119: /* GSP timeout */
    case 120: /* GSP error */
    case 140: /* unrecovered ECC error */
        return true;
    default:
        return false;
    }
}

static HardwareError *error_new(const struct match *match, HardwareError__Kind kind, bool fatal)
{
    HardwareError *error = message_new(&hardware_error__descriptor);
    error->kind = kind;
    error->line = xstrdup(match->line);
    error->fatal = fatal;
    if (kind == HARDWARE_ERROR__KIND__GPU)
        error->device = text_of(match, 2);
    error->pid = number_of(match, 5);
    return error;
}

/* In each pattern that has them, group 2 is the device and group 5 the pid. */
HardwareError *parse_hardware_line(const char *line)
{
    struct match match = { .line = line };
    if (matches(&match, XID))
        return error_new(&match, HARDWARE_ERROR__KIND__GPU, xid_is_fatal(number_of(&match, 3)));
    if (matches(&match, GPU_OFF_BUS))
        return error_new(&match, HARDWARE_ERROR__KIND__GPU, true);
    if (matches(&match, POISONED_PROCESS) || matches(&match, UNCORRECTED_MEMORY))
        return error_new(&match, HARDWARE_ERROR__KIND__MEMORY, true);
    if (matches(&match, MEMORY_CONTROLLER))
        return error_new(&match, HARDWARE_ERROR__KIND__MEMORY, *start_of(&match, 1) == 'U');
    if (matches(&match, PAGE_RETIRED))
        return error_new(&match, HARDWARE_ERROR__KIND__MEMORY, false);
    if (matches(&match, MACHINE_CHECK_BANK))
        return error_new(&match, HARDWARE_ERROR__KIND__MACHINE_CHECK,
                         (strtoull(start_of(&match, 2), nullptr, 16) & MCI_STATUS_UNCORRECTED) != 0);
    if (matches(&match, UNCORRECTED_REPORT))
        return error_new(&match, HARDWARE_ERROR__KIND__MACHINE_CHECK, true);
    if (matches(&match, CORRECTED_REPORT))
        return error_new(&match, HARDWARE_ERROR__KIND__MACHINE_CHECK, false);
    return nullptr;
}
