#include "format/foreign/numpy/header.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAGIC_BYTES = sizeof CKPT__NPY_MAGIC - 1,
    ALIGNMENT = 64
};

static const char *const codes[] = {
    [CKPT_BOOL] = "b1",      [CKPT_INT8] = "i1",        [CKPT_INT16] = "i2",
    [CKPT_INT32] = "i4",     [CKPT_INT64] = "i8",       [CKPT_UINT8] = "u1",
    [CKPT_UINT16] = "u2",    [CKPT_UINT32] = "u4",      [CKPT_UINT64] = "u8",
    [CKPT_FLOAT16] = "f2",   [CKPT_FLOAT32] = "f4",     [CKPT_FLOAT64] = "f8",
    [CKPT_COMPLEX64] = "c8", [CKPT_COMPLEX128] = "c16",
};

/* Leaves the cursor at the dictionary. */
static int take_prefix(ckpt__cursor *cursor, uint64_t file_size, uint64_t *size)
{
    size_t before = cursor->left;
    uint32_t length = 0;
    unsigned char start[MAGIC_BYTES + 2];
    ckpt__take_into(cursor, start, sizeof start);
    unsigned major = start[MAGIC_BYTES], minor = start[MAGIC_BYTES + 1];
    ckpt__take_into(cursor, &length, major == 1 ? 2 : 4);
    if (cursor->overrun)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it is cut short within its header");
    if (memcmp(start, CKPT__NPY_MAGIC, MAGIC_BYTES) != 0)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it does not start as a NumPy array does");
    if (major < 1 || major > 3 || minor != 0)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "version %u.%u of the .npy format is unknown",
                          major, minor);
    if ((*size = before - cursor->left + length) > file_size || *size < CKPT__NPY_PREFIX_BYTES)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it is cut short within its header");
    if (length > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "its header has %" PRIu32 " bytes; the limit is %d",
                          length, CKPT_MAX_HEADER_BYTES);
    cursor->left = CKPT_MIN(cursor->left, length);
    return CKPT_OK;
}

int ckpt__npy_header_size(const void *bytes, size_t size, uint64_t file_size, uint64_t *out)
{
    ckpt__cursor cursor = ckpt__cursor_over(bytes, size);
    return take_prefix(&cursor, file_size, out);
}

/* The next byte that is not white space, or 0. */
static unsigned char peek(ckpt__cursor *text)
{
    while (text->left > 0 && *text->at && strchr(" \t\r\n", *text->at))
        ckpt__take(text, 1);
    return text->left > 0 ? *text->at : 0;
}

static bool accept(ckpt__cursor *text, const char *token)
{
    size_t length = strlen(token);
    return peek(text) && length <= text->left && memcmp(text->at, token, length) == 0 &&
           ckpt__take(text, length);
}

/* A short quoted string of printable ASCII. */
static bool take_string(ckpt__cursor *text, char *out, size_t capacity)
{
    const char *quote = peek(text) == '"' ? "\"" : "'";
    size_t length = 0;
    if (!accept(text, quote))
        return false;
    while (length + 1 < capacity && text->left > 0 && *text->at != (unsigned char)*quote &&
           *text->at >= ' ' && *text->at < 0x7f)
        ckpt__take_into(text, &out[length++], 1);
    out[length] = '\0';
    return accept(text, quote);
}

static int invalid(const char *what)
{
    return ckpt__fail(CKPT_ERR_DAMAGED, "its header has no valid %s", what);
}

static const char *describe_kind(char kind)
{
    switch (kind) {
    case 'O':
        return "Python objects, which are pickled";
    case 'U':
    case 'S':
        return "text";
    case 'M':
    case 'm':
        return "dates or times";
    case 'V':
        return "raw bytes, as NumPy saves bfloat16 and the other types that it lacks";
    default:
        return "numbers of a type that libckpt lacks";
    }
}

int ckpt__npy_dtype_parse(const char *spelling, ckpt_dtype *out)
{
    const char *code = spelling + (strchr("<>|=", *spelling) != NULL);
    for (size_t i = 0; i < CKPT_COUNT(codes); i++) {
        if (codes[i] && strcmp(codes[i], code) == 0) {
            *out = (ckpt_dtype)i;
            return CKPT_OK;
        }
    }
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it holds %s ('%s')", describe_kind(*code), spelling);
}

static int parse_dtype(ckpt__cursor *text, ckpt__npy_header *header)
{
    char spelling[32];
    if (peek(text) == '[' || peek(text) == '(')
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it holds records, of a structured dtype");
    if (!take_string(text, spelling, sizeof spelling) || !*spelling)
        return invalid("descr");
    header->big_endian = *spelling == '>';
    return ckpt__npy_dtype_parse(spelling, &header->dtype);
}

static int parse_order(ckpt__cursor *text, ckpt__npy_header *header)
{
    header->fortran = accept(text, "True");
    return header->fortran || accept(text, "False") ? CKPT_OK : invalid("fortran_order");
}

static bool take_count(ckpt__cursor *text, int64_t *out)
{
    size_t digits = 0;
    peek(text);
    for (*out = 0; text->left > 0 && *text->at >= '0' && *text->at <= '9'; digits++) {
        if (__builtin_mul_overflow(*out, 10, out) ||
            __builtin_add_overflow(*out, *text->at - '0', out))
            return false;
        ckpt__take(text, 1);
    }
    accept(text, "L"); /* Python 2 wrote long integers so */
    return digits > 0;
}

static int parse_shape(ckpt__cursor *text, ckpt__npy_header *header)
{
    ckpt__box *box = &header->box;
    if (!accept(text, "("))
        return invalid("shape");
    while (!accept(text, ")")) {
        if (box->rank == CKPT_MAX_RANK)
            return ckpt__fail(CKPT_ERR_LIMIT, "more axes than the limit of %d", CKPT_MAX_RANK);
        if (!take_count(text, &box->shape[box->rank++]) ||
            (!accept(text, ",") && peek(text) != ')'))
            return invalid("shape");
    }
    return CKPT_OK;
}

static const struct member {
    const char *key;
    int (*parse)(ckpt__cursor *text, ckpt__npy_header *header);
} members[] = {{"descr", parse_dtype}, {"fortran_order", parse_order}, {"shape", parse_shape}};

static int parse_dictionary(ckpt__cursor *text, ckpt__npy_header *header)
{
    bool seen[CKPT_COUNT(members)] = {false};
    if (!accept(text, "{"))
        return invalid("dictionary");
    while (!accept(text, "}")) {
        char key[16];
        size_t i = 0;
        if (!take_string(text, key, sizeof key) || !accept(text, ":"))
            return invalid("dictionary");
        while (i < CKPT_COUNT(members) && strcmp(members[i].key, key) != 0)
            i++;
        if (i == CKPT_COUNT(members) || seen[i])
            return ckpt__fail(CKPT_ERR_DAMAGED, "its header has an unexpected key '%s'", key);
        seen[i] = true;
        CKPT_TRY(members[i].parse(text, header));
        if (!accept(text, ",") && peek(text) != '}')
            return invalid("dictionary");
    }
    for (size_t i = 0; i < CKPT_COUNT(members); i++)
        if (!seen[i])
            return invalid(members[i].key);
    return peek(text) == 0 && text->left == 0 ? CKPT_OK : invalid("end");
}

int ckpt__npy_parse(const void *bytes, size_t size, uint64_t file_size, ckpt__npy_header *out)
{
    ckpt__cursor text = ckpt__cursor_over(bytes, size);
    const ckpt__box *box = &out->box;
    size_t long_axes = 0;
    *out = (ckpt__npy_header){0};
    CKPT_TRY(take_prefix(&text, file_size, &out->size));
    CKPT_TRY(parse_dictionary(&text, out));
    if (ckpt__shape_check(box->rank, box->shape, ckpt_dtype_size(out->dtype), &out->data_size))
        return CKPT_ERR_DAMAGED;
    if (out->data_size > file_size - out->size)
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "it is cut short: it has %" PRIu64 " bytes instead of %" PRIu64,
                          file_size, out->size + out->data_size);
    for (size_t i = 0; i < box->rank; i++)
        long_axes += box->shape[i] > 1;
    out->fortran = out->fortran && long_axes > 1;
    return CKPT_OK;
}

int ckpt__npy_print(ckpt_dtype dtype, size_t rank, const int64_t *shape, ckpt__buffer *out)
{
    static const char start[] = CKPT__NPY_MAGIC "\1\0\0\0";
    if ((size_t)dtype >= CKPT_COUNT(codes) || !codes[dtype])
        return ckpt__fail(CKPT_ERR_DTYPE,
                          "NumPy has no dtype %s; cast it to float32, or leave it out",
                          ckpt_dtype_name(dtype));
    out->count = 0;
    ckpt__put(out, start, sizeof start - 1);
    ckpt__put_format(out, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                     ckpt_dtype_size(dtype) > 1 ? '<' : '|', codes[dtype]);
    for (size_t i = 0; i < rank; i++)
        ckpt__put_format(out, "%s%" PRId64, i ? ", " : "", shape[i]);
    ckpt__put_format(out, "%s), }", rank == 1 ? "," : "");
    ckpt__put_format(out, "%*s\n", (int)(ALIGNMENT - 1 - out->count % ALIGNMENT), "");
    CKPT_TRY(out->status);
    uint16_t length = (uint16_t)(out->count - (sizeof start - 1));
    memcpy(out->items + MAGIC_BYTES + 2, &length, sizeof length);
    return CKPT_OK;
}
