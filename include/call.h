/* Reaching a hydrad, and the parts of the handshake that both sides compute. */
#pragma once

#include "link.h"

#define DEFAULT_PORT 6840
#define DEFAULT_SOCKET "/run/hydrad/socket"
#define LISTEN_BACKLOG 4096
#define HANDSHAKE_NONCE_SIZE 32
#define HANDSHAKE_PROOF_SIZE 32
#define HANDSHAKE_MAX_FRAME 4096
/* Only a process with this gid can decode a credential for root, and hydrad takes it on just for that. So whoever holds
 * the port in hydrad's absence gets nothing that root's other services accept. systemd leaves the number unassigned. */
#define CREDENTIAL_GID 65529
#define REQUEST_MAX_FRAME (1 << 20)
#define REPLY_MAX_FRAME (16 << 20)
/* How long an offer of a place in a job waits for a launch. */
#define OFFER_LIFETIME (30 * SECOND)

/* How many of a run's nodes ask the scheduler about its job. The first may be a login node, which knows no job. */
#define ASKING_NODES 2

#define CHECK_THE_NODE "check that the node is up and that no firewall blocks the port"
#define CHECK_THE_NAME_SERVICE "have its administrator check the name service"
#define SEE_THE_JOURNAL "try again, then see `journalctl -u hydrad` there"
#define RAISE_THE_LIMITS "raise the limits on processes and open files (ulimit -u, -n)"

/* A request built in place: REQUEST(INQUEST, inquest, &inquest). */
#define REQUEST(CASE, field, value)                                                                                    \
    (&(Request){ PROTOBUF_C_MESSAGE_INIT(&request__descriptor), .body_case = REQUEST__BODY_##CASE, .field = (value) })

void handshake_proof(const uint8_t key[LINK_KEY_SIZE], const uint8_t nonce[HANDSHAKE_NONCE_SIZE],
                     uint8_t proof[HANDSHAKE_PROOF_SIZE]);
/* The numeric address of the daemon's end of a connection, the same from either side. The caller frees it. */
char *handshake_address(int fd, bool is_daemon);
/* Whether munged is to be asked again after EMUNGE_SOCKET with this text. Once it has stalled, that holds through its
 * restart too. This may sleep. */
bool munged_is_stalled(const char *error_text, bool has_stalled);

/* On every address. Port 0 becomes a free one. Returns a non-blocking socket or -errno. */
int listen_on_port(uint16_t *port);

/* HYDRAD_SOCKET, or the default. */
const char *daemon_socket(void);
/* Returns a non-blocking socket or -errno. */
int daemon_connect(const char *socket_path);
/* From HYDRAD_PORT and HYDRAD_MUNGE_SOCKET. False if the port is not one. */
bool network_from_environment(Network *network);

/* Connects to another node's hydrad and shakes hands. `done` runs once, from the loop, with an encrypted link that it
 * must redirect or free, or with a refusal. The dial is then gone. It has no deadline of its own. */
struct dial;
typedef void dial_done(void *context, struct link *link, const char *boot_id, const Refusal *refusal);
struct dial *dial_start(struct loop *loop, const Network *network, const char *host, const Enter *enter,
                        dial_done *done, void *context);
/* What it is waiting for, such as "munged on node2". The caller frees it. */
char *dial_awaited(const struct dial *dial);
/* Why it is not done after `waited`: UNREACHABLE only if the node has not answered at all. */
Refusal *dial_explain_timeout(const struct dial *dial, const char *waited);
void dial_cancel(struct dial *dial);

/* One request to the hydrad on `host`, or on this node if that is NULL. `done` runs once, from the loop; any failure
 * comes as a reply with a refusal, UNREACHABLE only if the node never answered. The call is then gone. */
struct call;
typedef void call_done(void *context, const Reply *reply);
struct call *call_start(struct loop *loop, const Network *network, const char *host, const Request *request,
                        uint64_t timeout_us, call_done *done, void *context);
void call_cancel(struct call *call);
