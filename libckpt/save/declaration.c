#include "libckpt/save/declaration.h"

#include "format/native/digest.h"
#include "variables/variable/access.h"

void ckpt__put_region(ckpt__buffer *buffer, ckpt__region region)
{
    ckpt__put_varint(buffer, region.rank);
    for (size_t i = 0; i < region.rank; i++) {
        ckpt__put_varint(buffer, (uint64_t)ckpt__region_start(&region, i));
        ckpt__put_varint(buffer, (uint64_t)region.shape[i]);
    }
}

void ckpt__take_box(ckpt__cursor *cursor, ckpt__box *out)
{
    uint64_t rank = ckpt__take_varint(cursor);
    out->rank = CKPT_MIN(rank, CKPT_MAX_RANK);
    for (size_t i = 0; i < out->rank; i++) {
        out->offset[i] = (int64_t)ckpt__take_varint(cursor);
        out->shape[i] = (int64_t)ckpt__take_varint(cursor);
    }
}

struct declaring {
    ckpt__inventory *inventory;
    const ckpt_group *group;
    ckpt__buffer *out;
    CKPT_VECTOR(ckpt__part) hashed;
    ckpt__hash *digests;
    size_t next_digest;
};

static ckpt__copy_check check_of(const struct declaring *declaring, size_t index)
{
    return ckpt__copy_check_of(declaring->inventory, index, ckpt_group_size(declaring->group));
}

static int take_digests(struct declaring *declaring, ckpt__job *job)
{
    ckpt__inventory *inventory = declaring->inventory;
    for (size_t i = 0; i < inventory->variables.count; i++) {
        size_t count = check_of(declaring, i) == CKPT__CHECK_FIRST
                           ? inventory->variables.items[i].component_count
                           : 0;
        for (size_t k = 0; k < count; k++)
            CKPT_TRY(CKPT_PUSH(&declaring->hashed, (ckpt__part){&inventory->source, i, k}));
    }
    CKPT_TRY(
        ckpt__fetch_small_parts(inventory, declaring->hashed.items, declaring->hashed.count, job));
    CKPT_TRY(CKPT_ALLOC(declaring->digests, declaring->hashed.count));
    return ckpt__digest_parts(declaring->hashed.items, declaring->hashed.count, job,
                              declaring->digests);
}

static void put_preamble(const ckpt__inventory *inventory, const char *path, ckpt__buffer *out)
{
    ckpt__hash pending = {{0}};
    for (size_t i = 0; i < inventory->carried.count; i++) {
        const char *name = inventory->carried.items[i].names[0];
        ckpt__digest_add(&pending, ckpt__hash_of(name, strlen(name)));
    }
    ckpt__put_text(out, path);
    ckpt__put(out, &pending, sizeof pending);
}

ckpt__preamble ckpt__take_preamble(ckpt__cursor *cursor)
{
    ckpt__preamble preamble = {.path = ckpt__take_text(cursor)};
    ckpt__take_into(cursor, &preamble.pending, sizeof preamble.pending);
    return preamble;
}

static void put_notes(const ckpt__dictionary *notes, ckpt__buffer *out)
{
    ckpt__put_varint(out, notes->pairs.count);
    for (size_t i = 0; i < notes->pairs.count; i++) {
        ckpt__put_text(out, notes->pairs.items[i].key);
        ckpt__put_text(out, notes->pairs.items[i].value);
    }
}

int ckpt__take_notes(ckpt__cursor *cursor, ckpt__dictionary *notes, const char **differing)
{
    for (uint64_t left = ckpt__take_varint(cursor); left > 0 && !cursor->overrun; left--) {
        const char *key = ckpt__take_text(cursor), *value = ckpt__take_text(cursor);
        const char *earlier = ckpt__dictionary_get(notes, key);
        if (!earlier)
            CKPT_TRY(ckpt__dictionary_set(notes, key, value));
        else if (!*differing && strcmp(earlier, value) != 0)
            *differing = key;
    }
    return CKPT_OK;
}

static int put_devices(const struct declaring *declaring)
{
    const ckpt__catalog *catalog = &declaring->inventory->source.catalog;
    ckpt__put_varint(declaring->out, catalog->devices.count);
    for (size_t i = 0; i < catalog->devices.count; i++) {
        char *name;
        CKPT_TRY(ckpt__device_of_rank(catalog->devices.items[i], ckpt_group_rank(declaring->group),
                                      ckpt_group_size(declaring->group), &name));
        ckpt__put_text(declaring->out, name);
        free(name);
    }
    return CKPT_OK;
}

static void put_body(struct declaring *declaring, size_t index)
{
    ckpt__buffer *out = declaring->out;
    const ckpt__live *live = &declaring->inventory->variables.items[index];
    const ckpt__entry *entry = &declaring->inventory->source.catalog.entries.items[index];
    ckpt__copy_check check = check_of(declaring, index);
    const uint64_t numbers[] = {ckpt_variable_kind(live->variable),
                                ckpt_variable_aggregation(live->variable),
                                entry->dtype,
                                live->spans,
                                live->resizable,
                                check,
                                live->replicas,
                                live->component_count};
    for (size_t i = 0; i < CKPT_COUNT(numbers); i++)
        ckpt__put_varint(out, numbers[i]);
    ckpt__put_region(out, live->shape);
    for (size_t i = 0; i < live->component_count; i++) {
        const ckpt_component *component = &live->components[i];
        ckpt__put_varint(out, component->replica);
        ckpt__put_varint(out, entry->devices[i]);
        ckpt__put_region(out, (ckpt__region){component->rank, component->offset, component->shape});
        if (check == CKPT__CHECK_FIRST)
            ckpt__put(out, &declaring->digests[declaring->next_digest++], sizeof(ckpt__hash));
    }
}

void ckpt__take_declared(ckpt__cursor *cursor, ckpt__declared *out)
{
    out->kind = (ckpt_kind)ckpt__take_varint(cursor);
    out->aggregation = (ckpt_aggregation)ckpt__take_varint(cursor);
    out->dtype = (ckpt_dtype)ckpt__take_varint(cursor);
    out->spans = ckpt__take_varint(cursor);
    out->resizable = ckpt__take_varint(cursor);
    out->check = (ckpt__copy_check)ckpt__take_varint(cursor);
    out->replicas = ckpt__take_varint(cursor);
    out->component_count = ckpt__take_varint(cursor);
    ckpt__take_box(cursor, &out->shape);
}

void ckpt__take_declared_component(ckpt__cursor *cursor, const ckpt__declared *variable,
                                   ckpt__declared_component *out)
{
    out->replica = ckpt__take_varint(cursor);
    out->device = ckpt__take_varint(cursor);
    ckpt__take_box(cursor, &out->box);
    out->digest = (ckpt__hash){0};
    if (variable->check == CKPT__CHECK_FIRST)
        ckpt__take_into(cursor, &out->digest, sizeof out->digest);
}

static int put_variable(struct declaring *declaring, size_t index)
{
    ckpt__buffer *out = declaring->out;
    const ckpt__entry *entry = &declaring->inventory->source.catalog.entries.items[index];
    ckpt__put_varint(out, 1 + entry->alias_count);
    ckpt__put_text(out, entry->name);
    for (size_t i = 0; i < entry->alias_count; i++)
        ckpt__put_text(out, entry->aliases[i]);
    ckpt__put_u32(out, 0);
    size_t start = out->count;
    put_body(declaring, index);
    CKPT_TRY(out->status);
    uint32_t size = (uint32_t)(out->count - start);
    memcpy(out->items + start - sizeof size, &size, sizeof size);
    return CKPT_OK;
}

static int declare(struct declaring *declaring, const char *path, ckpt__job *job)
{
    const ckpt__inventory *inventory = declaring->inventory;
    CKPT_TRY(take_digests(declaring, job));
    put_preamble(inventory, path, declaring->out);
    put_notes(&inventory->source.catalog.metadata, declaring->out);
    put_notes(&inventory->source.catalog.annotations, declaring->out);
    CKPT_TRY(put_devices(declaring));
    for (size_t i = 0; i < inventory->variables.count; i++)
        CKPT_TRY(put_variable(declaring, i));
    return declaring->out->status;
}

int ckpt__declare(ckpt__inventory *inventory, const char *path, const ckpt_group *group,
                  ckpt__job *job, ckpt__buffer *out)
{
    struct declaring declaring = {.inventory = inventory, .group = group, .out = out};
    int status = declare(&declaring, path, job);
    CKPT_CLEAR(&declaring.hashed);
    free(declaring.digests);
    return status;
}
