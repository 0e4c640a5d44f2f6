/* What the start of a program's file says about how the kernel would run it. */
#pragma once

#include <limits.h>

enum executable_kind {
    EXECUTABLE_UNREADABLE,
    EXECUTABLE_EMPTY,
    EXECUTABLE_SCRIPT,        /* it starts with #! */
    EXECUTABLE_MARKED_SCRIPT, /* a byte-order mark hides its first line */
    EXECUTABLE_TEXT,
    EXECUTABLE_ELF,
    EXECUTABLE_FOREIGN_ELF, /* for another kind of processor */
    EXECUTABLE_OBJECT,      /* an object file or a core */
    EXECUTABLE_DATA,
};

/* How much of a #! line the kernel reads. */
#define SCRIPT_LINE_MAX 256

struct executable {
    enum executable_kind kind;
    char interpreter[PATH_MAX];     /* a script's, or an ELF program's loader; "" if none */
    char argument[SCRIPT_LINE_MAX]; /* the rest of a #! line */
    const char *machine;            /* of an ELF file */
};

/* Makes only system calls. */
void executable_read(int directory_fd, const char *path, struct executable *executable);
