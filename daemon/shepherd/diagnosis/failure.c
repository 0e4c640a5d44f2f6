/* Launch failures that are read from an error number or from the dynamic loader's words. */
#include "failure.h"

#include "program.h"
#include "text.h"

#include <errno.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

LaunchFailure *launch_failure_new(LaunchFailure__Reason reason, const char *remedy, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    LaunchFailure *failure = message_new(&launch_failure__descriptor);
    failure->reason = reason;
    failure->message = printable(message);
    failure->remedy = xstrdup(remedy);
    return failure;
}

static const char *remedy_for(int error)
{
    switch (error) {
    case EMFILE:
        return "raise the hard limit on open files (ulimit -Hn), or run fewer ranks per node";
    case EAGAIN:
        return "raise the limit on processes (ulimit -u, or the job's pids.max), or run fewer ranks per node";
    case ENOMEM:
        return "ask for more memory, or run fewer ranks per node";
    case E2BIG:
        return "shorten the arguments or the environment, or raise the stack limit (ulimit -s)";
    default:
        return "try again; if it persists, tell the node's administrator";
    }
}

LaunchFailure *program_explain_step(const char *step, int error)
{
    return launch_failure_new(REASON(RESOURCES), remedy_for(error), "cannot %s: %s", step, strerror(error));
}

#define INSTALL_LIBRARY "load its module or add its directory to LD_LIBRARY_PATH, and check that every node has it"
#define MATCH_LIBRARY "run with the libraries that it was built with (check LD_LIBRARY_PATH), or rebuild it"

/* glibc's loader, whose messages are never translated. A pattern's first group is the program. */
static const struct complaint {
    int exit_code;
    const char *pattern;
    LaunchFailure__Reason reason;
    const char *verb, *link, *remedy; /* the message is: group 1, verb, group 2, link, group 3 */
} complaints[] = {
    { 127, "^(.+): error while loading shared libraries: (.+): cannot open shared object file: No such file.*()$",
      REASON(MISSING_LIBRARY), " needs the library ", ", which was not found", INSTALL_LIBRARY },
    { 127, "^(.+): error while loading shared libraries: ([^:]+): (.+)$", REASON(MISSING_LIBRARY),
      " cannot load the library ", ": ", "check that file with ldd, and LD_LIBRARY_PATH" },
    { 127, "^(.+): (symbol lookup|relocation) error: (.+)$", REASON(MISSING_LIBRARY), " failed at ", " in ",
      MATCH_LIBRARY },
    { 1, "^(.+): (.+): (version `.+') not found \\(required by .+\\)$", REASON(MISSING_LIBRARY), " needs a newer ",
      ": it lacks ", MATCH_LIBRARY },
    { 127, "^(.+): CPU ISA level is lower than required()()$", REASON(BAD_FORMAT), " was built for a newer processor",
      "", "rebuild it for the oldest processor that it runs on" },
};

static LaunchFailure *match_complaint(const struct complaint *complaint, const char *line)
{
    regex_t pattern;
    regmatch_t groups[4];
    if (regcomp(&pattern, complaint->pattern, REG_EXTENDED) != 0)
        return nullptr;
    bool matched = regexec(&pattern, line, COUNT_OF(groups), groups, 0) == 0;
    regfree(&pattern);
    if (!matched)
        return nullptr;
#define GROUP(n) (int)(groups[n].rm_eo - groups[n].rm_so), line + groups[n].rm_so
    return launch_failure_new(complaint->reason, complaint->remedy, "%.*s%s%.*s%s%.*s", GROUP(1), complaint->verb,
                              GROUP(2), complaint->link, GROUP(3));
}

LaunchFailure *program_explain_loader(int wait_status, const uint8_t *stderr_tail, size_t size)
{
    while (size && (stderr_tail[size - 1] == '\n' || stderr_tail[size - 1] == '\r'))
        size--;
    if (!size || !WIFEXITED(wait_status))
        return nullptr;
    const uint8_t *newline = memrchr(stderr_tail, '\n', size);
    const uint8_t *start = newline ? newline + 1 : stderr_tail;
    AUTO_FREE char *line = printable_bytes(start, stderr_tail + size - start);
    /* Python quotes dlopen() in the same words, but that program did start. */
    if (strstr(line, "Error: "))
        return nullptr;

    LaunchFailure *failure = nullptr;
    for (size_t i = 0; i < COUNT_OF(complaints) && !failure; i++)
        if (complaints[i].exit_code == WEXITSTATUS(wait_status))
            failure = match_complaint(&complaints[i], line);
    return failure;
}
