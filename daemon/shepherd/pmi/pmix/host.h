/* What the parts of hydrad-pmix share. libpmix calls the module's functions on a thread of its own. */
#pragma once

#include "daemon/shepherd/pmi/server.h"

#include <pmix.h>
#include <pmix_server.h>

#define EVENT(CASE, field, value)                                                                                      \
    (&(PmixEvent){ PROTOBUF_C_MESSAGE_INIT(&pmix_event__descriptor), .body_case = PMIX_EVENT__BODY_##CASE,             \
                   .field = (value) })

/* What libpmix is owed once the shepherd has answered. `finish` runs on the main thread. */
struct debt {
    void (*finish)(const struct debt *debt, const Answer *answer);
    union {
        pmix_op_cbfunc_t done;
        pmix_modex_cbfunc_t deliver;
        pmix_lookup_cbfunc_t found;
        pmix_spawn_cbfunc_t spawned;
        pmix_info_cbfunc_t inform;
    };
    void *data;
    uint32_t timeout_s;        /* of a fence or the like; 0 for none */
    char *key;                 /* of a lookup; `finish` frees it */
    pmix_data_array_t members; /* of a PMIx group; libpmix keeps them until it is answered */
};

/* main.c. These are for any thread, and return what libpmix is to be told. `debt` is NULL if no answer is due. */
pmix_status_t tell_shepherd(PmixEvent *event, const struct debt *debt);
pmix_status_t ask_hydrun(Ask *ask, const struct debt *debt);
/* `failure` stands for any that is not a timeout. */
pmix_status_t status_of(const Answer *answer, pmix_status_t failure);
void finish_operation(const struct debt *debt, const Answer *answer);

/* connections.c: whether libpmix has come to take its clients from the shepherd, and has no port of its own. */
bool connections_are_ours(void);

/* layout.c */
void layout_init(const char *own_namespace, const char *host, const char *directory);
uint32_t own_group(void);
pmix_proc_t process_of(uint32_t group, pmix_rank_t rank);
/* False if it is not of this run. */
bool member_of(const pmix_proc_t *process, Member *member);
/* Does nothing for a group that libpmix already knows. */
pmix_status_t layout_register(const Layout *layout);

/* exchange.c */
void exchange_serve(pmix_server_module_t *module);
void exchange_supply(const Answer *demand);
const pmix_value_t *find_info(const pmix_info_t info[], size_t count, const char *key);
/* PMIX_TIMEOUT in seconds, or 0. */
uint32_t find_timeout(const pmix_info_t info[], size_t count);

/* dynamic.c */
void dynamic_serve(pmix_server_module_t *module);
