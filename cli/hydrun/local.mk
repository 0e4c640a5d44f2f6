bin_PROGRAMS += hydrun
hydrun_SOURCES = cli/hydrun/main.c

# hydrad-rsh shares all the rest.
noinst_LIBRARIES += librun.a
librun_a_SOURCES = \
	cli/hydrun/afterword.c \
	cli/hydrun/begin.c \
	cli/hydrun/conclude.c \
	cli/hydrun/forks.c \
	cli/hydrun/stdin.c cli/hydrun/stdin.h \
	cli/hydrun/inquest.c cli/hydrun/join.c \
	cli/hydrun/console.c cli/hydrun/console.h \
	cli/hydrun/postponed.c cli/hydrun/remote_shell.c \
	cli/hydrun/telling.c cli/hydrun/terminal.c \
	cli/hydrun/run.c cli/hydrun/run.h \
	cli/hydrun/service/service.c cli/hydrun/service/service.h \
	cli/hydrun/service/exchange.c cli/hydrun/service/names.c cli/hydrun/service/spawn.c \
	cli/hydrun/crowd.c cli/hydrun/crowd.h cli/hydrun/sample.c cli/hydrun/turns.c cli/hydrun/turns.h \
	cli/hydrun/signals.c \
	cli/hydrun/sink.c cli/hydrun/sink.h \
	cli/hydrun/orders.c cli/hydrun/summary.c cli/hydrun/survey.c cli/hydrun/survey.h cli/hydrun/watch.c \
	cli/hydrun/stall.c
hydrun_LDADD = librun.a libplan.a libshepherd.a $(LDADD)

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/scale
tests_unit_scale_SOURCES = tests/unit/scale.c tests/unit/scale.h tests/unit/scale_cluster.c tests/unit/scale_ranks.c
tests_unit_scale_LDADD = librun.a libplan.a libshepherd.a $(UNIT_LIBS)
tests_unit_scale_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=shepherd_run_local,--wrap=forks_wait \
	-Wl,--wrap=dial_start,--wrap=call_start,--wrap=liveness_start \
	-Wl,--wrap=link_send,--wrap=link_redirect,--wrap=link_fd,--wrap=link_flush,--wrap=link_free
endif
