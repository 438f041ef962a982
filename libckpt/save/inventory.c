#include "libckpt/save/inventory.h"

#include "base/array.h"
#include "base/text.h"
#include "format/source/stream.h"
#include "libckpt/restore/pending.h"
#include "libckpt/save/device_reads.h"
#include "variables/variable/access.h"

/* Whether a sink may be given the memory itself. Another thread may be changing it, and a sink that
 * hashes bytes and then encodes them must see the same ones both times. */
static bool can_lend(const ckpt__stream *stream, const ckpt__chunk_ref *ref)
{
    const ckpt__inventory *inventory = (const ckpt__inventory *)ref->part.source;
    const bool *detached = inventory->variables.items[ref->part.entry].detached;
    return ref->target || stream->reads_once || (detached && detached[ref->part.component]);
}

/* Points `*bytes` at the chunk, or at a copy of it. */
static int find_bytes(ckpt__stream *stream, const ckpt__chunk_ref *ref, const void **bytes)
{
    const ckpt__inventory *inventory = (const ckpt__inventory *)ref->part.source;
    const ckpt_component *component =
        &inventory->variables.items[ref->part.entry].components[ref->part.component];
    ckpt__array live = {component->data, ckpt__part_entry(ref->part)->dtype, component->strides};
    ckpt__box box;
    ckpt__chunk_ref_box(ref, &box);
    if (!component->read) {
        live = ckpt__array_at(live, box.rank, box.offset);
        *bytes = live.data;
        if (can_lend(stream, ref) && ckpt__array_is_dense(live, box.rank, box.shape))
            return CKPT_OK;
    }
    if (!ref->target)
        CKPT_TRY(ckpt__scratch_reserve(&stream->scratch, ref->size));
    int64_t strides[CKPT_MAX_RANK];
    ckpt__array dense = {ref->target ? ref->target : stream->scratch.bytes, live.dtype, strides};
    *bytes = dense.data;
    if (component->read)
        return CKPT_CALLBACK("the read callback", component->read(component->context, box.offset,
                                                                  box.shape, dense.data));
    ckpt__dense_strides(box.rank, box.shape, ckpt_dtype_size(live.dtype), strides);
    return ckpt__array_copy(dense, live, box.rank, box.shape);
}

int ckpt__inventory_read(ckpt__stream *stream, const ckpt__chunk_ref *ref, ckpt__sink_fn sink,
                         void *context)
{
    const void *bytes = NULL;
    CKPT_TRY(ckpt__prefix_error(find_bytes(stream, ref, &bytes), "%s",
                                ckpt__part_entry(ref->part)->name));
    return sink(context, ref, bytes);
}

static int read_many(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                     ckpt__sink_fn sink, void *context)
{
    if (((const ckpt__inventory *)refs->part.source)->bus)
        return ckpt__read_devices(stream, refs, count, sink, context);
    for (const ckpt__chunk_ref *ref = refs; ref < refs + count; ref++)
        CKPT_TRY(ckpt__inventory_read(stream, ref, sink, context));
    return CKPT_OK;
}

static void clear(ckpt__source *source)
{
    ckpt__inventory *inventory = (ckpt__inventory *)source;
    ckpt__disconnect_devices(inventory);
    ckpt__source_release(inventory->cuts);
    for (size_t i = 0; i < inventory->variables.count; i++)
        ckpt_variable_free(inventory->variables.items[i].variable);
    for (size_t i = 0; i < inventory->carried.count; i++) {
        ckpt__source_release(inventory->carried.items[i].part.source);
        ckpt_restore_free(inventory->carried.items[i].restore);
    }
    CKPT_CLEAR(&inventory->variables);
    CKPT_CLEAR(&inventory->carried);
    ckpt__index_clear(&inventory->carried_names);
    ckpt__carried_location_release(inventory->destination);
}

/* A restore onto other shards reads twice each chunk that a new boundary runs through. With several
 * chunks to a shard, that stays a small part of the whole for small tensors too. */
static int prepare(ckpt__part part, ckpt__chunking *chunking)
{
    enum {
        CHUNKS_IN_SHARD = 8,
        SMALLEST_CHUNK = 64 << 10
    };
    const ckpt__live *live = &((const ckpt__inventory *)part.source)->variables.items[part.entry];
    const ckpt__entry *entry = ckpt__part_entry(part);
    uint64_t limit =
        CKPT_MAX(ckpt__entry_bytes(entry, part.component) / CHUNKS_IN_SHARD, SMALLEST_CHUNK);
    ckpt__box box;
    ckpt__entry_box(entry, part.component, &box);
    if (limit < CKPT__CHUNK_BYTES && ckpt_variable_kind(live->variable) == CKPT_SHARDED)
        ckpt__chunking_choose(chunking, &box, ckpt_dtype_size(entry->dtype), limit);
    return CKPT_OK;
}

static const ckpt__source_type type = {
    .format = "memory", .prepare = prepare, .read_many = read_many, .clear = clear};

static int copy_components(ckpt__catalog *catalog, ckpt__live *live, ckpt__entry *entry)
{
    ckpt__arena *arena = &catalog->arena;
    const ckpt_devices *list = ckpt_variable_devices(live->variable);
    size_t count = live->component_count;
    ckpt__region *shapes;
    uint32_t *devices;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, live->components, count));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, shapes, count));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, devices, count));
    for (size_t i = 0; i < count; i++) {
        ckpt_component *component = &live->components[i];
        *component = *ckpt__variable_component(live->variable, i);
        if (component->write && !component->read)
            return ckpt__fail(CKPT_ERR_ARGUMENT, "%s: it has no callback to read it", entry->name);
        CKPT_TRY(ckpt__arena_numbers(arena, component->rank, &component->shape));
        CKPT_TRY(ckpt__arena_numbers(arena, component->rank, &component->offset));
        CKPT_TRY(ckpt__arena_numbers(arena, component->rank, &component->strides));
        CKPT_TRY(ckpt__catalog_device(catalog, ckpt_devices_name(list, component->replica),
                                      &devices[i]));
        shapes[i] = (ckpt__region){component->rank, NULL, component->shape};
    }
    entry->devices = devices;
    /* A variable with no component here still gets an entry, for its names. */
    return ckpt__layout_ragged(arena, count ? shapes : &live->shape, CKPT_MAX(count, 1),
                               &entry->layout);
}

static int add_variable(ckpt__inventory *inventory, const ckpt__tracked *tracked)
{
    ckpt__catalog *catalog = &inventory->source.catalog;
    ckpt_variable *variable = tracked->variable;
    const ckpt_devices *devices = ckpt_variable_devices(variable);
    ckpt__live live = {
        .variable = variable,
        .shape = {ckpt_variable_rank(variable), NULL, ckpt_variable_shape(variable)},
        .replicas = ckpt_variable_kind(variable) == CKPT_PLAIN ? 1 : ckpt_devices_count(devices),
        .spans = ckpt__devices_group(devices) != NULL,
        .resizable = ckpt__variable_flags(variable) & CKPT_VARIABLE_RESIZABLE,
        .frozen = ckpt__variable_flags(variable) & CKPT_VARIABLE_FROZEN,
        .component_count = ckpt_variable_component_count(variable),
    };
    ckpt__entry entry = {
        .name = tracked->name, .kind = CKPT_PER_REPLICA, .dtype = ckpt_variable_dtype(variable)};
    CKPT_TRY(ckpt__arena_numbers(&catalog->arena, live.shape.rank, &live.shape.shape));
    CKPT_TRY(copy_components(catalog, &live, &entry));
    CKPT_TRY(ckpt__prefix_error(ckpt__connect_devices(inventory, &live), "%s", entry.name));
    CKPT_TRY(ckpt__catalog_add(catalog, &entry));
    CKPT_TRY(CKPT_PUSH(&inventory->variables, live));
    ckpt__variable_retain(variable);
    return CKPT_OK;
}

/* `seen` leads from a variable's address to its entry. */
static int add_tracked(ckpt__inventory *inventory, const ckpt__tracked *tracked, ckpt__index *seen)
{
    const void *key = &tracked->variable;
    size_t entry = ckpt__index_find_bytes(seen, key, sizeof tracked->variable);
    if (entry != CKPT__NONE)
        return ckpt__catalog_add_alias(&inventory->source.catalog, entry, tracked->name);
    CKPT_TRY(
        ckpt__index_put_bytes(seen, key, sizeof tracked->variable, inventory->variables.count));
    return add_variable(inventory, tracked);
}

static int add_carried(ckpt__inventory *inventory, ckpt_restore *restore, size_t entry)
{
    size_t names = 1 + restore->source->catalog.entries.items[entry].alias_count;
    ckpt__carried carried = {.restore = restore, .entry = entry};
    CKPT_TRY(CKPT_ARENA_ALLOC(&inventory->source.catalog.arena, carried.names, names));
    for (size_t k = 0; k < names; k++)
        if (ckpt__pending_name(restore, entry, k))
            carried.names[carried.name_count++] = ckpt__pending_name(restore, entry, k);
    CKPT_TRY(ckpt__pending_locate(restore, entry, carried.names[0], &carried.part));
    CKPT_TRY(
        ckpt__index_put(&inventory->carried_names, carried.names[0], inventory->carried.count));
    CKPT_TRY(CKPT_PUSH(&inventory->carried, carried));
    restore->references++;
    ckpt__source_retain(carried.part.source);
    return CKPT_OK;
}

static int add_pending(ckpt__inventory *inventory, ckpt_restore *restore)
{
    if (restore->flags & CKPT_RESTORE_PARTIAL || restore->unused_count == 0)
        return CKPT_OK;
    for (size_t i = 0; i < restore->source->catalog.entries.count; i++)
        if (ckpt__is_pending(restore, i))
            CKPT_TRY(ckpt__prefix_error(add_carried(inventory, restore, i),
                                        "cannot carry a pending value forward"));
    return CKPT_OK;
}

static int complete(ckpt__inventory *inventory, const ckpt__catalog *extras, const char *path)
{
    CKPT_TRY(ckpt__catalog_copy_extras(&inventory->source.catalog, extras));
    CKPT_TRY(CKPT_ALLOC(inventory->destination, 1));
    inventory->destination->references = 1;
    return ckpt__copy_text(&inventory->destination->path, path);
}

static int take(ckpt__inventory *inventory, ckpt_checkpoint *checkpoint, const char *path,
                ckpt__index *seen)
{
    CKPT_TRY(ckpt__index_reserve(seen, checkpoint->tracked.count));
    CKPT_TRY(ckpt__catalog_reserve(&inventory->source.catalog, checkpoint->tracked.count));
    CKPT_TRY(CKPT_RESERVE(&inventory->variables, checkpoint->tracked.count));
    for (size_t i = 0; i < checkpoint->tracked.count; i++)
        CKPT_TRY(add_tracked(inventory, &checkpoint->tracked.items[i], seen));
    for (size_t i = 0; i < checkpoint->restores.count; i++)
        CKPT_TRY(add_pending(inventory, checkpoint->restores.items[i]));
    return complete(inventory, &checkpoint->extras, path);
}

static int hand_over(int status, ckpt__inventory *inventory, ckpt__inventory **out)
{
    if (status != CKPT_OK)
        ckpt__source_release(&inventory->source);
    else
        *out = inventory;
    return status;
}

int ckpt__inventory_take(ckpt_checkpoint *checkpoint, const char *path, ckpt__inventory **out)
{
    ckpt__inventory *inventory = ckpt__source_new(&type, sizeof *inventory);
    if (!inventory)
        return CKPT_ERR_MEMORY;
    ckpt__index seen = {0};
    int status = take(inventory, checkpoint, path, &seen);
    ckpt__index_clear(&seen);
    return hand_over(status, inventory, out);
}

int ckpt__inventory_of_source(ckpt__source *source, const char *path, ckpt__inventory **out)
{
    ckpt__inventory *inventory = ckpt__source_new(&type, sizeof *inventory);
    if (!inventory)
        return CKPT_ERR_MEMORY;
    inventory->stored = source;
    return hand_over(complete(inventory, &source->catalog, path), inventory, out);
}

int ckpt__inventory_detach(ckpt__inventory *inventory, ckpt__part part, void *copy)
{
    ckpt__arena *arena = &inventory->source.catalog.arena;
    ckpt__live *live = &inventory->variables.items[part.entry];
    ckpt_component *component = &live->components[part.component];
    int64_t *strides;
    if (!live->detached)
        CKPT_TRY(CKPT_ARENA_ALLOC(arena, live->detached, live->component_count));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, strides, component->rank));
    ckpt__dense_strides(component->rank, component->shape,
                        ckpt_dtype_size(ckpt__part_entry(part)->dtype), strides);
    component->data = copy;
    component->strides = strides;
    component->read = NULL;
    component->accelerator = NULL;
    live->detached[part.component] = true;
    return CKPT_OK;
}

bool ckpt__inventory_exposes(const ckpt__inventory *inventory, ckpt__part part, const char *name)
{
    /* A part of another source is a pending value, or a box cut from one of the variable's copies.
     */
    bool own = part.source == &inventory->source;
    size_t entry = own ? part.entry : ckpt__index_find(&inventory->source.catalog.names, name);
    if (entry == CKPT__NONE)
        return false;
    const ckpt__live *live = &inventory->variables.items[entry];
    if (live->frozen)
        return false;
    if (!live->detached)
        return true;
    if (own)
        return !live->detached[part.component];
    return memchr(live->detached, false, live->component_count) != NULL;
}

void ckpt__inventory_committed(ckpt__inventory *inventory, ckpt__save_id id)
{
    inventory->destination->id = id;
    for (size_t i = 0; i < inventory->carried.count; i++) {
        const ckpt__carried *carried = &inventory->carried.items[i];
        ckpt__entry_state *state = &carried->restore->entries[carried->entry];
        state->taken |= !carried->forwarded;
        if (!carried->forwarded)
            continue;
        ckpt__carried_location_release(state->carried);
        state->carried = inventory->destination;
        inventory->destination->references++;
    }
}
