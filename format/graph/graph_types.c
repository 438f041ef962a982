/* The types of a graph's inputs, outputs and weights. */
#include "format/graph/graph.h"

#include "base/box.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static const ckpt_dtype onnx_dtypes[] = {
    [1] = CKPT_FLOAT32,
    [2] = CKPT_UINT8,
    [3] = CKPT_INT8,
    [4] = CKPT_UINT16,
    [5] = CKPT_INT16,
    [6] = CKPT_INT32,
    [7] = CKPT_INT64,
    [9] = CKPT_BOOL,
    [10] = CKPT_FLOAT16,
    [11] = CKPT_FLOAT64,
    [12] = CKPT_UINT32,
    [13] = CKPT_UINT64,
    [14] = CKPT_COMPLEX64,
    [15] = CKPT_COMPLEX128,
    [16] = CKPT_BFLOAT16,
    [17] = CKPT_FLOAT8_E4M3FN,
    [18] = CKPT_FLOAT8_E4M3FNUZ,
    [19] = CKPT_FLOAT8_E5M2,
    [20] = CKPT_FLOAT8_E5M2FNUZ,
    [24] = CKPT_FLOAT8_E8M0FNU,
};

ckpt_dtype ckpt__dtype_from_onnx(int64_t number)
{
    return (uint64_t)number < CKPT_COUNT(onnx_dtypes) ? onnx_dtypes[number] : CKPT_DTYPE_NONE;
}

int32_t ckpt__dtype_to_onnx(ckpt_dtype dtype)
{
    for (size_t i = 0; i < CKPT_COUNT(onnx_dtypes); i++)
        if (onnx_dtypes[i] == dtype)
            return (int32_t)i;
    return 0;
}

void ckpt__put_port_type(ckpt__buffer *text, const ckpt__port *port)
{
    ckpt__put_format(text, "%s[%s", port->dtype ? ckpt_dtype_name(port->dtype) : "other",
                     port->ranked ? "" : "...");
    for (size_t i = 0; i < port->rank; i++) {
        const char *separator = i ? ", " : "", *symbol = port->symbols ? port->symbols[i] : NULL;
        if (port->shape[i] >= 0)
            ckpt__put_format(text, "%s%" PRId64, separator, port->shape[i]);
        else
            ckpt__put_format(text, "%s%s", separator, symbol ? symbol : "?");
    }
    ckpt__put_format(text, "]");
}

static char *trim(char *text)
{
    text += strspn(text, " ");
    for (size_t end = strlen(text); end > 0 && text[end - 1] == ' ';)
        text[--end] = '\0';
    return text;
}

static bool parse_axis(const char *word, int64_t *extent, const char **symbol)
{
    *extent = -1;
    if (*word >= '0' && *word <= '9') {
        char *end;
        errno = 0;
        *extent = strtoll(word, &end, 10);
        return *end == '\0' && errno == 0;
    }
    if (strcmp(word, "?") != 0)
        *symbol = word;
    return *word && !strchr("-+.", *word) && !strpbrk(word, "[]");
}

int ckpt__port_parse_type(ckpt__arena *arena, const char *text, ckpt__port *port)
{
    int64_t *shape;
    const char **symbols;
    char *copy = ckpt__arena_copy(arena, text, strlen(text) + 1);
    if (!copy)
        return CKPT_ERR_MEMORY;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, shape, CKPT_MAX_RANK));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, symbols, CKPT_MAX_RANK));
    char *axes = strchr(copy, '['), *end = strrchr(copy, ']');
    bool valid = axes && end > axes && !end[1];
    if (valid) {
        *axes = *end = '\0';
        CKPT_TRY(ckpt_dtype_parse(trim(copy), &port->dtype));
        axes = trim(axes + 1);
        port->ranked = strcmp(axes, "...") != 0;
        axes = port->ranked && *axes ? axes : NULL;
    }
    for (port->rank = 0; valid && axes; port->rank++) {
        if (port->rank == CKPT_MAX_RANK)
            return ckpt__fail(CKPT_ERR_LIMIT, "more axes than the limit of %d", CKPT_MAX_RANK);
        valid = parse_axis(trim(strsep(&axes, ",")), &shape[port->rank], &symbols[port->rank]);
    }
    if (!valid)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "'%s' is not a type such as float32[batch, 3]", text);
    port->shape = shape;
    port->symbols = symbols;
    return CKPT_OK;
}

static ckpt_dtype_class family(ckpt_dtype dtype)
{
    ckpt_dtype_class class = ckpt_dtype_classify(dtype);
    return class == CKPT_CLASS_UNSIGNED ? CKPT_CLASS_SIGNED : class;
}

int ckpt__weight_check(const ckpt__port *weight, ckpt_dtype dtype, size_t rank,
                       const int64_t *shape)
{
    if (weight->dtype ? family(dtype) != family(weight->dtype) : dtype != CKPT_UINT8)
        return ckpt__fail(CKPT_ERR_DTYPE, "the variable '%s' is %s, but the function needs %s",
                          weight->variable, ckpt_dtype_name(dtype),
                          ckpt_dtype_name(weight->dtype ? weight->dtype : CKPT_UINT8));
    if (weight->dtype && shape && !ckpt__shape_equal(rank, shape, weight->rank, weight->shape))
        return ckpt__fail(CKPT_ERR_SHAPE,
                          "the variable '%s' has the shape %s, but the function needs %s",
                          weight->variable, ckpt__shape_text(rank, shape).text,
                          ckpt__shape_text(weight->rank, weight->shape).text);
    return CKPT_OK;
}
