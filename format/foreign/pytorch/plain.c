#include "format/foreign/pytorch/plain.h"

#include "base/text.h"
#include "format/foreign/pytorch/standard.h"
#include "format/json/json.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    MOST_SEPARATE_ITEMS = 16
};

static bool is_container(const ckpt__pickled *value)
{
    return value->kind == CKPT__PICKLED_TUPLE || value->kind == CKPT__PICKLED_LIST ||
           value->kind == CKPT__PICKLED_DICT;
}

static bool is_valid_text(const ckpt__pickled *value)
{
    return ckpt__pickled_is_text(value) && ckpt__utf8_valid(value->bytes, value->count);
}

static int check(ckpt__pickles *pickles, const ckpt__pickled *value, size_t depth, bool *out)
{
    ckpt__pickled bytes, simpler;
    const char *standard;
    CKPT_TRY(ckpt__pickles_spend(pickles, CKPT__TREE_VISIT));
    CKPT_TRY(ckpt__standard_value(pickles, value, &standard, &simpler));
    if (!(*out = depth < CKPT__TREE_DEPTH))
        return CKPT_OK;
    if (standard)
        return check(pickles, &simpler, depth + 1, out);
    if (is_container(value)) {
        for (size_t i = 0; i < value->count && *out; i++)
            CKPT_TRY(check(pickles, value->items[i], depth + 1, out));
        return CKPT_OK;
    }
    CKPT_TRY(ckpt__pickled_bytes(pickles, value, &bytes));
    *out = value->kind <= CKPT__PICKLED_BIG_INT || bytes.kind == CKPT__PICKLED_BYTES ||
           bytes.kind == CKPT__PICKLED_OLD_TEXT;
    if (value->kind == CKPT__PICKLED_TEXT) {
        CKPT_TRY(ckpt__pickles_spend(pickles, value->count));
        *out = is_valid_text(value);
    }
    return CKPT_OK;
}

int ckpt__plain_check(ckpt__pickles *pickles, const ckpt__pickled *value, bool *out)
{
    return check(pickles, value, 0, out);
}

static void put_float(ckpt__buffer *out, double real)
{
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    if (isfinite(real))
        ckpt__put_json(out, json_real(real));
    else
        ckpt__put_format(out, "{\"float\":\"%016" PRIx64 "\"}", bits);
}

/* The magnitude of a negative number is one more than its complement. */
static void put_big_int(ckpt__buffer *out, const ckpt__pickled *value)
{
    const unsigned char *bytes = (const unsigned char *)value->bytes;
    bool negative = bytes[value->count - 1] & 0x80;
    size_t lowest = 0;
    while (negative && bytes[lowest] == 0)
        lowest++;
    ckpt__put_format(out, "{\"int\":\"%s", negative ? "-" : "");
    for (size_t i = value->count; i-- > 0;)
        ckpt__put_format(out, "%02x",
                         (unsigned char)(negative ? ~bytes[i] + (i <= lowest) : bytes[i]));
    ckpt__put_format(out, "\"}");
}

static void put_bytes(ckpt__buffer *out, const ckpt__pickled *value)
{
    static const char digits[] = "0123456789abcdef";
    ckpt__put_format(out, "{\"bytes\":\"");
    for (size_t i = 0; i < value->count; i++) {
        unsigned char byte = (unsigned char)value->bytes[i];
        ckpt__put(out, (char[]){digits[byte >> 4], digits[byte & 15]}, 2);
    }
    ckpt__put_format(out, "\"}");
}

static int put_items(ckpt__pickles *pickles, const ckpt__pickled *value, ckpt__buffer *out)
{
    bool dict = value->kind == CKPT__PICKLED_DICT, list = value->kind == CKPT__PICKLED_LIST;
    ckpt__put_format(out, "%s[", dict ? "{\"dict\":" : list ? "" : "{\"tuple\":");
    for (size_t i = 0; i < value->count; i++) {
        ckpt__put_format(out, "%s%s", i ? "," : "", dict && i % 2 == 0 ? "[" : "");
        CKPT_TRY(ckpt__plain_put_json(pickles, value->items[i], out));
        ckpt__put_format(out, "%s", dict && i % 2 == 1 ? "]" : "");
    }
    ckpt__put_format(out, "]%s", list ? "" : "}");
    return out->status;
}

int ckpt__plain_put_json(ckpt__pickles *pickles, const ckpt__pickled *value, ckpt__buffer *out)
{
    ckpt__pickled bytes, simpler;
    const char *standard;
    size_t before = out->count;
    CKPT_TRY(ckpt__standard_value(pickles, value, &standard, &simpler));
    if (standard) {
        ckpt__put_format(out, "{\"%s\":", standard);
        CKPT_TRY(ckpt__plain_put_json(pickles, &simpler, out));
        ckpt__put_format(out, "}");
        return out->status;
    }
    if (is_container(value))
        return put_items(pickles, value, out);
    CKPT_TRY(ckpt__pickled_bytes(pickles, value, &bytes));
    if (is_valid_text(value))
        ckpt__put_json(out, json_stringn(value->bytes, value->count));
    else if (bytes.kind != CKPT__PICKLED_NONE)
        put_bytes(out, &bytes);
    else if (value->kind == CKPT__PICKLED_BIG_INT)
        put_big_int(out, value);
    else if (value->kind == CKPT__PICKLED_FLOAT)
        put_float(out, value->real);
    else if (value->kind == CKPT__PICKLED_INT)
        ckpt__put_format(out, "%" PRId64, value->integer);
    else
        ckpt__put_format(out, "%s",
                         value->kind == CKPT__PICKLED_NONE ? "null"
                         : value->integer                  ? "true"
                                                           : "false");
    CKPT_TRY(out->status);
    return ckpt__pickles_spend(pickles, 2 * (out->count - before));
}

static const struct number {
    ckpt_dtype dtype;
    const char *tag, *list_tag, *tuple_tag;
} numbers[] = {
    [CKPT__PICKLED_BOOL] = {CKPT_BOOL, "bool", "bool list", "bool tuple"},
    [CKPT__PICKLED_INT] = {CKPT_INT64, "int", "int list", "int tuple"},
    [CKPT__PICKLED_FLOAT] = {CKPT_FLOAT64, "float", "float list", "float tuple"},
};

/* NULL unless they are all numbers of one type. */
static const struct number *number_type(const ckpt__pickled *const *items, size_t count)
{
    uint8_t kind = items[0]->kind;
    for (size_t i = 1; i < count; i++)
        if (items[i]->kind != kind)
            return NULL;
    return kind < CKPT_COUNT(numbers) && numbers[kind].tag ? &numbers[kind] : NULL;
}

static int encode_numbers(const struct number *type, const ckpt__pickled *const *items,
                          size_t count, ckpt__buffer *bytes, ckpt__torch_value *out)
{
    out->dtype = type->dtype;
    for (size_t i = 0; i < count; i++)
        ckpt__put(bytes, &items[i]->integer, ckpt_dtype_size(type->dtype));
    return bytes->status;
}

static int encode_json(ckpt__pickles *pickles, const ckpt__pickled *value, ckpt__buffer *bytes,
                       ckpt__torch_value *out)
{
    bool plain;
    CKPT_TRY(ckpt__plain_check(pickles, value, &plain));
    out->tag = plain ? "json" : NULL;
    return plain ? ckpt__plain_put_json(pickles, value, bytes) : CKPT_OK;
}

static int encode_sequence(ckpt__pickles *pickles, const ckpt__pickled *value, ckpt__buffer *bytes,
                           ckpt__torch_value *out)
{
    const ckpt__pickled *const *items = (const ckpt__pickled *const *)value->items;
    const struct number *type = number_type(items, value->count);
    CKPT_TRY(ckpt__pickles_spend(pickles, value->count));
    if (!type)
        return encode_json(pickles, value, bytes, out);
    out->tag = value->kind == CKPT__PICKLED_LIST ? type->list_tag : type->tuple_tag;
    return encode_numbers(type, items, value->count, bytes, out);
}

static int encode(ckpt__pickles *pickles, const ckpt__pickled *value, ckpt__buffer *bytes,
                  ckpt__torch_value *out)
{
    const struct number *type = number_type(&value, 1);
    ckpt__pickled contents;
    if (type) {
        out->tag = type->tag;
        out->box.rank = 0;
        return encode_numbers(type, &value, 1, bytes, out);
    }
    if (value->kind == CKPT__PICKLED_LIST || value->kind == CKPT__PICKLED_TUPLE)
        return value->count > MOST_SEPARATE_ITEMS ? encode_sequence(pickles, value, bytes, out)
                                                  : CKPT_OK;
    CKPT_TRY(ckpt__pickled_bytes(pickles, value, &contents));
    if (value->kind == CKPT__PICKLED_NONE) {
        out->tag = "none";
    } else if (value->kind == CKPT__PICKLED_TEXT || is_valid_text(value)) {
        out->tag = "str";
        ckpt__put(bytes, value->bytes, value->count);
    } else if (contents.kind == CKPT__PICKLED_BYTES || contents.kind == CKPT__PICKLED_OLD_TEXT) {
        out->tag = "bytes";
        ckpt__put(bytes, contents.bytes, contents.count);
    } else if (value->kind != CKPT__PICKLED_DICT) {
        return encode_json(pickles, value, bytes, out);
    }
    return bytes->status;
}

int ckpt__plain_value_parse(ckpt__torch_source *torch, ckpt__pickles *pickles,
                            const ckpt__pickled *value, ckpt__torch_value *out)
{
    ckpt__buffer bytes = {0};
    *out = (ckpt__torch_value){.subclass = "", .dtype = CKPT_UINT8, .box.rank = 1};
    int status = encode(pickles, value, &bytes, out);
    out->box.shape[0] = (int64_t)(bytes.count / ckpt_dtype_size(out->dtype));
    if (status == CKPT_OK && out->tag)
        status = ckpt__torch_value_hold(torch, pickles, bytes.items, bytes.count, out);
    ckpt__buffer_clear(&bytes);
    return status;
}
