/* Causes that lie in one rank: its exit, its abort, a signal, a limit, or leaving the others waiting. */
#include "trial.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

const char *fate_subject(struct trial *trial, const struct fate *fate)
{
    if (*fate->ending->role)
        return phrase(trial, "%s (pid %u) on %s", clipped(trial, fate->ending->role), fate->pid,
                      host_name(trial, fate->node));
    return phrase(trial, "%srank %u%s on %s", spawned_group(trial, fate->ending->rank) ? "spawned " : "",
                  fate->ending->rank, fate->pid ? phrase(trial, " (pid %u)", fate->pid) : "",
                  host_name(trial, fate->node));
}

const char *fate_phrase(struct trial *trial, const struct fate *fate)
{
    if (fate->kind == CAUSE__KIND__MPI_ABORT && !fate->by_library)
        return phrase(trial, "called MPI_Abort with code %d", fate->code);
    if (fate->kind == CAUSE__KIND__MPI_ABORT)
        return fate->library_error ? phrase(trial, "had a fatal error in %s", fate->library_error)
                                   : "was aborted by its MPI library";
    return fate->kind == CAUSE__KIND__LAUNCH ? "could not start" : status_phrase(trial, fate->wait_status);
}

void blame(struct trial *trial, const struct fate *fate)
{
    Cause *cause = trial->cause;
    const ProtobufCBinaryData *tail = &fate->ending->stderr_tail;
    trial->culprit = fate;
    cause->has_rank = !*fate->ending->role;
    cause->rank = fate->ending->rank;
    cause->pid = fate->pid;
    cause->signal = fate->signal;
    cause->has_exit_code = fate->kind == CAUSE__KIND__EXIT || fate->kind == CAUSE__KIND__MPI_ABORT;
    cause->exit_code = fate->code;
    set_text(&cause->host, fate->node->host);
    set_wait_status(trial, fate->wait_status);
    if (tail->len)
        cause->stderr_tail = (ProtobufCBinaryData){ tail->len, xmemdup(tail->data, tail->len) };
}

void tell_wrapper(struct trial *trial, const struct fate *fate)
{
    const Death *wrapper = fate->ending->process;
    int status = death_status(wrapper);
    if (status == UNKNOWN_STATUS || signal_of(status))
        return;
    add_detail(trial, "its wrapper (%s%spid %u) hid this and %s", clipped(trial, wrapper->command),
               *wrapper->command ? ", " : "", wrapper->pid, status_phrase(trial, status));
    add_number(trial, "wrapper_pid", wrapper->pid);
}

void tell_sender(struct trial *trial, const Testimony *testimony, const Sighting *sighting, int signal)
{
    set_signal(trial, signal, sighting ? sighting->sender : nullptr);
    if (sighting && outside_sender(sighting))
        add_detail(trial, "the signal was sent by %s", sender_name(trial, sighting->sender));
    else if (sighting && sighting->sender)
        add_detail(trial, "it sent the signal to itself%s", signal == SIGABRT ? ", as abort() does" : "");
    else if (is_crash(signal) || signal == SIGABRT || signal == SIGPIPE)
        return; /* as a rule nobody sends these */
    else if (sighting)
        add_detail(trial, "the signal came from the kernel");
    else if (testimony && testimony->sees_senders)
        add_detail(trial, "the sender is not known");
    else
        add_detail(trial, "the sender is not known: only a hydrad that uses BPF sees who sends a signal");
}

static const char *fault_name(int signal, int code)
{
    static const struct {
        int signal, code;
        const char *name;
    } faults[] = {
        { SIGSEGV, SEGV_MAPERR, "access to unmapped memory" },
        { SIGSEGV, SEGV_ACCERR, "access to protected memory" },
        { SIGBUS, BUS_ADRALN, "misaligned access" },
        { SIGBUS, BUS_ADRERR, "access to a mapped file that is too short or whose file system is full" },
        { SIGBUS, BUS_MCEERR_AR, "access to memory with a hardware error" },
        { SIGFPE, FPE_INTDIV, "integer division by zero" },
        { SIGFPE, FPE_INTOVF, "integer overflow" },
        { SIGFPE, FPE_FLTDIV, "floating-point division by zero" },
        { SIGFPE, FPE_FLTOVF, "floating-point overflow" },
        { SIGFPE, FPE_FLTUND, "floating-point underflow" },
        { SIGFPE, FPE_FLTINV, "invalid floating-point operation" },
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        if (faults[i].signal == signal && faults[i].code == code)
            return faults[i].name;
    return signal == SIGILL ? "illegal instruction" : "fault";
}

static void tell_fault(struct trial *trial, const struct fate *fate)
{
    const Sighting *sighting = fate->sighting;
    /* With SI_KERNEL, as for a wild pointer on x86, the kernel gives no address. */
    if (!sighting || !sighting->faulted || sighting->fault_code == SI_KERNEL)
        return;
    const char *name = fault_name(fate->signal, sighting->fault_code);
    const char *address = phrase(trial, "0x%" PRIx64, sighting->fault_address);
    add_detail(trial, "%s at address %s", name, address);
    add_text(trial, "fault", name);
    add_text(trial, "fault_address", address);
}

static const char *signal_meaning(int signal)
{
    static const char *const meanings[] = {
        [SIGSEGV] = " (segmentation fault)", [SIGBUS] = " (bus error)", [SIGFPE] = " (arithmetic error)",
        [SIGILL] = " (illegal instruction)", [SIGABRT] = " (abort)",    [SIGPIPE] = " (broken pipe)",
    };
    return (size_t)signal < COUNT_OF(meanings) && meanings[signal] ? meanings[signal] : "";
}

static const char *signal_advice(const struct fate *fate)
{
    if (outside_sender(fate->sighting))
        return "find out why that process sent it";
    if (fate->signal == SIGILL)
        return "check that the program was built for this node's processor";
    if (is_crash(fate->signal))
        return "find the fault with a debugger, or in a core file";
    if (fate->signal == SIGABRT)
        return "see what the rank wrote to stderr before it aborted";
    if (fate->signal == SIGPIPE)
        return "find the pipe or socket whose reader went away";
    return "check the program, your scripts and the node's system log for what sent it";
}

static void conclude_signal(struct trial *trial, const struct fate *fate)
{
    conclude(trial, CAUSE__KIND__SIGNAL, CAUSE__CERTAINTY__OBSERVED, "%s %s%s", fate_subject(trial, fate),
             fate_phrase(trial, fate), signal_meaning(fate->signal));
    tell_sender(trial, fate->node->testimony, fate->sighting, fate->signal);
    tell_fault(trial, fate);
    advise(trial, signal_advice(fate));
}

static void conclude_cpu_limit(struct trial *trial, const struct fate *fate)
{
    uint64_t limit = fate->death ? fate->death->cpu_limit_s : 0, used = fate->death ? fate->death->cpu_us : 0;
    bool inferred = fate->signal == SIGKILL;
    conclude(trial, CAUSE__KIND__CPU_LIMIT, inferred ? CAUSE__CERTAINTY__INFERRED : CAUSE__CERTAINTY__OBSERVED,
             "%s %s: it reached its CPU time limit%s", fate_subject(trial, fate), fate_phrase(trial, fate),
             limit ? phrase(trial, " of %s", keep(trial, format_duration(limit * SECOND))) : "");
    if (inferred)
        add_detail(trial, "inferred from the CPU time that it had used%s",
                   used ? phrase(trial, " (%s)", keep(trial, format_duration(used))) : "");
    add_number(trial, "cpu_limit_s", limit);
    add_number(trial, "cpu_us", used);
    advise(trial, "raise the limit (ulimit -t), or give each rank less work");
}

static void conclude_file_size_limit(struct trial *trial, const struct fate *fate)
{
    uint64_t limit = fate->death ? fate->death->file_size_limit : 0;
    conclude(trial, CAUSE__KIND__FILE_SIZE_LIMIT, CAUSE__CERTAINTY__OBSERVED, "%s %s: it reached its file size limit%s",
             fate_subject(trial, fate), fate_phrase(trial, fate),
             limit ? phrase(trial, " of %s", size_name(trial, limit)) : "");
    add_number(trial, "limit_bytes", limit);
    advise(trial, "raise the limit (ulimit -f), or write smaller files");
}

static void conclude_code(struct trial *trial, const struct fate *fate, bool left_waiting)
{
    const Ending *ending = fate->ending;
    const char *when = "";
    if (fate->kind == CAUSE__KIND__EXIT && ending->phase == ENDING__PHASE__FINALIZED)
        when = " after MPI_Finalize";
    else if (fate->kind == CAUSE__KIND__EXIT && ending->phase == ENDING__PHASE__BEFORE_INIT && left_waiting)
        when = " before MPI_Init";
    uint32_t status = (uint32_t)fate->code & 0xff;
    conclude(trial, fate->kind, CAUSE__CERTAINTY__OBSERVED, "%s %s%s%s", fate_subject(trial, fate),
             fate_phrase(trial, fate), when, status == 255 ? "; status 255 is the rank's own choice" : "");
    trial->verdict->exit_status = status ?: 1;

    if (!status)
        add_detail(trial, "that code would read as success, so the status is 1");
    if (shell_signal(fate) && !fate->wrapped)
        add_detail(trial, "a shell exits with this code when its command is killed by %s",
                   signal_name(trial, shell_signal(fate)));
    if (fate->kind == CAUSE__KIND__EXIT && !fate->wrapped && death_status(ending->program) == 0)
        add_detail(trial, "that is the wrapper's code: the MPI program (pid %u) exited with code 0",
                   ending->program->pid);
    /* MPICH 5 sends this word whatever happened. */
    if (strcmp(ending->abort_message, "abort") != 0)
        add_text(trial, "abort_message", ending->abort_message);
    if (fate->kind == CAUSE__KIND__MPI_ABORT && fate->library_error)
        advise(trial, "see the error stack that the library wrote to stderr");
    else
        advise(trial, "see what that rank wrote before it ended");
}

static void tell_shared_core(struct trial *trial, const struct fate *fate)
{
    for (size_t i = 0; strstr(fate->death->core, "core is in ") && i < trial->failure_count; i++) {
        const struct fate *other = trial->failures[i];
        if (other != fate && other->death && strcmp(other->death->core, fate->death->core) == 0) {
            add_detail(trial, "another rank's core has the same name, and may have replaced it");
            return;
        }
    }
}

static void tell_core(struct trial *trial, const struct fate *fate)
{
    if (!fate->death || !*fate->death->core || (fate->kind != CAUSE__KIND__SIGNAL && !WCOREDUMP(fate->wait_status)))
        return;
    add_detail(trial, "%s", clipped(trial, fate->death->core));
    add_text(trial, "core", fate->death->core);
    tell_shared_core(trial, fate);
}

static void conclude_failure(struct trial *trial, const struct fate *fate, bool left_waiting)
{
    blame(trial, fate);
    if (fate->kind == CAUSE__KIND__SIGNAL)
        conclude_signal(trial, fate);
    else if (fate->kind == CAUSE__KIND__CPU_LIMIT)
        conclude_cpu_limit(trial, fate);
    else if (fate->kind == CAUSE__KIND__FILE_SIZE_LIMIT)
        conclude_file_size_limit(trial, fate);
    else if (fate->kind == CAUSE__KIND__INTERRUPTED) {
        conclude(trial, fate->kind, CAUSE__CERTAINTY__OBSERVED, "the run was sent %s, and %s died of it",
                 signal_name(trial, fate->signal), fate_subject(trial, fate));
        advise(trial, "if the run should survive that signal, the program and any wrapper must handle it");
    } else
        conclude_code(trial, fate, left_waiting);

    if (fate->signal) {
        trial->verdict->exit_status = signal_status(fate->signal);
        if (fate->wrapped)
            tell_wrapper(trial, fate);
        tell_core(trial, fate);
    } else if (fate->wrapped && fate->kind == CAUSE__KIND__EXIT &&
               death_status(fate->ending->process) != fate->wait_status) {
        tell_wrapper(trial, fate);
    }
    if (fate->weight == WEIGHT_COMPLAINT) {
        trial->cause->certainty = CAUSE__CERTAINTY__INFERRED;
        add_detail(trial, "a lost peer or the network can cause such a failure, but no other cause was seen");
    }
}

/* A rank that did not fail, yet was gone while the others still needed it. */
static void conclude_absence(struct trial *trial, const struct fate *fate, Cause__Certainty certainty,
                             const char *consequence)
{
    const char *subject = fate_subject(trial, fate);
    const char *ended = fate->vanished ? "ended" : status_phrase(trial, fate->wait_status);
    blame(trial, fate);
    if (fate->ending->phase == ENDING__PHASE__INITIALISED) {
        conclude(trial, CAUSE__KIND__NO_FINALIZE, certainty, "%s %s without calling MPI_Finalize%s", subject, ended,
                 consequence);
        advise(trial, "make every rank call MPI_Finalize, or MPI_Abort to end the run");
    } else if (fate->ending->phase == ENDING__PHASE__FINALIZED) {
        conclude(trial, CAUSE__KIND__NO_INIT, certainty,
                 "%s %s after its MPI program, while the others began another and waited for it", subject, ended);
        advise(trial, "make every rank run the same number of MPI programs");
    } else {
        conclude(trial, CAUSE__KIND__NO_INIT, certainty, "%s %s without calling MPI_Init%s", subject, ended,
                 consequence);
        advise(trial, "make every rank call MPI_Init; check any script that starts the program");
    }
    if (fate->vanished && fate->unfinalized) {
        add_detail(trial, "its MPI program (pid %u) ran under a wrapper, which hid how it ended: it may have crashed",
                   fate->ending->program->pid);
        advise(trial, "have the wrapper exec the program or pass on its status, to learn how it ended");
    }
}

/* Endings are only a sample, so the rank that the others waited for may have none. */
static void conclude_unlisted_absence(struct trial *trial, const struct node *node, size_t index)
{
    const Findings *findings = trial->findings;
    int status = reported_status(node->report, index);
    const char *subject = phrase(trial, "rank %u on %s", findings->stuck_rank, host_name(trial, node->report));
    Cause__Kind kind = findings->stuck == FINDINGS__STUCK__IN_LIBRARY ? CAUSE__KIND__NO_FINALIZE : CAUSE__KIND__NO_INIT;
    if (status > 0)
        kind = signal_of(status) ? CAUSE__KIND__SIGNAL : CAUSE__KIND__EXIT;
    int code = kind == CAUSE__KIND__EXIT ? WEXITSTATUS(status) : 0;
    conclude(trial, kind, CAUSE__CERTAINTY__INFERRED, "%s %s and left the others waiting%s", subject,
             status_phrase(trial, status), code == 255 ? "; status 255 is the rank's own choice" : "");
    if (status > 0)
        trial->verdict->exit_status = code ? (uint32_t)code : signal_status(signal_of(status));
    trial->cause->has_rank = true;
    trial->cause->rank = findings->stuck_rank;
    trial->cause->has_exit_code = code;
    trial->cause->exit_code = code;
    trial->cause->signal = signal_of(status);
    set_text(&trial->cause->host, node->report->host);
    set_wait_status(trial, status);
    advise(trial, "make every rank call MPI_Init and MPI_Finalize");
}

bool judge_stuck(struct trial *trial)
{
    const Findings *findings = trial->findings;
    if (findings->stuck == FINDINGS__STUCK__NOT_STUCK)
        return false;
    FOR_EACH_NODE (trial, node) {
        const struct fate *fate = fate_of(node, findings->stuck_rank);
        size_t index = rank_index(node->report, findings->stuck_rank);
        if (fate && fate->kind != CAUSE__KIND__SUCCESS)
            conclude_failure(trial, fate, true);
        else if (fate && findings->stuck == FINDINGS__STUCK__IN_LIBRARY)
            conclude_absence(trial, fate, CAUSE__CERTAINTY__INFERRED, ", and the others stayed inside the MPI library");
        else if (fate)
            conclude_absence(trial, fate, CAUSE__CERTAINTY__OBSERVED, ", and the others were waiting for it");
        else if (index != SIZE_MAX && !is_casualty(node, findings->stuck_rank))
            conclude_unlisted_absence(trial, node, index);
        else
            continue;
        return true;
    }
    return false;
}

static const struct fate *first_unfinalized(const struct trial *trial)
{
    const struct fate *first = nullptr;
    FOR_EACH_NODE (trial, node) {
        for (const struct fate *fate = node->fates; fate < node->fates + node->fate_count; fate++)
            if (fate->unfinalized && (!first || fate->time_us < first->time_us))
                first = fate;
    }
    return first;
}

/* A correct `MPI_Finalize(); _exit(0)` sends no finalize, so it takes failures that look like victims' to blame one. */
static bool failures_follow(const struct trial *trial, const struct fate *absent)
{
    for (size_t i = 0; i < trial->failure_count; i++) {
        const struct fate *fate = trial->failures[i];
        if (fate->weight < WEIGHT_EXIT || fate->plainly_own ||
            (fate->weight != WEIGHT_COMPLAINT && fate->time_us <= absent->time_us))
            return false;
    }
    /* With no failure at all, it takes a program that is gone from under a wrapper which we then had to stop. */
    return trial->failure_count || absent->wait_status == UNKNOWN_STATUS;
}

/* A crash on another node, at much the same moment, may as well have brought this one about as followed it. */
static bool has_rival(const struct trial *trial)
{
    const struct fate *culprit = trial->culprit;
    for (size_t i = 1; is_segfault_after_init(culprit) && i < trial->failure_count; i++) {
        const struct fate *other = trial->failures[i];
        if (other->node != culprit->node && other->weight == culprit->weight && is_segfault_after_init(other))
            return true;
    }
    return false;
}

static bool has_crash(const struct node *node)
{
    for (size_t i = 0; i < node->fate_count; i++)
        if (is_segfault_after_init(&node->fates[i]))
            return true;
    return false;
}

static void conclude_crashes(struct trial *trial)
{
    const char *hosts = hosts_where(trial, has_crash);
    trial->undecided = true;
    conclude(trial, CAUSE__KIND__SIGNAL, CAUSE__CERTAINTY__INFERRED,
             "ranks on %s were killed by SIGSEGV%s; which of them crashed first cannot be told", clipped(trial, hosts),
             signal_meaning(SIGSEGV));
    set_signal(trial, SIGSEGV, nullptr);
    set_text(&trial->cause->host, hosts);
    trial->verdict->exit_status = signal_status(SIGSEGV);
    add_detail(trial, "the first to be seen, which may be a victim, was %s", fate_subject(trial, trial->culprit));
    tell_fault(trial, trial->culprit);
    tell_core(trial, trial->culprit);
    advise(trial, "compare their stacks, in a debugger or in core files: a victim crashes inside the MPI library");
}

bool judge_ranks(struct trial *trial)
{
    const struct fate *absent = first_unfinalized(trial);
    if (absent && failures_follow(trial, absent)) {
        conclude_absence(trial, absent, CAUSE__CERTAINTY__INFERRED, "");
        if (trial->failure_count)
            add_detail(trial, "inferred from what followed: another rank %s", fate_phrase(trial, trial->failures[0]));
        return true;
    }
    if (!trial->failure_count)
        return false;
    const struct fate *culprit = trial->culprit = trial->failures[0];
    if (has_rival(trial))
        conclude_crashes(trial);
    else
        conclude_failure(trial, culprit, false);
    if (may_lack_peer(culprit) && absent && absent->time_us < culprit->time_us) {
        add_detail(trial, "%s had left earlier and was not seen to call MPI_Finalize; that can crash an MPI library",
                   fate_subject(trial, absent));
        trial->cause->certainty = CAUSE__CERTAINTY__INFERRED;
    }
    return true;
}
