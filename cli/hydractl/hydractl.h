/* What hydractl's verbs share. */
#pragma once

#include "call.h"
#include "hostlist.h"

#include <getopt.h>
#include <jansson.h>

#define EXIT_USAGE 2

struct command {
    bool json;
    struct hostlist hosts; /* none for this node alone */
    char **operands;
    int operand_count;
};

#define AUTO_COMMAND [[gnu::cleanup(command_free)]]

/* Reads -w, --json and --help; `take` gets the verb's `own` options, if it has any. */
void parse_command(struct command *command, int argc, char **argv, int max_operands, const struct option *own,
                   void (*take)(void *context, int option, const char *value), void *context);
void command_free(struct command *command);
/* A `take` for a verb with one option: sets a string to its value, or to "" if it has none. */
void take_value(void *string, int option, const char *value);
/* One printable line on stderr. */
PRINTF_LIKE(1) void complain(const char *format, ...);
[[noreturn]] PRINTF_LIKE(1) void usage_error(const char *format, ...);

/* A host's reply, which is either a refusal or of the kind expected. */
struct answer {
    const char *host;
    Reply *reply;
    const Refusal *refusal;
    uint64_t asked_us, answered_us; /* since the epoch */
};

struct answers {
    struct answer *list;
    size_t count;
};

#define AUTO_ANSWERS [[gnu::cleanup(answers_free)]]

/* Asks the hosts in parallel, or with none this node. The answers are in the hosts' order. */
struct answers ask(const struct hostlist *hosts, const Request *request, Reply__BodyCase expected);
void answers_free(struct answers *answers);
/* Complains of each refusal once, with its hosts as a range. Returns how many hosts refused. */
size_t tell_refusals(const struct answers *answers);
/* The same, also as JSON if that was asked for. Returns the exit status. */
int finish_answers(const struct command *command, const struct answers *answers);

struct fold;
/* Groups lists of runs by run, oldest first, each with its fullest ListedRun as `data`. True if any list was cut. */
bool fold_runs(struct fold *fold, const struct answers *answers);

/* names.c. The caller frees what is not const. */
const char *user_name(uid_t uid); /* valid until the next call */
char *job_label(const JobKey *key);
char *run_name(uint64_t run);
char *format_span(uint64_t from_us, uint64_t to_us);
char *format_moment(uint64_t us);
uid_t user_or_refuse(const char *text);
uint64_t moment_or_refuse(const char *option, const char *text);

/* A JSON string, whatever the bytes. */
json_t *json_text(const char *text);
/* On one line. Takes the value. */
void print_json(json_t *value);
/* For a host that refused. */
void print_json_refusal(const struct answer *answer);

int verb_status(int argc, char **argv);
int verb_why(int argc, char **argv);
int verb_runs(int argc, char **argv);
int verb_failures(int argc, char **argv);
int verb_show(int argc, char **argv);
int verb_stacks(int argc, char **argv);
int verb_signal(int argc, char **argv);
int verb_kill(int argc, char **argv);
int verb_events(int argc, char **argv);
int verb_drain(int argc, char **argv);
int verb_resume(int argc, char **argv);
int verb_reload(int argc, char **argv);
int verb_doctor(int argc, char **argv);
int verb_metrics(int argc, char **argv);
int verb_env(int argc, char **argv);
int verb_job(int argc, char **argv);
int offer_place(JobKey *job);
const char *job_state_name(Job__State state);
