/* node-shell [-OPTION...] NODE WORD...: stands in for ssh within the test cluster, at the cost of one exec and one sh.
 * It shows the benchmark's peers at their best. */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

constexpr int SSH_FAILURE = 255;

static void enter(const char *cluster, const char *node)
{
    static const char *const namespaces[] = { "net", "uts", "ipc", "mnt" };
    char directory[PATH_MAX], path[PATH_MAX];
    if (!getcwd(directory, sizeof directory))
        err(SSH_FAILURE, "getcwd");

    for (size_t i = 0; i < sizeof namespaces / sizeof *namespaces; i++) {
        snprintf(path, sizeof path, "%s/%s/ns/%s", cluster, node, namespaces[i]);
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || setns(fd, 0) < 0)
            err(SSH_FAILURE, "%s", path);
    }
    if (chdir(directory) < 0)
        err(SSH_FAILURE, "%s", directory);
}

static char *join(char **words)
{
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    for (; *words; words++)
        fprintf(stream, "%s ", *words);
    fclose(stream);
    return text;
}

int main(int argc, char **argv)
{
    const char *cluster = getenv("HYDRAD_CLUSTER");
    int node = 1;
    while (node < argc && argv[node][0] == '-')
        node++;
    if (!cluster || node + 1 >= argc)
        errx(SSH_FAILURE, "usage, within `cluster exec`: node-shell NODE WORD...");

    enter(cluster, argv[node]);
    execl("/bin/sh", "sh", "-c", join(argv + node + 1), (char *)nullptr);
    err(SSH_FAILURE, "/bin/sh");
}
