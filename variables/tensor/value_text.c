/* Values as text. */
#include "base/error.h"
#include "variables/tensor/value.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char ellipsis[] = "...";

int ckpt__line_open(ckpt__line *line, char *text, size_t size)
{
    if (!text || size < sizeof ellipsis)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "text needs room for at least %zu bytes",
                          sizeof ellipsis);
    *line = (ckpt__line){.text = text, .size = size};
    *text = '\0';
    return CKPT_OK;
}

void ckpt__line_add(ckpt__line *line, const char *text)
{
    size_t length = strlen(text), kept = CKPT_MIN(length, line->size - 1 - line->length);
    memcpy(line->text + line->length, text, kept);
    line->length += kept;
    line->text[line->length] = '\0';
    line->is_cut |= kept < length;
    if (line->is_cut)
        memcpy(line->text + line->size - sizeof ellipsis, ellipsis, sizeof ellipsis);
}

/* The fewest digits that read back as the same element. */
static void add_float(ckpt__line *line, ckpt_dtype dtype, const char *element, bool with_sign)
{
    char text[40], again[sizeof(double)];
    double value;
    ckpt_cast(&value, CKPT_FLOAT64, element, dtype, 1);
    bool is_whole = fabs(value) < 1e7 && value == trunc(value);
    for (int digits = is_whole ? 7 : 1; digits <= 17; digits++) {
        snprintf(text, sizeof text, with_sign ? "%+.*g" : "%.*g", digits, value);
        ckpt_cast(again, dtype, &(double){strtod(text, NULL)}, CKPT_FLOAT64, 1);
        if (memcmp(again, element, ckpt_dtype_size(dtype)) == 0)
            break;
    }
    ckpt__line_add(line, text);
}

static void add_element(ckpt__line *line, ckpt_dtype dtype, const char *element)
{
    char text[24];
    uint64_t wide;
    ckpt_dtype half = dtype == CKPT_COMPLEX64 ? CKPT_FLOAT32 : CKPT_FLOAT64;
    switch (ckpt_dtype_classify(dtype)) {
    case CKPT_CLASS_SIGNED:
        ckpt_cast(&wide, CKPT_INT64, element, dtype, 1);
        snprintf(text, sizeof text, "%" PRId64, (int64_t)wide);
        ckpt__line_add(line, text);
        break;
    case CKPT_CLASS_UNSIGNED:
        ckpt_cast(&wide, CKPT_UINT64, element, dtype, 1);
        snprintf(text, sizeof text, "%" PRIu64, wide);
        ckpt__line_add(line, text);
        break;
    case CKPT_CLASS_FLOAT:
        add_float(line, dtype, element, false);
        break;
    case CKPT_CLASS_COMPLEX:
        add_float(line, half, element, false);
        add_float(line, half, element + ckpt_dtype_size(half), true);
        ckpt__line_add(line, "i");
        break;
    default:
        ckpt__line_add(line, *element ? "true" : "false");
    }
}

static int add_axis(ckpt__line *line, const ckpt__value *value, size_t axis, uint64_t *next)
{
    if (axis == value->rank) {
        char element[2 * sizeof(double)] = {0};
        CKPT_TRY(ckpt__value_get(value, (*next)++, 1, element));
        add_element(line, value->dtype, element);
        return CKPT_OK;
    }
    ckpt__line_add(line, "[");
    for (int64_t i = 0; i < value->shape[axis] && !line->is_cut; i++) {
        ckpt__line_add(line, i ? ", " : "");
        CKPT_TRY(add_axis(line, value, axis + 1, next));
    }
    ckpt__line_add(line, "]");
    return CKPT_OK;
}

int ckpt__line_add_value(ckpt__line *line, const ckpt__value *value)
{
    return add_axis(line, value, 0, &(uint64_t){0});
}

int ckpt_tensor_format(const ckpt_tensor *tensor, char *text, size_t size)
{
    ckpt__line line;
    ckpt__value value;
    CKPT_TRY(ckpt__line_open(&line, text, size));
    CKPT_TRY(ckpt__value_import(tensor, false, &value));
    return ckpt__line_add_value(&line, &value);
}
