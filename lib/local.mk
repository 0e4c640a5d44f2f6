wire_schemas = $(addprefix include/wire/,job.proto findings.proto verdict.proto pmi.proto run.proto daemon.proto)
wire_sources = include/wire/job.pb-c.c include/wire/findings.pb-c.c include/wire/verdict.pb-c.c \
	include/wire/pmi.pb-c.c include/wire/run.pb-c.c include/wire/daemon.pb-c.c
wire_schemas += include/wire/binding.proto
wire_sources += include/wire/binding.pb-c.c
wire_schemas += include/wire/operate.proto
wire_sources += include/wire/operate.pb-c.c
EXTRA_DIST += $(wire_schemas)
BUILT_SOURCES += $(wire_sources)
CLEANFILES += $(wire_sources) $(wire_sources:.c=.h)

# protoc-c starts a oneof's union with {0}, which clears only the first member. libprotobuf-c needs all of it clear.
include/wire/%.pb-c.c include/wire/%.pb-c.h: include/wire/%.proto $(srcdir)/lib/local.mk
	$(AM_V_GEN)$(MKDIR_P) include && $(PROTOC_C) --proto_path=$(srcdir)/include --c_out=include wire/$*.proto && \
		sed -i 's/{0}/{}/g' include/wire/$*.pb-c.h

noinst_LIBRARIES += libhydrad.a
nodist_libhydrad_a_SOURCES = $(wire_sources)
libhydrad_a_SOURCES = \
	include/call.h lib/call.c lib/dial.c lib/handshake.c \
	include/cgroup.h lib/cgroup.c \
	include/custody.h lib/custody.c \
	include/descriptors.h lib/descriptors.c include/nursery.h \
	include/digest.h lib/digest.c \
	include/letter.h lib/letter.c \
	include/exchange.h lib/exchange.c \
	include/variables.h lib/variables.c \
	include/hostlist.h lib/hostlist.c \
	include/link.h lib/link.c \
	include/liveness.h lib/liveness.c \
	include/tree.h lib/tree.c lib/branch.h lib/barrier.c \
	include/loop.h lib/loop.c lib/poller.c lib/task.c \
	include/process.h lib/process.c lib/spawn.c \
	include/message.h lib/message.c \
	include/sight.h lib/sight.c \
	include/text.h lib/text.c \
	include/util.h lib/util.c
