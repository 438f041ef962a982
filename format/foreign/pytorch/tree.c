#include "format/foreign/pytorch/tree.h"

#include "base/text.h"
#include "format/foreign/pytorch/objects.h"
#include "format/foreign/pytorch/plain.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define ROOT_NAME "value"

enum {
    MOST_WARNINGS = 100,
    VARIABLE_COST = 512 /* against the pickles' memory */
};

/* Where the walk is. Going back up restores an earlier one. */
struct place {
    size_t depth, name_size, keys_size;
    bool unusual; /* Python would derive another name from these keys */
};

struct walk {
    ckpt__torch_source *torch;
    ckpt__catalog *catalog;
    ckpt__pickles *pickles;
    struct place place;
    ckpt__buffer name, keys; /* the keys are JSON, with commas between them */
    ckpt__buffer outline, note;
    ckpt__index views; /* to the entries that have them */
    size_t warnings;
};

/* Tensors with equal ones are tied. */
struct view_key {
    const ckpt__torch_storage *storage;
    uint64_t offset, dtype_and_flags;
    int64_t numbers[2 * CKPT_MAX_RANK];
};

static int visit(struct walk *walk, ckpt__pickled *value, bool *kept);

static const char *name_here(const struct walk *walk)
{
    return walk->place.depth ? (const char *)walk->name.items : ROOT_NAME;
}

CKPT_PRINTF(2, 3) static int warn(struct walk *walk, const char *format, ...)
{
    char text[2048];
    const char *name = name_here(walk);
    if (walk->warnings++ >= MOST_WARNINGS)
        return CKPT_OK;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return ckpt__catalog_warn(walk->catalog, "'%.*s' %.*s", (int)ckpt__utf8_prefix(name, 511), name,
                              (int)ckpt__utf8_prefix(text, sizeof text - 5), text);
}

static int put_outline(struct walk *walk, const char *start, const char *word, const char *end)
{
    ckpt__put_format(&walk->outline, "%s%s%s", start, word, end);
    return walk->outline.status;
}

/* The usual name, unless that is empty or taken. Any other is noted with the keys that it is for.
 */
static int choose_name(struct walk *walk, const char **name)
{
    ckpt__arena *arena = &walk->pickles->arena;
    const char *keys = (const char *)walk->keys.items, *note;
    *name = name_here(walk);
    CKPT_TRY(ckpt__pickles_spend(walk->pickles, VARIABLE_COST + 4 * walk->keys.count));
    if (!**name || ckpt__index_find(&walk->catalog->names, *name) != CKPT__NONE)
        CKPT_TRY(ckpt__arena_format(arena, name, "[%s]", keys));
    else if (!walk->place.unusual)
        return CKPT_OK;
    CKPT_TRY(ckpt__arena_join(arena, "python/name/", *name, &note));
    walk->note.count = 0;
    ckpt__put_format(&walk->note, "{\"tuple\":[%s]}", keys);
    CKPT_TRY(walk->note.status);
    return ckpt__dictionary_set(&walk->catalog->annotations, note, (const char *)walk->note.items);
}

static int refuse_repeat(int status)
{
    return status == CKPT_ERR_EXISTS ? CKPT_ERR_DAMAGED : status;
}

static int add_entry(struct walk *walk, ckpt__entry entry, const char *tag)
{
    CKPT_TRY(choose_name(walk, &entry.name));
    CKPT_TRY(refuse_repeat(ckpt__catalog_add(walk->catalog, &entry)));
    return put_outline(walk, "\"", tag, "\"");
}

static int make_entry(struct walk *walk, const ckpt__torch_value *value, ckpt__entry *out)
{
    ckpt__arena *arena = &walk->catalog->arena;
    uint64_t size = ckpt__shape_elements(value->box.rank, value->box.shape);
    *out = (ckpt__entry){.dtype = value->dtype};
    out->detail = ckpt__arena_copy(arena, &value->tensor, sizeof value->tensor);
    out->files = ckpt__arena_copy(arena, &value->tensor.storage->extent.file, sizeof(uint32_t));
    if (!out->detail || !out->files)
        return CKPT_ERR_MEMORY;
    walk->torch->type.sequential |=
        value->tensor.strides && size * ckpt_dtype_size(value->dtype) > CKPT__SHARED_SLAB_BYTES;
    return ckpt__layout_whole(arena, value->box.rank, value->box.shape, 1, &out->layout);
}

static size_t make_view_key(const ckpt__torch_value *value, struct view_key *out)
{
    const ckpt__torch_tensor *tensor = &value->tensor;
    size_t rank = value->box.rank;
    *out = (struct view_key){tensor->storage,
                             tensor->offset,
                             value->dtype << 2 | tensor->conjugate << 1 | tensor->negate,
                             {0}};
    memcpy(out->numbers, value->box.shape, rank * sizeof(int64_t));
    if (tensor->strides)
        memcpy(out->numbers + rank, tensor->strides, rank * sizeof(int64_t));
    return offsetof(struct view_key, numbers) + 2 * rank * sizeof(int64_t);
}

static int add_value(struct walk *walk, const ckpt__torch_value *value)
{
    struct view_key key;
    size_t size = make_view_key(value, &key);
    size_t tied = ckpt__index_find_bytes(&walk->views, &key, size);
    ckpt__entry entry;
    void *copy;
    if (tied != CKPT__NONE) {
        const char *name;
        CKPT_TRY(choose_name(walk, &name));
        CKPT_TRY(refuse_repeat(ckpt__catalog_add_alias(walk->catalog, tied, name)));
        return put_outline(walk, "\"", value->tag, "\"");
    }
    if (!value->tensor.storage->bytes && value->tensor.storage->extent.size > 0) {
        CKPT_TRY(ckpt__pickles_allocate(walk->pickles, size, &copy));
        CKPT_TRY(ckpt__index_put_bytes(&walk->views, memcpy(copy, &key, size), size,
                                       walk->catalog->entries.count));
    }
    CKPT_TRY(make_entry(walk, value, &entry));
    return add_entry(walk, entry, value->tag);
}

/* Goes down by a plain key. */
static int descend(struct walk *walk, const ckpt__pickled *key)
{
    struct place *place = &walk->place;
    const char *json;
    if (place->depth == CKPT__TREE_DEPTH)
        return ckpt__fail(CKPT_ERR_LIMIT, "its values nest deeper than the limit of %d",
                          CKPT__TREE_DEPTH);
    ckpt__put_format(&walk->name, "%s", place->depth ? "/" : "");
    ckpt__put_format(&walk->keys, "%s", place->depth ? "," : "");
    size_t start = walk->keys.count;
    CKPT_TRY(ckpt__plain_put_json(walk->pickles, key, &walk->keys));
    ckpt__put_format(&walk->keys, "%s", "");
    CKPT_TRY(walk->keys.status);
    json = (const char *)walk->keys.items + start;
    if (*json == '"')
        ckpt__put_format(&walk->name, "%.*s", (int)key->count, key->bytes);
    else
        ckpt__put_format(&walk->name, "%s", json);
    *place = (struct place){place->depth + 1, walk->name.count, walk->keys.count,
                            place->unusual || (*json != '"' && key->kind != CKPT__PICKLED_INT)};
    return walk->name.status;
}

static void go_back(struct walk *walk, struct place place)
{
    walk->place = place;
    walk->name.items[walk->name.count = place.name_size] = '\0';
    walk->keys.items[walk->keys.count = place.keys_size] = '\0';
}

static ckpt__pickled position(size_t index)
{
    return (ckpt__pickled){.kind = CKPT__PICKLED_INT, .integer = (int64_t)index};
}

static int open_container(struct walk *walk, const char *type, const char *facts)
{
    CKPT_TRY(put_outline(walk, "{\"type\":\"", type, "\","));
    if (facts)
        CKPT_TRY(put_outline(walk, "\"facts\":", facts, ","));
    return put_outline(walk, "\"items\":[", "", "");
}

/* An item that is left out becomes None, so that those after it keep their places. */
static int visit_sequence(struct walk *walk, const ckpt__pickled *sequence, const char *type,
                          const char *facts)
{
    struct place here = walk->place;
    CKPT_TRY(open_container(walk, type, facts));
    for (size_t i = 0; i < sequence->count; i++) {
        ckpt__pickled key = position(i), none = {0};
        bool kept;
        CKPT_TRY(put_outline(walk, i ? "," : "", "", ""));
        CKPT_TRY(descend(walk, &key));
        CKPT_TRY(visit(walk, sequence->items[i], &kept));
        if (!kept)
            CKPT_TRY(visit(walk, &none, &kept));
        go_back(walk, here);
    }
    return put_outline(walk, "]}", "", "");
}

static int visit_pair(struct walk *walk, ckpt__pickled *const *pair, size_t index,
                      ckpt__buffer *keys)
{
    struct place here = walk->place;
    size_t outline_size = walk->outline.count;
    ckpt__pickled key = position(index);
    bool plain, kept;
    CKPT_TRY(ckpt__plain_check(walk->pickles, pair[0], &plain));
    CKPT_TRY(put_outline(walk, keys->count ? "," : "", "", ""));
    CKPT_TRY(descend(walk, plain ? pair[0] : &key));
    if (!plain)
        CKPT_TRY(warn(walk, "is named by its position, as its key is not a plain value"));
    CKPT_TRY(visit(walk, pair[1], &kept));
    if (kept)
        ckpt__put_format(keys, "%s%s", keys->count ? "," : "",
                         (const char *)walk->keys.items + here.keys_size + (here.depth > 0));
    else
        walk->outline.count = outline_size;
    go_back(walk, here);
    return keys->status;
}

static int visit_dict(struct walk *walk, const ckpt__pickled *dict, const char *type,
                      const char *facts)
{
    ckpt__buffer keys = {0};
    int status = open_container(walk, type, facts);
    for (size_t i = 0; i < dict->count / 2 && status == CKPT_OK; i++)
        status = visit_pair(walk, &dict->items[2 * i], i, &keys);
    if (status == CKPT_OK)
        status =
            put_outline(walk, "],\"keys\":[", keys.count ? (const char *)keys.items : "", "]}");
    ckpt__buffer_clear(&keys);
    return status;
}

static int visit_object(struct walk *walk, const ckpt__pickled *object, bool *kept)
{
    ckpt__object_contents contents;
    CKPT_TRY(ckpt__object_contents_of(walk->pickles, object, &contents));
    if (contents.type)
        return (contents.value->kind == CKPT__PICKLED_DICT ? visit_dict : visit_sequence)(
            walk, contents.value, contents.type, contents.facts);
    if (!contents.value) {
        *kept = false;
        return warn(walk, "is left out: it is an object of %s, and holds no data",
                    contents.unknown);
    }
    CKPT_TRY(warn(walk, "is an object of %s, which is not rebuilt; what it holds is read as data",
                  contents.unknown));
    return visit(walk, contents.value, kept);
}

/* A tensor whose attributes may hold others becomes a dict of itself, as "data", and of those. */
static int visit_dressed(struct walk *walk, const ckpt__torch_value *value)
{
    ckpt__pickled *dict, *data;
    bool plain = true;
    void *entry;
    if (value->attributes)
        CKPT_TRY(ckpt__plain_check(walk->pickles, value->attributes, &plain));
    if (plain) {
        if (*value->subclass)
            CKPT_TRY(
                warn(walk, "is an object of %s, and is read as a plain tensor", value->subclass));
        else if (ckpt__pickled_is(value->attributes, CKPT__PICKLED_DICT) &&
                 value->attributes->count)
            CKPT_TRY(warn(walk, "is read without its Python attributes"));
        return add_value(walk, value);
    }
    CKPT_TRY(warn(walk, "is an object of %s, and is read as a dict of its data and its attributes",
                  *value->subclass ? value->subclass : "torch.Tensor"));
    CKPT_TRY(ckpt__pickles_allocate(walk->pickles, sizeof(ckpt__entry), &entry));
    CKPT_TRY(make_entry(walk, value, entry));
    CKPT_TRY(ckpt__pickled_new(
        walk->pickles, (ckpt__pickled){.kind = CKPT__PICKLED_EXTERNAL, .external = entry}, &data));
    CKPT_TRY(ckpt__object_with_attributes(walk->pickles, data, value->attributes, &dict));
    return visit_dict(walk, dict, "dict", NULL);
}

static int visit_other(struct walk *walk, const ckpt__pickled *value, bool *kept)
{
    switch (value->kind) {
    case CKPT__PICKLED_DICT:
        return visit_dict(walk, value, "dict", NULL);
    case CKPT__PICKLED_OBJECT:
        return visit_object(walk, value, kept);
    case CKPT__PICKLED_EXTERNAL:
        return add_entry(walk, *(const ckpt__entry *)value->external, "torch");
    case CKPT__PICKLED_GLOBAL:
        *kept = false;
        return warn(walk, "is left out: it is the class or function %s", value->bytes);
    case CKPT__PICKLED_PERSISTENT:
        *kept = false;
        return warn(walk, "is left out: it refers to something outside the pickle");
    case CKPT__PICKLED_SET:
    case CKPT__PICKLED_FROZENSET:
        CKPT_TRY(warn(walk, "is a set of objects, and is read as a list"));
        return visit_sequence(walk, value, "list", NULL);
    default:
        return visit_sequence(walk, value, value->kind == CKPT__PICKLED_TUPLE ? "tuple" : "list",
                              NULL);
    }
}

static int visit_entered(struct walk *walk, const ckpt__pickled *pickled, bool *kept)
{
    ckpt__torch_value value;
    int status = ckpt__plain_value_parse(walk->torch, walk->pickles, pickled, &value);
    if (status == CKPT_OK && !value.tag)
        status = ckpt__torch_value_parse(walk->torch, walk->pickles, pickled, &value);
    if (status == CKPT_ERR_UNSUPPORTED) {
        *kept = false;
        return warn(walk, "is left out: %s", ckpt_last_error());
    }
    CKPT_TRY(ckpt__prefix_error(status, "%s", name_here(walk)));
    return value.tag ? visit_dressed(walk, &value) : visit_other(walk, pickled, kept);
}

static int visit(struct walk *walk, ckpt__pickled *value, bool *kept)
{
    *kept = !value->entered;
    CKPT_TRY(ckpt__pickles_spend(walk->pickles, CKPT__TREE_VISIT));
    if (value->entered)
        return warn(walk, "is left out: it refers back to a value that holds it");
    value->entered = true;
    int status = visit_entered(walk, value, kept);
    value->entered = false;
    return status;
}

static int walk_tree(struct walk *walk, ckpt__pickled *root)
{
    const char *key;
    bool kept;
    CKPT_TRY(put_outline(walk, "{\"at\":[],\"tree\":", "", ""));
    CKPT_TRY(visit(walk, root, &kept));
    if (walk->warnings > MOST_WARNINGS)
        CKPT_TRY(ckpt__catalog_warn(walk->catalog, "%zu more values are left out or read as data",
                                    walk->warnings - MOST_WARNINGS));
    if (!kept)
        return CKPT_OK;
    CKPT_TRY(put_outline(walk, "}", "", ""));
    ckpt__hash hash = ckpt__hash_of(walk->outline.items, walk->outline.count);
    CKPT_TRY(
        ckpt__arena_join(&walk->pickles->arena, "python/tree/", ckpt__hash_text(hash).text, &key));
    return ckpt__dictionary_set(&walk->catalog->annotations, key,
                                (const char *)walk->outline.items);
}

int ckpt__torch_add_tree(ckpt__torch_source *torch, ckpt__pickles *pickles, ckpt__pickled *root)
{
    struct walk walk = {.torch = torch, .catalog = &torch->source.catalog, .pickles = pickles};
    int status = walk_tree(&walk, root);
    ckpt__buffer_clear(&walk.name);
    ckpt__buffer_clear(&walk.keys);
    ckpt__buffer_clear(&walk.outline);
    ckpt__buffer_clear(&walk.note);
    ckpt__index_clear(&walk.views);
    return status;
}
