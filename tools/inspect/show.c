/* --show: values as NumPy prints them, or all of them as JSON. */
#include "inspect/reports.h"

#include "cli/json.h"
#include "cli/messages.h"
#include "cli/terminal.h"
#include "cli/text.h"
#include "inspect/notation.h"
#include "inspect/selection.h"

#include <string.h>

enum {
    MOST_IN_FULL = 1000, /* elements; of more, only each axis's edges are shown */
    EDGE = 3,
    LINE_WIDTH = 75 /* off a terminal */
};

struct printer {
    selection *chosen;
    int64_t position[CKPT_MAX_RANK];
    notation style;
    bool shortened;
    size_t line_width, column;
    size_t owed; /* spaces, which no line ends in */
};

/* The position after `at` that is shown. */
static int64_t next_shown(const struct printer *printer, size_t axis, int64_t at)
{
    int64_t length = printer->chosen->shape[axis];
    return printer->shortened && at == EDGE - 1 && length > 2 * EDGE ? length - EDGE : at + 1;
}

static void learn(struct printer *printer, size_t axis)
{
    if (axis == printer->chosen->rank) {
        notation_learn(&printer->style, selection_element(printer->chosen, printer->position));
        return;
    }
    int64_t *at = &printer->position[axis];
    for (*at = 0; *at < printer->chosen->shape[axis]; *at = next_shown(printer, axis, *at))
        learn(printer, axis + 1);
}

static void start_line(struct printer *printer, size_t newlines, size_t indent)
{
    while (newlines-- > 0)
        putchar('\n');
    check_output();
    printer->column = printer->owed = indent;
}

static void put_word(struct printer *printer, const char *word)
{
    size_t length = strlen(word), end = length;
    while (word[end - 1] == ' ')
        end--;
    printf("%*s%.*s", (int)printer->owed, "", (int)end, word);
    printer->owed = length - end;
    printer->column += length;
}

/* Goes between two items of an axis. `width` is that of the second, if it is on the last axis. */
static void separate(struct printer *printer, size_t axis, size_t width)
{
    size_t rank = printer->chosen->rank;
    if (axis + 1 < rank) {
        start_line(printer, rank - axis - 1, axis + 1);
    } else if (printer->column + 1 + width + rank > printer->line_width) {
        start_line(printer, 1, rank);
    } else {
        printer->owed++;
        printer->column++;
    }
}

static void print_axis(struct printer *printer, size_t axis)
{
    bool last = axis + 1 == printer->chosen->rank;
    int64_t *at = &printer->position[axis], before = -1;
    put_word(printer, "[");
    for (*at = 0; *at < printer->chosen->shape[axis]; *at = next_shown(printer, axis, *at)) {
        element_text word = {""};
        if (last)
            word = notation_write(&printer->style,
                                  selection_element(printer->chosen, printer->position));
        if (*at > before + 1) {
            separate(printer, axis, strlen("..."));
            put_word(printer, "...");
        }
        if (*at > 0)
            separate(printer, axis, strlen(word.text));
        if (last)
            put_word(printer, word.text);
        else
            print_axis(printer, axis + 1);
        before = *at;
    }
    put_word(printer, "]");
}

static void print_values(selection *chosen)
{
    uint64_t elements = count_elements(chosen->rank, chosen->shape);
    size_t columns = terminal_columns(stdout);
    struct printer printer = {chosen, .style.dtype = chosen->from.dtype,
                              .shortened = elements > MOST_IN_FULL,
                              .line_width = columns ? columns : LINE_WIDTH};
    if (elements == 0) {
        fputs("[]", stdout);
    } else if (chosen->rank == 0) {
        fputs(scalar_text(chosen->from.dtype, selection_element(chosen, printer.position)).text,
              stdout);
    } else {
        learn(&printer, 0);
        print_axis(&printer, 0);
    }
    putchar('\n');
}

static json_t *element_json(ckpt_dtype dtype, number element)
{
    if (dtype == CKPT_BOOL)
        return json_boolean(element.real != 0);
    if (!is_complex(dtype))
        return scalar_json(dtype, element.real);
    json_t *parts = json_array();
    add_item(parts, real_json((double)element.real));
    add_item(parts, real_json((double)element.imaginary));
    return parts;
}

static void put_axis(selection *chosen, int64_t *position, size_t axis)
{
    const char *key = axis == 0 ? "values" : NULL;
    if (axis == chosen->rank) {
        report_put(key, element_json(chosen->from.dtype, selection_element(chosen, position)));
        return;
    }
    report_open_array(key, axis + 1 == chosen->rank);
    for (position[axis] = 0; position[axis] < chosen->shape[axis]; position[axis]++)
        put_axis(chosen, position, axis + 1);
    report_close();
}

static void show(value from, const char *name, const char *slices, bool with_title)
{
    selection chosen;
    selection_start(&chosen, from, slices, name);
    if (from.stored->asked->json) {
        report_put("path", text_json(from.stored->path));
        report_put("name", text_json(name));
        report_put("dtype", text_json(ckpt_dtype_name(from.dtype)));
        report_put("shape", shape_json(chosen.rank, chosen.shape));
        put_axis(&chosen, (int64_t[CKPT_MAX_RANK]){0}, 0);
        return;
    }
    if (with_title) {
        print_styled(STYLE_STRONG, *slices ? "%s[%s]" : "%s%s", name, slices);
        print_styled(STYLE_FAINT, "  %s %s", ckpt_dtype_name(from.dtype),
                     shape_text(chosen.rank, chosen.shape).text);
        putchar('\n');
    }
    print_values(&chosen);
}

/* Cuts the slices off `text`, unless the brackets are part of a name. */
static const char *take_slices(const subject *stored, char *text)
{
    size_t variable, component, length = strlen(text);
    char *bracket = strrchr(text, '[');
    if (!bracket || ckpt_reader_find(stored->reader, text, &variable, &component) == CKPT_OK)
        return "";
    if (text[length - 1] != ']' && strchr(bracket, ']'))
        return "";
    if (text[length - 1] != ']')
        fail_usage("--show: '%s' lacks its closing bracket", text);
    *bracket = text[length - 1] = '\0';
    return bracket + 1;
}

void show_values(const subject *stored)
{
    char *name = formatted("%s", stored->asked->show);
    const char *slices = take_slices(stored, name);
    value wanted = value_named(stored, name);
    ckpt_stored_variable variable = variable_at(stored, wanted.variable);
    bool whole = wanted.component == CKPT_VALUE, each = whole && stored->asked->components;
    for (size_t i = 0; each && i < variable.component_count; i++) {
        char *title = component_name(stored, wanted.variable, i);
        show(value_at(stored, wanted.variable, i), title, slices, true);
        free(title);
    }
    if (!each)
        show(wanted, name, slices, terminal_columns(stdout) > 0);
    if (!each && whole && is_per_component(&variable) && !stored->asked->json)
        note("this is the first of %s; --components shows each",
             counted(variable.component_count, "replica").text);
    free(name);
}
