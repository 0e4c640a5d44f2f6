/* Options that say what surrounds a rank. */
#include "input.h"
#include "options.h"

#include <stdlib.h>
#include <string.h>

static void set_variable(const struct use *use)
{
    if (*use->value == '=')
        refuse("%s needs a variable's name before its value", use->name);
    count_bytes(use->request, strlen(use->value) + 1);
    buffer_append(&use->scope->settings, use->value, strlen(use->value) + 1);
}

/* As in Open MPI, it holds for all parts if it comes in the first. */
static void export_variable(const struct use *use)
{
    struct use setting = *use;
    if (!use->request->part_count)
        setting.scope = &use->request->run;
    AUTO_FREE char *own = getenv(use->value) ? xasprintf("%s=%s", use->value, getenv(use->value)) : nullptr;
    if (!strchr(use->value, '='))
        setting.value = own;
    if (setting.value)
        set_variable(&setting);
}

/* Nodes are reached by their names, so all that is left of it is what MPICH's launcher tells the ranks. */
static void set_interface(const struct use *use)
{
    AUTO_FREE char *setting = xasprintf("MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE=%s", use->value);
    buffer_append(&use->scope->settings, setting, strlen(setting) + 1);
}

static void set_passing(const struct use *use)
{
    struct scope *scope = use->scope;
    enum passing passing = use->option->detail;
    const char *names = use->option->value ? use->value : "";
    if (scope->passing != passing || !*names)
        buffer_free(&scope->listed);
    extend_list(&scope->listed, names);
    scope->passing = passing;
}

static void set_directory(const struct use *use)
{
    use->scope->directory = use->value;
}

static void set_search_path(const struct use *use)
{
    use->scope->search_path = use->value;
}

// clang-format off
static const struct option environment_rows[] = {
    { "-genv", SETTING_FORM, set_variable, "set a variable; NAME=VALUE works too", RUN, 0 },
    { "-env", SETTING_FORM, set_variable, "the same, over -genv", PART, 0 },
    { "-x", "NAME[=VALUE]", export_variable, "pass or set a variable", PART, 0 },
    { "-genvall", nullptr, set_passing, "pass all of hydrun's variables (the default)", RUN, PASS_ALL },
    { "-genvnone", nullptr, set_passing, "pass none", RUN, PASS_LISTED },
    { "-genvlist", "NAMES", set_passing, "pass only these, with commas between", RUN, PASS_LISTED },
    { "-genvexcl", "NAMES", set_passing, "pass all but these", RUN, PASS_UNLISTED },
    { "-envall", nullptr, set_passing, "as -genvall", PART, PASS_ALL },
    { "-envnone", nullptr, set_passing, "as -genvnone", PART, PASS_LISTED },
    { "-envlist", "NAMES", set_passing, "as -genvlist", PART, PASS_LISTED },
    { "-envexcl", "NAMES", set_passing, "as -genvexcl", PART, PASS_UNLISTED },
    { "-gwdir", "DIR", set_directory, "run in DIR", RUN, 0 },
    { "-wdir -wd", "DIR", set_directory, "the same", PART, 0 },
    { "-gpath", "DIRS", set_search_path, "look for the program here before PATH", RUN, 0 },
    { "-path", "DIRS", set_search_path, "the same", PART, 0 },
    { "-iface", "NAME", set_interface, nullptr, RUN, 0 },
};
// clang-format on

const struct option_group environment_options = { "Environment and directories", environment_rows,
                                                  COUNT_OF(environment_rows) };
