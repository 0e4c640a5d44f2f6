#include "stack.h"

#include "util.h"

#include <elfutils/libdwfl.h>
#include <stdlib.h>

/* The stack pointer's DWARF number. Elsewhere a return address may be in a register, which only a stop reveals. */
#ifdef __x86_64__
#define SP_REGISTER 7
#else
#define SP_REGISTER (-1)
#endif

struct unwinder {
    Dwfl *dwfl;
    pid_t pid;
    struct thread_place place;
    /* libdw searches a whole symbol table each time, and a waiting thread shows the same addresses again and again. */
    struct known {
        uintptr_t address;
        const char *name;
    } cache[509];
};

/* The usual search for debugging information may go to the network. */
static int no_debuginfo(Dwfl_Module *, void **, const char *, Dwarf_Addr, const char *, const char *, GElf_Word,
                        char **)
{
    return -1;
}

static pid_t next_thread(Dwfl *, void *context, void **thread_context)
{
    const struct unwinder *unwinder = context;
    bool first = !*thread_context;
    *thread_context = context;
    return first ? unwinder->pid : 0;
}

static bool read_word(Dwfl *, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    const struct unwinder *unwinder = context;
    return remote_read(unwinder->pid, address, word, sizeof *word);
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    const struct unwinder *unwinder = context;
    dwfl_thread_state_register_pc(thread, unwinder->place.pc);
    return SP_REGISTER >= 0 && dwfl_thread_state_registers(thread, SP_REGISTER, 1, &(Dwarf_Word){ unwinder->place.sp });
}

struct unwinder *unwinder_new(pid_t pid, enum unwinder_mode mode)
{
    static const Dwfl_Callbacks files = { .find_elf = dwfl_linux_proc_find_elf, .find_debuginfo = no_debuginfo };
    static const Dwfl_Thread_Callbacks blocked = { .next_thread = next_thread,
                                                   .memory_read = read_word,
                                                   .set_initial_registers = set_registers };
    struct unwinder *unwinder = xcalloc(1, sizeof *unwinder);
    unwinder->pid = pid;
    Dwfl *dwfl = unwinder->dwfl = dwfl_begin(&files);
    if (dwfl && dwfl_linux_proc_report(dwfl, pid) == 0 && dwfl_report_end(dwfl, nullptr, nullptr) == 0 &&
        (mode == UNWIND_HELD ? dwfl_linux_proc_attach(dwfl, pid, true) == 0
                             : dwfl_attach_state(dwfl, nullptr, pid, &blocked, unwinder)))
        return unwinder;
    unwinder_free(unwinder);
    return nullptr;
}

void unwinder_free(struct unwinder *unwinder)
{
    dwfl_end(unwinder->dwfl);
    free(unwinder);
}

static int add_frame(Dwfl_Frame *frame, void *context)
{
    struct stack *stack = context;
    Dwarf_Addr pc;
    bool innermost;
    if (!dwfl_frame_pc(frame, &pc, &innermost))
        return DWARF_CB_ABORT;
    stack->frames[stack->depth++] = innermost ? pc : pc - 1;
    return stack->depth < STACK_DEPTH ? DWARF_CB_OK : DWARF_CB_ABORT;
}

void unwind(struct unwinder *unwinder, struct thread_place place, struct stack *stack)
{
    unwinder->place = place;
    stack->depth = 0;
    dwfl_getthread_frames(unwinder->dwfl, unwinder->pid, add_frame, stack);
}

const char *function_at(struct unwinder *unwinder, uintptr_t address)
{
    struct known *known = &unwinder->cache[address % COUNT_OF(unwinder->cache)];
    if (!known->name || known->address != address) {
        Dwfl_Module *module = dwfl_addrmodule(unwinder->dwfl, address);
        GElf_Off offset;
        GElf_Sym symbol;
        const char *name =
            module ? dwfl_module_addrinfo(module, address, &offset, &symbol, nullptr, nullptr, nullptr) : nullptr;
        bool function = name && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && offset < symbol.st_size;
        *known = (struct known){ address, function ? name : "" };
    }
    return known->name;
}

const char *file_at(struct unwinder *unwinder, uintptr_t address)
{
    Dwfl_Module *module = dwfl_addrmodule(unwinder->dwfl, address);
    return module ? dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) : "";
}

uintptr_t offset_at(struct unwinder *unwinder, uintptr_t address)
{
    Dwarf_Addr start = 0;
    dwfl_module_info(dwfl_addrmodule(unwinder->dwfl, address), nullptr, &start, nullptr, nullptr, nullptr, nullptr,
                     nullptr);
    return address - start;
}

const char *source_at(struct unwinder *unwinder, uintptr_t address, int *line)
{
    return dwfl_lineinfo(dwfl_getsrc(unwinder->dwfl, address), nullptr, line, nullptr, nullptr, nullptr);
}
