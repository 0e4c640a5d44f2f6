/* floor N PROGRAM [ARGUMENT...]: the benchmark's yardstick, the least work that starts N copies of a program and waits
 * for them. They all run here and share our descriptors; there is no PMI. */
#include <err.h>
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: floor N PROGRAM [ARGUMENT...]");
    for (long left = strtol(argv[1], nullptr, 10); left > 0; left--) {
        errno = posix_spawnp(nullptr, argv[2], nullptr, nullptr, argv + 2, environ);
        if (errno != 0)
            err(127, "%s", argv[2]);
    }

    int status, any_failed = 0;
    while (wait(&status) > 0)
        any_failed |= status != 0;
    return any_failed;
}
