/* hydractl doctor: what is amiss on the nodes, each finding with its fix. */
#include "doctor.h"

#include "hydractl.h"
#include "table.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SKEW (2 * SECOND)
/* Below this, RDMA cannot register the memory of an ordinary job. */
#define ENOUGH_LOCKED_MEMORY (UINT64_C(1) << 30)
#define ENOUGH_OPEN_FILES 8192

static const char *const checks[] = { "hydrad", "port",   "munge",     "clock",   "version",       "cgroups",
                                      "bpf",    "limits", "scheduler", "records", "configuration", "drain" };

struct finding {
    const char *check, *fix; /* the fix follows `what` */
    enum severity severity;
    char what[];
};

void note_finding(struct fold *findings, const char *host, const char *check, enum severity severity, const char *what,
                  const char *fix)
{
    AUTO_FREE char *key = xasprintf("%s\n%s\n%s", check, what, fix);
    struct alike *alike = fold_add(findings, host, key);
    if (alike->data)
        return;
    struct finding *finding = alike->data = xcalloc(1, sizeof *finding + strlen(key) + 1);
    char *after = stpcpy(finding->what, what) + 1;
    stpcpy(after, fix);
    finding->check = check;
    finding->fix = after;
    finding->severity = severity;
}

struct visit {
    struct fold *findings;
    const struct answer *answer;
    const Status *status;
};

/* `what` is NULL if all is well, and is freed. */
static void judge_check(const struct visit *visit, const char *check, enum severity severity, char *what,
                        const char *fix)
{
    note_finding(visit->findings, visit->answer->host, check, what ? severity : FINE, what ?: "", what ? fix : "");
    free(what);
}

static char *unless_ok(const char *health)
{
    return strcmp(health, "ok") == 0 ? nullptr : xstrdup(health);
}

/* Its clock was read at some time between our question and its answer. */
static char *skew_of(const struct answer *answer, uint64_t clock_us)
{
    bool ahead = clock_us > answer->answered_us + MAX_SKEW;
    if (!ahead && clock_us + MAX_SKEW >= answer->asked_us)
        return nullptr;
    uint64_t skew_us = ahead ? clock_us - answer->answered_us : answer->asked_us - clock_us;
    AUTO_FREE char *skew = format_duration(skew_us / SECOND * SECOND);
    return xasprintf("its clock is %s %s that of %s; MUNGE refuses at 5 min", skew, ahead ? "ahead of" : "behind",
                     own_host());
}

static char *low_limit(const Setup *setup)
{
    AUTO_FREE char *locked = format_bytes(setup->locked_memory);
    if (setup->locked_memory < ENOUGH_LOCKED_MEMORY)
        return xasprintf("remote ranks can lock only %s of memory, which is too little for RDMA", locked);
    if (setup->open_files < ENOUGH_OPEN_FILES)
        return xasprintf("hydrad and remote ranks can open only %" PRIu64 " files", setup->open_files);
    return nullptr;
}

static void check_setup(const struct visit *visit, const Setup *setup, bool has_scheduler)
{
    judge_check(visit, "clock", PROBLEM, skew_of(visit->answer, setup->clock_us),
                "keep the clocks in step, for example with chrony");
    judge_check(visit, "limits", NOTE, low_limit(setup),
                "start hydrad from its unit, which sets LimitMEMLOCK=infinity and LimitNOFILE");
    judge_check(visit, "configuration", PROBLEM,
                *setup->bad_configuration ? xstrdup(setup->bad_configuration) : nullptr,
                "mend that and run hydractl reload; until then hydrad would not start again");
    if (!setup->heard_of_jobs && has_scheduler)
        judge_check(visit, "scheduler", NOTE, xstrdup("the scheduler has not yet told hydrad of any job"),
                    "run a job there; if this stays, set up hydrad's plugin for the scheduler");
    else if (!setup->heard_of_jobs && !setup->admits_users)
        judge_check(visit, "scheduler", PROBLEM,
                    xstrdup("only root can launch there: no scheduler has told of a job, and allow_groups is empty"),
                    "set up the scheduler's plugin, or name a group in allow_groups in hydrad.conf");
    else
        judge_check(visit, "scheduler", FINE, nullptr, "");
}

static void check_node(const struct visit *visit, bool has_scheduler)
{
    const Status *status = visit->status;
    judge_check(visit, "hydrad", FINE, nullptr, "");
    judge_check(visit, "munge", PROBLEM, unless_ok(status->munge),
                "systemctl enable --now munge, with the same key on every node");
    judge_check(visit, "version", NOTE,
                strcmp(status->version, PACKAGE_VERSION) != 0
                    ? xasprintf("hydrad is %s, and this hydractl " PACKAGE_VERSION, status->version)
                    : nullptr,
                "install one release everywhere, and restart hydrad");
    judge_check(visit, "cgroups", NOTE, unless_ok(status->cgroups),
                "boot with systemd.unified_cgroup_hierarchy=1, and start hydrad from its unit");
    judge_check(
        visit, "bpf", NOTE, unless_ok(status->bpf),
        "to learn who sends signals, run a hydrad built with libbpf as root, with bpf = yes and a kernel with BTF");
    judge_check(visit, "records", PROBLEM, unless_ok(status->records), "make room in hydrad's state directory");
    judge_check(visit, "drain", NOTE, status->drain ? xasprintf("it is drained: %s", status->drain->reason) : nullptr,
                "hydractl resume, once that is over");
    if (status->setup)
        check_setup(visit, status->setup, has_scheduler);
}

static void note_refusal(struct fold *findings, const char *host, const char *check, const Refusal *refusal)
{
    bool is_munge = refusal->reason == REFUSAL__REASON__NO_MUNGE || refusal->reason == REFUSAL__REASON__BAD_CREDENTIAL;
    note_finding(findings, host, is_munge ? "munge" : check, PROBLEM, refusal->message,
                 *refusal->remedy ? refusal->remedy : SEE_THE_JOURNAL);
}

static struct answers ask_status(const struct hostlist *hosts)
{
    return ask(hosts, REQUEST(STATUS, status, &(StatusRequest)STATUS_REQUEST__INIT), REPLY__BODY_STATUS);
}

/* Calls this node as another would. */
static void check_own_port(struct fold *findings, const Status *status)
{
    Network network;
    if (status->setup && network_from_environment(&network) && network.port != status->setup->port) {
        AUTO_FREE char *what =
            xasprintf("hydrad listens on port %u, and hydrun would call %u", status->setup->port, network.port);
        note_finding(findings, own_host(), "port", PROBLEM, what, "set HYDRAD_PORT, or change port in hydrad.conf");
        return;
    }
    if (strcmp(status->munge, "ok") != 0)
        return;
    AUTO_ANSWERS struct answers answers = ask_status(&(struct hostlist){ &(char *){ (char *)own_host() }, 1 });
    if (answers.list[0].refusal)
        note_refusal(findings, own_host(), "port", answers.list[0].refusal);
    else
        note_finding(findings, own_host(), "port", FINE, "", "");
}

static void tell_finding(struct table *table, const struct alike *alike, bool json)
{
    static const char *const names[] = { [FINE] = "ok", [NOTE] = "note", [PROBLEM] = "problem" };
    const struct finding *finding = alike->data;
    AUTO_FREE char *hosts = alike_hosts(alike);
    if (json) {
        print_json(json_pack("{ss ss so so so}", "check", finding->check, "result", names[finding->severity], "hosts",
                             json_text(hosts), "finding", json_text(finding->what), "fix", json_text(finding->fix)));
        return;
    }
    table_add(table, finding->check);
    table_add(table, names[finding->severity]);
    table_tint(table, finding->severity == FINE ? GOOD : finding->severity == NOTE ? DOUBTFUL : BAD);
    table_add(table, hosts);
    table_add(table, finding->what);
    if (!*finding->fix)
        return;
    table_skip(table, 3);
    table_take(table, xasprintf("fix: %s", finding->fix));
}

int verb_doctor(int argc, char **argv)
{
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, 0, nullptr, nullptr, nullptr);
    AUTO_ANSWERS struct answers answers = ask_status(&command.hosts);
    AUTO_FOLD struct fold findings = {};
    bool has_scheduler = check_schedulers(&findings);
    for (const struct answer *answer = answers.list; answer < answers.list + answers.count; answer++) {
        if (answer->refusal) {
            note_refusal(&findings, answer->host, "hydrad", answer->refusal);
            continue;
        }
        check_node(&(struct visit){ &findings, answer, answer->reply->status }, has_scheduler);
        if (command.hosts.count)
            note_finding(&findings, answer->host, "port", FINE, "", "");
        else
            check_own_port(&findings, answer->reply->status);
    }

    struct table table = TABLE("llll", "CHECK", "RESULT", "HOSTS", "FINDING");
    bool any_problem = false;
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        for (size_t k = 0; k < findings.count; k++) {
            const struct finding *finding = findings.groups[k]->data;
            if (strcmp(finding->check, checks[i]) == 0)
                tell_finding(&table, findings.groups[k], command.json);
            any_problem |= finding->severity == PROBLEM;
        }
    }
    table_print(&table);
    return any_problem ? EXIT_FAILURE : EXIT_SUCCESS;
}
