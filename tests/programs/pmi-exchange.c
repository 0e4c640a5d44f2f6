/* pmi-exchange COUNT|all: what MPI_Init asks of PMI, without the MPI library. Each rank puts an address, waits at a
 * barrier, and checks the addresses of the next COUNT ranks. Rank 0 prints "exchanged among N". */
#include "pmi-client.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { ADDRESS_LENGTH = 256, WORD_LENGTH = 8 };

static const char *address_of(int rank)
{
    static char address[ADDRESS_LENGTH + 1];
    snprintf(address, sizeof address, "%08X", (unsigned)rank);
    for (int i = WORD_LENGTH; i < ADDRESS_LENGTH; i += WORD_LENGTH)
        memcpy(address + i, address, WORD_LENGTH);
    return address;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: pmi-exchange COUNT|all");
    struct pmi_client client;
    pmi_connect(&client);
    long count = strcmp(argv[1], "all") == 0 ? client.size : strtol(argv[1], nullptr, 10);

    pmi_call(&client, "cmd=init pmi_version=1 pmi_subversion=1");
    pmi_expect(&client, "cmd=response_to_init");
    pmi_call(&client, "cmd=get_maxes");
    pmi_expect(&client, "cmd=maxes");
    pmi_call(&client, "cmd=get_my_kvsname");
    char *name = pmi_field(&client, "kvsname");
    pmi_call(&client, "cmd=put kvsname=%s key=address-%d value=%s", name, client.rank, address_of(client.rank));
    pmi_expect(&client, "cmd=put_result");
    pmi_barrier(&client);

    for (int distance = 1; distance <= count; distance++) {
        int peer = (client.rank + distance) % client.size;
        pmi_call(&client, "cmd=get kvsname=%s key=address-%d", name, peer);
        char *address = pmi_field(&client, "value");
        if (strcmp(address, address_of(peer)) != 0)
            errx(1, "rank %d got the wrong address for rank %d: %s", client.rank, peer, address);
        free(address);
    }
    pmi_barrier(&client);
    pmi_call(&client, "cmd=finalize");
    pmi_expect(&client, "cmd=finalize_ack");
    if (client.rank == 0)
        printf("exchanged among %d\n", client.size);
    free(name);
    return 0;
}
