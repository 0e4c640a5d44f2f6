EXTRA_DIST += docs/hydrun.md docs/compatibility.md

noinst_LIBRARIES += libplan.a
libplan_a_SOURCES = \
	cli/hydrun/plan/allocation.c \
	cli/hydrun/plan/command_line.c \
	cli/hydrun/plan/cpus.h cli/hydrun/plan/cpus.c \
	cli/hydrun/plan/defaults.c \
	cli/hydrun/plan/environment.c \
	cli/hydrun/plan/hostfile.c \
	cli/hydrun/plan/hosts.h cli/hydrun/plan/hosts.c \
	cli/hydrun/plan/input.h cli/hydrun/plan/input.c \
	cli/hydrun/plan/mapping.h cli/hydrun/plan/mapping.c \
	cli/hydrun/plan/options.h cli/hydrun/plan/options.c \
	cli/hydrun/plan/environment_options.c cli/hydrun/plan/placement_options.c cli/hydrun/plan/run_options.c \
	cli/hydrun/plan/placement.c \
	cli/hydrun/plan/plan.h cli/hydrun/plan/plan.c \
	cli/hydrun/plan/request.h \
	cli/hydrun/plan/show.c \
	cli/hydrun/plan/slots.h cli/hydrun/plan/slots.c \
	cli/hydrun/plan/spawn.c cli/hydrun/plan/spawn.h \
	cli/hydrun/plan/variables.c

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/hostlist
tests_unit_hostlist_LDADD = $(UNIT_LIBS)
check_PROGRAMS += tests/unit/plan
tests_unit_plan_LDADD = libplan.a $(UNIT_LIBS)
check_PROGRAMS += tests/unit/spawn
tests_unit_spawn_LDADD = libplan.a $(UNIT_LIBS)
endif
