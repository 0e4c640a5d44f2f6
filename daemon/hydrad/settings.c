#include "settings.h"

#include "call.h"
#include "text.h"

#include <errno.h>
#include <fcntl.h>
#include <ini.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#define MAX_FILE_SIZE (1 << 20)
#define SOCKET_PATH_SIZE sizeof((struct sockaddr_un *)nullptr)->sun_path

static bool set_path(char **setting, const char *value, size_t capacity)
{
    free(*setting);
    *setting = xstrdup(value);
    return value[0] == '/' && strlen(value) < capacity;
}

static bool set_allow_groups(struct settings *settings, const char *value)
{
    AUTO_FREE char *names = xstrdup(value);
    char *rest;
    for (char *name = strtok_r(names, ", \t", &rest); name; name = strtok_r(nullptr, ", \t", &rest))
        APPEND(settings->allow_groups, settings->allow_group_count, xstrdup(name));
    return !strpbrk(value, "\"'=:");
}

static bool set_port(struct settings *settings, const char *value)
{
    uint64_t port = 0;
    bool valid = parse_number(value, 1, UINT16_MAX, &port);
    settings->port = (uint16_t)port;
    return valid;
}

static bool set_socket(struct settings *settings, const char *value)
{
    return set_path(&settings->socket, value, SOCKET_PATH_SIZE);
}

static bool set_munge_socket(struct settings *settings, const char *value)
{
    return set_path(&settings->munge_socket, value, SOCKET_PATH_SIZE);
}

static bool set_cgroup_root(struct settings *settings, const char *value)
{
    return set_path(&settings->cgroup_root, value, SIZE_MAX);
}

static bool set_bpf(struct settings *settings, const char *value)
{
    settings->bpf = strcasecmp(value, "yes") == 0;
    return settings->bpf || strcasecmp(value, "no") == 0;
}

static bool set_job_wait(struct settings *settings, const char *value)
{
    return parse_duration(value, &settings->job_wait_us) && settings->job_wait_us <= 300 * SECOND;
}

static bool set_record_max_age(struct settings *settings, const char *value)
{
    return parse_duration(value, &settings->record_max_age_us) && settings->record_max_age_us >= SECOND;
}

static bool set_record_max_size(struct settings *settings, const char *value)
{
    return parse_size(value, &settings->record_max_bytes) && settings->record_max_bytes >= 4096;
}

static const struct key {
    const char *name, *expected;
    bool (*set)(struct settings *settings, const char *value);
} keys[] = {
    { "allow_groups", "group names or numbers, with commas between and no quotes", set_allow_groups },
    { "port", "a number from 1 to 65535", set_port },
    { "socket", "an absolute path of at most 107 bytes, with no quotes", set_socket },
    { "munge_socket", "an absolute path of at most 107 bytes, with no quotes", set_munge_socket },
    { "bpf", "yes or no", set_bpf },
    { "cgroup_root", "an absolute path, with no quotes", set_cgroup_root },
    { "job_wait", "a time of at most 300 s", set_job_wait },
    { "record_max_age", "a time of at least 1 s, such as 30d", set_record_max_age },
    { "record_max_size", "a size of at least 4K, such as 64M", set_record_max_size },
};

struct parse {
    struct settings *settings;
    char *rest; /* of the file */
    unsigned line;
    unsigned set_on_line[COUNT_OF(keys)];
    char *complaint;
};

static char *set_key(struct parse *parse, const char *name, const char *value)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (strcasecmp(name, keys[i].name) != 0)
            continue;
        if (parse->set_on_line[i] && keys[i].set != set_allow_groups)
            return xasprintf("%s was already set on line %u; keep one of the two", name, parse->set_on_line[i]);
        parse->set_on_line[i] = parse->line;
        if (keys[i].set(parse->settings, value))
            return nullptr;
        return xasprintf("%s cannot be '%s'; give %s", name, value, keys[i].expected);
    }
    char *complaint = xasprintf("unknown key '%s'; the keys are", name);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        AUTO_FREE char *start = complaint;
        complaint = xasprintf("%s%s %s", start, i ? "," : "", keys[i].name);
    }
    return complaint;
}

static int on_pair(void *context, const char *, const char *name, const char *value)
{
    struct parse *parse = context;
    parse->complaint = set_key(parse, name, value);
    return !parse->complaint;
}

/* Left to itself, inih would take an indented line as part of the value before, a trailing # comment as part of its
 * line's value, and a long line as two. */
static char *next_line(char *line, int capacity, void *context)
{
    struct parse *parse = context;
    if (!parse->rest || parse->complaint)
        return nullptr;
    char *text = strsep(&parse->rest, "\n");
    parse->line++;
    text += strspn(text, " \t");
    for (char *at = text; (at = strpbrk(at, "#;")); at++)
        if (at == text || at[-1] == ' ' || at[-1] == '\t')
            *at = '\0';
    if (strlen(text) < (size_t)capacity)
        return memcpy(line, text, strlen(text) + 1);
    parse->complaint = xasprintf("the line is over %d bytes long; allow_groups may take several lines", capacity - 1);
    return nullptr;
}

static char *parse_file(struct settings *settings, const char *path, const struct buffer *content)
{
    if (memchr(content->data, '\0', content->size))
        return xasprintf("%s is not plain text (is it UTF-16?); save it as UTF-8", path);
    struct parse parse = { .settings = settings, .rest = (char *)content->data };
    int bad_line = ini_parse_stream(next_line, &parse, on_pair, &parse);
    AUTO_FREE char *complaint = parse.complaint;
    if (bad_line && (!complaint || (unsigned)bad_line < parse.line))
        return xasprintf("%s:%d: this line is not of the form 'key = value'", path, bad_line);
    return complaint ? xasprintf("%s:%u: %s", path, parse.line, complaint) : nullptr;
}

static char *user_directory(const char *variable, const char *below_home)
{
    const char *directory = getenv(variable), *home = getenv("HOME");
    if (directory && directory[0] == '/')
        return xasprintf("%s/hydrad", directory);
    const struct passwd *user = home ? nullptr : getpwuid(geteuid());
    return xasprintf("%s/%s/hydrad", home ?: user ? user->pw_dir : "", below_home);
}

char *settings_load(struct settings *settings, const char *path)
{
    *settings = (struct settings){
        .bpf = true, .job_wait_us = 10 * SECOND, .record_max_age_us = SECOND * 86400 * 30, .record_max_bytes = 64 << 20
    };
    AUTO_FREE char *usual_path = nullptr;
    if (!path) {
        AUTO_FREE char *directory = geteuid() ? user_directory("XDG_CONFIG_HOME", ".config") : xstrdup("/etc/hydrad");
        path = usual_path = xasprintf("%s/hydrad.conf", directory);
    }

    struct buffer content = {};
    char *complaint = nullptr;
    int result = read_file(AT_FDCWD, path, MAX_FILE_SIZE, &content);
    if (result == 0)
        complaint = parse_file(settings, path, &content);
    else if (!usual_path || (result != -ENOENT && !(result == -EACCES && access(path, F_OK) < 0 && geteuid())))
        complaint = xasprintf("cannot read the configuration %s: %s", path, strerror(-result));
    buffer_free(&content);

    const char *munge_socket = getenv("HYDRAD_MUNGE_SOCKET");
    if (!settings->munge_socket && munge_socket && *munge_socket)
        settings->munge_socket = xstrdup(munge_socket);
    return complaint;
}

void settings_free(struct settings *settings)
{
    for (size_t i = 0; i < settings->allow_group_count; i++)
        free(settings->allow_groups[i]);
    free(settings->allow_groups);
    free(settings->socket);
    free(settings->munge_socket);
    free(settings->cgroup_root);
}

static bool differ(const char *a, const char *b)
{
    return strcmp(a ?: "", b ?: "") != 0;
}

size_t settings_fixed_changes(const struct settings *old, const struct settings *new, char *names[MAX_FIXED_KEYS])
{
    const struct {
        char *name;
        bool changed;
    } fixed[MAX_FIXED_KEYS] = {
        { "port", old->port != new->port },
        { "socket", differ(old->socket, new->socket) },
        { "munge_socket", differ(old->munge_socket, new->munge_socket) },
        { "bpf", old->bpf != new->bpf },
        { "cgroup_root", differ(old->cgroup_root, new->cgroup_root) },
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (fixed[i].changed)
            names[count++] = fixed[i].name;
    return count;
}

void settings_swap_reloadable(struct settings *a, struct settings *b)
{
    SWAP(a->allow_groups, b->allow_groups);
    SWAP(a->allow_group_count, b->allow_group_count);
    SWAP(a->job_wait_us, b->job_wait_us);
    SWAP(a->record_max_age_us, b->record_max_age_us);
    SWAP(a->record_max_bytes, b->record_max_bytes);
}

char *default_state_directory(void)
{
    if (geteuid() == 0)
        return xstrdup("/var/lib/hydrad");
    /* A home directory is often shared between nodes. */
    AUTO_FREE char *directory = user_directory("XDG_STATE_HOME", ".local/state");
    return xasprintf("%s/%s", directory, own_host());
}

char *default_socket(const char *state_directory)
{
    if (geteuid() == 0 || strcmp(daemon_socket(), DEFAULT_SOCKET) != 0)
        return xstrdup(daemon_socket());
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (runtime && access(runtime, W_OK) == 0)
        return xasprintf("%s/hydrad/socket", runtime);
    return xasprintf("%s/socket", state_directory);
}
