/* Each rank says where it runs, and rank 0 prints the sum of the ranks.
 * Given a rank's number, that rank follows a null pointer first, to show how hydrun explains a crash. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int *volatile nowhere;

int main(int argc, char **argv)
{
    int rank, size, sum, length;
    char host[MPI_MAX_PROCESSOR_NAME];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(host, &length);
    printf("Hello from rank %d of %d on %s\n", rank, size, host);
    fflush(stdout);

    if (argc > 1 && strtol(argv[1], nullptr, 10) == rank)
        *nowhere = 1;

    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("The ranks add up to %d\n", sum);
    return MPI_Finalize();
}
