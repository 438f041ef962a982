/* Einsum, as one batched matrix product for each operand after the first. */
#include "libckpt/run/operator.h"

#include <string.h>

/* A label is a letter, or for an axis of the ellipsis a number below CKPT_MAX_RANK, which ends at
 * the right. So ascending order is that of an implicit output. */
enum {
    LABELS = 128
};

struct term {
    size_t rank;
    unsigned char labels[2 * CKPT_MAX_RANK];
    bool has[LABELS];
    ckpt__tensor *value;
};

struct einsum {
    ckpt__evaluation *call;
    const char *equation;
    size_t ellipsis;         /* its number of axes */
    size_t uses[LABELS];     /* in the equation's inputs */
    size_t last_use[LABELS]; /* the last operand that has it; past them all for the output */
    int64_t extents[LABELS];
};

static void append(struct term *term, size_t label)
{
    term->labels[term->rank++] = (unsigned char)label;
    term->has[label] = true;
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Reads one term, whose ellipsis has `ellipsis` axes. False if it is malformed. */
static bool parse_term(const char **text, size_t ellipsis, struct term *out)
{
    bool dotted = false;
    size_t letters = 0;
    for (*out = (struct term){0}; **text && **text != ',' && **text != '-'; ++*text) {
        if (is_letter(**text) && letters++ < CKPT_MAX_RANK) {
            append(out, (size_t) * *text);
        } else if (!dotted && strncmp(*text, "...", 3) == 0) {
            for (size_t i = CKPT_MAX_RANK - ellipsis; i < CKPT_MAX_RANK; i++)
                append(out, i);
            dotted = true;
            *text += 2;
        } else if (**text != ' ') {
            return false;
        }
    }
    return true;
}

static bool parse_operand(const char **text, ckpt__tensor *x, struct term *out)
{
    const char *first = *text;
    bool valid = parse_term(&first, 0, out) && out->rank <= x->rank &&
                 parse_term(text, x->rank - out->rank, out) && out->rank == x->rank;
    out->value = x;
    *text += **text == ',';
    return valid;
}

static bool measure(struct einsum *einsum, const struct term *term, size_t operand)
{
    for (size_t i = 0; i < term->rank; i++) {
        size_t label = term->labels[i], one = 1;
        if (einsum->uses[label]++ == 0)
            einsum->extents[label] = 1;
        if (!ckpt__broadcast_into(&one, &einsum->extents[label], 1, &term->value->shape[i]))
            return false;
        einsum->last_use[label] = operand;
        if (label < CKPT_MAX_RANK)
            einsum->ellipsis = CKPT_MAX(einsum->ellipsis, CKPT_MAX_RANK - label);
    }
    return true;
}

static bool parse_equation(struct einsum *einsum, struct term *output)
{
    size_t count = einsum->call->node->input_count;
    const char *text = einsum->equation;
    size_t commas = 0;
    for (const char *at = text; *at; at++)
        commas += *at == ',';
    for (size_t i = 0; i < count; i++)
        if (!parse_operand(&text, einsum->call->inputs[i], output) || !measure(einsum, output, i))
            return false;
    *output = (struct term){0};
    for (size_t label = 0; !*text && label < LABELS && output->rank <= CKPT_MAX_RANK; label++)
        if (label < CKPT_MAX_RANK ? einsum->uses[label] > 0 : einsum->uses[label] == 1)
            append(output, label);
    if (strncmp(text, "->", 2) == 0 && (text += 2, !parse_term(&text, einsum->ellipsis, output)))
        return false;
    for (size_t i = 0; i < output->rank; i++) {
        size_t label = output->labels[i];
        if (einsum->uses[label] == 0 || einsum->last_use[label] == count)
            return false;
        einsum->last_use[label] = count;
    }
    return !*text && commas + 1 == count && output->rank <= CKPT_MAX_RANK;
}

/* The term's value with the axes of `order`. It takes the diagonal of a label that the term
 * repeats, and broadcasts an extent of 1. The labels that `order` lacks must have that extent. */
static ckpt__tensor *arrange(struct einsum *einsum, const struct term *term,
                             const struct term *order)
{
    int64_t before[CKPT_MAX_RANK], strides[CKPT_MAX_RANK] = {0}, shape[CKPT_MAX_RANK];
    if (!term->value)
        return NULL;
    ckpt__tensor_strides(term->value, term->rank, before);
    for (size_t i = 0; i < order->rank; i++) {
        shape[i] = einsum->extents[order->labels[i]];
        for (size_t j = 0; j < term->rank; j++)
            strides[i] += term->labels[j] == order->labels[i] ? before[j] : 0;
    }
    return ckpt__tensor_pick(einsum->call, term->value, order->rank, shape, 0, strides);
}

/* Gives each label one axis, and sums those that neither `other` nor anything after it has. */
static void simplify(struct einsum *einsum, struct term *term, const struct term *other,
                     size_t operand)
{
    struct term distinct = {0}, kept = {0};
    int64_t shape[CKPT_MAX_RANK];
    uint64_t summed = 0;
    for (size_t i = 0; i < term->rank; i++) {
        size_t label = term->labels[i];
        if (distinct.has[label])
            continue;
        if (other->has[label] || einsum->last_use[label] > operand) {
            shape[kept.rank] = einsum->extents[label];
            append(&kept, label);
        } else {
            summed |= ckpt__axis_bit(distinct.rank);
        }
        append(&distinct, label);
    }
    ckpt__tensor *x = arrange(einsum, term, &distinct);
    x = summed ? ckpt__tensor_reduce(einsum->call, CKPT__ADD, x, summed) : x;
    *term = kept;
    term->value = ckpt__tensor_reshape(einsum->call, x, kept.rank, shape);
}

enum role {
    UNUSED,
    LEFT,
    RIGHT,
    INNER,
    BATCH
};

/* Lists the labels of three roles in turn, and counts those of each. */
static void list_roles(const enum role roles[LABELS], const enum role wanted[3], struct term *out,
                       size_t ends[3])
{
    *out = (struct term){0};
    for (size_t i = 0; i < 3; ends[i++] = out->rank)
        for (size_t label = 0; label < LABELS; label++)
            if (roles[label] == wanted[i])
                append(out, label);
}

static ckpt__tensor *as_matrices(struct einsum *einsum, const struct term *term,
                                 const enum role roles[LABELS], enum role rows)
{
    struct term order;
    size_t ends[3];
    list_roles(roles, (const enum role[]){BATCH, rows, INNER}, &order, ends);
    ckpt__tensor *x = arrange(einsum, term, &order);
    if (!x)
        return NULL;
    return ckpt__tensor_reshape(einsum->call, x, 3,
                                CKPT_AXES(ckpt__tensor_extent(x, 0, ends[0]),
                                          ckpt__tensor_extent(x, ends[0], ends[1]),
                                          ckpt__tensor_extent(x, ends[1], ends[2])));
}

static void contract(struct einsum *einsum, struct term *left, struct term *right, size_t operand)
{
    enum role roles[LABELS];
    simplify(einsum, left, right, operand);
    simplify(einsum, right, left, operand);
    for (size_t label = 0; label < LABELS; label++) {
        enum role shared = einsum->last_use[label] > operand ? BATCH : INNER;
        roles[label] = left->has[label]    ? right->has[label] ? shared : LEFT
                       : right->has[label] ? RIGHT
                                           : UNUSED;
    }
    ckpt__tensor *a = as_matrices(einsum, left, roles, LEFT);
    ckpt__tensor *b = as_matrices(einsum, right, roles, RIGHT);
    int64_t shape[2 * CKPT_MAX_RANK];
    size_t ends[3];
    list_roles(roles, (const enum role[]){BATCH, LEFT, RIGHT}, left, ends);
    for (size_t i = 0; i < left->rank; i++)
        shape[i] = einsum->extents[left->labels[i]];
    left->value = ckpt__tensor_reshape(einsum->call, ckpt__tensor_matmul(einsum->call, a, b, true),
                                       left->rank, shape);
}

static ckpt__tensor *evaluate(ckpt__evaluation *call)
{
    struct einsum einsum = {.call = call, .equation = ckpt__text_attribute(call, "equation", "")};
    struct term output, result, next;
    if (!parse_equation(&einsum, &output))
        return ckpt__refuse(call, CKPT_ERR_SHAPE,
                            "the equation '%s' is malformed, or does not fit the inputs' shapes",
                            einsum.equation);
    const char *text = einsum.equation;
    parse_operand(&text, call->inputs[0], &result);
    for (size_t i = 1; i < call->node->input_count && result.value; i++) {
        parse_operand(&text, call->inputs[i], &next);
        contract(&einsum, &result, &next, i);
    }
    if (!result.value)
        return NULL;
    simplify(&einsum, &result, &output, call->node->input_count - 1);
    return arrange(&einsum, &result, &output);
}

const ckpt__operator ckpt__einsum_operators[] = {
    {"Einsum", 12, "T*", 1, CKPT__NUMBERS, "equation:s!", CKPT__COMPUTES(evaluate, 0)},
    {0},
};
