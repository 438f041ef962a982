#include "format/foreign/pytorch/standard.h"

#include "base/text.h"
#include "format/foreign/pytorch/tensor.h"

#include <inttypes.h>
#include <string.h>

enum form {
    ARGUMENTS, /* as a list */
    FIRST,     /* the only argument */
    JOINED,    /* the arguments are the parts of a path */
    DATE,      /* the first argument has the fields, packed in bytes */
    DATETIME   /* likewise, and the second is any time zone */
};

static const struct standard {
    const char *maker, *name;
    enum form form;
} standards[] = {
    {"builtins.set", "set", FIRST},
    {"builtins.frozenset", "frozenset", FIRST},
    {"builtins.complex", "complex", ARGUMENTS},
    {"builtins.range", "range", ARGUMENTS},
    {"builtins.xrange", "range", ARGUMENTS},
    {"datetime.date", "date", DATE},
    {"datetime.datetime", "datetime", DATETIME},
    {"datetime.timedelta", "timedelta", ARGUMENTS},
    {"datetime.timezone", "timezone", ARGUMENTS},
    {"decimal.Decimal", "Decimal", FIRST},
    {"pathlib.PosixPath", "PosixPath", JOINED},
    {"pathlib._local.PosixPath", "PosixPath", JOINED},
    {"pathlib.PurePosixPath", "PurePosixPath", JOINED},
    {"torch.serialization._get_layout", "torch.layout", FIRST},
};

static ckpt__pickled text(const char *bytes)
{
    return (ckpt__pickled){
        .kind = CKPT__PICKLED_TEXT, .count = (uint32_t)strlen(bytes), .bytes = bytes};
}

/* `out` stays None unless the parts are all text. */
static int join(ckpt__pickles *pickles, const ckpt__pickled *parts, ckpt__pickled *out)
{
    uint64_t size = 0;
    void *memory;
    for (size_t i = 0; i < parts->count; i++) {
        if (!ckpt__pickled_is_text(parts->items[i]))
            return CKPT_OK;
        size += parts->items[i]->count + 1;
    }
    CKPT_TRY(ckpt__pickles_allocate(pickles, size, &memory));
    char *start = memory, *end = start;
    for (size_t i = 0; i < parts->count; i++) {
        if (end > start && end[-1] != '/')
            *end++ = '/';
        end = mempcpy(end, parts->items[i]->bytes, parts->items[i]->count);
    }
    *out = (ckpt__pickled){
        .kind = CKPT__PICKLED_TEXT, .count = (uint32_t)(end - start), .bytes = start};
    return CKPT_OK;
}

static int device(ckpt__pickles *pickles, const ckpt__pickled *value, ckpt__pickled *out)
{
    const char *type, *whole;
    int64_t index;
    CKPT_TRY(ckpt__pickled_text(pickles, ckpt__pickled_argument(value, 0), &type));
    whole = type;
    if (type && ckpt__pickled_count(ckpt__pickled_argument(value, 1), &index))
        CKPT_TRY(ckpt__arena_format(&pickles->arena, &whole, "%s:%" PRId64, type, index));
    if (whole)
        *out = text(whole);
    return CKPT_OK;
}

/* As Python's isoformat(), with the time zone and the fold after it if there is a time. */
static int date(ckpt__pickles *pickles, const ckpt__pickled *value, bool has_time,
                ckpt__pickled *out)
{
    ckpt__pickled packed, *zone = ckpt__pickled_argument(value, 1), *item;
    const char *iso;
    CKPT_TRY(ckpt__pickled_bytes(pickles, ckpt__pickled_argument(value, 0), &packed));
    if (packed.kind == CKPT__PICKLED_NONE || packed.count != (has_time ? 10 : 4))
        return CKPT_OK;
    const unsigned char *b = (const unsigned char *)packed.bytes;
    CKPT_TRY(ckpt__pickles_spend(pickles, 64));
    CKPT_TRY(ckpt__arena_format(&pickles->arena, &iso, "%04d-%02d-%02d", b[0] << 8 | b[1],
                                b[2] & 0x7f, b[3]));
    if (!has_time) {
        *out = text(iso);
        return CKPT_OK;
    }
    CKPT_TRY(ckpt__arena_format(&pickles->arena, &iso, "%sT%02d:%02d:%02d.%06d", iso, b[4], b[5],
                                b[6], b[7] << 16 | b[8] << 8 | b[9]));
    const ckpt__pickled parts[] = {text(iso),
                                   zone ? *zone : (ckpt__pickled){0},
                                   {.kind = CKPT__PICKLED_INT, .integer = b[2] >> 7}};
    *out = (ckpt__pickled){.kind = CKPT__PICKLED_LIST};
    for (size_t i = 0; i < CKPT_COUNT(parts); i++) {
        CKPT_TRY(ckpt__pickled_new(pickles, parts[i], &item));
        CKPT_TRY(ckpt__pickled_append(pickles, out, item));
    }
    return CKPT_OK;
}

static const char *torch_constant(const char *global)
{
    ckpt_dtype dtype = CKPT_BOOL;
    if (!ckpt__starts_with(global, "torch."))
        return NULL;
    while (ckpt_dtype_name(dtype) && strcmp(ckpt_dtype_name(dtype), global + strlen("torch.")) != 0)
        dtype++;
    if (ckpt_dtype_name(dtype) || ckpt__starts_with(global, "torch.qint") ||
        ckpt__starts_with(global, "torch.quint"))
        return "torch.dtype";
    return ckpt__starts_with(global, "torch.per_") ? "torch.qscheme" : NULL;
}

static int simplify_object(ckpt__pickles *pickles, const ckpt__pickled *value, const char **name,
                           ckpt__pickled *out)
{
    const ckpt__pickled *arguments = value->object->arguments;
    const struct standard *found = standards, *end = standards + CKPT_COUNT(standards);
    if (strcmp(ckpt__pickled_maker(value), "torch.device") == 0) {
        *name = "torch.device";
        return device(pickles, value, out);
    }
    while (found < end && strcmp(found->maker, ckpt__pickled_maker(value)) != 0)
        found++;
    if (found == end)
        return CKPT_OK;
    *name = found->name;
    if (found->form == JOINED)
        return join(pickles, arguments, out);
    if (found->form == DATE || found->form == DATETIME)
        return date(pickles, value, found->form == DATETIME, out);
    if (found->form == ARGUMENTS)
        *out = (ckpt__pickled){
            .kind = CKPT__PICKLED_LIST, .count = arguments->count, .items = arguments->items};
    else if (arguments->count == 1)
        *out = *arguments->items[0];
    return CKPT_OK;
}

int ckpt__standard_value(ckpt__pickles *pickles, const ckpt__pickled *value, const char **name,
                         ckpt__pickled *simpler)
{
    *name = NULL;
    *simpler = (ckpt__pickled){0};
    if (value->kind == CKPT__PICKLED_SET || value->kind == CKPT__PICKLED_FROZENSET) {
        *name = value->kind == CKPT__PICKLED_SET ? "set" : "frozenset";
        *simpler = (ckpt__pickled){
            .kind = CKPT__PICKLED_LIST, .count = value->count, .items = value->items};
    } else if (value->kind == CKPT__PICKLED_GLOBAL) {
        *name = torch_constant(value->bytes);
        *simpler = text(value->bytes);
    } else if (value->kind == CKPT__PICKLED_BYTEARRAY ||
               strcmp(ckpt__pickled_maker(value), "builtins.bytearray") == 0) {
        CKPT_TRY(ckpt__pickled_bytes(pickles, value, simpler));
        *name = "bytearray";
        simpler->kind = simpler->kind == CKPT__PICKLED_NONE ? simpler->kind : CKPT__PICKLED_BYTES;
    } else if (value->kind == CKPT__PICKLED_OBJECT) {
        CKPT_TRY(simplify_object(pickles, value, name, simpler));
    }
    if (simpler->kind == CKPT__PICKLED_NONE)
        *name = NULL;
    return CKPT_OK;
}
