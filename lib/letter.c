#include "letter.h"

#include "call.h"
#include "digest.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_box(const char *socket_path, bool make)
{
    AUTO_FREE char *path = xasprintf("%s.jobs", socket_path), *copy = xstrdup(socket_path);
    const char *parent = dirname(copy);
    if (make && mkdir(parent, 0755) == 0)
        chmod(parent, 0755); /* whatever a hook's umask, users must reach the socket */
    return open_private_directory(path, make);
}

/* Without the attempt, which the end of a job may not name. */
static char *letter_name(const JobKey *key)
{
    AUTO_FREE char *text = xasprintf("%zu %s %s", strlen(key->id), key->id, key->scheduler);
    return hashed_name(text);
}

static void withdraw(const char *socket_path, const JobKey *key)
{
    AUTO_CLOSE int box = open_box(socket_path, false);
    AUTO_FREE char *name = letter_name(key);
    if (box >= 0)
        unlinkat(box, name, 0);
}

void letter_post(const char *socket_path, const Job *update)
{
    bool over = update->state >= JOB__STATE__ENDING;
    if (over)
        withdraw(socket_path, update->key);
    AUTO_CLOSE int box = update->has_uid && !over ? open_box(socket_path, true) : -1;
    if (box < 0)
        return;
    AUTO_FREE char *name = letter_name(update->key), *draft = xasprintf(".%d", getpid());
    AUTO_CLOSE int fd = openat(box, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    struct buffer packed = {};
    message_pack(update, &packed);
    if (fd < 0 || write_all(fd, packed.data, packed.size) < packed.size || renameat(box, draft, box, name) < 0)
        unlinkat(box, draft, 0);
    buffer_free(&packed);
}

void letter_delivered(const char *socket_path, const Job *update)
{
    if (update->has_uid)
        withdraw(socket_path, update->key);
}

void letters_collect(const char *socket_path, void (*take)(void *context, const Job *update), void *context)
{
    int box = open_box(socket_path, false);
    DIR *directory = box < 0 ? nullptr : fdopendir(box);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct buffer packed = {};
        if (entry->d_name[0] != '.' && read_file(box, entry->d_name, REQUEST_MAX_FRAME, &packed) == 0) {
            unlinkat(box, entry->d_name, 0);
            AUTO_MESSAGE Job *update = job__unpack(nullptr, packed.size, packed.data);
            if (update)
                take(context, update);
        }
        buffer_free(&packed);
    }
    closedir(directory);
}
