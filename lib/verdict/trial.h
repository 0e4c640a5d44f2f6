/* What the parts of the judge share while they weigh one run. */
#pragma once

#include "text.h"
#include "verdict.h"

#define UNKNOWN_STATUS (-1)

/* How strongly a failure suggests that it is the cause, strongest first. */
enum weight {
    WEIGHT_SIGNAL,
    WEIGHT_LIKE_SIGNAL, /* the code by which a shell reports a crash */
    WEIGHT_EXIT,        /* also aborts, SIGABRT and SIGPIPE: the ways in which another rank's victim goes too */
    WEIGHT_COMPLAINT,   /* the same, with the library's complaint about a peer; or its crash for want of one */
    WEIGHT_NONE,
};

/* An Ending, with its wrapper, its program and the kernel's sightings reconciled. */
struct fate {
    const NodeReport *node;
    const Ending *ending;
    const Death *death;       /* the process that counts; NULL if only a sighting shows it */
    const Sighting *sighting; /* may be NULL */
    uint32_t pid;
    int wait_status; /* or UNKNOWN_STATUS */
    int signal;
    int code;
    Cause__Kind kind; /* SUCCESS if it did not fail */
    enum weight weight;
    int64_t time_us;  /* on hydrun's clock */
    bool wrapped;     /* the process that counts is not the rank's first */
    bool vanished;    /* its MPI program ended, and nobody saw how */
    bool unfinalized; /* it did not fail, but left between init and finalize */
    bool by_library;  /* the MPI library aborted it */
    bool plainly_own; /* another rank's end cannot have brought this about */
    bool explained;   /* the end of the job or of the node accounts for it */

    bool crashed_after_peer;   /* its SIGSEGV is taken to follow from another rank's end */
    const char *library_error; /* "MPI_Send: Invalid rank", or NULL */
};

struct node {
    const NodeReport *report;
    const Testimony *testimony; /* never NULL */
    struct fate *fates;
    size_t fate_count;
    uint32_t *casualties; /* sorted, and without any rank that has an Ending */
    size_t casualty_count;
};

struct trial {
    const Findings *findings;
    struct node *nodes; /* in the run's order, whatever that of the reports */
    size_t node_count;
    struct fate **failures; /* likeliest cause first */
    size_t failure_count;
    bool all_succeeded;
    bool losses_explained; /* the run had failed before its job or node took the shepherds away */

    Verdict *verdict;
    Cause *cause;
    const struct fate *culprit;
    bool undecided; /* `culprit` is only the first seen of the ranks that ended like it */
    bool one_line;  /* the cause is all that there is to tell */
    char **scratch;
    size_t scratch_count;
};

#define FOR_EACH_NODE(trial, each)                                                                                     \
    for (const struct node *(each) = (trial)->nodes; (each) < (trial)->nodes + (trial)->node_count; (each)++)

/* fate.c: reading the findings. */
void trial_open(struct trial *trial, const Findings *findings);
void trial_close(struct trial *trial);
int signal_of(int wait_status); /* 0 if it shows none */
int death_status(const Death *death);
bool is_crash(int signal);
int shell_signal(const struct fate *fate); /* N for an exit with 128+N, else 0 */
const Sender *outside_sender(const Sighting *sighting);
const Sighting *sighting_of(const Testimony *testimony, uint32_t pid);
const struct fate *fate_of(const struct node *node, uint32_t rank);
bool is_casualty(const struct node *node, uint32_t rank);
size_t rank_index(const NodeReport *report, uint32_t rank); /* SIZE_MAX if it is not there */
int reported_status(const NodeReport *report, size_t index);
/* The first failure that nothing else can have brought about, or NULL. */
const struct fate *own_failure(const struct trial *trial);

/* victims.c */
void read_last_words(struct trial *trial, struct fate *fate);
bool is_segfault_after_init(const struct fate *fate);
bool may_lack_peer(const struct fate *fate);
void find_crashed_victims(struct trial *trial);

/* wording.c: phrases, which live until the trial is closed, and writing the verdict. */
const char *keep(struct trial *trial, char *text);
PRINTF_LIKE(2) const char *phrase(struct trial *trial, const char *format, ...);
const char *clipped(struct trial *trial, const char *foreign_text);
const char *signal_name(struct trial *trial, int signal);
const char *size_name(struct trial *trial, uint64_t bytes);
const char *host_name(struct trial *trial, const NodeReport *report);
const char *hosts_where(struct trial *trial, bool (*holds)(const struct node *)); /* a range, or NULL */
const char *sender_name(struct trial *trial, const Sender *sender);
const char *shepherd_name(struct trial *trial, uint32_t pid); /* 0 if the pid is not known */
const char *job_name(struct trial *trial, const Job *job);
const char *ranks_name(struct trial *trial, const uint32_t *ranks, size_t count); /* "rank 3", "ranks 0-2" */
const char *status_phrase(struct trial *trial, int wait_status);                  /* "exited with code 3" */
uint32_t signal_status(uint32_t signal);
/* Also sets the status and the retry that are usual for the kind. */
PRINTF_LIKE(4)
void conclude(struct trial *trial, Cause__Kind kind, Cause__Certainty certainty, const char *format, ...);
PRINTF_LIKE(2) void add_detail(struct trial *trial, const char *format, ...);
PRINTF_LIKE(2) void add_notice(struct trial *trial, const char *format, ...);
void advise(struct trial *trial, const char *advice);
/* Evidence; 0 and "" stand for what is not known, and are left out. */
void add_number(struct trial *trial, const char *name, uint64_t number);
void add_text(struct trial *trial, const char *name, const char *text);
void set_signal(struct trial *trial, uint32_t signal, const Sender *sender);
void set_wait_status(struct trial *trial, int wait_status);
void exclude_host(struct trial *trial, const char *host);

/* rank.c */
const char *fate_subject(struct trial *trial, const struct fate *fate); /* "rank 3 (pid 41) on node2" */
const char *fate_phrase(struct trial *trial, const struct fate *fate);  /* "was killed by SIGSEGV" */
void blame(struct trial *trial, const struct fate *fate);
void tell_wrapper(struct trial *trial, const struct fate *fate);
void tell_sender(struct trial *trial, const Testimony *testimony, const Sighting *sighting, int signal);

/* oom.c */
bool oom_was_observed(const struct trial *trial);
bool oom_took_shepherd(const struct node *node);

/* Each of these concludes and returns true if it finds the cause. judge.c has their order. */
bool judge_start(struct trial *trial);
bool judge_outside_end(struct trial *trial);
bool judge_hydrun(struct trial *trial);
bool judge_lost_nodes(struct trial *trial);
bool judge_hardware(struct trial *trial);
bool judge_oom(struct trial *trial);
bool judge_stuck(struct trial *trial);
bool judge_orphans(struct trial *trial);
bool judge_ranks(struct trial *trial);
bool judge_output(struct trial *trial);

/* What is told beside the cause. */
const SpawnedGroup *spawned_group(const struct trial *trial, uint32_t rank); /* NULL for the command line's ranks */
void tell_spawner(struct trial *trial);
void tell_other_ranks(struct trial *trial);
void tell_circumstances(struct trial *trial);
void tell_output_failure(struct trial *trial);
void tell_places(struct trial *trial);
