/* Binding in Intel's terms: the I_MPI_PIN variables, and -binding, which overrides them. */
#include "binding_options.h"
#include "input.h"
#include "text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum key { PIN, SHAPE, LIST, ORDER, CELL, EXCLUDED, KEY_COUNT };

static const struct {
    const char *variable, *parameter;
} keys[KEY_COUNT] = {
    [PIN] = { "I_MPI_PIN", "pin" },
    [SHAPE] = { "I_MPI_PIN_DOMAIN", "domain" },
    [LIST] = { "I_MPI_PIN_PROCESSOR_LIST", "map" },
    [ORDER] = { "I_MPI_PIN_ORDER", "order" },
    [CELL] = { "I_MPI_PIN_CELL", "cell" },
    [EXCLUDED] = { "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", "" },
};

struct setting {
    const char *source;
    char *value; /* in lower case and without blanks; NULL if it is not set */
};

static void set(struct setting *setting, const char *source, const char *value)
{
    char *end = setting->value = value && *value ? xstrdup(value) : nullptr;
    for (; end && *value; value++)
        if (!isspace((unsigned char)*value))
            *end++ = (char)tolower((unsigned char)*value);
    if (end)
        *end = '\0';
    setting->source = source;
}

[[noreturn]] static void refuse_setting(const struct setting *setting, const char *forms)
{
    refuse("%s takes %s, not '%s'", setting->source, forms, setting->value);
}

static void read_parameters(struct setting settings[KEY_COUNT], const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *value; (value = strtok_r(rest, ";" BLANKS, &rest));) {
        const char *name = strsep(&value, "=");
        enum key key = PIN;
        while (key < KEY_COUNT && !is_one_of(name, keys[key].parameter))
            key++;
        if (key == KEY_COUNT || !value)
            refuse("-binding takes pin=, domain=, order=, cell= and map=, with semicolons between, not '%s'", name);
        set(&settings[key], xasprintf("%s= in -binding", name), value);
    }
}

static bool read_order(BindRequest *binding, const char *text)
{
    static const char *const orders[] = { "bunch|range", "spread", "scatter", "compact" };
    for (size_t order = 0; order < COUNT_OF(orders); order++) {
        if (is_one_of(text, orders[order])) {
            binding->order = order;
            return true;
        }
    }
    return false;
}

/* [f,0xf0] */
static bool read_masks(BindRequest *binding, const char *text)
{
    binding->method = BIND_REQUEST__METHOD__LISTED;
    binding->lists_repeat = true;
    do {
        text += strncmp(text + 1, "0x", 2) == 0 ? 3 : 1;
        size_t digits = strspn(text, "0123456789abcdef");
        CpuList *list = message_new(&cpu_list__descriptor);
        for (size_t cpu = 0; cpu < 4 * digits && digits <= MAX_CPUS / 4; cpu++)
            if (strtoul((char[]){ text[digits - 1 - cpu / 4], '\0' }, nullptr, 16) >> cpu % 4 & 1)
                APPEND(list->cpus, list->n_cpus, cpu);
        if (!list->n_cpus)
            return false;
        APPEND(binding->lists, binding->n_lists, list);
        text += digits;
    } while (*text == ',');
    return strcmp(text, "]") == 0;
}

/* The first of a list, which is for nested parallelism. 0 if it says nothing. */
static uint32_t thread_count(const char *text)
{
    unsigned long count = text ? strtoul(text, nullptr, 10) : 0;
    return count < MAX_CPUS ? count : MAX_CPUS;
}

static void use_domains(BindRequest *binding, Extent__Level level, uint32_t count)
{
    binding->method = BIND_REQUEST__METHOD__DOMAINS;
    binding->bind = extent_new(level, count);
}

static bool read_domain(struct request *request, const char *text)
{
    static const char *const shapes[] = {
        [EXTENT__LEVEL__MACHINE] = "node",     [EXTENT__LEVEL__SOCKET] = "socket|sock",
        [EXTENT__LEVEL__NUMA] = "numa",        [EXTENT__LEVEL__L3] = "cache3",
        [EXTENT__LEVEL__L2] = "cache2",        [EXTENT__LEVEL__L1] = "cache1",
        [EXTENT__LEVEL__CORE] = "core",        [EXTENT__LEVEL__HWTHREAD] = "cell",
        [EXTENT__LEVEL__LAST_CACHE] = "cache",
    };
    BindRequest *binding = binding_of(request);
    if (*text == '[')
        return read_masks(binding, text);
    AUTO_FREE char *copy = xstrdup(text);
    char *layout = copy;
    const char *size = strsep(&layout, ":");
    if (layout && !is_one_of(layout, "compact|platform|scatter"))
        return false;
    if (layout && is_one_of(layout, "scatter"))
        binding->order = BIND_REQUEST__ORDER__SCATTER;

    for (size_t level = 0; level < COUNT_OF(shapes); level++) {
        if (shapes[level] && is_one_of(size, shapes[level])) {
            use_domains(binding, level, 1);
            return true;
        }
    }
    uint64_t count = 0;
    if (is_one_of(size, "omp"))
        count = thread_count(run_variable(request, "OMP_NUM_THREADS"));
    else if (!is_one_of(size, "auto") && !parse_number(size, 1, MAX_CPUS, &count))
        return false;
    if (count)
        use_domains(binding, EXTENT__LEVEL__HWTHREAD, count);
    return true;
}

static bool read_processors(BindRequest *binding, const char *text)
{
    if (*text == '[')
        return read_masks(binding, text);
    if (isdigit((unsigned char)*text)) {
        AUTO_FREE uint32_t *cpus = nullptr;
        size_t count = 0;
        bool valid = read_numbers(text, ",", MAX_CPUS, &cpus, &count);
        for (size_t i = 0; i < count; i++) {
            CpuList *list = message_new(&cpu_list__descriptor);
            APPEND(list->cpus, list->n_cpus, cpus[i]);
            APPEND(binding->lists, binding->n_lists, list);
        }
        binding->method = BIND_REQUEST__METHOD__LISTED;
        binding->lists_repeat = true;
        return valid;
    }

    AUTO_FREE char *copy = xstrdup(text);
    char *map = copy;
    const char *subset = strncmp(map, "all", 3) == 0 || *map == ':' ? strsep(&map, ":") : "";
    if (is_one_of(subset, "all"))
        use_domains(binding, EXTENT__LEVEL__HWTHREAD, 1);
    else if (is_one_of(subset, "allsocks|allsockets"))
        use_domains(binding, EXTENT__LEVEL__SOCKET, 1);
    else if (!*subset || is_one_of(subset, "allcores"))
        use_domains(binding, EXTENT__LEVEL__CORE, 1);
    else
        return false;
    binding->one_thread_per_core |= binding->bind->level == EXTENT__LEVEL__CORE;
    binding->order = BIND_REQUEST__ORDER__COMPACT;
    return !map || read_order(binding, strncmp(map, "map=", 4) == 0 ? map + 4 : map);
}

void read_pinning(struct request *request)
{
    struct setting settings[KEY_COUNT] = {};
    for (enum key key = PIN; key < KEY_COUNT && request->dialect == DIALECT_INTEL; key++)
        set(&settings[key], keys[key].variable, run_variable(request, keys[key].variable));
    if (request->pinning)
        read_parameters(settings, request->pinning);
    const char *pin = settings[PIN].value, *cell = settings[CELL].value;
    if (pin && is_one_of(pin, "disable|no|off|0|false"))
        return;
    if (pin && !is_one_of(pin, "enable|yes|on|1|true"))
        refuse_setting(&settings[PIN], "on or off");

    BindRequest *binding = binding_of(request);
    binding->method = BIND_REQUEST__METHOD__SHARES;
    binding->threads_per_rank =
        thread_count(scope_variable(&request->run, "OMP_NUM_THREADS") ?: variable("OMP_NUM_THREADS"));
    if (cell && !is_one_of(cell, "unit|core"))
        refuse_setting(&settings[CELL], "unit or core");
    binding->one_thread_per_core = cell && is_one_of(cell, "core");
    if (settings[SHAPE].value && !read_domain(request, settings[SHAPE].value))
        refuse_setting(&settings[SHAPE],
                       "auto, omp, a size, core, socket, numa, node, cache, cache1 to cache3 or [MASK,...]");
    if (!settings[SHAPE].value && settings[LIST].value && !read_processors(binding, settings[LIST].value))
        refuse_setting(&settings[LIST],
                       "CPUs such as 0,2,4-7, or all, allcores or allsocks with :map=bunch, spread or scatter");
    if (settings[ORDER].value && !read_order(binding, settings[ORDER].value))
        refuse_setting(&settings[ORDER], "bunch, compact, spread, scatter or range");
    if (settings[EXCLUDED].value &&
        !read_numbers(settings[EXCLUDED].value, ",", MAX_CPUS, &binding->excluded_cpus, &binding->n_excluded_cpus))
        refuse_setting(&settings[EXCLUDED], "CPUs such as 0,2,4-7");
    for (enum key key = PIN; key < KEY_COUNT; key++)
        free(settings[key].value);
}
