/* A PMI-1 client for the tests, which shares no code with the server. Any failure ends the program with status 1. */
#pragma once

#include <stdio.h>

constexpr int PMI_LINE_MAX = 8192;

struct pmi_client {
    int fd;
    FILE *replies;
    int rank;
    int size;
    char reply[PMI_LINE_MAX];
};

/* Uses PMI_FD if it is set, as MPI libraries do, and otherwise PMI_PORT and PMI_ID. */
void pmi_connect(struct pmi_client *client);

/* Sends one line, and returns the reply without its newline. */
[[gnu::format(printf, 2, 3)]] const char *pmi_call(struct pmi_client *client, const char *format, ...);

/* The last reply must begin with this. */
void pmi_expect(const struct pmi_client *client, const char *start);

/* Returns a field of the last reply, which the caller frees. */
char *pmi_field(const struct pmi_client *client, const char *key);

void pmi_barrier(struct pmi_client *client);
