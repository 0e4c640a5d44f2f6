/* Each line of the input is a record of /dev/kmsg. */
#include "daemon/hydrad/witness/kernel_log.h"
#include "daemon/hydrad/witness/kernel_lines.h"
#include "fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

#define MAX_COMMAND 15

static bool was_logged(struct input input, const char *text)
{
    return !strchr(text, '\n') && memmem(input.data, input.size, text, strlen(text));
}

static void check_entries(const struct kernel_log *log, struct input input)
{
    const struct log_entry *entry;
    for (size_t age = 0; (entry = kernel_log_entry(log, LOG_OOM_KILLS, age)); age++) {
        const OomKill *kill = entry->message;
        REQUIRE(was_logged(input, "Killed process ") && !kill->ours && kill->process->rank == -1);
        REQUIRE(was_logged(input, kill->process->command) && was_logged(input, kill->cgroup));
    }
    for (enum log_topic topic = 0; topic < LOG_TOPICS; topic++) {
        for (size_t age = 0; topic != LOG_OOM_KILLS && (entry = kernel_log_entry(log, topic, age)); age++) {
            const HardwareError *error = entry->message;
            REQUIRE(error->fatal == (topic == LOG_FATAL_ERRORS) && was_logged(input, error->line));
            REQUIRE((error->kind == HARDWARE_ERROR__KIND__GPU) == (*error->device != '\0'));
            REQUIRE(!error->device[strspn(error->device, "0123456789abcdef:")]);
        }
    }
}

/* A user names a program, and the kernel starts these lines with the name. */
static void check_command(const char *line)
{
    static const char *const ends[] = { "[77]: segfault at 0 ip 0000556 sp 00007ff error 6 in app[556+1000]",
                                        " invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0" };
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        AUTO_FREE char *forged = xasprintf("%.*s%s", MAX_COMMAND, line, ends[i]);
        struct oom_preamble preamble = {};
        REQUIRE(!parse_hardware_line(forged) && !parse_oom_line(forged, &preamble, &(uint32_t){}));
        REQUIRE(!preamble.pid && !preamble.node_wide);
    }
}

void try_input(struct input input)
{
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0);
    struct kernel_log *log = kernel_log_new(shared_loop(), pair[0]);
    for (struct input rest = input; rest.size;) {
        struct input record = take_until(&rest, "\n");
        feed(pair[1], record, record.size);
    }
    check_entries(log, input);
    kernel_log_free(log);
    close(pair[1]);

    take_until(&input, ";");
    AUTO_FREE char *line = as_text(input);
    check_command(line);
}
