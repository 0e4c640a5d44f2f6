# Builds the test programs into OUT, and the MPI ones into OUT/NAME for each library. Run by tests/rig/prepare.

CFLAGS = -std=gnu23 -D_GNU_SOURCE -O1 -g -Wall -Wextra -Werror
PLAIN_PROGRAMS = fail-calls floor foreground node-shell pmi-exchange pmi-flood pmi-hold pmi-say pmi-talk \
    $(if $(shell pkg-config --libs "pmix >= 4.2" 2>/dev/null),pmix-fence)
MPI_PROGRAMS = allreduce dynamic fault
CONDA_LIBRARIES = $(patsubst $(LIBRARIES)/%/.complete,%,$(wildcard $(LIBRARIES)/*/.complete))
PROGRAMS = $(PLAIN_PROGRAMS) $(foreach mpi,mpich4 ompi4 $(CONDA_LIBRARIES),$(addprefix $(mpi)/,$(MPI_PROGRAMS)))

all: $(addprefix $(OUT)/,$(PROGRAMS))

$(OUT)/pmi-exchange $(OUT)/pmi-flood $(OUT)/pmi-hold $(OUT)/pmi-say $(OUT)/pmi-talk: pmi-client.c pmi-client.h

$(OUT)/%: %.c
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^)

$(OUT)/pmix-fence: pmix-fence.c
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $< $(patsubst -I%,-isystem %,$(shell pkg-config --cflags --libs pmix))

$(OUT)/mpich4/%: %.c
	mkdir -p $(@D)
	$(MPICC) $(CFLAGS) -o $@ $<

$(OUT)/ompi4/%: %.c
	mkdir -p $(@D)
	$(OPEN_MPICC) $(CFLAGS) -o $@ $<

# Intel's runtime package has no mpi.h; it shares MPICH's ABI.
HEADERS_impi = $(filter -I%,$(shell $(MPICC) -show))

# conda's own wrappers want conda's compiler.
define conda_rule
$(OUT)/$(1)/%: %.c
	mkdir -p $$(@D)
	$(CC) $(CFLAGS) -o $$@ $$< $(or $(HEADERS_$(1)),-I$(LIBRARIES)/$(1)/include) -L$(LIBRARIES)/$(1)/lib \
	    -Wl,-rpath,$(LIBRARIES)/$(1)/lib,--disable-new-dtags,--allow-shlib-undefined -lmpi
endef
$(foreach mpi,$(CONDA_LIBRARIES),$(eval $(call conda_rule,$(mpi))))
