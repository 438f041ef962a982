/* --stats: a summary of each variable's values. */
#include "inspect/reports.h"

#include "cli/json.h"
#include "cli/messages.h"
#include "cli/table.h"
#include "cli/text.h"
#include "inspect/numbers.h"
#include "inspect/slabs.h"
#include "inspect/statistics.h"

#include <string.h>

struct survey {
    const subject *stored;
    table rows;
    uint64_t bytes; /* to read */
    size_t not_finite;
    failures unreadable;
};

/* Whether a component, or with CKPT_VALUE the variable, gets a summary. Replicas with state of
 * their own always do, since one of them may hold the NaN. */
static bool is_measured(const subject *stored, const ckpt_stored_variable *variable,
                        size_t component)
{
    if (component == CKPT_VALUE)
        return stored->asked->json || !is_per_component(variable);
    return is_per_component(variable) ||
           (stored->asked->components && variable->component_count > 1);
}

/* What a summary covers. For a variable whose replicas have state of their own, that is them all.
 */
static value *covered(const subject *stored, size_t at, size_t component, size_t *count)
{
    ckpt_stored_variable variable = variable_at(stored, at);
    bool all = component == CKPT_VALUE && is_per_component(&variable);
    *count = all ? variable.component_count : 1;
    value *values = allocate(*count, sizeof *values);
    for (size_t i = 0; i < *count; i++)
        values[i] = value_at(stored, at, all ? i : component);
    return values;
}

/* Visits CKPT_VALUE and then each component, as far as they are measured. */
static void visit(struct survey *survey, void (*each)(struct survey *, size_t, size_t))
{
    for (size_t i = 0; i < survey->stored->variables.count; i++) {
        size_t at = survey->stored->variables.items[i].variable;
        ckpt_stored_variable variable = variable_at(survey->stored, at);
        if (is_measured(survey->stored, &variable, CKPT_VALUE))
            each(survey, at, CKPT_VALUE);
        for (size_t component = 0; component < variable.component_count; component++)
            if (is_measured(survey->stored, &variable, component))
                each(survey, at, component);
    }
}

static void add_to_total(struct survey *survey, size_t at, size_t component)
{
    size_t count;
    value *values = covered(survey->stored, at, component, &count);
    survey->bytes += bytes_to_measure(values, count);
    free(values);
}

static bool summarise(struct survey *survey, size_t at, size_t component, statistics *out)
{
    size_t count;
    value *values = covered(survey->stored, at, component, &count);
    int status = measure(values, count, out);
    free(values);
    return succeeded(&survey->unreadable, status);
}

static json_t *statistics_json(ckpt_dtype dtype, const statistics *found)
{
    json_t *object = json_object(), *bins = json_array();
    bool any = found->finite > 0;
    for (size_t bin = 0; bin < BINS; bin++)
        add_item(bins, unsigned_json(found->bins[bin]));
    set_member(object, "min", any ? scalar_json(dtype, found->lowest) : json_null());
    set_member(object, "max", any ? scalar_json(dtype, found->highest) : json_null());
    set_member(object, "mean", any ? real_json(found->mean) : json_null());
    set_member(object, "std", any ? real_json(found->deviation) : json_null());
    set_member(object, "finite", unsigned_json(found->finite));
    set_member(object, "nan", unsigned_json(found->nan));
    set_member(object, "inf", unsigned_json(found->infinite));
    set_member(object, "histogram", bins);
    return object;
}

static void extend_json(void *context, size_t at, size_t component, json_t *into)
{
    struct survey *survey = context;
    ckpt_stored_variable variable = variable_at(survey->stored, at);
    statistics found;
    if (!is_measured(survey->stored, &variable, component))
        return;
    if (summarise(survey, at, component, &found))
        set_member(into, "stats", statistics_json(variable.dtype, &found));
    else
        set_member(into, "error", text_json(ckpt_last_error()));
}

/* A bin that is not empty always shows, since outliers are what one looks for. */
static void add_histogram(table *rows, const statistics *found)
{
    static const char *const blocks[] = {" ",      "\u2581", "\u2582", "\u2583", "\u2584",
                                         "\u2585", "\u2586", "\u2587", "\u2588"};
    static const char *const letters[] = {" ", ".", ":", "-", "=", "+", "*", "#", "@"};
    char text[3 * BINS + 1] = "", *end = text;
    uint64_t most = 0;
    for (size_t bin = 0; bin < BINS; bin++)
        most = found->bins[bin] > most ? found->bins[bin] : most;
    for (size_t bin = 0; bin < BINS && found->bins[BINS - 1] > 0; bin++) {
        size_t height =
            found->bins[bin] ? (size_t)(1.5 + 7.0 * (double)found->bins[bin] / (double)most) : 0;
        end = stpcpy(end, (terminal_has_unicode() ? blocks : letters)[height]);
    }
    table_add(rows, STYLE_ACCENT, "%s", text);
}

static void add_figures(table *rows, ckpt_dtype dtype, const statistics *found)
{
    long double figures[] = {found->lowest, found->highest, found->mean, found->deviation};
    for (size_t i = 0; i < COUNT(figures); i++)
        if (found->finite == 0)
            table_add(rows, STYLE_FAINT, "-");
        else
            table_add(rows, STYLE_PLAIN, i < 2 && is_integer(dtype) ? "%.0Lf" : "%.4Lg",
                      figures[i]);
    table_add(rows, found->nan ? STYLE_BAD : STYLE_FAINT, "%s", count_text(found->nan).text);
    table_add(rows, found->infinite ? STYLE_BAD : STYLE_FAINT, "%s",
              count_text(found->infinite).text);
    add_histogram(rows, found);
}

static void add_row(struct survey *survey, size_t at, size_t component)
{
    ckpt_stored_variable variable = variable_at(survey->stored, at);
    value part = value_at(survey->stored, at, component);
    statistics found;
    if (component == CKPT_VALUE)
        table_add(&survey->rows, STYLE_PLAIN, "%s", variable.name);
    else
        table_add(&survey->rows, STYLE_PLAIN, "%s%s%s", is_per_component(&variable) ? "" : "  ",
                  variable.name, component_at(survey->stored, at, component).suffix);
    table_add(&survey->rows, STYLE_FAINT, "%s", ckpt_dtype_name(part.dtype));
    table_add(&survey->rows, STYLE_FAINT, "%s", shape_text(part.rank, part.shape).text);
    if (summarise(survey, at, component, &found)) {
        add_figures(&survey->rows, part.dtype, &found);
        survey->not_finite += found.nan + found.infinite > 0 &&
                              (component == CKPT_VALUE || is_per_component(&variable));
    } else {
        table_add(&survey->rows, STYLE_BAD, "unreadable");
    }
    table_end_row(&survey->rows);
}

static void print_stats(struct survey *survey)
{
    table_heading(&survey->rows, "NAME|DTYPE|SHAPE|MIN|MAX|MEAN|STD|NAN|INF|HISTOGRAM");
    visit(survey, add_row);
    table_print(&survey->rows);
    print_styled(STYLE_STRONG, "%s", counted(survey->stored->variables.count, "variable").text);
    if (survey->not_finite > 0)
        print_styled(STYLE_BAD, ", with NaN or infinity in %s",
                     count_text(survey->not_finite).text);
    else if (survey->unreadable.count == 0)
        printf(", all finite");
    putchar('\n');
}

bool report_stats(const subject *stored)
{
    struct survey survey = {stored, .rows.alignment = "lllrrrrrrl"};
    visit(&survey, add_to_total);
    start_reading("Measuring", survey.bytes);
    if (stored->asked->json)
        put_listing(stored, extend_json, &survey);
    else
        print_stats(&survey);
    return report_failures(&survey.unreadable);
}
