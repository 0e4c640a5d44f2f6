noinst_LIBRARIES += libwitness.a
libwitness_a_CPPFLAGS = $(AM_CPPFLAGS) $(BPF_CFLAGS) --embed-dir=.
libwitness_a_SOURCES = \
	daemon/hydrad/witness/death_event.h \
	daemon/hydrad/witness/deaths.c daemon/hydrad/witness/deaths.h \
	daemon/hydrad/witness/kernel_lines.c daemon/hydrad/witness/kernel_lines.h \
	daemon/hydrad/witness/kernel_log.c daemon/hydrad/witness/kernel_log.h \
	daemon/hydrad/witness/tracer.h \
	daemon/hydrad/witness/witness.c daemon/hydrad/witness/witness.h
EXTRA_DIST += daemon/hydrad/witness/tracer.bpf.c

if HAVE_BPF
libwitness_a_SOURCES += daemon/hydrad/witness/tracer.c
BUILT_SOURCES += tracer.bpf
CLEANFILES += tracer.bpf

# -g gives the type information by which libbpf fits the program to the running kernel.
tracer.bpf: daemon/hydrad/witness/tracer.bpf.c daemon/hydrad/witness/death_event.h
	$(AM_V_GEN)$(CLANG) -target bpf -std=gnu23 -O2 -g -Wall $(WERROR) $(BPF_CFLAGS) \
		-idirafter /usr/include/$$($(CC) -print-multiarch) -c -o $@ $<

daemon/hydrad/witness/libwitness_a-tracer.$(OBJEXT): tracer.bpf
else
libwitness_a_SOURCES += daemon/hydrad/witness/tracer_absent.c
endif

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/witness
tests_unit_witness_LDADD = libwitness.a $(UNIT_LIBS)
endif
