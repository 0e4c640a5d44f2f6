/* pmix-fence all|pair|late: rank 0 fences with a timeout, while rank 1 stays away until that is over. Then they meet.
 * `pair` names the two ranks, and so is not the whole group's fence if there is a third. With `late`, rank 0 comes back
 * only when rank 1 has passed the whole group's. */
#include <err.h>
#include <fcntl.h>
#include <pmix.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static pmix_proc_t self;

static void fence(bool pair, int seconds)
{
    pmix_proc_t members[] = { self, self };
    members[0].rank = 0;
    members[1].rank = 1;
    pmix_info_t timeout = {};
    PMIx_Info_load(&timeout, PMIX_TIMEOUT, &seconds, PMIX_INT);
    pmix_status_t status =
        PMIx_Fence(pair ? members : nullptr, pair ? 2 : 0, seconds ? &timeout : nullptr, seconds > 0);
    printf("%u %s\n", self.rank, status == PMIX_ERR_TIMEOUT ? "timed out" : PMIx_Error_string(status));
}

static void await(const char *file)
{
    while (access(file, F_OK) < 0)
        usleep(20000);
}

int main(int argc, char **argv)
{
    if (argc != 2 || PMIx_Init(&self, nullptr, 0) != PMIX_SUCCESS)
        errx(2, "usage: hydrun pmix-fence all|pair|late");
    bool pair = strcmp(argv[1], "pair") == 0;
    if (self.rank == 0) {
        fence(pair, 1);
        close(creat("timed-out", 0600));
    }
    await(self.rank == 0 && strcmp(argv[1], "late") == 0 ? "passed" : "timed-out");
    if (self.rank < 2)
        fence(pair, 600);
    close(creat("passed", 0600));
    fence(false, 0);
    return PMIx_Finalize(nullptr, 0) != PMIX_SUCCESS;
}
