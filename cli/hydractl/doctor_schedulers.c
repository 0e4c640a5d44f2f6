/* The scheduler's settings, as the files on this machine have them. */
#include "doctor.h"

#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_FILE_SIZE (64 << 20)
#define MAX_INCLUDE_DEPTH 8

static char *beside(const char *file, const char *path)
{
    AUTO_FREE char *copy = xstrdup(file);
    return path[0] == '/' ? xstrdup(path) : xasprintf("%s/%s", dirname(copy), path);
}

/* The pattern's first group, or NULL. */
static char *match(const char *line, const char *pattern)
{
    regex_t regex;
    regmatch_t parts[2];
    if (regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE) != 0)
        abort();
    bool matches = regexec(&regex, line, COUNT_OF(parts), parts, 0) == 0;
    regfree(&regex);
    return matches ? xasprintf("%.*s", (int)(parts[1].rm_eo - parts[1].rm_so), line + parts[1].rm_so) : nullptr;
}

/* The first group of the last line that matches, in a file of Slurm's or in those that it includes. */
static char *find_setting(const char *path, const char *pattern, int depth) // NOLINT(misc-no-recursion)
{
    struct buffer text = {};
    char *found = nullptr;
    char *rest = read_file(AT_FDCWD, path, MAX_FILE_SIZE, &text) == 0 ? (char *)text.data : nullptr;
    for (char *line; (line = strsep(&rest, "\n"));) {
        line[strcspn(line, "#")] = '\0';
        char *value = match(line, pattern);
        AUTO_FREE char *included = depth < MAX_INCLUDE_DEPTH ? match(line, "^\\s*include\\s+(\\S+)") : nullptr;
        AUTO_FREE char *wildcard = included ? beside(path, included) : nullptr;
        glob_t files = {};
        if (wildcard && glob(wildcard, 0, nullptr, &files) == 0)
            for (size_t i = 0; i < files.gl_pathc && !value; i++)
                value = find_setting(files.gl_pathv[i], pattern, depth + 1);
        globfree(&files);
        if (value)
            SWAP(found, value);
        free(value);
    }
    buffer_free(&text);
    return found;
}

static void check_slurm(struct fold *findings, const char *conf)
{
    AUTO_FREE char *named = find_setting(conf, "^\\s*PlugStackConfig\\s*=\\s*(\\S+)", 0);
    AUTO_FREE char *stack = beside(conf, named ?: "plugstack.conf");
    AUTO_FREE char *plugin = find_setting(stack, "^\\s*[a-z]+\\s+(\\S*hydrad\\.so)", 0);
    /* Slurm turns Contain on for X11 too. */
    AUTO_FREE char *contains = find_setting(conf, "^\\s*PrologFlags\\s*=\\s*\\S*(Contain|X11)", 0);
    AUTO_FREE char *unnamed = xasprintf("%s does not name hydrad's plugin, so jobs admit nobody", stack);
    AUTO_FREE char *missing = xasprintf("%s names %s, which cannot be read", stack, plugin ?: "");
    bool readable = plugin && (plugin[0] != '/' || access(plugin, R_OK) == 0);
    if (!plugin)
        note_finding(findings, own_host(), "scheduler", PROBLEM, unnamed,
                     "add 'optional /PATH/TO/hydrad.so' to it on every node, and restart slurmd");
    else if (!readable)
        note_finding(findings, own_host(), "scheduler", PROBLEM, missing, "install the plugin, or correct the path");
    if (!contains)
        note_finding(findings, own_host(), "scheduler", PROBLEM,
                     "Slurm's PrologFlags lacks Contain, so a job admits its user only on its first node",
                     "add it in slurm.conf, and restart slurmctld and every slurmd");
    if (readable && contains)
        note_finding(findings, own_host(), "scheduler", FINE, "Slurm has the plugin and PrologFlags=Contain", "");
}

bool check_schedulers(struct fold *findings)
{
    const char *const confs[] = { getenv("SLURM_CONF"), "/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf" };
    for (size_t i = 0; i < COUNT_OF(confs); i++) {
        if (confs[i] && access(confs[i], R_OK) == 0) {
            check_slurm(findings, confs[i]);
            return true;
        }
    }
    return getenv("LSF_ENVDIR") || access(getenv("PBS_CONF_FILE") ?: "/etc/pbs.conf", F_OK) == 0;
}
