/* pmi-talk LINES: a cheap rank that is always about to write, or to wait for the others. It prints "RANK STAGE LINE"
 * for so many lines at each of three stages: before init, between two barriers, and after finalize. */
#include "pmi-client.h"

#include <err.h>
#include <stdlib.h>

static void talk(const struct pmi_client *client, int stage, long lines)
{
    for (long line = 0; line < lines; line++)
        printf("%d %d %ld\n", client->rank, stage, line);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: pmi-talk LINES");
    long lines = strtol(argv[1], nullptr, 10);
    struct pmi_client client;
    pmi_connect(&client);
    talk(&client, 0, lines);
    pmi_call(&client, "cmd=init pmi_version=1 pmi_subversion=1");
    pmi_expect(&client, "cmd=response_to_init");
    pmi_barrier(&client);
    talk(&client, 1, lines);
    pmi_barrier(&client);
    pmi_call(&client, "cmd=finalize");
    pmi_expect(&client, "cmd=finalize_ack");
    talk(&client, 2, lines);
    return 0;
}
