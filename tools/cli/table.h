/* Aligned columns on standard output. */
#pragma once

#include "cli/memory.h"
#include "cli/terminal.h"

typedef struct table_cell {
    char *text;
    style look;
    bool ends_row;
} table_cell;

/* Set `alignment` and zero the rest. Columns that are empty below the heading are left out. */
typedef struct table {
    const char *alignment; /* 'l' or 'r' for each column */
    bool has_heading;
    LIST(table_cell) cells;
} table;

/* Adds the first row, from titles with '|' between them. */
void table_heading(table *rows, const char *titles);

/* Adds a cell, whose text will be escaped. A row may end short of the last column. */
void table_add(table *rows, style look, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void table_end_row(table *rows);

/* Prints the rows and an empty line, and empties the table. A heading alone prints nothing. */
void table_print(table *rows);
