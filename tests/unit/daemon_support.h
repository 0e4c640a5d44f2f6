/* What the tests of hydrad share: an event loop and a scratch directory for each test. */
#pragma once

#include "daemon/hydrad/store.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)

extern struct loop *loop;
extern char *scratch;

int scratch_setup(void **state);
int scratch_teardown(void **state);
/* Below the scratch directory. Valid until the next call. */
const char *scratch_path(const char *name);
void scratch_write(const char *name, const void *data, size_t size);
/* Handles one event, and fails the test if none comes. */
void turn_loop(void);
/* Runs the loop until the store has tried all that it was given. */
void settle(struct store *store);
void assert_contains(const char *text, const char *part);
