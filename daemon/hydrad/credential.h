/* MUNGE, from the daemon's side. These block. */
#pragma once

#include "message.h"

struct credential {
    uid_t uid;
    gid_t gid;
    Ticket *ticket; /* free it with message_free() */
    bool timed_out; /* munged did not answer, and may be asked again with this structure */
};

/* `munge_socket` may be NULL. Returns a refusal for the caller to free, or NULL. */
Refusal *credential_decode(const char *munge_socket, const char *text, struct credential *credential);
/* A probe: NULL if munged works, else what is wrong, for the caller to free. */
char *credential_ask_munged(const void *munge_socket);
