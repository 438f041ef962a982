#include "format/native/hdf5_meta/header.h"

enum {
    SIZE_IN_FOUR_BYTES = 2, /* a header's flags */
    PREFIX_BYTES = 10,
    CONSTANT = 1 /* a message's flags */
};

ckpt__header ckpt__header_begin(ckpt__tail *tail)
{
    ckpt__header header = {tail, ckpt__block_begin(tail, "OHDR", 2), 0};
    ckpt__put_uint(&tail->bytes, SIZE_IN_FOUR_BYTES, 1);
    ckpt__put_uint(&tail->bytes, 0, 4);
    return header;
}

static void end_message(const ckpt__header *header)
{
    uint16_t size = (uint16_t)(ckpt__tail_end(header->tail) - header->message);
    if (header->message)
        ckpt__tail_patch(header->tail, header->message - 3, &size, sizeof size);
}

ckpt__buffer *ckpt__header_message(ckpt__header *header, ckpt__message_type type)
{
    bool constant = type == CKPT__MESSAGE_DATATYPE || type == CKPT__MESSAGE_FILL_VALUE ||
                    type == CKPT__MESSAGE_FILTERS;
    ckpt__buffer *out = &header->tail->bytes;
    end_message(header);
    ckpt__put_uint(out, type, 1);
    ckpt__put_uint(out, 0, 2);
    ckpt__put_uint(out, constant ? CONSTANT : 0, 1);
    header->message = ckpt__tail_end(header->tail);
    return out;
}

uint64_t ckpt__header_end(ckpt__header *header)
{
    uint64_t first_message = header->address + PREFIX_BYTES;
    uint32_t size = (uint32_t)(ckpt__tail_end(header->tail) - first_message);
    end_message(header);
    ckpt__tail_patch(header->tail, first_message - sizeof size, &size, sizeof size);
    ckpt__block_seal(header->tail, header->address);
    return header->address;
}

void ckpt__put_dataspace(ckpt__buffer *out, size_t rank, const int64_t *shape)
{
    bool simple = rank > 0; /* or else scalar */
    ckpt__put_uint(out, 2, 1);
    ckpt__put_uint(out, rank, 1);
    ckpt__put_uint(out, simple, 1); /* the greatest shape follows the shape */
    ckpt__put_uint(out, simple, 1);
    for (size_t i = 0; i < 2 * rank; i++)
        ckpt__put_uint(out, (uint64_t)shape[i % rank], 8);
}

/* A version in the high four bits, and a class in the low ones. */
enum type_class {
    INTEGER = 0x10,
    FLOAT = 0x11,
    VARIABLE_LENGTH = 0x19,
    COMPOUND = 0x36,
    ENUMERATION = 0x38
};

enum {
    SIGNED = 1 << 3,
    IMPLIED_LEADING_ONE = 2 << 4,
    STRING = 1,
    UTF8 = 1 << 8,
    HEAP_REFERENCE_BYTES = 16
};

static void put_class(ckpt__buffer *out, enum type_class class, size_t fields, size_t size)
{
    ckpt__put_uint(out, class, 1);
    ckpt__put_uint(out, fields, 3);
    ckpt__put_uint(out, size, 4);
}

/* A number that uses all its bits. */
static void put_number(ckpt__buffer *out, enum type_class class, size_t fields, size_t size)
{
    put_class(out, class, fields, size);
    ckpt__put_uint(out, 0, 2);
    ckpt__put_uint(out, 8 * size, 2);
}

static void put_float(ckpt__buffer *out, size_t size, bool brain)
{
    size_t exponent_bits = size == 8 ? 11 : size == 4 || brain ? 8 : 5;
    size_t sign = 8 * size - 1, mantissa_bits = sign - exponent_bits;
    put_number(out, FLOAT, IMPLIED_LEADING_ONE | sign << 8, size);
    ckpt__put_uint(out, mantissa_bits, 1); /* where the exponent starts */
    ckpt__put_uint(out, exponent_bits, 1);
    ckpt__put_uint(out, 0, 1);
    ckpt__put_uint(out, mantissa_bits, 1);
    ckpt__put_uint(out, (1U << (exponent_bits - 1)) - 1, 4);
}

static void put_complex(ckpt__buffer *out, size_t size)
{
    put_class(out, COMPOUND, 2, size);
    for (size_t i = 0; i < 2; i++) {
        ckpt__put_text(out, i ? "i" : "r");
        ckpt__put_uint(out, i * size / 2, 1);
        put_float(out, size / 2, false);
    }
}

static void put_bool(ckpt__buffer *out)
{
    put_class(out, ENUMERATION, 2, 1);
    put_number(out, INTEGER, SIGNED, 1);
    ckpt__put_text(out, "FALSE");
    ckpt__put_text(out, "TRUE");
    ckpt__put_uint(out, false, 1);
    ckpt__put_uint(out, true, 1);
}

void ckpt__put_datatype(ckpt__buffer *out, ckpt_dtype dtype)
{
    size_t size = ckpt_dtype_size(dtype);
    ckpt_dtype_class class = ckpt_dtype_classify(dtype);
    if (class == CKPT_CLASS_BOOL)
        put_bool(out);
    else if (class == CKPT_CLASS_COMPLEX)
        put_complex(out, size);
    else if (class == CKPT_CLASS_FLOAT && size > 1)
        put_float(out, size, dtype == CKPT_BFLOAT16);
    else
        put_number(out, INTEGER, class == CKPT_CLASS_SIGNED ? SIGNED : 0, size);
}

void ckpt__put_text_type(ckpt__buffer *out)
{
    put_class(out, VARIABLE_LENGTH, STRING | UTF8, HEAP_REFERENCE_BYTES);
    put_number(out, INTEGER, 0, 1);
}
