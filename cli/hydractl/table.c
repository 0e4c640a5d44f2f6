#include "table.h"

#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

struct cell {
    char *text;
    enum tint tint;
};

struct table table_new(const char *alignment, const char *const *headings)
{
    struct table table = { .alignment = alignment };
    for (size_t i = 0; alignment[i]; i++) {
        table_add(&table, headings[i]);
        table_tint(&table, HEADING);
    }
    return table;
}

void table_add(struct table *table, const char *text)
{
    APPEND(table->cells, table->count, ((struct cell){ printable(*text ? text : "-"), PLAIN }));
}

void table_take(struct table *table, char *text)
{
    table_add(table, text);
    free(text);
}

void table_skip(struct table *table, size_t count)
{
    while (count--)
        table_add(table, " ");
}

void table_tint(struct table *table, enum tint tint)
{
    table->cells[table->count - 1].tint = tint;
}

static bool shows_colour(void)
{
    const char *unwanted = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(unwanted && *unwanted) && terminal && strcmp(terminal, "dumb") != 0;
}

static int characters(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static void print_rows(const struct table *table, size_t columns)
{
    static const char *const codes[] = { [HEADING] = "1", [GOOD] = "32", [DOUBTFUL] = "33", [BAD] = "31" };
    const bool colour = shows_colour();
    static bool printed_before;
    if (printed_before)
        putchar('\n');
    printed_before = true;

    AUTO_FREE int *widths = xcalloc(columns, sizeof *widths);
    for (size_t i = 0; i < table->count; i++)
        widths[i % columns] = MAX(widths[i % columns], characters(table->cells[i].text));
    for (size_t i = 0; i < table->count; i++) {
        const char *text = table->cells[i].text, *code = colour ? codes[table->cells[i].tint] : nullptr;
        AUTO_FREE char *tinted = code ? xasprintf("\033[%sm%s\033[m", code, text) : nullptr;
        const char *cell = tinted ?: text;
        size_t column = i % columns;
        int padding = widths[column] - characters(text);
        if (column == columns - 1)
            printf("%s\n", cell);
        else if (table->alignment[column] == 'r')
            printf("%*s%s  ", padding, "", cell);
        else
            printf("%s%*s  ", cell, padding, "");
    }
}

void table_print(struct table *table)
{
    size_t columns = strlen(table->alignment);
    if (columns && table->count > columns)
        print_rows(table, columns);
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i].text);
    free(table->cells);
}
