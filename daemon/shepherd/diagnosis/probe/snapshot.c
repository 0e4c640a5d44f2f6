/* A process that is blocked in a system call is read as it lies: a stop could cut its write() short. */
#include "snapshot.h"

#include "process.h"
#include "stack.h"
#include "text.h"

#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ATTEMPTS 20
#define MAX_FRAMES_SHOWN 40
#define MAX_NAME 200

/* Ranks run the same code, and looking an address up is most of the work. */
struct site {
    char *file;
    uintptr_t offset;
    char *function; /* "" if it has no name */
    char *source;   /* "solve.c:88", or NULL */
};

static int compare_sites(const void *a, const void *b)
{
    const struct site *left = a, *right = b;
    return (left->offset > right->offset) - (left->offset < right->offset) ?: strcmp(left->file, right->file);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The name by which programs call it: write for __libc_write, MPI_Send for PMPI_Send. */
static char *public_name(const char *name, const char *file)
{
    static const char *const inner_prefixes[] = { "__GI_", "__libc_", "_IO_", "__" };
    for (size_t i = 0; strstr(file, "/libc") && i < COUNT_OF(inner_prefixes); i++)
        if (starts_with(name, inner_prefixes[i]) && !strstr(name, "start"))
            name += strlen(inner_prefixes[i]);
    name += starts_with(name, "PMPI_") || starts_with(name, "pmpi_");
    return xasprintf("%.*s", MAX_NAME, name);
}

static const struct site *site_at(struct unwinder *unwinder, uintptr_t address)
{
    static void *known;
    struct site wanted = { (char *)file_at(unwinder, address), offset_at(unwinder, address), nullptr, nullptr };
    struct site **found = tfind(&wanted, &known, compare_sites);
    if (found)
        return *found;
    struct site *site = xmemdup(&wanted, sizeof wanted);
    int line;
    const char *source = source_at(unwinder, address, &line);
    site->file = xstrdup(wanted.file);
    site->function = public_name(function_at(unwinder, address), site->file);
    site->source = source ? xasprintf("%s:%d", basename(source), line) : nullptr;
    if (!tsearch(site, &known, compare_sites))
        abort();
    return site;
}

/* The call by which the program's own code was left: the outermost into MPI, or else into any other library. */
static size_t telling_frame(const struct site *const *sites, size_t depth, const char *program)
{
    for (size_t i = depth; i--;)
        if (starts_with(sites[i]->function, "MPI_") ||
            (starts_with(sites[i]->function, "mpi_") && strcmp(sites[i]->file, program) != 0))
            return i;
    for (size_t i = 0; i < depth; i++)
        if (sites[i]->source || strcmp(sites[i]->file, program) == 0)
            return i - (i > 0);
    return 0;
}

static const char *file_name(const struct site *site)
{
    return *site->file ? basename(site->file) : "unknown code";
}

static const char *name_of(const struct site *site)
{
    return *site->function ? site->function : file_name(site);
}

static void print_field(char *text)
{
    AUTO_FREE char *safe = printable(text);
    fputs(safe, stdout);
    free(text);
}

static void print_stack(struct unwinder *unwinder, const struct stack *stack, const char *program, const char *note)
{
    const struct site *sites[STACK_DEPTH];
    for (size_t i = 0; i < stack->depth; i++)
        sites[i] = site_at(unwinder, stack->frames[i]);
    size_t call = telling_frame(sites, stack->depth, program), named = call;
    while (named && !*sites[named]->function)
        named--;
    const struct site *caller = call + 1 < stack->depth ? sites[call + 1] : nullptr;
    print_field(xasprintf("%sin %s%s%s", note, name_of(sites[named]), caller ? " from " : "",
                          caller ? caller->source ?: name_of(caller) : ""));
    for (size_t i = 0; i < stack->depth && i < MAX_FRAMES_SHOWN; i++) {
        putchar('\t');
        print_field(xasprintf("%s (%s)", *sites[i]->function ? sites[i]->function : "?",
                              sites[i]->source ?: file_name(sites[i])));
    }
}

/* False if the process has moved on meanwhile. */
static bool try_snapshot(pid_t pid, const char *program, char state)
{
    struct thread_place place = thread_look(pid);
    bool still = place.state == THREAD_BLOCKED || (place.pc && state != 'R' && state != 'S');
    struct unwinder *unwinder = unwinder_new(pid, still ? UNWIND_BLOCKED : UNWIND_HELD);
    if (!unwinder)
        return false;
    struct stack stack = { .depth = 0 };
    if (still) {
        unwind(unwinder, place, &stack);
        if (!stack.depth)
            stack.frames[stack.depth++] = place.pc;
        struct thread_place after = thread_look(pid);
        if (after.sp != place.sp || after.pc != place.pc)
            stack.depth = 0;
    } else if (thread_look(pid).state != THREAD_BLOCKED && thread_hold(pid)) {
        unwind(unwinder, place, &stack);
        thread_let_go(pid);
    }
    if (stack.depth)
        print_stack(unwinder, &stack, program, state == 'T' || state == 't' ? "stopped " : "");
    unwinder_free(unwinder);
    return stack.depth;
}

static const char *snapshot(pid_t pid)
{
    char program[PATH_MAX] = "";
    AUTO_FREE char *link = xasprintf("/proc/%d/exe", pid);
    for (int i = 0; i < ATTEMPTS; i++, usleep(MILLISECOND)) {
        struct process_stat stat;
        if (!pid || process_stat(pid, &stat) < 0 || stat.dying)
            return pid ? "ending" : "not running";
        if (readlink(link, program, sizeof program - 1) < 0 || thread_look(pid).state == THREAD_UNKNOWN)
            return "with a stack that may not be read (see kernel.yama.ptrace_scope)";
        if (try_snapshot(pid, program, stat.state))
            return "";
    }
    return "with a stack that cannot be read, as under a debugger";
}

void print_snapshot(pid_t pid)
{
    puts(snapshot(pid));
    fflush(stdout);
}
