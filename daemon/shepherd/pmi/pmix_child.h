/* hydrad-pmix, as its shepherd sees it. It is started with the group's namespace and the node's name as arguments. */
#pragma once

#include "link.h"

/* Its descriptors: the link, and a socket on which each packet carries one client's connection. */
#define PMIX_LINK_FD 3
#define PMIX_CLIENTS_FD 4

struct pmix;

/* `environment` is the ranks'. Returns -errno. */
int pmix_start(struct loop *loop, const Launch *launch, char *const *environment,
               void (*event)(void *context, PmixEvent *event), void *context, struct pmix **pmix);
/* 0 if `pmix` is NULL or its process has been reaped. */
pid_t pmix_pid(const struct pmix *pmix);
/* Takes the connection, and keeps it open if there is no server: Open MPI 5 would take a close as leave to run alone.
 */
void pmix_pass_client(struct pmix *pmix, int fd);
void pmix_answer(struct pmix *pmix, const Answer *answer);
/* It removes its clients' files and exits, or is killed after a while. */
void pmix_dismiss(struct pmix *pmix);
/* Returns whether it had been dismissed. */
bool pmix_reaped(struct pmix *pmix);
