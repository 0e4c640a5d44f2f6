/* A word to a line: variables, then hydrun or hydrad-rsh, then its arguments. After a form feed comes what files hold.
 */
#include "cli/rsh/command_line.h"
#include "planning.h"

#include <unistd.h>

void try_input(struct input input)
{
    AUTO_FREE char *text = as_text(take_until(&input, "\f"));
    AUTO_FREE char **words = nullptr;
    size_t count = 0, program = 0;
    for (char *rest = text, *word; (word = strsep(&rest, "\n"));)
        APPEND(words, count, word);
    APPEND(words, count, nullptr);
    while (words[program + 1] && strchr(words[program], '='))
        program++;
    AUTO_FREE char **variables = xcalloc(program + 1, sizeof *variables);
    char **outer = environ;
    environ = memcpy((void *)variables, (void *)words, program * sizeof *words);

    struct plan plan;
    try_plan(strcmp(words[program], "hydrad-rsh") ? plan_make : plan_from_ssh_arguments, &plan, words + program, input);
    environ = outer;
}
