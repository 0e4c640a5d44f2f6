#include "accounts.h"

#include "text.h"

#include <argz.h>
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LOOKUP_SIZE (16 << 20)
#define MAX_REMEMBERED 4096

static struct account *remembered[MAX_REMEMBERED];
static size_t remembered_count;

bool account_has_group(const struct account *account, gid_t gid)
{
    for (size_t i = 0; i < account->group_count; i++)
        if (account->groups[i] == gid)
            return true;
    return false;
}

/* Leaves errno at 0 if there is no such group. */
static bool find_group(const char *name, gid_t *gid)
{
    uint64_t number;
    if (parse_number(name, 0, UINT32_MAX - 1, &number)) {
        *gid = (gid_t)number;
        return true;
    }
    struct group group, *found = nullptr;
    for (size_t size = 4096; size <= MAX_LOOKUP_SIZE; size *= 8) {
        AUTO_FREE char *room = xrealloc(nullptr, size, 1);
        if ((errno = getgrnam_r(name, &group, room, size, &found)) != ERANGE)
            break;
    }
    if (found)
        *gid = group.gr_gid;
    return found;
}

static void find_allowed_group(struct account *account, const char *allow_groups, size_t size)
{
    for (const char *name = nullptr; !account->error && (name = argz_next(allow_groups, size, name));) {
        if (!find_group(name, &account->allowed_gid)) {
            account->error = is_shortage(errno) ? errno : 0;
            account->unknown_group = account->unknown_group ?: xstrdup(name);
        } else if (account_has_group(account, account->allowed_gid)) {
            account->allowed_by = xstrdup(name);
            account->allowed_us = account->asked_us;
            return;
        }
    }
}

static void list_groups(struct account *account)
{
    /* On failure the count becomes the one needed. */
    int count = 64;
    errno = 0;
    do
        account->groups = xrealloc(account->groups, count, sizeof *account->groups);
    while (getgrouplist(account->name, account->gid, account->groups, &count) < 0);
    account->group_count = count;
    /* It reports no failure, but gives the groups that it could read. */
    if (errno == EMFILE || errno == ENFILE)
        account->error = errno;
}

struct account *account_look_up(uid_t uid, const char *allow_groups, size_t size)
{
    struct account *account = xcalloc(1, sizeof *account);
    account->uid = uid;
    account->asked_us = monotonic_us();
    char room[16384];
    struct passwd user, *found;
    int error = getpwuid_r(uid, &user, room, sizeof room, &found);
    if (!found) {
        account->error = error;
        return account;
    }
    account->name = xstrdup(user.pw_name);
    account->gid = user.pw_gid;
    list_groups(account);
    find_allowed_group(account, allow_groups, size);
    account->checked_groups = size > 0;
    return account;
}

static void account_free(struct account *account)
{
    if (!account)
        return;
    free(account->name);
    free(account->groups);
    free(account->allowed_by);
    free(account->unknown_group);
    free(account);
}

static struct account **find_remembered(uid_t uid)
{
    for (size_t i = 0; i < remembered_count; i++)
        if (remembered[i]->uid == uid)
            return &remembered[i];
    return nullptr;
}

static struct account **free_or_oldest_place(void)
{
    if (remembered_count < MAX_REMEMBERED)
        return &remembered[remembered_count++];
    struct account **oldest = remembered;
    for (size_t i = 1; i < remembered_count; i++)
        if (remembered[i]->asked_us < (*oldest)->asked_us)
            oldest = &remembered[i];
    return oldest;
}

void account_remember(struct account *account)
{
    struct account **place = find_remembered(account->uid), *old = place ? *place : nullptr;
    if (account->error || (old && old->asked_us > account->asked_us)) {
        account_free(account);
        return;
    }
    if (old && !account->checked_groups && account_has_group(account, old->allowed_gid)) {
        SWAP(account->allowed_by, old->allowed_by);
        account->allowed_gid = old->allowed_gid;
        account->allowed_us = old->allowed_us;
    }
    place = place ?: free_or_oldest_place();
    account_free(*place);
    *place = account;
}

const struct account *account_recall(uid_t uid, uint64_t max_age_us)
{
    struct account **place = find_remembered(uid);
    return place && (*place)->name && monotonic_us() - (*place)->asked_us < max_age_us ? *place : nullptr;
}

bool account_is_allowed(const struct account *account, const struct settings *settings)
{
    if (!account->allowed_by || monotonic_us() - account->allowed_us >= ACCOUNT_MAX_AGE)
        return false;
    for (size_t i = 0; i < settings->allow_group_count; i++)
        if (strcmp(settings->allow_groups[i], account->allowed_by) == 0)
            return true;
    return false;
}
