/* The judge's table. Each run has ranks 0 and 1 on node1, and 2 and 3 on node2. */
#pragma once

#include <stddef.h>

struct trial_case {
    const char *name;
    const char *verdict; /* kind, certainty, status, retry, then any rank, host and reason */
    const char *says;    /* parts of the text, between '|'; one that starts with '!' must be absent */
    const char *node2, *node1, *run;
    bool others_finish; /* ranks without an ending exited 0; otherwise they are casualties */
};

extern const struct trial_case rank_cases[], run_cases[];
extern const size_t rank_case_count, run_case_count;

#define EXITED(code) "status_known:1 wait_status:0x" #code "00" /* two hex digits */
#define KILLED(signal) "status_known:1 wait_status:" #signal
/* Rank N's first process has pid 10N, and its program, if that is another, 20N. */
#define ENDS(rank, phase, how, more)                                                                                   \
    "endings{rank:" #rank " phase:" #phase " process{pid:10" #rank " " how "} " more "} "
#define RANK3(how, more) ENDS(3, INITIALISED, how, "time_us:5000000 " more)
#define PROGRAM(how) "program{pid:203 " how "} "
#define SEEN(pid, status, more) "sightings{process{rank:3 pid:" #pid "} wait_status:" #status " " more "} "
#define BY_ADMIN "sender{pid:77 uid:0 command:'kill'} "
#define ABORTS(code) "aborted:1 abort_code:" #code " "
#define ON_PURPOSE "stderr_tail:'application called MPI_Abort(MPI_COMM_WORLD, 7)' "
/* It is the first to be seen. */
#define VICTIM ENDS(1, INITIALISED, "", ABORTS(15) "time_us:1 abort_message:'Fatal error in MPI_Recv: Other MPI error'")
#define JOB(state, reason)                                                                                             \
    "job{key{id:'88'} state:" #state " reason:" #reason " entry{cgroup:'/sys/fs/cgroup/slurm/job_88/step_0'}} "
