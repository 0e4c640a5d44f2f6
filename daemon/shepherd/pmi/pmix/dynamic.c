/* The name service and spawn. A request names one key, as Open MPI's do. */
#include "host.h"

#include <argz.h>

#define DIRECTIVE_PREFIX "pmix."

static pmix_status_t on_publish(const pmix_proc_t *, const pmix_info_t info[], size_t count, pmix_op_cbfunc_t done,
                                void *context)
{
    const pmix_info_t *published = nullptr;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(info[i].key, DIRECTIVE_PREFIX, strlen(DIRECTIVE_PREFIX)) == 0)
            continue;
        if (published)
            return PMIX_ERR_NOT_SUPPORTED;
        published = &info[i];
    }
    pmix_data_buffer_t packed = {};
    pmix_status_t status =
        published ? PMIx_Data_pack(nullptr, &packed, (void *)&published->value, 1, PMIX_VALUE) : PMIX_ERR_BAD_PARAM;
    AUTO_FREE char *bytes = packed.base_ptr;
    if (status != PMIX_SUCCESS)
        return status;
    const pmix_value_t *persistence = find_info(info, count, PMIX_PERSISTENCE);
    Name name = NAME__INIT;
    name.key = (char *)published->key;
    name.value = (ProtobufCBinaryData){ packed.bytes_used, (uint8_t *)bytes };
    name.once = persistence && persistence->data.persist == PMIX_PERSIST_FIRST_READ;
    return ask_hydrun(ASK(PUBLISH, publish, &name), &(struct debt){ finish_operation, .done = done, .data = context });
}

static void finish_lookup(const struct debt *debt, const Answer *answer)
{
    AUTO_FREE char *key = debt->key;
    char *bytes = (char *)answer->data.data;
    size_t size = answer->data.len;
    pmix_data_buffer_t packed = {
        .base_ptr = bytes, .unpack_ptr = bytes, .pack_ptr = bytes + size, .bytes_allocated = size, .bytes_used = size
    };
    pmix_pdata_t found = { .proc = process_of(own_group(), 0) };
    snprintf(found.key, sizeof found.key, "%s", key);
    if (answer->failed ||
        PMIx_Data_unpack(nullptr, &packed, &found.value, &(int32_t){ 1 }, PMIX_VALUE) != PMIX_SUCCESS) {
        debt->found(PMIX_ERR_NOT_FOUND, nullptr, 0, debt->data);
        return;
    }
    debt->found(PMIX_SUCCESS, &found, 1, debt->data);
    PMIx_Value_destruct(&found.value);
}

static bool is_one_key(char *const *keys)
{
    return keys && keys[0] && !keys[1];
}

static pmix_status_t on_lookup(const pmix_proc_t *, char **keys, const pmix_info_t info[], size_t count,
                               pmix_lookup_cbfunc_t found, void *context)
{
    if (!is_one_key(keys))
        return PMIX_ERR_NOT_SUPPORTED;
    const pmix_value_t *wait = find_info(info, count, PMIX_WAIT);
    Name name = NAME__INIT;
    name.key = *keys;
    name.wait = wait && (wait->type != PMIX_BOOL || wait->data.flag);
    name.timeout_s = find_timeout(info, count);
    return ask_hydrun(ASK(LOOKUP, lookup, &name),
                      &(struct debt){ finish_lookup, .found = found, .data = context, .key = xstrdup(*keys) });
}

static pmix_status_t on_unpublish(const pmix_proc_t *, char **keys, const pmix_info_t[], size_t, pmix_op_cbfunc_t done,
                                  void *context)
{
    if (!is_one_key(keys))
        return PMIX_ERR_NOT_SUPPORTED;
    Name name = NAME__INIT;
    name.key = *keys;
    return ask_hydrun(ASK(UNPUBLISH, unpublish, &name),
                      &(struct debt){ finish_operation, .done = done, .data = context });
}

static void add_word(ProtobufCBinaryData *block, const char *word)
{
    if (argz_add((char **)&block->data, &block->len, word) != 0)
        abort();
}

static void add_info(SpawnPart *part, const char *name, const char *value)
{
    AUTO_FREE char *assignment = xasprintf("%s=%s", name, value);
    add_word(&part->info, assignment);
}

static void translate_info(SpawnPart *part, const pmix_info_t info[], size_t count)
{
    static const char *const names[][2] = { { PMIX_WDIR, "wdir" },
                                            { PMIX_HOST, "host" },
                                            { PMIX_ADD_HOST, "host" },
                                            { PMIX_HOSTFILE, "hostfile" },
                                            { PMIX_ADD_HOSTFILE, "hostfile" } };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const pmix_value_t *value = find_info(info, count, names[i][0]);
        if (value && value->type == PMIX_STRING && value->data.string)
            add_info(part, names[i][1], value->data.string);
    }
}

/* Of two infos with one name, the first counts. */
static SpawnPart *part_new(const pmix_app_t *app, const pmix_info_t job_info[], size_t count)
{
    SpawnPart *part = message_new(&spawn_part__descriptor);
    part->rank_count = app->maxprocs > 0 ? app->maxprocs : 0;
    add_word(&part->arguments, app->cmd ?: "");
    for (size_t i = 1; app->argv && app->argv[0] && app->argv[i]; i++)
        add_word(&part->arguments, app->argv[i]);
    for (char **variable = app->env; variable && *variable; variable++)
        add_word(&part->environment, *variable);
    translate_info(part, app->info, app->ninfo);
    translate_info(part, job_info, count);
    if (app->cwd)
        add_info(part, "wdir", app->cwd);
    return part;
}

static void finish_spawn(const struct debt *debt, const Answer *answer)
{
    pmix_proc_t first = process_of(answer->number, 0);
    debt->spawned(answer->failed ? PMIX_ERR_JOB_FAILED_TO_LAUNCH : PMIX_SUCCESS, first.nspace, debt->data);
}

static pmix_status_t on_spawn(const pmix_proc_t *process, const pmix_info_t info[], size_t info_count,
                              const pmix_app_t apps[], size_t app_count, pmix_spawn_cbfunc_t spawned, void *context)
{
    AUTO_MESSAGE Spawn *spawn = message_new(&spawn__descriptor);
    spawn->rank = process->rank;
    for (size_t i = 0; i < app_count; i++)
        APPEND(spawn->parts, spawn->n_parts, part_new(&apps[i], info, info_count));
    return ask_hydrun(ASK(SPAWN, spawn, spawn), &(struct debt){ finish_spawn, .spawned = spawned, .data = context });
}

void dynamic_serve(pmix_server_module_t *module)
{
    module->publish = on_publish;
    module->lookup = on_lookup;
    module->unpublish = on_unpublish;
    module->spawn = on_spawn;
}
