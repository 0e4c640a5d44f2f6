/* What the name service says of a user, and each user's last answer, for when it stalls. */
#pragma once

#include "settings.h"

#define ACCOUNT_MAX_AGE (3600 * SECOND)

struct account {
    uid_t uid;
    uint64_t asked_us;
    int error;  /* why there is no answer; ENOENT if the sources that answered lack the user */
    char *name; /* NULL if there is no such user */
    gid_t gid, *groups;
    size_t group_count;
    bool checked_groups; /* against allow_groups, which the owner of a job has no need of */
    char *allowed_by;    /* the entry that the user is in */
    gid_t allowed_gid;
    uint64_t allowed_us;
    char *unknown_group;
};

/* Blocks. `allow_groups` is an argz vector, and may be empty. */
struct account *account_look_up(uid_t uid, const char *allow_groups, size_t size);
bool account_has_group(const struct account *account, gid_t gid);

/* The rest is for the loop's thread. This takes the account, which replaces any that was asked for before it. */
void account_remember(struct account *account);
/* NULL unless the user existed, less than `max_age_us` ago. It lives until the next account_remember(). */
const struct account *account_recall(uid_t uid, uint64_t max_age_us);
/* Whether a remembered user was lately in a group that is still allowed. */
bool account_is_allowed(const struct account *account, const struct settings *settings);
