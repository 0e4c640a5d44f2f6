sbin_PROGRAMS += hydrad
hydrad_SOURCES = daemon/hydrad/main.c
hydrad_LDADD = libdaemon.a libwitness.a $(LDADD) $(BPF_LIBS) $(INIH_LIBS)
EXTRA_DIST += docs/hydrad.md

noinst_LIBRARIES += libdaemon.a
libdaemon_a_SOURCES = \
	daemon/hydrad/daemon.h daemon/hydrad/fields.h \
	daemon/hydrad/accounts.h daemon/hydrad/accounts.c \
	daemon/hydrad/admission.h daemon/hydrad/admission.c \
	daemon/hydrad/births.h daemon/hydrad/births.c \
	daemon/hydrad/boots.h daemon/hydrad/boots.c \
	daemon/hydrad/budget.h daemon/hydrad/budget.c \
	daemon/hydrad/caller.h daemon/hydrad/caller.c \
	daemon/hydrad/cgroup_notes.h daemon/hydrad/cgroup_notes.c \
	daemon/hydrad/clients.h daemon/hydrad/clients.c \
	daemon/hydrad/credential.h daemon/hydrad/credential.c \
	daemon/hydrad/handshake.h daemon/hydrad/handshake.c \
	daemon/hydrad/inquiry.h daemon/hydrad/inquiry.c \
	daemon/hydrad/jobs.h daemon/hydrad/jobs.c daemon/hydrad/job_requests.c \
	daemon/hydrad/journal.h daemon/hydrad/journal.c \
	daemon/hydrad/launch.h daemon/hydrad/launch.c \
	daemon/hydrad/listeners.h daemon/hydrad/listeners.c \
	daemon/hydrad/offers.h daemon/hydrad/offers.c \
	daemon/hydrad/probe.h daemon/hydrad/probe.c \
	daemon/hydrad/recognition.h daemon/hydrad/recognition.c \
	daemon/hydrad/records.h daemon/hydrad/records.c \
	daemon/hydrad/run_cgroup.h daemon/hydrad/run_cgroup.c \
	daemon/hydrad/run_end.h daemon/hydrad/run_end.c \
	daemon/hydrad/runs.h daemon/hydrad/runs.c \
	daemon/hydrad/settings.h daemon/hydrad/settings.c \
	daemon/hydrad/store.h daemon/hydrad/store.c \
	daemon/hydrad/strays.h daemon/hydrad/strays.c \
	daemon/hydrad/systemd.h daemon/hydrad/systemd.c \
	daemon/hydrad/tidying.h daemon/hydrad/tidying.c \
	daemon/hydrad/wait.h daemon/hydrad/wait.c \
	daemon/hydrad/operate.h daemon/hydrad/drain.c daemon/hydrad/events.c daemon/hydrad/listing.c \
	daemon/hydrad/metrics.c daemon/hydrad/orders.c daemon/hydrad/reload.c \
	daemon/hydrad/enrolment.c daemon/hydrad/inquest.c daemon/hydrad/status.c daemon/hydrad/watch.c

if HAVE_CMOCKA
daemon_test_libs = libdaemon.a libwitness.a $(UNIT_LIBS) $(BPF_LIBS) $(INIH_LIBS)
daemon_test_support = tests/unit/daemon_support.h tests/unit/daemon_support.c
check_PROGRAMS += tests/unit/daemon_jobs tests/unit/daemon_records tests/unit/daemon_requests tests/unit/daemon_settings
check_PROGRAMS += tests/unit/daemon_accounts
tests_unit_daemon_accounts_LDADD = $(daemon_test_libs)
tests_unit_daemon_jobs_SOURCES = tests/unit/daemon_jobs.c $(daemon_test_support)
tests_unit_daemon_jobs_LDADD = $(daemon_test_libs)
tests_unit_daemon_records_SOURCES = tests/unit/daemon_records.c $(daemon_test_support)
tests_unit_daemon_records_LDADD = $(daemon_test_libs)
tests_unit_daemon_requests_SOURCES = tests/unit/daemon_requests.c $(daemon_test_support)
tests_unit_daemon_requests_LDADD = $(daemon_test_libs)
tests_unit_daemon_settings_SOURCES = tests/unit/daemon_settings.c $(daemon_test_support)
tests_unit_daemon_settings_LDADD = $(daemon_test_libs)
endif
