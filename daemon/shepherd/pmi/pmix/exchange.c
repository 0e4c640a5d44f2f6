/* What ranks on different nodes do together: fences, direct modex, connections between groups, and PMIx's groups. */
#include "host.h"

const pmix_value_t *find_info(const pmix_info_t info[], size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(info[i].key, key) == 0)
            return &info[i].value;
    return nullptr;
}

uint32_t find_timeout(const pmix_info_t info[], size_t count)
{
    const pmix_value_t *timeout = find_info(info, count, PMIX_TIMEOUT);
    bool is_number = timeout && (timeout->type == PMIX_INT || timeout->type == PMIX_UINT32);
    return is_number && timeout->data.integer > 0 ? timeout->data.integer : 0;
}

static void finish_with_data(const struct debt *debt, const Answer *answer)
{
    char *copy = answer->data.len ? xmemdup(answer->data.data, answer->data.len) : nullptr;
    debt->deliver(status_of(answer, PMIX_ERR_NOT_FOUND), copy, answer->data.len, debt->data, free, copy);
}

static pmix_status_t gather(const char *name, const pmix_proc_t processes[], size_t count, ProtobufCBinaryData data,
                            const struct debt *debt)
{
    AUTO_FREE Member *members = xcalloc(count, sizeof *members);
    AUTO_FREE Member **list = (Member **)xcalloc(count, sizeof(Member *));
    for (size_t i = 0; i < count; i++)
        if (!member_of(&processes[i], list[i] = &members[i]))
            return PMIX_ERR_NOT_FOUND;
    Gather request = GATHER__INIT;
    request.name = (char *)name;
    request.members = list;
    request.n_members = count;
    request.data = data;
    request.timeout_s = debt->timeout_s;
    return ask_hydrun(ASK(GATHER, gather, &request), debt);
}

static pmix_status_t on_fence(const pmix_proc_t processes[], size_t count, const pmix_info_t info[], size_t info_count,
                              char *data, size_t size, pmix_modex_cbfunc_t deliver, void *context)
{
    const struct debt debt = { finish_with_data, .deliver = deliver, .data = context,
                               .timeout_s = find_timeout(info, info_count) };
    /* Unlike all else that libpmix passes, this is the host's to free. */
    AUTO_FREE char *taken = data;
    ProtobufCBinaryData bytes = { size, (uint8_t *)taken };
    Member member;
    if (count == 1 && member_of(processes, &member) && member.group == own_group() && member.rank < 0)
        return tell_shepherd(EVENT(FENCE, fence, bytes), &debt);
    return gather("fence", processes, count, bytes, &debt);
}

static pmix_status_t on_direct_modex(const pmix_proc_t *process, const pmix_info_t[], size_t,
                                     pmix_modex_cbfunc_t deliver, void *context)
{
    Member member;
    if (!member_of(process, &member))
        return PMIX_ERR_NOT_FOUND;
    return ask_hydrun(ASK(FETCH, fetch, &member),
                      &(struct debt){ finish_with_data, .deliver = deliver, .data = context });
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libpmix gives the type. */
static void on_supplied(pmix_status_t status, char *data, size_t size, void *ticket)
{
    Answer supply = ANSWER__INIT;
    supply.ticket = *(uint64_t *)ticket;
    supply.failed = status != PMIX_SUCCESS;
    supply.data = (ProtobufCBinaryData){ size, (uint8_t *)data };
    ask_hydrun(ASK(SUPPLY, supply, &supply), nullptr);
    free(ticket);
}

/* libpmix holds the request until the rank has committed its data. */
void exchange_supply(const Answer *demand)
{
    pmix_proc_t process = process_of(demand->wanted->group, demand->wanted->rank);
    void *ticket = xmemdup(&demand->ticket, sizeof demand->ticket);
    pmix_status_t status = PMIx_server_dmodex_request(&process, on_supplied, ticket);
    if (status != PMIX_SUCCESS)
        on_supplied(status, nullptr, 0, ticket);
}

static pmix_status_t on_connect(const pmix_proc_t processes[], size_t count, const pmix_info_t info[],
                                size_t info_count, pmix_op_cbfunc_t done, void *context)
{
    return gather(
        "connection", processes, count, (ProtobufCBinaryData){},
        &(struct debt){ finish_operation, .done = done, .data = context, .timeout_s = find_timeout(info, info_count) });
}

constexpr int GROUP_RESULTS = 3;

static void free_group_results(void *context)
{
    pmix_info_t *results = context;
    for (size_t i = 0; i < GROUP_RESULTS; i++)
        PMIx_Value_destruct(&results[i].value);
    free(results);
}

static void finish_group(const struct debt *debt, const Answer *answer)
{
    pmix_info_t *results = xcalloc(GROUP_RESULTS, sizeof *results);
    pmix_byte_object_t data = { (char *)answer->data.data, answer->data.len };
    PMIx_Info_load(&results[0], PMIX_GROUP_CONTEXT_ID, &(size_t){ answer->number }, PMIX_SIZE);
    PMIx_Info_load(&results[1], PMIX_GROUP_MEMBERSHIP, &debt->members, PMIX_DATA_ARRAY);
    PMIx_Info_load(&results[2], PMIX_GROUP_ENDPT_DATA, &data, PMIX_BYTE_OBJECT);
    debt->inform(status_of(answer, PMIX_ERROR), results, GROUP_RESULTS - !data.size, debt->data, free_group_results,
                 results);
}

/* Open MPI 5 makes a session's communicators with these. */
static pmix_status_t on_group(pmix_group_operation_t operation, char name[], const pmix_proc_t processes[],
                              size_t count, const pmix_info_t info[], size_t info_count, pmix_info_cbfunc_t inform,
                              void *context)
{
    const pmix_value_t *value = find_info(info, info_count, PMIX_GROUP_ENDPT_DATA);
    ProtobufCBinaryData data = {};
    if (value && value->type == PMIX_BYTE_OBJECT)
        data = (ProtobufCBinaryData){ value->data.bo.size, (uint8_t *)value->data.bo.bytes };
    AUTO_FREE char *label = xasprintf("group %d %s", operation, name);
    pmix_data_array_t members = { PMIX_PROC, count, (void *)processes };
    return gather(label, processes, count, data,
                  &(struct debt){ finish_group, .inform = inform, .data = context,
                                  .timeout_s = find_timeout(info, info_count), .members = members });
}

void exchange_serve(pmix_server_module_t *module)
{
    module->fence_nb = on_fence;
    module->direct_modex = on_direct_modex;
    module->connect = module->disconnect = on_connect;
    module->group = on_group;
}
