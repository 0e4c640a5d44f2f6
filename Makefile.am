AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(srcdir)/include -Iinclude -I$(srcdir) \
	-DPKGLIBEXECDIR='"$(pkglibexecdir)"' \
	$(EVENT_CFLAGS) $(SYSTEMD_CFLAGS) $(PROTOBUF_CFLAGS) $(SODIUM_CFLAGS) $(MUNGE_CFLAGS) $(JANSSON_CFLAGS) $(INIH_CFLAGS) $(BSD_CFLAGS) \
	$(HWLOC_CFLAGS)
# The Slurm plugin is a shared object, and has libhydrad.a in it.
AM_CFLAGS = -std=gnu23 -pthread -fPIC -fvisibility=hidden -Wall -Wextra -Wshadow $(WERROR) -fstack-protector-strong \
	-ffunction-sections -fdata-sections
# Each library and page that a program loads adds to every launch, so each keeps only what it calls.
AM_LDFLAGS = -Wl,--as-needed -Wl,--gc-sections -Wl,-z,relro -Wl,-z,now
LDADD = libhydrad.a $(EVENT_LIBS) $(SYSTEMD_LIBS) $(PROTOBUF_LIBS) $(SODIUM_LIBS) $(MUNGE_LIBS) $(JANSSON_LIBS)

bin_PROGRAMS =
sbin_PROGRAMS =
pkglibexec_PROGRAMS =
check_PROGRAMS =
noinst_LIBRARIES =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE docs

# Copies the first prerequisite, with the installation's directories in place of their names.
FILL_IN_DIRECTORIES = $(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|@bindir[@]|$(bindir)|' \
	-e 's|@pkglibexecdir[@]|$(pkglibexecdir)|' -e 's|@pkgdatadir[@]|$(pkgdatadir)|' $< >$@

include lib/local.mk
include lib/verdict/local.mk
include lib/evidence/local.mk
include daemon/shepherd/local.mk
include daemon/shepherd/pmi/local.mk
include daemon/shepherd/diagnosis/local.mk
include daemon/shepherd/proxy/local.mk
include daemon/hydrad/local.mk
include daemon/hydrad/witness/local.mk
include cli/hydrun/local.mk
include cli/hydrun/plan/local.mk
include daemon/shepherd/binding/local.mk
include cli/hydractl/local.mk
include cli/rsh/local.mk
include plugins/slurm/local.mk
include plugins/pbs/local.mk
include plugins/lsf/local.mk
include packaging/local.mk
include packaging/modulefiles/local.mk
include docs/man/local.mk
include tests/local.mk

# Each part's local.mk adds its own unit tests.
UNIT_LIBS = $(LDADD) $(CMOCKA_LIBS)
TESTS = $(check_PROGRAMS)
AM_TESTS_ENVIRONMENT = export CMOCKA_MESSAGE_OUTPUT=TAP;
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
