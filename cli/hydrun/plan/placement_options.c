/* Options that say how many ranks run, and where. */
#include "cpus.h"
#include "input.h"
#include "options.h"

#include <stdio.h>
#include <string.h>

static void set_rank_count(const struct use *use)
{
    use->request->open_part.rank_count = number_or_refuse(use->name, use->value, 1, MAX_RANKS);
}

static void set_ranks_per_node(const struct use *use)
{
    use->request->ranks_per_node = is_one_of(use->value, "all") ? count_cpus()
                                   : is_one_of(use->value, "allcores")
                                       ? count_cores()
                                       : number_or_refuse(use->name, use->value, 1, MAX_RANKS_PER_NODE);
}

static void set_round_robin(const struct use *use)
{
    use->request->round_robin = true;
}

static void set_mapping(const struct use *use)
{
    char count[16];
    int end = 0;
    if (sscanf(use->value, "ppr:%15[^:]:node%n", count, &end) == 1 && end && !use->value[end])
        use->request->ranks_per_node = number_or_refuse("N in ppr:N:node", count, 1, MAX_RANKS_PER_NODE);
    else if (is_one_of(use->value, "node"))
        set_round_robin(use);
    else if (!is_one_of(use->value, "none|slot"))
        read_map_by(use);
}

static void set_hosts(const struct use *use)
{
    struct host_source *hosts = &use->scope->hosts;
    enum host_form form = use->option->detail;
    bool adds_to_list = use->option->reach == PART && hosts->form;
    if (hosts->form && !adds_to_list)
        refuse("%s %s follows another source of hosts, %s; give only one", use->name, use->value, hosts->text);
    *hosts = (struct host_source){ form, extend_list(&use->scope->host_list, use->value) };
}

static void set_skip_this_node(const struct use *use)
{
    use->request->skip_this_node = true;
}

static void set_own_name(const struct use *use)
{
    use->request->own_name = use->value;
}

static void set_scheduler(const struct use *use)
{
    choice(use);
    use->request->scheduler = use->value;
}

static void set_dialect(const struct use *use)
{
    use->request->dialect = DIALECT_MPICH + choice(use);
}

static void set_universe(const struct use *use)
{
    bool slots = strcasecmp(use->value, "SYSTEM") == 0, unknown = strcasecmp(use->value, "INFINITE") == 0;
    use->request->universe_is_slots = slots;
    use->plan->launch.universe_size = slots || unknown ? 0 : number_or_refuse(use->name, use->value, 1, INT32_MAX);
}

static void set_config_file(const struct use *use)
{
    if (use->request->config_path)
        refuse("%s is given twice; join the files", use->name);
    use->request->config_path = use->value;
}

// clang-format off
static const struct option placement_rows[] = {
    { "-n -np", "N", set_rank_count, "start N ranks (default: one for each slot)", PART, 0 },
    { "-ppn -perhost -grr -npernode -N", "N", set_ranks_per_node, "put N ranks on each node in turn", RUN, 0 },
    { "-rr", nullptr, set_round_robin, "put one rank on each node in turn", RUN, 0 },
    { "--map-by", "WHAT", set_mapping, "ppr:N:node (as -ppn N), node (as -rr), slot, or a step for -bind-to", RUN, 0 },
    { "-hosts -host", "LIST", set_hosts, "hosts, such as a,b:4,node[01-16]", PART, FORM_LIST },
    { "-hostlist -hosts-group -machines -machinelist", "LIST", set_hosts, "the same", RUN, FORM_RUN_LIST },
    { "-H", "LIST", set_hosts, "the same, with counts that hold in either dialect", PART, FORM_OPEN_MPI_LIST },
    { "-f -hostfile", "FILE", set_hosts, "hosts, one to a line", RUN, FORM_FILE },
    { "-machinefile", "FILE", set_hosts, "the same, with counts that hold in either dialect", RUN, FORM_MACHINE_FILE },
    { "-machine", "LIST|FILE", set_hosts, "-hosts in the mpich dialect, -machinefile in intel", RUN, FORM_MACHINE },
    { "-nolocal -skip-launch-node", nullptr, set_skip_this_node, "put no rank on this node", RUN, 0 },
    { "-localhost", "NAME", set_own_name, "another name of this node", RUN, 0 },
    { "-rmk", "slurm|pbs|lsf|sge|ll|cobalt|user", set_scheduler, "whose allocation to read (user: nobody's)", RUN, 0 },
    { "--dialect", "mpich|intel", set_dialect, "whose placement (default: intel if I_MPI_ROOT is set)", RUN, 0 },
    { "-usize", "N|SYSTEM|INFINITE", set_universe, "MPI_UNIVERSE_SIZE (SYSTEM: the number of slots)", RUN, 0 },
    { "-configfile", "FILE", set_config_file, "read options and parts from FILE, a part to a line", RUN, 0 },
};
// clang-format on

const struct option_group placement_options = { "Ranks and hosts", placement_rows, COUNT_OF(placement_rows) };
