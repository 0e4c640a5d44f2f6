/* Groups as libpmix knows them: namespaces, and what a rank may ask about its own and others. */
#include "host.h"

#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>

static struct {
    char *prefix; /* of the run's namespaces */
    uint32_t group;
    const char *host, *directory;
} own;

static uint32_t *registered;
static size_t registered_count;

void layout_init(const char *own_namespace, const char *host, const char *directory)
{
    const char *number = strchr(own_namespace, '@') + 1;
    own.prefix = xasprintf("%.*s", (int)(number - own_namespace), own_namespace);
    own.group = strtoul(number, nullptr, 10) - 1;
    own.host = host;
    own.directory = directory;
}

uint32_t own_group(void)
{
    return own.group;
}

pmix_proc_t process_of(uint32_t group, pmix_rank_t rank)
{
    pmix_proc_t process = { .rank = rank };
    snprintf(process.nspace, sizeof process.nspace, "%s%" PRIu32, own.prefix, group + 1);
    return process;
}

bool member_of(const pmix_proc_t *process, Member *member)
{
    uint64_t number;
    size_t length = strlen(own.prefix);
    if (strncmp(process->nspace, own.prefix, length) != 0 ||
        !parse_number(process->nspace + length, 1, UINT32_MAX, &number))
        return false;
    *member = (Member)MEMBER__INIT;
    member->group = number - 1;
    member->rank = process->rank > INT32_MAX ? -1 : (int32_t)process->rank;
    return true;
}

static void add_number(void *list, const char *key, uint32_t number)
{
    PMIx_Info_list_add(list, key, &number, PMIX_UINT32);
}

/* Releases `inner`. */
static void add_list(void *list, const char *key, void *inner)
{
    pmix_data_array_t array = {};
    PMIx_Info_list_convert(inner, &array);
    PMIx_Info_list_add(list, key, &array, PMIX_DATA_ARRAY);
    PMIx_Data_array_destruct(&array);
    PMIx_Info_list_release(inner);
}

static void describe_ranks(void *job, const Layout *layout)
{
    AUTO_FREE uint16_t *next_on_host = xcalloc(layout->n_hosts, sizeof *next_on_host);
    pmix_rank_t rank = 0;
    for (uint32_t app = 0; app < layout->n_app_sizes; app++) {
        for (pmix_rank_t app_rank = 0; app_rank < layout->app_sizes[app]; app_rank++, rank++) {
            uint32_t host = layout->rank_hosts[rank];
            uint16_t local = next_on_host[host]++;
            void *list = PMIx_Info_list_start();
            PMIx_Info_list_add(list, PMIX_RANK, &rank, PMIX_PROC_RANK);
            PMIx_Info_list_add(list, PMIX_APP_RANK, &app_rank, PMIX_PROC_RANK);
            PMIx_Info_list_add(list, PMIX_LOCAL_RANK, &local, PMIX_UINT16);
            PMIx_Info_list_add(list, PMIX_NODE_RANK, &local, PMIX_UINT16);
            PMIx_Info_list_add(list, PMIX_HOSTNAME, layout->hosts[host], PMIX_STRING);
            add_number(list, PMIX_APPNUM, app);
            add_number(list, PMIX_NODEID, host);
            add_list(job, PMIX_PROC_DATA, list);
        }
    }
}

static bool is_local(const Layout *layout, uint32_t rank)
{
    return layout->group == own.group && strcmp(layout->hosts[layout->rank_hosts[rank]], own.host) == 0;
}

/* Returns how many ranks it has. Another group's are never local: they have another server, even on this node. */
static uint32_t describe_node(void *job, const Layout *layout)
{
    struct buffer peers = {};
    uint32_t count = 0;
    for (uint32_t rank = 0; rank < layout->n_rank_hosts; rank++) {
        if (!is_local(layout, rank))
            continue;
        if (!count)
            PMIx_Info_list_add(job, PMIX_LOCALLDR, &rank, PMIX_PROC_RANK);
        peers.size += sprintf((char *)buffer_reserve(&peers, 16), count++ ? ",%u" : "%u", rank);
    }
    if (!count)
        return 0;
    PMIx_Info_list_add(job, PMIX_LOCAL_PEERS, peers.data, PMIX_STRING);
    buffer_free(&peers);
    add_number(job, PMIX_LOCAL_SIZE, count);
    add_number(job, PMIX_NODE_SIZE, count);
    PMIx_Info_list_add(job, PMIX_TMPDIR, own.directory, PMIX_STRING);
    PMIx_Info_list_add(job, PMIX_NSDIR, own.directory, PMIX_STRING);
    PMIx_Info_list_add(job, PMIX_TDIR_RMCLEAN, &(bool){ true }, PMIX_BOOL);
    /* Open MPI then yields the CPU while it waits. */
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && count > (uint32_t)CPU_COUNT(&cpus))
        PMIx_Info_list_add(job, PMIX_NODE_OVERSUBSCRIBED, &(bool){ true }, PMIX_BOOL);
    return count;
}

static void describe_job(void *job, const Layout *layout, const char *namespace)
{
    PMIx_Info_list_add(job, PMIX_JOBID, namespace, PMIX_STRING);
    add_number(job, PMIX_JOB_SIZE, layout->n_rank_hosts);
    add_number(job, PMIX_UNIV_SIZE, layout->universe_size);
    add_number(job, PMIX_MAX_PROCS, layout->universe_size);
    add_number(job, PMIX_JOB_NUM_APPS, layout->n_app_sizes);
    add_number(job, PMIX_NUM_NODES, layout->n_hosts);
    if (layout->spawner) {
        pmix_proc_t parent = process_of(layout->spawner->group, layout->spawner->rank);
        PMIx_Info_list_add(job, PMIX_PARENT_ID, &parent, PMIX_PROC);
        PMIx_Info_list_add(job, PMIX_SPAWNED, &(bool){ true }, PMIX_BOOL);
    }
}

static bool succeeded(pmix_status_t status)
{
    return status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t layout_register(const Layout *layout)
{
    for (size_t i = 0; i < registered_count; i++)
        if (registered[i] == layout->group)
            return PMIX_SUCCESS;
    APPEND(registered, registered_count, layout->group);

    pmix_proc_t process = process_of(layout->group, 0);
    void *job = PMIx_Info_list_start();
    describe_job(job, layout, process.nspace);
    uint32_t local_count = describe_node(job, layout);
    describe_ranks(job, layout);
    pmix_data_array_t info = {};
    pmix_status_t status = PMIx_Info_list_convert(job, &info);
    PMIx_Info_list_release(job);
    if (succeeded(status))
        status = PMIx_server_register_nspace(process.nspace, (int)local_count, info.array, info.size, nullptr, nullptr);
    PMIx_Data_array_destruct(&info);
    for (; succeeded(status) && process.rank < layout->n_rank_hosts; process.rank++)
        if (is_local(layout, process.rank))
            status = PMIx_server_register_client(&process, geteuid(), getegid(), nullptr, nullptr, nullptr);
    return succeeded(status) ? PMIX_SUCCESS : status;
}
