/* The fused operators of a transformer layer. Their tensors are [batch, head, position, feature],
 * or [batch, position, head * feature] with the number of heads in an attribute. */
#include "libckpt/run/operator.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    KEY_COUNTS
};

static const int64_t swap_heads[] = {0, 2, 1, 3};

static ckpt__tensor *split_heads(ckpt__evaluation *call, ckpt__tensor *x, const char *attribute)
{
    int64_t heads = ckpt__int_attribute(call, attribute, 0);
    if (x->rank == 4)
        return x;
    if (x->rank != 3 || heads <= 0 || x->shape[2] % heads != 0)
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "the shape %s does not split into its %s",
                            CKPT_SHAPE_OF(x), attribute);
    x = ckpt__tensor_reshape(call, x, 4,
                             CKPT_AXES(x->shape[0], x->shape[1], heads, x->shape[2] / heads));
    return ckpt__tensor_transpose(call, x, swap_heads);
}

/* Gives a result the form of the first input. */
static ckpt__tensor *join_heads(ckpt__evaluation *call, ckpt__tensor *x)
{
    if (call->inputs[0]->rank == 4 || !(x = ckpt__tensor_transpose(call, x, swap_heads)))
        return x;
    return ckpt__tensor_reshape(call, x, 3,
                                CKPT_AXES(x->shape[0], x->shape[1], x->shape[2] * x->shape[3]));
}

static ckpt__tensor *with_past(ckpt__evaluation *call, size_t input, size_t past)
{
    ckpt__tensor *x = split_heads(call, call->inputs[input], "kv_num_heads");
    if (!x || !call->inputs[past])
        return x;
    return ckpt__tensor_concat(call, (ckpt__tensor *[]){call->inputs[past], x}, 2, 2);
}

/* Multiplies each head of `a` by the head of `b` that its group shares. */
static ckpt__tensor *multiply_heads(ckpt__evaluation *call, ckpt__tensor *a, ckpt__tensor *b,
                                    bool b_transposed)
{
    if (!a || !b)
        return NULL;
    int64_t batch = a->shape[0], heads = a->shape[1], rows = a->shape[2], groups = b->shape[1];
    if (b->shape[0] != batch || groups == 0 || heads % groups != 0)
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "the batches or heads of %s and %s do not fit",
                            CKPT_SHAPE_OF(a), CKPT_SHAPE_OF(b));
    a = ckpt__tensor_reshape(call, a, 4,
                             CKPT_AXES(batch, groups, heads / groups * rows, a->shape[3]));
    ckpt__tensor *out = ckpt__tensor_matmul(call, a, b, b_transposed);
    return out ? ckpt__tensor_reshape(call, out, 4, CKPT_AXES(batch, heads, rows, out->shape[3]))
               : NULL;
}

static ckpt__tensor *bias_of(ckpt__evaluation *call, ckpt__tensor *allowed, ckpt_dtype dtype)
{
    return ckpt__tensor_select(call, allowed, ckpt__tensor_scalar(call, dtype, 0),
                               ckpt__tensor_scalar(call, dtype, -INFINITY));
}

/* Which keys each query may see by its position: causality, the window, and padding. */
static ckpt__tensor *position_bias(ckpt__evaluation *call, const ckpt__tensor *scores)
{
    ckpt__integers counts = ckpt__integers_of(call, KEY_COUNTS, NULL);
    int64_t before = ckpt__int_attribute(call, "left_window_size", -1);
    int64_t after = ckpt__int_attribute(call, "right_window_size", -1);
    after = ckpt__int_attribute(call, "is_causal", 0) ? 0 : after;
    if (scores->count == 0 || (!counts.given && before < 0 && after < 0))
        return ckpt__tensor_scalar(call, scores->dtype, 0);
    int64_t batch = counts.given ? scores->shape[0] : 1, queries = scores->shape[2];
    int64_t keys = scores->shape[3];
    int64_t past = call->inputs[PAST_KEY] ? call->inputs[PAST_KEY]->shape[2] : 0;
    if (counts.given && (counts.count != (size_t)batch || call->inputs[PAST_KEY]))
        return ckpt__refuse(call, CKPT_ERR_SHAPE,
                            "nonpad_kv_seqlen needs one count for each sequence, and no past");
    ckpt__tensor *allowed =
        ckpt__tensor_new(call, CKPT_BOOL, 4, CKPT_AXES(batch, 1, queries, keys));
    uint8_t *out = allowed ? allowed->data : NULL;
    for (int64_t b = 0; out && b < batch; b++) {
        int64_t valid = counts.given ? counts.items[b] : keys;
        if (valid < 0 || valid > keys)
            return ckpt__refuse(call, CKPT_ERR_SHAPE, "nonpad_kv_seqlen is out of range");
        int64_t first = counts.given ? valid - queries : past;
        for (int64_t at = first; at < first + queries; at++)
            for (int64_t key = 0; key < keys; key++)
                *out++ = key < valid && (before < 0 || at - key <= before) &&
                         (after < 0 || key - at <= after);
    }
    return bias_of(call, allowed, scores->dtype);
}

/* A mask that is shorter than the keys hides the rest. */
static ckpt__tensor *mask_bias(ckpt__evaluation *call, const ckpt__tensor *scores)
{
    ckpt__tensor *mask = call->inputs[MASK];
    mask = mask->dtype == CKPT_BOOL ? bias_of(call, mask, scores->dtype)
                                    : ckpt__tensor_convert(call, mask, scores->dtype);
    if (mask && mask->rank > 0 && mask->shape[mask->rank - 1] < scores->shape[3]) {
        ckpt__tensor rest = *mask;
        rest.shape[rest.rank - 1] = scores->shape[3] - rest.shape[rest.rank - 1];
        ckpt__tensor *hidden = ckpt__tensor_expand(
            call, ckpt__tensor_scalar(call, scores->dtype, -INFINITY), rest.rank, rest.shape);
        mask = ckpt__tensor_concat(call, (ckpt__tensor *[]){mask, hidden}, 2, rest.rank - 1);
    }
    return ckpt__tensor_fitting(call, mask, scores->rank, scores->shape);
}

/* A query that may see no key attends to nothing. */
static ckpt__tensor *weights_of(ckpt__evaluation *call, ckpt__tensor *biased, ckpt__tensor *bias)
{
    ckpt__tensor *weights = ckpt__tensor_softmax(call, biased, ckpt__axis_bit(3));
    if (!weights || bias->rank == 0)
        return weights;
    ckpt__tensor *best =
        ckpt__tensor_reduce(call, CKPT__MAXIMUM, bias, ckpt__axis_bit(bias->rank - 1));
    return ckpt__tensor_select(call, ckpt__tensor_by_number(call, CKPT__EQUAL, best, -INFINITY),
                               ckpt__tensor_scalar(call, weights->dtype, 0), weights);
}

static ckpt__tensor *attention(ckpt__evaluation *call)
{
    int64_t shown = ckpt__int_attribute(call, "qk_matmul_output_mode", 0);
    double cap = ckpt__float_attribute(call, "softcap", 0);
    if (shown < 0 || shown > 3)
        return ckpt__refuse(call, CKPT_ERR_ARGUMENT, "its qk_matmul_output_mode is not 0 to 3");
    ckpt__tensor *query = split_heads(call, call->inputs[QUERY], "q_num_heads"), *stages[4];
    ckpt__tensor *key = call->outputs[1] = with_past(call, KEY, PAST_KEY);
    ckpt__tensor *value = call->outputs[2] = with_past(call, VALUE, PAST_VALUE);
    if (!query)
        return NULL;
    double scale = ckpt__float_attribute(call, "scale", 1 / sqrt((double)query->shape[3]));
    query = ckpt__tensor_by_number(call, CKPT__MULTIPLY, query, scale);
    ckpt__tensor *scores = stages[0] = multiply_heads(call, query, key, true);
    if (cap > 0) {
        scores = ckpt__tensor_unary(call, CKPT__TANH,
                                    ckpt__tensor_by_number(call, CKPT__DIVIDE, scores, cap));
        scores = ckpt__tensor_by_number(call, CKPT__MULTIPLY, scores, cap);
    }
    if (!(stages[1] = scores))
        return NULL;
    ckpt__tensor *bias = position_bias(call, scores);
    if (call->inputs[MASK])
        bias = ckpt__tensor_binary(call, CKPT__ADD, bias, mask_bias(call, scores));
    if (!bias)
        return NULL;
    stages[2] = ckpt__tensor_binary(call, CKPT__ADD, scores, bias);
    stages[3] = weights_of(call, stages[2], bias);
    call->outputs[3] = stages[shown];
    return join_heads(call, multiply_heads(call, stages[3], value, false));
}

/* The cosines or sines of each position, as [batch, 1, position, 1, half] or, where the pairs are
 * neighbours, [batch, 1, position, half, 1]. */
static ckpt__tensor *angles(ckpt__evaluation *call, size_t input, const ckpt__tensor *pairs)
{
    ckpt__tensor *table = call->inputs[input];
    if (call->inputs[3] && table->rank == 2)
        table = ckpt__tensor_gather(call, table, 0, call->inputs[3]);
    else if (call->inputs[3])
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "with position_ids, a cache has two axes");
    if (!table || !pairs)
        return NULL;
    if (table->rank != 3 || table->shape[2] != pairs->shape[3] * pairs->shape[4])
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "a cache of the shape %s does not fit its input",
                            CKPT_SHAPE_OF(table));
    table = ckpt__tensor_reshape(
        call, table, 5,
        CKPT_AXES(table->shape[0], 1, table->shape[1], pairs->shape[3], pairs->shape[4]));
    return ckpt__tensor_fitting(call, table, 5, pairs->shape);
}

static ckpt__tensor *rotary_embedding(ckpt__evaluation *call)
{
    ckpt__tensor *x = split_heads(call, call->inputs[0], "num_heads");
    if (!x)
        return NULL;
    int64_t features = x->shape[3], turned = ckpt__int_attribute(call, "rotary_embedding_dim", 0);
    turned = turned ? turned : features;
    if (turned < 0 || turned > features || turned % 2 != 0)
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "its rotary_embedding_dim does not fit %s",
                            CKPT_SHAPE_OF(x));
    size_t axis = ckpt__int_attribute(call, "interleaved", 0) ? 4 : 3;
    int64_t shape[] = {x->shape[0], x->shape[1], x->shape[2], turned / 2, turned / 2};
    shape[axis] = 2;
    ckpt__tensor *pairs =
        ckpt__tensor_reshape(call, ckpt__tensor_slice(call, x, 3, 0, turned), 5, shape);
    ckpt__tensor *a = ckpt__tensor_slice(call, pairs, axis, 0, 1), *cosines = angles(call, 1, a);
    ckpt__tensor *b = ckpt__tensor_slice(call, pairs, axis, 1, 1), *sines = angles(call, 2, b);
    ckpt__tensor *parts[] = {
        ckpt__tensor_binary(call, CKPT__SUBTRACT,
                            ckpt__tensor_binary(call, CKPT__MULTIPLY, a, cosines),
                            ckpt__tensor_binary(call, CKPT__MULTIPLY, b, sines)),
        ckpt__tensor_binary(call, CKPT__ADD, ckpt__tensor_binary(call, CKPT__MULTIPLY, a, sines),
                            ckpt__tensor_binary(call, CKPT__MULTIPLY, b, cosines))};
    shape[3] = turned;
    parts[0] = ckpt__tensor_reshape(call, ckpt__tensor_concat(call, parts, 2, axis), 4, shape);
    parts[1] = ckpt__tensor_slice(call, x, 3, turned, features - turned);
    return join_heads(call, ckpt__tensor_concat(call, parts, 2, 3));
}

/* The softmax is in the working dtype, whatever `softmax_precision` says. */
const ckpt__operator ckpt__attention_operators[] = {
    {"Attention", 23, "TTT|xTTx", 4, CKPT__FLOATS,
     "q_num_heads:i kv_num_heads:i scale:f is_causal:i softcap:f softmax_precision:i "
     "qk_matmul_output_mode:i left_window_size:i right_window_size:i",
     CKPT__COMPUTES(attention, 0)},
    {"RotaryEmbedding", 23, "TTT|x", 1, CKPT__FLOATS,
     "num_heads:i rotary_embedding_dim:i interleaved:i", CKPT__COMPUTES(rotary_embedding, 0)},
    {0},
};
