#include "format/foreign/tensorflow/messages.h"

#include "format/foreign/tensorflow/table.h"

#include <inttypes.h>

enum {
    MAX_SHARDS = 99999, /* their numbers have five digits */
    VERSION = 1,
    SLICES_FIELD = 7
};

bool ckpt__next_tf_field(ckpt__cursor *message, ckpt__tf_field *field)
{
    if (message->left == 0)
        return false;
    uint64_t tag = ckpt__take_varint(message), size;
    *field = (ckpt__tf_field){.number = tag >> 3};
    switch (tag & 7) {
    case 0:
        field->value = ckpt__take_varint(message);
        break;
    case 1:
        field->value = ckpt__take_u64(message);
        break;
    case 2:
        size = ckpt__take_varint(message);
        field->bytes = ckpt__cursor_over(ckpt__take(message, size), size);
        break;
    case 5:
        field->value = ckpt__take_u32(message);
        break;
    default:
        *message = (ckpt__cursor){.overrun = true};
    }
    return !message->overrun;
}

ckpt__tf_field ckpt__tf_field_of(ckpt__cursor message, uint64_t number)
{
    for (ckpt__tf_field field; ckpt__next_tf_field(&message, &field);)
        if (field.number == number)
            return field;
    return (ckpt__tf_field){0};
}

static int check_end(const ckpt__cursor *message)
{
    return message->overrun ? ckpt__fail(CKPT_ERR_DAMAGED, "its record is malformed") : CKPT_OK;
}

static int check_version(ckpt__cursor message)
{
    for (ckpt__tf_field field; ckpt__next_tf_field(&message, &field);) {
        bool refused =
            field.number == 2 ? field.value > VERSION : field.number == 3 && field.value == VERSION;
        while (field.number == 3 && field.bytes.left > 0)
            refused |= ckpt__take_varint(&field.bytes) == VERSION;
        if (refused)
            return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                              "it needs a newer reader of TensorFlow checkpoints than version %d",
                              VERSION);
    }
    return check_end(&message);
}

int ckpt__bundle_header_parse(ckpt__cursor message, ckpt__bundle_header *out)
{
    uint64_t shards = 0, order = 0;
    for (ckpt__tf_field field; ckpt__next_tf_field(&message, &field);) {
        if (field.number == 1)
            shards = field.value;
        else if (field.number == 2)
            order = field.value;
        else if (field.number == 3)
            CKPT_TRY(check_version(field.bytes));
    }
    if (message.overrun || shards > MAX_SHARDS || order > 1)
        return ckpt__fail(CKPT_ERR_DAMAGED, "the index's header is invalid");
    *out = (ckpt__bundle_header){(uint32_t)shards, order == 1};
    return CKPT_OK;
}

/* Reads the two numbers of a dimension or an extent, leaving alone any that is absent. */
static int parse_pair(ckpt__cursor message, int64_t *first, int64_t *second)
{
    for (ckpt__tf_field field; ckpt__next_tf_field(&message, &field);)
        if (field.number == 1 || field.number == 2)
            *(field.number == 1 ? first : second) = (int64_t)field.value;
    return check_end(&message);
}

static int parse_shape(ckpt__cursor message, ckpt__box *box)
{
    for (ckpt__tf_field field; ckpt__next_tf_field(&message, &field);) {
        int64_t extent = 0, ignored;
        if (field.number == 3 && field.value != 0)
            return ckpt__fail(CKPT_ERR_DAMAGED, "its rank is unknown");
        if (field.number != 2)
            continue;
        if (box->rank == CKPT_MAX_RANK)
            return ckpt__fail(CKPT_ERR_LIMIT, "more axes than the limit of %d", CKPT_MAX_RANK);
        CKPT_TRY(parse_pair(field.bytes, &extent, &ignored));
        box->shape[box->rank++] = extent;
    }
    return check_end(&message);
}

int ckpt__bundle_entry_parse(ckpt__cursor message, ckpt__bundle_entry *out)
{
    uint64_t crc = 0;
    uint64_t *numbers[] = {NULL, &out->type, NULL, &out->shard, &out->offset, &out->size, &crc};
    *out = (ckpt__bundle_entry){0};
    for (ckpt__tf_field field; ckpt__next_tf_field(&message, &field);) {
        if (field.number == 2)
            CKPT_TRY(parse_shape(field.bytes, &out->box));
        else if (field.number < CKPT_COUNT(numbers) && numbers[field.number])
            *numbers[field.number] = field.value;
        out->slice_count += field.number == SLICES_FIELD;
    }
    out->crc = ckpt__unmask_crc((uint32_t)crc);
    if (ckpt__shape_check(out->box.rank, out->box.shape, ckpt_dtype_size(CKPT_COMPLEX128), NULL))
        return CKPT_ERR_DAMAGED;
    return check_end(&message);
}

/* By TensorFlow's numbers. Its quantised types are stored as plain integers. */
static const struct type {
    ckpt_dtype dtype;
    const char *name; /* of a type that has no dtype */
} types[] = {
    [1] = {.dtype = CKPT_FLOAT32},
    [2] = {.dtype = CKPT_FLOAT64},
    [3] = {.dtype = CKPT_INT32},
    [4] = {.dtype = CKPT_UINT8},
    [5] = {.dtype = CKPT_INT16},
    [6] = {.dtype = CKPT_INT8},
    [CKPT__TF_STRING] = {.name = "string, in slices"},
    [8] = {.dtype = CKPT_COMPLEX64},
    [9] = {.dtype = CKPT_INT64},
    [10] = {.dtype = CKPT_BOOL},
    [11] = {.dtype = CKPT_INT8},
    [12] = {.dtype = CKPT_UINT8},
    [13] = {.dtype = CKPT_INT32},
    [14] = {.dtype = CKPT_BFLOAT16},
    [15] = {.dtype = CKPT_INT16},
    [16] = {.dtype = CKPT_UINT16},
    [17] = {.dtype = CKPT_UINT16},
    [18] = {.dtype = CKPT_COMPLEX128},
    [19] = {.dtype = CKPT_FLOAT16},
    [20] = {.name = "resource"},
    [21] = {.name = "variant"},
    [22] = {.dtype = CKPT_UINT32},
    [23] = {.dtype = CKPT_UINT64},
    [24] = {.dtype = CKPT_FLOAT8_E5M2},
    [25] = {.dtype = CKPT_FLOAT8_E4M3FN},
    [26] = {.dtype = CKPT_FLOAT8_E4M3FNUZ},
    [27] = {.name = "float8_e4m3b11fnuz"},
    [28] = {.dtype = CKPT_FLOAT8_E5M2FNUZ},
    [29] = {.name = "int4"},
    [30] = {.name = "uint4"},
};

int ckpt__bundle_dtype(uint64_t type, ckpt_dtype *out)
{
    const struct type *row = &types[type < CKPT_COUNT(types) ? type : 0];
    if ((*out = row->dtype) != CKPT_DTYPE_NONE)
        return CKPT_OK;
    if (row->name)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "its TensorFlow type is %s", row->name);
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, "its TensorFlow type, %" PRIu64 ", is unknown", type);
}

static void put_byte(ckpt__buffer *key, unsigned value)
{
    ckpt__put(key, &(unsigned char){(unsigned char)value}, 1);
}

/* A number from -1 up, in a code that sorts as numbers do: as many leading ones as it has bytes. */
static void put_ordered(ckpt__buffer *key, int64_t value)
{
    uint64_t magnitude = value < 0 ? 0 : (uint64_t)value;
    unsigned size = 1;
    while (size < 10 && magnitude >> (7 * size - 1) != 0)
        size++;
    for (unsigned i = 0; i < size; i++) {
        unsigned shift = 8 * (size - 1 - i), ones = size > 8 * i ? CKPT_MIN(size - 8 * i, 8) : 0;
        unsigned byte = (shift < 64 ? (unsigned)(magnitude >> shift) : 0) | 0xff00u >> ones;
        put_byte(key, value < 0 ? ~byte : byte);
    }
}

static void start_slice_key(ckpt__buffer *key, const char *name, size_t rank)
{
    key->count = 0;
    put_byte(key, 0);
    for (; *name; name++)
        ckpt__put(key, *name == '\xff' ? "\xff" : name, *name == '\xff' ? 2 : 1);
    ckpt__put(key, "\0\1", 2);
    put_byte(key, rank > 0);
    if (rank > 0)
        put_byte(key, (unsigned)rank);
}

int ckpt__next_slice(ckpt__cursor *message, const ckpt__bundle_entry *whole, const char *name,
                     ckpt__box *box, ckpt__buffer *key)
{
    ckpt__tf_field slice = {0};
    size_t axis = 0;
    while (ckpt__next_tf_field(message, &slice) && slice.number != SLICES_FIELD)
        continue;
    *box = whole->box;
    start_slice_key(key, name, box->rank);
    for (ckpt__tf_field extent; ckpt__next_tf_field(&slice.bytes, &extent);) {
        int64_t start = 0, length = -1; /* which stands for the whole axis */
        if (extent.number != 1 || axis++ >= box->rank)
            continue;
        CKPT_TRY(parse_pair(extent.bytes, &start, &length));
        put_ordered(key, start);
        put_ordered(key, length);
        box->offset[axis - 1] = start;
        if (length != -1)
            box->shape[axis - 1] = length;
    }
    if (axis != box->rank)
        return ckpt__fail(CKPT_ERR_DAMAGED, "a slice has %zu axes instead of %zu", axis, box->rank);
    if (ckpt__box_check(box, whole->box.shape) != CKPT_OK)
        return CKPT_ERR_DAMAGED;
    CKPT_TRY(check_end(&slice.bytes));
    return key->status;
}
