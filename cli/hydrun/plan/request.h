/* What the user asked for, as it was written. Hosts and placement wait until all is read: they depend on the dialect.
 */
#pragma once

#include "plan.h"

enum dialect {
    DIALECT_ANY,
    DIALECT_MPICH,
    DIALECT_INTEL,
};

/* The option that named some hosts. Intel's launcher reads each differently. */
enum host_form {
    FORM_NONE,
    FORM_LIST,
    FORM_RUN_LIST,
    FORM_OPEN_MPI_LIST,
    FORM_FILE,
    FORM_MACHINE_FILE,
    FORM_MACHINE, /* a list to MPICH and a machine file to Intel */
};

struct host_source {
    enum host_form form;
    const char *text;
};

/* Which of hydrun's own variables the ranks get. */
enum passing {
    PASS_UNSAID,
    PASS_ALL,
    PASS_LISTED,
    PASS_UNLISTED,
};

/* What can be said both for the whole run and for one part. */
struct scope {
    struct host_source hosts;
    const char *directory, *search_path;
    struct buffer host_list; /* holds its text, to which several options may add */
    struct buffer settings;  /* a block of NAME=VALUE, in which the last of a name counts */
    enum passing passing;
    struct buffer listed; /* names, for extend_list() */
};

/* What stands between two colons. */
struct part {
    struct scope scope;
    uint32_t rank_count; /* 0 until it is given or placed */
    struct buffer arguments;
    const char *last_option; /* of those that belong to a part; NULL if it has none */
};

struct request {
    struct plan *plan; /* options that need no more thought go straight there */
    struct scope run;
    struct part *parts;
    size_t part_count;
    bool has_uncounted_part;
    struct part open_part; /* the one being read */
    const struct option **given;
    size_t given_count;
    char **words; /* the configuration file's, into which the rest points */
    size_t word_count;
    size_t bytes;        /* see count_bytes() */
    struct hosts *hosts; /* from place_ranks(); the plan points into them */

    enum dialect dialect;
    const char *config_path, *scheduler, *own_name;
    const char *shell, *shell_arguments, *output_patterns[2];
    bool time_stamps;
    uint32_t ranks_per_node;
    bool round_robin, skip_this_node, universe_is_slots;
    const char *pinning; /* -binding, in Intel's grammar */
    bool binding_chosen, maps_by_gpu;
    bool dry_run, print_rank_map;
};

/* command_line.c: with the configuration file, if one is named. */
void read_command_line(struct request *request, char *const *words, size_t count);
/* Refuses once the parts' words, directories and environments pass their limit. Some are copied for each part. */
void count_bytes(struct request *request, size_t bytes);

/* options.c: takes the option at words[0] and returns how many words it used. */
size_t take_option(struct request *request, char *const *words, size_t count);
/* Acts as the option would, unless that has been given. */
void default_option(struct request *request, const char *name, const char *value);

/* variables.c: settles the dialect, and fills in what the command line left open. */
void read_variables(struct request *request);

/* environment.c */
/* A new block, with the last of each name that `over` has. */
ProtobufCBinaryData overlay_settings(ProtobufCBinaryData under, ProtobufCBinaryData over);
/* NULL unless the scope's own options set it. */
const char *scope_variable(const struct scope *scope, const char *name);
ProtobufCBinaryData run_environment(struct request *request);
void set_app_environment(App *app, struct request *request, const struct part *part);

/* placement.c: sets each part's rank count, and the launch's size, nodes and mapping. */
void place_ranks(struct request *request);

/* binding_options.c: completes the launch's binding, or leaves it none. */
void settle_binding(struct request *request);
/* binding_preview.c: each rank's binding in words, or NULL if the run has none. The caller frees the array alone. */
char **preview_bindings(const Launch *launch);

/* show.c */
void show_ranks(const Launch *launch);
void show_rank_map(const Launch *launch);
/* Exits, with a complaint if stdout could not be written. */
[[noreturn]] void finish_showing(void);
