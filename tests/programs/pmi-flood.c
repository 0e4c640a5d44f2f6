/* pmi-flood COUNT: for each of three barriers, each rank puts COUNT values of 1,000 bytes under the same keys, and then
 * checks some of every rank's. Rank 0 prints "checked N ranks". */
#include "pmi-client.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 3, VALUE_LENGTH = 1000, CHECKED_EVERY = 37 };

static const char *value_of(int round, int rank, long index)
{
    static char value[VALUE_LENGTH + 1];
    memset(value, 'a' + (int)((round + rank + index) % 26), VALUE_LENGTH);
    value[sprintf(value, "%d-%d-%ld", round, rank, index)] = '-';
    return value;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: pmi-flood COUNT");
    long count = strtol(argv[1], nullptr, 10);
    struct pmi_client client;
    pmi_connect(&client);
    pmi_call(&client, "cmd=init pmi_version=1 pmi_subversion=1");
    pmi_call(&client, "cmd=get_my_kvsname");
    char *name = pmi_field(&client, "kvsname");
    for (int round = 0; round < ROUNDS; round++) {
        for (long i = 0; i < count; i++)
            pmi_call(&client, "cmd=put kvsname=%s key=%d-%ld value=%s", name, client.rank, i,
                     value_of(round, client.rank, i));
        pmi_barrier(&client);
        for (long at = client.rank; at < client.size * count; at += CHECKED_EVERY) {
            pmi_call(&client, "cmd=get kvsname=%s key=%ld-%ld", name, at / count, at % count);
            char *value = pmi_field(&client, "value");
            if (strcmp(value, value_of(round, (int)(at / count), at % count)) != 0)
                errx(1, "rank %d got a wrong value in round %d: %.40s", client.rank, round, value);
            free(value);
        }
        pmi_barrier(&client);
    }
    pmi_call(&client, "cmd=finalize");
    if (client.rank == 0)
        printf("checked %d ranks\n", client.size);
    free(name);
    return 0;
}
