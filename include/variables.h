/* A rank's variables. */
#pragma once

/* Whether an inherited NAME=VALUE would mislead a rank or is one that the server sets, and so must be dropped. */
bool pmi_owns_variable(const char *assignment);

/* By name: each is NAME or NAME=VALUE. */
int compare_variables(const void *a, const void *b);
/* A set of those, which starts as NULL and borrows them. One takes the place of any with its name. */
void variables_add(void **set, const char *variable);
const char *variables_find(void *const *set, const char *variable);
void variables_free(void *set);
