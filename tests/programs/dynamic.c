/* dynamic WHAT [ARGUMENT...]: the parts of MPI that need more of a launcher than a start. See the table at the end. */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { USAGE_STATUS = 99, MAX_PARTS = 4 };

static const char *host(void)
{
    static char name[256];
    gethostname(name, sizeof name - 1);
    return name;
}

static int rank_in(MPI_Comm communicator)
{
    int rank;
    MPI_Comm_rank(communicator, &rank);
    return rank;
}

static int size_of(MPI_Comm communicator)
{
    int size;
    MPI_Comm_size(communicator, &size);
    return size;
}

/* -1 if it is not set. */
static int attribute(int key)
{
    int *value, is_set;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &is_set);
    return is_set ? *value : -1;
}

static void sum_ranks(const char *label, MPI_Comm communicator)
{
    int rank = rank_in(communicator), sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, communicator);
    if (rank == 0)
        printf("%s size %d sum %d\n", label, size_of(communicator), sum);
}

static void meet(MPI_Comm *others, int high)
{
    MPI_Comm all;
    MPI_Intercomm_merge(*others, high, &all);
    sum_ranks("merged", all);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(others);
}

static void spawn_once(char *const *words)
{
    char *programs[MAX_PARTS], **arguments[MAX_PARTS];
    int counts[MAX_PARTS], parts = 0;
    MPI_Info infos[MAX_PARTS];
    for (; *words && parts < MAX_PARTS; parts++) {
        counts[parts] = (int)strtol(*words++, nullptr, 10);
        MPI_Info_create(&infos[parts]);
        for (const char *value; *words && (value = strchr(*words, '=')); words++) {
            char *key = strndup(*words, value - *words);
            MPI_Info_set(infos[parts], key, value + 1);
            free(key);
        }
        if (!*words)
            errx(USAGE_STATUS, "no program to spawn");
        programs[parts] = *words++;
        size_t length = 0;
        while (words[length] && strcmp(words[length], "+") != 0)
            length++;
        arguments[parts] = memcpy(calloc(length + 1, sizeof *words), words, length * sizeof *words);
        words += length + (words[length] != nullptr);
    }
    MPI_Comm children;
    int result = MPI_Comm_spawn_multiple(parts, programs, arguments, counts, infos, 0, MPI_COMM_WORLD, &children,
                                         MPI_ERRCODES_IGNORE);
    if (result == MPI_SUCCESS)
        meet(&children, 0);
    else
        puts("the spawn failed");
    while (parts--) {
        MPI_Info_free(&infos[parts]);
        free(arguments[parts]);
    }
}

static void spawn(char **words)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (long times = strtol(getenv("SPAWN_TIMES") ?: "1", nullptr, 10); times--;)
        spawn_once(words);
}

static void describe(char **words)
{
    char directory[4096];
    printf("child %d/%d app %d on %s in %s", rank_in(MPI_COMM_WORLD), size_of(MPI_COMM_WORLD), attribute(MPI_APPNUM),
           host(), basename(getcwd(directory, sizeof directory) ?: ""));
    for (; *words; words++)
        printf(" <%s>", *words);
    putchar('\n');
}

static void last_aborts(char **words)
{
    if (rank_in(MPI_COMM_WORLD) == size_of(MPI_COMM_WORLD) - 1)
        MPI_Abort(MPI_COMM_WORLD, (int)strtol(words[0], nullptr, 10));
}

static void idle(char **)
{
    printf("rank %d pid %d host %s\n", rank_in(MPI_COMM_WORLD), getpid(), host());
    for (;;)
        pause();
}

static void universe(char **)
{
    if (rank_in(MPI_COMM_WORLD) == 0)
        printf("universe %d\n", attribute(MPI_UNIVERSE_SIZE));
}

static void look_up(const char *service)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank_in(MPI_COMM_WORLD) == size_of(MPI_COMM_WORLD) - 1)
        printf("%s: %s\n", service, MPI_Lookup_name(service, MPI_INFO_NULL, port) == MPI_SUCCESS ? port : "not found");
    MPI_Barrier(MPI_COMM_WORLD);
}

static void names(char **words)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (rank_in(MPI_COMM_WORLD) == 0)
        MPI_Publish_name(words[0], MPI_INFO_NULL, "port-1");
    look_up(words[0]);
    look_up(words[1]);
    if (rank_in(MPI_COMM_WORLD) == 0)
        MPI_Unpublish_name(words[0], MPI_INFO_NULL, "port-1");
    look_up(words[0]);
}

static int session(void)
{
#ifdef MPI_SESSION_NULL
    MPI_Session own;
    MPI_Group group;
    MPI_Comm world;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &own);
    MPI_Group_from_session_pset(own, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "dynamic", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &world);
    sum_ranks("session", world);
    MPI_Comm_free(&world);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&own);
#else
    errx(USAGE_STATUS, "this MPI library has no sessions");
#endif
}

static const struct {
    const char *name;
    void (*run)(char **words);
} actions[] = {
    { "spawn", spawn },       /* COUNT [KEY=VALUE...] PROGRAM [ARGUMENT...] [+ COUNT ...], $SPAWN_TIMES times */
    { "describe", describe }, /* [ARGUMENT...] */
    { "abort", last_aborts }, /* CODE */
    { "idle", idle },         /* until a signal ends it */
    { "universe", universe }, /* prints MPI_UNIVERSE_SIZE */
    { "names", names },       /* SERVICE OTHER: the first rank publishes SERVICE, and the last looks for both */
};

int main(int argc, char **argv)
{
    static char line[4096];
    setvbuf(stdout, line, _IOLBF, sizeof line);
    if (argc > 1 && strcmp(argv[1], "session") == 0)
        return session();
    for (size_t i = 0; argc > 1 && i < sizeof actions / sizeof *actions; i++) {
        if (strcmp(argv[1], actions[i].name) != 0)
            continue;
        MPI_Comm parent;
        MPI_Init(&argc, &argv);
        MPI_Comm_get_parent(&parent);
        actions[i].run(argv + 2);
        if (parent != MPI_COMM_NULL)
            meet(&parent, 1);
        return MPI_Finalize();
    }
    errx(USAGE_STATUS, "usage: dynamic WHAT [ARGUMENT...]");
}
