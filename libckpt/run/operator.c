#include "libckpt/run/operator.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_LISTED = 8 /* inputs or outputs, of an operator that does not take any number */
};

static const ckpt__operator *const families[] = {
    ckpt__binary_operators,    ckpt__shape_operators,         ckpt__generating_operators,
    ckpt__indexing_operators,  ckpt__product_operators,       ckpt__unary_operators,
    ckpt__reduction_operators, ckpt__normalization_operators, ckpt__cast_operators,
    ckpt__einsum_operators,    ckpt__attention_operators};

/* The row with this name or, if that is NULL, at this place among them all. */
static const ckpt__operator *find_row(const char *name, size_t index)
{
    for (size_t i = 0; i < CKPT_COUNT(families); i++)
        for (const ckpt__operator *row = families[i]; row->name; row++)
            if (name ? strcmp(row->name, name) == 0 : index-- == 0)
                return row;
    return NULL;
}

const ckpt__operator *ckpt__operator_at(size_t index)
{
    return find_row(NULL, index);
}

const ckpt__operator *ckpt__operator_of(const ckpt__node *node)
{
    return *node->domain ? NULL : find_row(node->type, 0);
}

/* The letter of an input, or 0 if the operator has none there. */
static char input_letter(const ckpt__operator *row, size_t index, bool *optional)
{
    *optional = false;
    for (const char *letter = row->inputs; *letter; letter++) {
        if (*letter == '|')
            *optional = true;
        else if (*letter == '*')
            return letter[-1];
        else if (index-- == 0)
            return *letter;
    }
    return 0;
}

static int check_inputs(const ckpt__operator *row, const ckpt__node *node)
{
    size_t least = strcspn(row->inputs, "|*");
    for (size_t i = 0; i < CKPT_MAX(least, node->input_count); i++) {
        bool optional;
        if (!input_letter(row, i, &optional))
            return ckpt__fail(CKPT_ERR_ARGUMENT, "it has %zu inputs, but takes at most %zu",
                              node->input_count, i);
        if (!optional && (i >= node->input_count || !*node->inputs[i]))
            return ckpt__fail(CKPT_ERR_ARGUMENT, "its input %zu is missing", i);
    }
    return CKPT_OK;
}

static const ckpt__attribute *attribute_named(const ckpt__node *node, const char *name,
                                              size_t length)
{
    for (const ckpt__attribute *each = node->attributes;
         each < node->attributes + node->attribute_count; each++)
        if (strncmp(each->name, name, length) == 0 && each->name[length] == '\0')
            return each;
    return NULL;
}

static int check_attributes(const ckpt__operator *row, const ckpt__node *node)
{
    static const char letters[] = "?fist?FI"; /* by the attribute's type */
    uint64_t known = 0;
    for (const char *at = row->attributes; *at; at += strcspn(at, " "), at += *at == ' ') {
        int length = (int)strcspn(at, ":");
        const ckpt__attribute *found = attribute_named(node, at, (size_t)length);
        if (!found && at[length + 2] == '!')
            return ckpt__fail(CKPT_ERR_ARGUMENT, "its attribute '%.*s' is missing", length, at);
        if (found && found->type != strchr(letters, at[length + 1]) - letters)
            return ckpt__fail(CKPT_ERR_ARGUMENT, "its attribute '%s' has the wrong type",
                              found->name);
        if (found && found - node->attributes < 64)
            known |= (uint64_t)1 << (found - node->attributes);
    }
    /* No row has 64 attributes, so this stops in time. */
    for (size_t i = 0; i < node->attribute_count; i++)
        if (!(known >> i & 1))
            return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                              "its attribute '%s' is repeated, or not one that the evaluator knows",
                              node->attributes[i].name);
    return CKPT_OK;
}

int ckpt__operator_check(const ckpt__operator *row, const ckpt__node *node, int64_t opset)
{
    if (opset < row->since)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "it needs opset %" PRId64 ", but the function has %" PRId64, row->since,
                          opset);
    if (node->output_count == 0 || node->output_count > row->most_outputs)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "it cannot have %zu outputs", node->output_count);
    CKPT_TRY(check_inputs(row, node));
    return check_attributes(row, node);
}

int ckpt__operator_prepare(ckpt__evaluation *call, const ckpt__node *node)
{
    call->node = node;
    CKPT_TRY(CKPT_ARENA_ALLOC(&call->arena, call->inputs, node->input_count + MOST_LISTED));
    return CKPT_ARENA_ALLOC(&call->arena, call->outputs, node->output_count + MOST_LISTED);
}

static int take_input(const ckpt__operator *row, ckpt__evaluation *call, size_t index)
{
    bool optional, is_data = input_letter(row, index, &optional) == 'T';
    ckpt_dtype dtype = call->inputs[index]->dtype;
    const char *name = call->node->inputs[index];
    if (!(CKPT__DTYPE_BIT(dtype) & (is_data ? row->dtypes : CKPT__ANY)))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "its input '%s' is %s, which it does not take",
                          name, ckpt_dtype_name(dtype));
    if (!is_data)
        return CKPT_OK;
    if (call->dtype && call->dtype != dtype)
        return ckpt__fail(CKPT_ERR_DTYPE, "its input '%s' is %s, but an earlier one is %s", name,
                          ckpt_dtype_name(dtype), ckpt_dtype_name(call->dtype));
    call->dtype = dtype;
    if (row->widens)
        call->inputs[index] =
            ckpt__tensor_convert(call, call->inputs[index], ckpt__working_dtype(dtype));
    return call->status;
}

int ckpt__operator_run(const ckpt__operator *row, ckpt__evaluation *call)
{
    const ckpt__node *node = call->node;
    for (size_t i = 0; i < node->input_count; i++)
        if (call->inputs[i])
            CKPT_TRY(take_input(row, call, i));
    call->variant = row->variant;
    call->outputs[0] = row->kernel(call);
    for (size_t i = 0; i < node->output_count && !call->status; i++) {
        ckpt__tensor **output = &call->outputs[i];
        if (!*output && *node->outputs[i])
            return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it does not give its output '%s' in this mode",
                              node->outputs[i]);
        if (*output && row->widens && !(call->settled >> i & 1) &&
            (*output)->dtype == ckpt__working_dtype(call->dtype))
            *output = ckpt__tensor_convert(call, *output, call->dtype);
    }
    return call->status;
}

const ckpt__attribute *ckpt__find_attribute(const ckpt__evaluation *call, const char *name)
{
    return attribute_named(call->node, name, strlen(name));
}

int64_t ckpt__int_attribute(const ckpt__evaluation *call, const char *name, int64_t fallback)
{
    const ckpt__attribute *found = ckpt__find_attribute(call, name);
    return found ? *(const int64_t *)found->values : fallback;
}

double ckpt__float_attribute(const ckpt__evaluation *call, const char *name, double fallback)
{
    const ckpt__attribute *found = ckpt__find_attribute(call, name);
    return found ? *(const float *)found->values : fallback;
}

const char *ckpt__text_attribute(const ckpt__evaluation *call, const char *name,
                                 const char *fallback)
{
    const ckpt__attribute *found = ckpt__find_attribute(call, name);
    return found ? found->values : fallback;
}

static ckpt__tensor *integer_list(ckpt__evaluation *call, size_t input)
{
    ckpt__tensor *list = call->inputs[input];
    if (list->rank > 1 || ckpt_dtype_classify(list->dtype) != CKPT_CLASS_SIGNED)
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "its input '%s' is %s%s, not a list of integers",
                            call->node->inputs[input], ckpt_dtype_name(list->dtype),
                            CKPT_SHAPE_OF(list));
    return ckpt__tensor_convert(call, list, CKPT_INT64);
}

ckpt__integers ckpt__integers_of(ckpt__evaluation *call, size_t input, const char *attribute)
{
    const ckpt__tensor *list = call->inputs[input] ? integer_list(call, input) : NULL;
    if (list)
        return (ckpt__integers){true, list->count, list->data};
    const ckpt__attribute *found = attribute ? ckpt__find_attribute(call, attribute) : NULL;
    return found ? (ckpt__integers){true, found->count, found->values} : (ckpt__integers){0};
}

ckpt__tensor *ckpt__scalar_input(ckpt__evaluation *call, size_t input, ckpt_dtype dtype)
{
    ckpt__tensor *x = call->inputs[input];
    if (x && x->count != 1)
        return ckpt__refuse(call, CKPT_ERR_SHAPE,
                            "its input '%s' has the shape %s, not one element",
                            call->node->inputs[input], CKPT_SHAPE_OF(x));
    return ckpt__tensor_convert(call, ckpt__tensor_reshape(call, x, 0, NULL), dtype);
}

static void *refuse_axis(ckpt__evaluation *call, int64_t axis, size_t rank)
{
    return ckpt__refuse(call, CKPT_ERR_SHAPE, "the axis %" PRId64 " is out of range for %zu axes",
                        axis, rank);
}

bool ckpt__resolve_axis(ckpt__evaluation *call, int64_t axis, size_t rank, size_t *out)
{
    *out = 0;
    if (axis < -(int64_t)rank || axis >= (int64_t)rank)
        return refuse_axis(call, axis, rank);
    *out = (size_t)(axis < 0 ? axis + (int64_t)rank : axis);
    return !call->status;
}

bool ckpt__axis_attribute(ckpt__evaluation *call, int64_t fallback, size_t rank, size_t *out)
{
    return ckpt__resolve_axis(call, ckpt__int_attribute(call, "axis", fallback), rank, out);
}

static void *refuse_repeat(ckpt__evaluation *call, size_t axis)
{
    return ckpt__refuse(call, CKPT_ERR_SHAPE, "the axis %zu is given twice", axis);
}

bool ckpt__resolve_axes(ckpt__evaluation *call, ckpt__integers axes, size_t rank, uint64_t *bits)
{
    *bits = 0;
    for (size_t i = 0, axis; i < axes.count; i++) {
        if (!ckpt__resolve_axis(call, axes.items[i], rank, &axis))
            return false;
        if (*bits & ckpt__axis_bit(axis))
            return refuse_repeat(call, axis);
        *bits |= ckpt__axis_bit(axis);
    }
    return !call->status;
}
