/* NumPy arrays and scalars, whose values are in the pickle itself. */
#include "format/foreign/pytorch/tensor.h"

#include "base/text.h"
#include "format/foreign/numpy/header.h"

#include <string.h>

/* Before protocol 3, bytes are text in which each character stands for one. */
static int decode_latin1(ckpt__pickles *pickles, const ckpt__pickled *text, ckpt__pickled *out)
{
    const unsigned char *from = (const unsigned char *)text->bytes, *end = from + text->count;
    void *memory;
    CKPT_TRY(ckpt__pickles_allocate(pickles, text->count, &memory));
    unsigned char *to = memory;
    *out = (ckpt__pickled){.kind = CKPT__PICKLED_BYTES, .bytes = memory};
    for (; from < end; from++) {
        bool wide = *from >= 0x80;
        if (wide && ((*from & 0xfe) != 0xc2 || from + 1 == end))
            return ckpt__fail(CKPT_ERR_DAMAGED, "its bytes are not Latin-1");
        to[out->count++] = wide ? (unsigned char)(from[0] << 6 | (from[1] & 0x3f)) : *from;
        from += wide;
    }
    return CKPT_OK;
}

static int plain_bytes(ckpt__pickles *pickles, const ckpt__pickled *value, ckpt__pickled *out)
{
    const ckpt__pickled *first = ckpt__pickled_argument(value, 0);
    const ckpt__pickled *encoding = ckpt__pickled_argument(value, 1);
    *out = (ckpt__pickled){0};
    if (ckpt__pickled_is(value, CKPT__PICKLED_BYTES) ||
        ckpt__pickled_is(value, CKPT__PICKLED_BYTEARRAY) ||
        ckpt__pickled_is(value, CKPT__PICKLED_OLD_TEXT))
        *out = *value;
    else if (strcmp(ckpt__pickled_maker(value), "builtins.bytes") == 0 && !first)
        *out = (ckpt__pickled){.kind = CKPT__PICKLED_BYTES, .bytes = ""};
    else if (strcmp(ckpt__pickled_maker(value), "_codecs.encode") == 0 &&
             ckpt__pickled_is(first, CKPT__PICKLED_TEXT) &&
             ckpt__pickled_equals(encoding, "latin1"))
        return decode_latin1(pickles, first, out);
    return CKPT_OK;
}

int ckpt__pickled_bytes(ckpt__pickles *pickles, const ckpt__pickled *value, ckpt__pickled *out)
{
    if (strcmp(ckpt__pickled_maker(value), "builtins.bytearray") != 0)
        return plain_bytes(pickles, value, out);
    *out = (ckpt__pickled){.kind = CKPT__PICKLED_BYTES, .bytes = ""};
    if (ckpt__pickled_argument(value, 0))
        CKPT_TRY(plain_bytes(pickles, ckpt__pickled_argument(value, 0), out));
    if (out->kind != CKPT__PICKLED_NONE)
        out->kind = CKPT__PICKLED_BYTEARRAY;
    return CKPT_OK;
}

struct array {
    const ckpt__pickled *dtype, *shape, *data; /* a scalar has no shape */
    bool fortran;
};

static bool is_numpy(const char *function, const char *ending)
{
    return ckpt__starts_with(function, "numpy.") && ckpt__ends_with(function, ending);
}

static bool find_array(const ckpt__pickled *pickled, struct array *out)
{
    const char *function = ckpt__pickled_maker(pickled);
    const ckpt__pickled *arguments = pickled->object->arguments, *state = pickled->object->state;
    if (is_numpy(function, ".multiarray.scalar")) {
        *out = (struct array){.dtype = ckpt__pickled_at(arguments, 0),
                              .data = ckpt__pickled_at(arguments, 1)};
    } else if (is_numpy(function, ".multiarray._reconstruct") && ckpt__pickled_length(state) == 5) {
        const ckpt__pickled *fortran = ckpt__pickled_at(state, 3);
        *out = (struct array){ckpt__pickled_at(state, 2), ckpt__pickled_at(state, 1),
                              ckpt__pickled_at(state, 4),
                              fortran->kind <= CKPT__PICKLED_INT && fortran->integer};
    } else if (is_numpy(function, ".numeric._frombuffer") && arguments->count == 4) {
        *out = (struct array){arguments->items[1], arguments->items[2], arguments->items[0],
                              ckpt__pickled_equals(arguments->items[3], "F")};
    } else {
        return false;
    }
    return true;
}

static int parse_dtype(ckpt__pickles *pickles, const ckpt__pickled *dtype, ckpt_dtype *out)
{
    const char *code;
    CKPT_TRY(ckpt__pickled_text(pickles, ckpt__pickled_argument(dtype, 0), &code));
    if (strcmp(ckpt__pickled_maker(dtype), "numpy.dtype") != 0 || !code || !*code)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is a NumPy array of an unknown dtype");
    return ckpt__npy_dtype_parse(code, out);
}

int ckpt__numpy_value_parse(ckpt__torch_source *torch, ckpt__pickles *pickles,
                            const ckpt__pickled *pickled, ckpt__torch_value *out)
{
    const ckpt__box *box = &out->box;
    struct array array;
    ckpt__pickled data;
    int64_t strides[CKPT_MAX_RANK], stride = 1;
    uint64_t size;
    if (!find_array(pickled, &array))
        return CKPT_OK;
    CKPT_TRY(parse_dtype(pickles, array.dtype, &out->dtype));
    CKPT_TRY(ckpt__pickled_bytes(pickles, array.data, &data));
    if ((array.shape && !ckpt__pickled_shape(array.shape, &out->box.rank, out->box.shape)) ||
        ckpt__shape_check(box->rank, box->shape, ckpt_dtype_size(out->dtype), &size) != CKPT_OK ||
        data.kind == CKPT__PICKLED_NONE || data.count != size)
        return ckpt__fail(CKPT_ERR_DAMAGED, "the NumPy array's bytes do not fit its shape");
    for (size_t i = 0; i < box->rank; i++) {
        size_t axis = array.fortran ? i : box->rank - 1 - i;
        strides[axis] = stride;
        stride *= box->shape[axis];
    }
    out->tag = array.shape ? "numpy" : "numpy scalar";
    CKPT_TRY(ckpt__torch_value_hold(torch, pickles, data.bytes, data.count, out));
    out->tensor.storage->big_endian =
        ckpt__pickled_equals(ckpt__pickled_at(array.dtype->object->state, 1), ">");
    return ckpt__torch_value_lay_out(torch, strides, out);
}
