#include "program.h"

#include "executable.h"
#include "failure.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* What execvp() searches when PATH is unset. */
#define DEFAULT_PATH "/bin:/usr/bin"
/* The kernel follows no longer chain of scripts. */
#define MAX_INTERPRETERS 5

#define CHECK_PATH "check the path, and that every node has the file"
#define CHECK_INTERPRETER "correct its #! line, or install the interpreter on every node"

static int open_directory(const char *directory)
{
    return open(*directory ? directory : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

/* 0, or the error that execve() would give before it read the file. */
static int check_file(int directory_fd, const char *path)
{
    struct stat status;
    if (fstatat(directory_fd, path, &status, 0) < 0)
        return errno;
    if (!S_ISREG(status.st_mode))
        return EACCES;
    return faccessat(directory_fd, path, X_OK, 0) < 0 ? errno : 0;
}

static LaunchFailure *explain_missing(int directory_fd, const char *path, int error)
{
    char target[PATH_MAX] = "";
    if (error == EACCES)
        return launch_failure_new(REASON(NOT_EXECUTABLE), "check the permissions of the directories above it",
                                  "%s is in a directory that you may not enter", path);
    if (error != ENOENT)
        return launch_failure_new(REASON(NOT_FOUND), CHECK_PATH, "%s cannot be reached: %s", path, strerror(error));
    if (readlinkat(directory_fd, path, target, sizeof target - 1) > 0)
        return launch_failure_new(REASON(NOT_FOUND), CHECK_PATH, "%s is a link to %s, which does not exist", path,
                                  target);
    return launch_failure_new(REASON(NOT_FOUND), CHECK_PATH, "%s does not exist", path);
}

/* NULL if the file is there and may be executed. */
static LaunchFailure *explain_file(int directory_fd, const char *path)
{
    if (check_file(directory_fd, path) == 0)
        return nullptr;
    struct stat status;
    struct statvfs mount;
    AUTO_CLOSE int fd = openat(directory_fd, path, O_PATH | O_CLOEXEC);
    if (fstatat(directory_fd, path, &status, 0) < 0)
        return explain_missing(directory_fd, path, errno);
    if (!S_ISREG(status.st_mode))
        return launch_failure_new(REASON(NOT_EXECUTABLE), "name the program's file", "%s is %s", path,
                                  S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    if (fstatvfs(fd, &mount) == 0 && (mount.f_flag & ST_NOEXEC))
        return launch_failure_new(REASON(NOT_EXECUTABLE), "copy it to a file system that allows programs",
                                  "%s is on a file system that is mounted noexec", path);
    return launch_failure_new(REASON(NOT_EXECUTABLE), "give it execute permission with chmod +x",
                              "%s is not executable (mode %04o)", path, status.st_mode & ALLPERMS);
}

/* The first program called `name` in a list like PATH's. `near_miss` keeps the first file that could not be run. */
static char *search(int directory_fd, const char *list, const char *name, char **near_miss)
{
    for (const char *entry = list, *end;; entry = end + 1) {
        end = strchrnul(entry, ':');
        char *path = end == entry ? xasprintf("./%s", name) : xasprintf("%.*s/%s", (int)(end - entry), entry, name);
        int error = check_file(directory_fd, path);
        if (!error)
            return path;
        if (error == EACCES && !*near_miss && faccessat(directory_fd, path, F_OK, 0) == 0)
            *near_miss = path;
        else
            free(path);
        if (!*end)
            return nullptr;
    }
}

static const char *path_variable(char *const *environment)
{
    for (; *environment; environment++)
        if (strncmp(*environment, "PATH=", strlen("PATH=")) == 0)
            return *environment + strlen("PATH=");
    return DEFAULT_PATH;
}

static LaunchFailure *explain_carriage_return(const char *path)
{
    return launch_failure_new(REASON(BAD_INTERPRETER), "convert its Windows line endings with dos2unix",
                              "the #! line of %s ends in a carriage return", path);
}

/* Faults of a #! line that the kernel lets pass, and that env or a shell is then certain to fail on. */
static LaunchFailure *check_script(int directory_fd, const char *path, const char *search_list)
{
    struct executable script;
    executable_read(directory_fd, path, &script);
    if (script.kind != EXECUTABLE_SCRIPT)
        return nullptr;
    bool through_env = ends_with(script.interpreter, "/env") && *script.argument && *script.argument != '-';
    if (ends_with(script.argument, "\r") && (through_env || ends_with(script.interpreter, "sh")))
        return explain_carriage_return(path);
    if (!through_env || strpbrk(script.argument, "=/"))
        return nullptr;

    AUTO_FREE char *near_miss = nullptr;
    AUTO_FREE char *found = search(directory_fd, search_list, script.argument, &near_miss);
    if (found)
        return nullptr;
    return launch_failure_new(REASON(BAD_INTERPRETER),
                              strpbrk(script.argument, " \t") ? "write env -S to give an interpreter arguments"
                                                              : "load its module, or correct PATH or the #! line",
                              "%s needs the interpreter \"%s\", which is not in PATH", path, script.argument);
}

static LaunchFailure *explain_directory(const char *directory, int error)
{
    if (error == EMFILE || error == ENFILE || error == ENOMEM)
        return program_explain_step("open the working directory", error);
    const char *remedy = "choose one that every node has, with -wdir";
    if (error == ENOENT)
        return launch_failure_new(REASON(NO_DIRECTORY), remedy, "the working directory %s does not exist", directory);
    return launch_failure_new(REASON(NO_DIRECTORY), remedy, "the working directory %s cannot be entered: %s", directory,
                              strerror(error));
}

static LaunchFailure *locate(int directory_fd, const char *name, const char *list, char **path)
{
    if (!*name)
        return launch_failure_new(REASON(NOT_FOUND), "check for an unset variable in the command",
                                  "the program's name is empty");
    LaunchFailure *failure = nullptr;
    AUTO_FREE char *near_miss = nullptr;
    if (strchr(name, '/')) {
        if (!(failure = explain_file(directory_fd, name)))
            *path = xstrdup(name);
    } else if (!(*path = search(directory_fd, list, name, &near_miss))) {
        failure = near_miss ? explain_file(directory_fd, near_miss) : nullptr;
        failure = failure
                      ?: launch_failure_new(REASON(NOT_FOUND), "check the name and PATH, or give the program's path",
                                            "%s was not found in PATH or in the working directory", name);
    }
    if (failure && ends_with(name, "\r")) {
        free(failure->remedy);
        failure->remedy = xstrdup("the name ends in a carriage return: convert the job script with dos2unix");
    }
    return failure;
}

LaunchFailure *program_find(const App *app, char *const *environment, char **path)
{
    *path = nullptr;
    AUTO_CLOSE int directory_fd = open_directory(app->directory);
    if (directory_fd < 0 || faccessat(directory_fd, ".", X_OK, 0) < 0)
        return explain_directory(app->directory, errno);

    const char *name = app->arguments.len ? (const char *)app->arguments.data : "";
    const char *user_path = path_variable(environment);
    AUTO_FREE char *list = xasprintf("%s%s%s:.", app->search_path, *app->search_path ? ":" : "", user_path);
    LaunchFailure *failure = locate(directory_fd, name, list, path);
    if (*path && (failure = check_script(directory_fd, *path, user_path))) {
        free(*path);
        *path = nullptr;
    }
    return failure;
}

bool program_is_plain_script(const char *directory, const char *path)
{
    AUTO_CLOSE int directory_fd = open_directory(directory);
    struct executable executable;
    executable_read(directory_fd, path, &executable);
    return executable.kind == EXECUTABLE_TEXT;
}

static LaunchFailure *explain_format(const char *path, const struct executable *executable, int error)
{
    switch (executable->kind) {
    case EXECUTABLE_EMPTY:
        return launch_failure_new(REASON(BAD_FORMAT), "build or copy it again", "%s is an empty file", path);
    case EXECUTABLE_MARKED_SCRIPT:
        return launch_failure_new(REASON(BAD_INTERPRETER), "save it as UTF-8 without the mark, or run dos2unix on it",
                                  "%s starts with a byte-order mark, where #! must be", path);
    case EXECUTABLE_FOREIGN_ELF:
        return launch_failure_new(REASON(BAD_FORMAT), "build it for the nodes that it is to run on",
                                  "%s was built for %s, and this node cannot run it", path, executable->machine);
    case EXECUTABLE_OBJECT:
        return launch_failure_new(REASON(BAD_FORMAT), "link it into a program: compile without -c",
                                  "%s is an object or core file, not a program", path);
    case EXECUTABLE_TEXT:
    case EXECUTABLE_DATA:
        return launch_failure_new(REASON(BAD_FORMAT), "check it with file(1)", "%s is not a Linux program", path);
    case EXECUTABLE_ELF:
        if (error == ENOEXEC || error == EIO)
            return launch_failure_new(REASON(BAD_FORMAT), "build or copy it again", "%s is cut short or damaged", path);
        return nullptr;
    default:
        return nullptr;
    }
}

/* Follows a script to its interpreter, which may be a script too, up to the first file that is at fault. */
static LaunchFailure *explain_content(int directory_fd, const char *path, int error, int depth)
{
    struct executable file;
    executable_read(directory_fd, path, &file);
    if (file.kind == EXECUTABLE_ELF && *file.interpreter && check_file(directory_fd, file.interpreter) != 0)
        return launch_failure_new(REASON(BAD_INTERPRETER), "rebuild it on this system, or run it in its container",
                                  "%s needs the loader %s, which is missing", path, file.interpreter);
    if (file.kind != EXECUTABLE_SCRIPT)
        return explain_format(path, &file, error);

    if (ends_with(file.interpreter, "\r"))
        return explain_carriage_return(path);
    if (!*file.interpreter)
        return launch_failure_new(REASON(BAD_INTERPRETER), CHECK_INTERPRETER, "the #! line of %s is empty", path);
    if (depth == MAX_INTERPRETERS)
        return launch_failure_new(REASON(BAD_INTERPRETER), CHECK_INTERPRETER, "%s has too long a chain of #! lines",
                                  path);
    AUTO_MESSAGE LaunchFailure *inner = explain_file(directory_fd, file.interpreter)
                                            ?: explain_content(directory_fd, file.interpreter, error, depth + 1);
    if (!inner || inner->reason == REASON(BAD_INTERPRETER))
        return message_copy(inner);
    return launch_failure_new(REASON(BAD_INTERPRETER), CHECK_INTERPRETER, "%s has a bad interpreter: %s", path,
                              inner->message);
}

LaunchFailure *program_explain_exec(const App *app, const char *path, int error)
{
    if (error == E2BIG || error == ENOMEM || error == EAGAIN || error == EMFILE || error == ENFILE) {
        AUTO_FREE char *step = xasprintf("start %s", path);
        return program_explain_step(step, error);
    }
    if (error == ETXTBSY)
        return launch_failure_new(REASON(NOT_EXECUTABLE), "wait until it has been built or copied",
                                  "%s is still open for writing", path);

    AUTO_CLOSE int directory_fd = open_directory(app->directory);
    if (directory_fd < 0)
        return explain_directory(app->directory, errno);
    LaunchFailure *failure = explain_file(directory_fd, path) ?: explain_content(directory_fd, path, error, 0);
    return failure
               ?: launch_failure_new(error == ENOEXEC || error == ELIBBAD ? REASON(BAD_FORMAT) : REASON(NOT_EXECUTABLE),
                                     "try it on that node without hydrun", "%s cannot be executed: %s", path,
                                     strerror(error));
}
