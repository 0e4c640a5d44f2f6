#include "credential.h"

#include "call.h"
#include "text.h"

#include <munge.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static munge_ctx_t new_context(const char *munge_socket)
{
    munge_ctx_t munge = munge_ctx_create();
    if (!munge || (munge_socket && munge_ctx_set(munge, MUNGE_OPT_SOCKET, munge_socket) != EMUNGE_SUCCESS))
        abort();
    return munge;
}

static const char *error_text(munge_ctx_t munge, munge_err_t error)
{
    return munge_ctx_strerror(munge) ?: munge_strerror(error);
}

static const char *socket_of(munge_ctx_t munge)
{
    char *path = "";
    munge_ctx_get(munge, MUNGE_OPT_SOCKET, &path);
    return path;
}

static Refusal *skewed(munge_ctx_t munge)
{
    time_t made = 0, read = 0;
    munge_ctx_get(munge, MUNGE_OPT_ENCODE_TIME, &made);
    munge_ctx_get(munge, MUNGE_OPT_DECODE_TIME, &read);
    AUTO_FREE char *gap = format_duration(labs(read - made) * SECOND);
    return refusal_new(REFUSAL__REASON__BAD_CREDENTIAL, "set the clocks of both nodes, for example with chrony",
                       "its clock is %s %s the caller's, so MUNGE rejects the credential", gap,
                       read > made ? "ahead of" : "behind");
}

static Refusal *explain(munge_ctx_t munge, munge_err_t error)
{
    AUTO_FREE char *why = xstrdup(error_text(munge, error)); /* munge_ctx_get() frees it */
    switch (error) {
    case EMUNGE_SOCKET:
        return refusal_new(REFUSAL__REASON__NO_MUNGE, "start munged there: systemctl restart munge",
                           "its hydrad cannot reach munged at %s, so it serves only its own node (%s)",
                           socket_of(munge), why);
    case EMUNGE_CRED_INVALID:
        return refusal_new(REFUSAL__REASON__BAD_CREDENTIAL,
                           "give every node the same /etc/munge/munge.key, and restart munged",
                           "its MUNGE key differs from the caller's");
    case EMUNGE_CRED_EXPIRED:
    case EMUNGE_CRED_REWOUND:
        return skewed(munge);
    default:
        return refusal_new(REFUSAL__REASON__BAD_CREDENTIAL, "check MUNGE with: munge -n | ssh HOST unmunge",
                           "MUNGE rejects the credential: %s", why);
    }
}

static Refusal *unanswered(void)
{
    return refusal_new(REFUSAL__REASON__NO_MUNGE, "restart it there (systemctl restart munge)",
                       "its munged did not answer before the credential was about to expire");
}

/* Its key is a secret only if nobody else could have read it. */
static Refusal *check_secrecy(munge_ctx_t munge)
{
    uid_t reader = MUNGE_UID_ANY;
    int cipher = MUNGE_CIPHER_NONE;
    munge_ctx_get(munge, MUNGE_OPT_UID_RESTRICTION, &reader);
    munge_ctx_get(munge, MUNGE_OPT_CIPHER_TYPE, &cipher);
    if (reader == geteuid() && cipher != MUNGE_CIPHER_NONE)
        return nullptr;
    return refusal_new(REFUSAL__REASON__BAD_CREDENTIAL, "use the hydrun and hydractl that came with hydrad",
                       "the credential could be read by others than hydrad");
}

/* munged goes by the ids of the thread that connects. libc's setegid() would change every thread's. */
static munge_err_t decode(munge_ctx_t munge, const char *text, void **payload, int *size, struct credential *credential)
{
    gid_t own = getegid();
    bool changed = geteuid() == 0 && syscall(SYS_setresgid, -1, CREDENTIAL_GID, -1) == 0;
    munge_err_t error = munge_decode(text, munge, payload, size, &credential->uid, &credential->gid);
    if (changed && syscall(SYS_setresgid, -1, own, -1) < 0)
        abort();
    return error;
}

Refusal *credential_decode(const char *munge_socket, const char *text, struct credential *credential)
{
    munge_ctx_t munge = new_context(munge_socket);
    AUTO_FREE void *payload = nullptr;
    int size = 0;
    munge_err_t error = decode(munge, text, &payload, &size, credential);
    /* munged may have come to our earlier request after all. This is its last check, and the nonce makes it too. */
    if (error == EMUNGE_CRED_REPLAYED && credential->timed_out)
        error = EMUNGE_SUCCESS;
    credential->timed_out =
        error == EMUNGE_SOCKET && munged_is_stalled(error_text(munge, error), credential->timed_out);
    Refusal *refusal = error == EMUNGE_SUCCESS ? check_secrecy(munge)
                       : credential->timed_out ? unanswered()
                                               : explain(munge, error);
    munge_ctx_destroy(munge);
    /* MUNGE compresses, so a short credential can hold a long payload. */
    const Ticket *ticket = credential->ticket =
        refusal || size > HANDSHAKE_MAX_FRAME ? nullptr : message_unpack(&ticket__descriptor, nullptr, payload, size);
    if (payload)
        sodium_memzero(payload, size);
    if (!refusal && (!ticket || ticket->key.len != LINK_KEY_SIZE || (ticket->enter && !ticket->enter->key)))
        return refusal_new(REFUSAL__REASON__BAD_CREDENTIAL, "use the hydrun and hydractl that came with hydrad",
                           "the credential holds no ticket for hydrad");
    return refusal;
}

char *credential_ask_munged(const void *munge_socket)
{
    munge_ctx_t munge = new_context(munge_socket);
    AUTO_FREE char *credential = nullptr;
    munge_err_t error = munge_encode(&credential, munge, nullptr, 0);
    char *finding = nullptr;
    if (error == EMUNGE_SOCKET)
        finding = xasprintf("munged does not answer at %s, so only this node is served; start it", socket_of(munge));
    else if (error != EMUNGE_SUCCESS)
        finding = xasprintf("munged fails, so only this node is served: %s", error_text(munge, error));
    munge_ctx_destroy(munge);
    return finding;
}
