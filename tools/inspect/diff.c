/* --diff: what is missing, what changed shape or dtype, and the largest error of each variable. */
#include "inspect/reports.h"

#include "cli/json.h"
#include "cli/messages.h"
#include "cli/table.h"
#include "cli/text.h"
#include "inspect/compare.h"
#include "inspect/numbers.h"
#include "inspect/pairing.h"
#include "inspect/slabs.h"

#include <math.h>
#include <string.h>

typedef enum verdict {
    EQUAL,
    CLOSE,
    VALUES,
    DTYPE,
    SHAPE,
    REMOVED,
    ADDED,
    UNREADABLE,
    VERDICTS
} verdict;

static const struct {
    const char *key, *mark;
    style look;
} verdicts[] = {
    [EQUAL] = {"equal", "=", STYLE_PLAIN},
    [CLOSE] = {"close", "~", STYLE_GOOD},
    [VALUES] = {"values", "!", STYLE_BAD},
    [DTYPE] = {"dtype", "!", STYLE_NOTICE},
    [SHAPE] = {"shape", "!", STYLE_BAD},
    [REMOVED] = {"only_in_path", "-", STYLE_NOTICE},
    [ADDED] = {"only_in_other", "+", STYLE_NOTICE},
    [UNREADABLE] = {"unreadable", "?", STYLE_BAD},
};

struct finding {
    const pair *both;
    value sides[2];
    comparison found;
    verdict result;
};

struct differ {
    const subject *subjects[2];
    size_t counts[VERDICTS];
    table rows;
    failures unreadable;
};

/* Judges as far as it can without reading. EQUAL means that the values must decide. */
static struct finding look_at(const struct differ *differ, const pair *both)
{
    struct finding out = {.both = both};
    for (size_t side = 0; side < 2; side++) {
        const place *at = &both->sides[side];
        if (at->found)
            out.sides[side] = value_at(differ->subjects[side], at->variable, at->component);
        else
            out.result = side == 0 ? ADDED : REMOVED;
    }
    const value *a = &out.sides[0], *b = &out.sides[1];
    if (out.result == EQUAL &&
        (a->rank != b->rank || memcmp(a->shape, b->shape, sizeof a->shape) != 0))
        out.result = SHAPE;
    return out;
}

/* Whoever gives a tolerance is asking about the values, most often after a cast. */
static verdict compare(struct differ *differ, struct finding *finding)
{
    const tolerance *allowed = &differ->subjects[0]->asked->tolerance;
    const value *a = &finding->sides[0], *b = &finding->sides[1];
    if (!succeeded(&differ->unreadable, compare_values(a, b, allowed, &finding->found)))
        return UNREADABLE;
    if (finding->found.beyond > 0)
        return VALUES;
    if (a->dtype != b->dtype)
        return allowed->given ? CLOSE : DTYPE;
    return finding->found.unequal > 0 ? CLOSE : EQUAL;
}

static bool was_compared(const struct finding *finding)
{
    return finding->result <= DTYPE;
}

static void locate(const value *within, uint64_t element, int64_t *index)
{
    for (size_t axis = within->rank; axis-- > 0; element /= (uint64_t)within->shape[axis])
        index[axis] = (int64_t)(element % (uint64_t)within->shape[axis]);
}

static json_t *side_json(const struct finding *finding, size_t side)
{
    const value *each = &finding->sides[side];
    if (!finding->both->sides[side].found)
        return json_null();
    json_t *object = json_object();
    set_member(object, "dtype", text_json(ckpt_dtype_name(each->dtype)));
    set_member(object, "shape", shape_json(each->rank, each->shape));
    return object;
}

static void put_finding(const struct finding *finding)
{
    const comparison *found = &finding->found;
    int64_t index[CKPT_MAX_RANK];
    json_t *object = json_object();
    set_member(object, "name", text_json(finding->both->name));
    set_member(object, "status", text_json(verdicts[finding->result].key));
    set_member(object, "path", side_json(finding, 0));
    set_member(object, "other", side_json(finding, 1));
    if (finding->result == UNREADABLE)
        set_member(object, "error", text_json(ckpt_last_error()));
    if (was_compared(finding)) {
        set_member(object, "unequal", unsigned_json(found->unequal));
        set_member(object, "beyond_tolerance", unsigned_json(found->beyond));
        set_member(object, "nan_on_one_side", unsigned_json(found->nan));
        set_member(object, "max_error", real_json((double)found->largest));
    }
    if (was_compared(finding) && found->largest > 0) {
        locate(finding->sides, found->largest_at, index);
        set_member(object, "max_error_at", shape_json(finding->sides->rank, index));
    }
    report_put(NULL, object);
}

static void print_place(FILE *text, const char *lead, const value *within, uint64_t element)
{
    int64_t index[CKPT_MAX_RANK];
    locate(within, element, index);
    if (within->rank > 0)
        fprintf(text, "%s %s", lead, shape_text(within->rank, index).text);
}

static void describe_values(FILE *text, const struct finding *finding)
{
    const comparison *found = &finding->found;
    const value *a = &finding->sides[0];
    bool whole = is_integer(a->dtype) && is_integer(finding->sides[1].dtype);
    if (found->unequal == 0)
        fputs("equal values", text);
    else if (found->beyond == 0)
        fputs("within the tolerance", text);
    else
        fprintf(text, "%s of %s differ%s", count_text(found->beyond).text,
                count_text(a->elements).text, found->beyond == 1 ? "s" : "");
    if (found->largest > 0) {
        fprintf(text, whole ? "; largest error %.0Lf" : "; largest error %.4Lg", found->largest);
        print_place(text, " at", a, found->largest_at);
    }
    if (found->nan > 0) {
        fprintf(text, "; %s NaN on one side", count_text(found->nan).text);
        print_place(text, found->nan > 1 ? ", first at" : " at", a, found->first_nan_at);
    }
}

static void describe(FILE *text, const struct differ *differ, const struct finding *finding)
{
    const value *a = &finding->sides[0], *b = &finding->sides[1];
    if (finding->result == REMOVED || finding->result == ADDED) {
        const value *only = finding->result == REMOVED ? a : b;
        fprintf(text, "only in %s: %s %s", differ->subjects[only == b]->path,
                ckpt_dtype_name(only->dtype), shape_text(only->rank, only->shape).text);
        return;
    }
    if (a->dtype != b->dtype)
        fprintf(text, "dtype %s -> %s; ", ckpt_dtype_name(a->dtype), ckpt_dtype_name(b->dtype));
    if (finding->result == SHAPE)
        fprintf(text, "shape %s -> %s", shape_text(a->rank, a->shape).text,
                shape_text(b->rank, b->shape).text);
    else if (finding->result == UNREADABLE)
        fprintf(text, "unreadable: %s", ckpt_last_error());
    else
        describe_values(text, finding);
}

static void add_finding(struct differ *differ, const struct finding *finding)
{
    char *description = NULL;
    size_t size;
    FILE *text = open_memstream(&description, &size);
    if (text)
        describe(text, differ, finding);
    if (!text || fclose(text) != 0)
        fail("out of memory");
    table_add(&differ->rows, verdicts[finding->result].look, "%s %s",
              verdicts[finding->result].mark, finding->both->name);
    table_add(&differ->rows, STYLE_PLAIN, "%s", description);
    table_end_row(&differ->rows);
    free(description);
}

static void print_summary(const struct differ *differ, size_t total, size_t different)
{
    const size_t *counts = differ->counts;
    if (different == 0)
        print_styled(STYLE_GOOD, "No differences%s in %s",
                     counts[CLOSE] ? " beyond the tolerance" : "", counted(total, "tensor").text);
    else
        print_styled(STYLE_STRONG, "%s of %s differ%s", count_text(different).text,
                     counted(total, "tensor").text, different == 1 ? "s" : "");
    if (different > 0 && counts[CLOSE] > 0)
        printf("; %s more only within the tolerance", count_text(counts[CLOSE]).text);
    putchar('\n');
}

static void judge_all(struct differ *differ, const pair_list *pairs)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < pairs->count; i++) {
        struct finding finding = look_at(differ, &pairs->items[i]);
        bytes += finding.result == EQUAL ? finding.sides[0].bytes + finding.sides[1].bytes : 0;
    }
    start_reading("Comparing", bytes);
    for (size_t i = 0; i < pairs->count; i++) {
        struct finding finding = look_at(differ, &pairs->items[i]);
        if (finding.result == EQUAL)
            finding.result = compare(differ, &finding);
        differ->counts[finding.result]++;
        if (finding.result != EQUAL && differ->subjects[0]->asked->json)
            put_finding(&finding);
        else if (finding.result != EQUAL)
            add_finding(differ, &finding);
    }
}

bool report_differences(const subject *stored, const subject *other)
{
    struct differ differ = {{stored, other}, .rows.alignment = "ll"};
    pair_list pairs = pair_values(stored, other);
    if (stored->asked->json) {
        report_put("path", text_json(stored->path));
        report_put("other", text_json(other->path));
        report_open_array("differences", false);
    }
    judge_all(&differ, &pairs);
    size_t different = pairs.count - differ.counts[EQUAL] - differ.counts[CLOSE];
    if (stored->asked->json) {
        report_close();
        report_put("compared", unsigned_json(pairs.count));
        report_put("equal", json_boolean(different == 0));
    } else {
        table_print(&differ.rows);
        print_summary(&differ, pairs.count, different);
    }
    for (size_t i = 0; i < pairs.count; i++)
        free(pairs.items[i].name);
    free(pairs.items);
    return report_failures(&differ.unreadable) && different == 0;
}
