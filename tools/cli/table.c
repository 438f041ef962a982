#include "cli/table.h"

#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/text.h"

#include <string.h>

enum {
    WIDEST_COLUMN = 96, /* a wider cell pushes its own row out, and not all of them */
    GAP = 2
};

void table_add(table *rows, style look, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    APPEND(&rows->cells, (table_cell){formatted_list(format, arguments), look, false});
    va_end(arguments);
}

void table_end_row(table *rows)
{
    rows->cells.items[rows->cells.count - 1].ends_row = true;
}

void table_heading(table *rows, const char *titles)
{
    for (size_t length; *titles; titles += length + (titles[length] == '|')) {
        length = strcspn(titles, "|");
        table_add(rows, STYLE_STRONG, "%.*s", (int)length, titles);
    }
    table_end_row(rows);
    rows->has_heading = true;
}

struct column {
    size_t width;
    bool used;
};

/* False if there is nothing to print. */
static bool measure(const table *rows, struct column *columns)
{
    bool in_heading = rows->has_heading, any = false;
    for (size_t i = 0, at = 0; i < rows->cells.count; i++) {
        const table_cell *cell = &rows->cells.items[i];
        size_t width = escaped_width(cell->text);
        if (width > columns[at].width && width <= WIDEST_COLUMN)
            columns[at].width = width;
        any |= columns[at].used |= width > 0 && !in_heading;
        in_heading &= !cell->ends_row;
        at = cell->ends_row ? 0 : at + 1;
    }
    return any;
}

/* Spaces are owed until text follows them, so that no line ends in any. */
static void print_cell(const table_cell *cell, size_t room, bool to_right, size_t *owed)
{
    size_t width = escaped_width(cell->text), slack = room > width ? room - width : 0;
    *owed += to_right ? slack : 0;
    if (width > 0) {
        printf("%*s", (int)*owed, "");
        print_styled(cell->look, "%s", cell->text);
        *owed = 0;
    }
    *owed += GAP + (to_right ? 0 : slack);
}

static void print_rows(const table *rows, const struct column *columns)
{
    for (size_t i = 0, at = 0, owed = 0; i < rows->cells.count; i++) {
        const table_cell *cell = &rows->cells.items[i];
        if (columns[at].used)
            print_cell(cell, columns[at].width, rows->alignment[at] == 'r', &owed);
        at++;
        if (cell->ends_row) {
            putchar('\n');
            check_output();
            at = owed = 0;
        }
    }
    putchar('\n');
}

void table_print(table *rows)
{
    struct column *columns = allocate(strlen(rows->alignment), sizeof *columns);
    progress_erase();
    if (measure(rows, columns))
        print_rows(rows, columns);
    for (size_t i = 0; i < rows->cells.count; i++)
        free(rows->cells.items[i].text);
    free(rows->cells.items);
    free(columns);
    *rows = (table){.alignment = rows->alignment};
}
