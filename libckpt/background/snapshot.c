/* A component that should equal an earlier one is its expected copy. It is compared with each chunk
 * of that one while the chunk is in the cache, and gets a copy of its own only if they differ. */
#include "libckpt/background/snapshot.h"

#include "base/cache.h"
#include "base/control_group.h"
#include "format/source/stream.h"
#include "libckpt/save/device_reads.h"

#include <sys/mman.h>

enum {
    ALIGNMENT = 64
};

struct item {
    ckpt__part part;
    uint64_t bytes;
    size_t original;     /* the item that it is expected to equal, or CKPT__NONE */
    size_t next_copy;    /* in the list that starts at an original */
    atomic_bool differs; /* from its original */
    unsigned char *copy; /* NULL while it has none */
};

struct taking {
    ckpt__snapshot *snapshot;
    ckpt__inventory *inventory;
    ckpt__job *job;
    ckpt_save_stats *stats;
    CKPT_VECTOR(struct item) items;
    ckpt__index by_offset; /* within one variable */
    ckpt__chunk_refs refs; /* tagged with their items */
};

static int find_original(struct taking *taking, const ckpt__live *live, size_t at)
{
    struct item *item = &taking->items.items[at];
    const ckpt_component *component = &live->components[item->part.component];
    size_t key_size = component->rank * sizeof *component->offset;
    size_t found = ckpt__index_find_bytes(&taking->by_offset, component->offset, key_size);
    if (found == CKPT__NONE)
        return ckpt__index_put_bytes(&taking->by_offset, component->offset, key_size, at);
    struct item *original = &taking->items.items[found];
    const ckpt_component *other = &live->components[original->part.component];
    if (ckpt__shape_equal(component->rank, component->shape, other->rank, other->shape)) {
        item->original = found;
        item->next_copy = original->next_copy;
        original->next_copy = at;
    }
    return CKPT_OK;
}

static int list_variable(struct taking *taking, size_t index)
{
    const ckpt__live *live = &taking->inventory->variables.items[index];
    ckpt_kind kind = ckpt_variable_kind(live->variable);
    bool repeats = live->component_count > 1 && (kind == CKPT_MIRRORED || kind == CKPT_SHARDED);
    ckpt__index_clear(&taking->by_offset);
    for (size_t i = 0; i < live->component_count; i++) {
        ckpt__part part = {&taking->inventory->source, index, i};
        if (live->on_device && live->on_device[i].port)
            continue;
        CKPT_TRY(CKPT_PUSH(&taking->items,
                           (struct item){.part = part,
                                         .bytes = ckpt__entry_bytes(ckpt__part_entry(part), i),
                                         .original = CKPT__NONE,
                                         .next_copy = CKPT__NONE}));
        if (repeats)
            CKPT_TRY(find_original(taking, live, taking->items.count - 1));
    }
    return CKPT_OK;
}

struct comparison {
    const void *expected;
    atomic_bool *differs;
};

static int compare_run(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    const struct comparison *comparison = context;
    if (memcmp(bytes, comparison->expected, ref->size) != 0)
        *comparison->differs = true;
    return CKPT_OK;
}

static int compare_copies(struct item *items, ckpt__stream *stream, const ckpt__chunk_ref *ref)
{
    for (size_t i = items[ref->tag].next_copy; i != CKPT__NONE; i = items[i].next_copy) {
        ckpt__chunk_ref copy = {.part = items[i].part, .offset = ref->offset, .size = ref->size};
        if (!items[i].differs)
            CKPT_TRY(ckpt__stream_read(stream, &copy, 1, compare_run,
                                       &(struct comparison){ref->target, &items[i].differs}));
    }
    return CKPT_OK;
}

static int copy_past_cache(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    (void)context;
    if (bytes != ref->target)
        ckpt__copy_past_cache(ref->target, bytes, ref->size);
    return CKPT_OK;
}

static int copy_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                      size_t count)
{
    struct item *items = context;
    for (const ckpt__chunk_ref *ref = refs; ref < refs + count; ref++) {
        const struct item *item = &items[ref->tag];
        bool compared = item->original == CKPT__NONE && item->next_copy != CKPT__NONE;
        CKPT_TRY(ckpt__stream_read(stream, ref, 1,
                                   compared ? ckpt__sink_to_target : copy_past_cache, NULL));
        if (compared)
            CKPT_TRY(compare_copies(items, stream, ref));
    }
    return CKPT_OK;
}

static bool wants_copy(const struct item *item, bool diverged)
{
    return diverged ? item->differs : item->original == CKPT__NONE;
}

/* A forked child gets fresh pages in place of these. Otherwise the next snapshot would leave each
 * child, such as a data loader's worker, with a private copy of this one. */
static void grow(ckpt__scratch *memory, uint64_t size)
{
    if (ckpt__scratch_reserve(memory, size) == CKPT_OK && memory->mapping)
        madvise(memory->bytes, memory->size, MADV_WIPEONFORK);
}

/* How much of `memory` may be filled, after making it as large as is wanted and allowed. */
static uint64_t make_room(ckpt__snapshot *snapshot, ckpt__scratch *memory, uint64_t wanted,
                          uint64_t taken)
{
    uint64_t budget = snapshot->budget;
    if (budget == 0 && wanted <= memory->size)
        return wanted;
    if (budget == 0)
        budget = (ckpt__memory_headroom("") + snapshot->distinct.size + snapshot->diverged.size +
                  snapshot->pinned) /
                 2;
    uint64_t allowed = budget - CKPT_MIN(taken, budget), room = CKPT_MIN(wanted, allowed);
    /* The other buffer may have grown into this one's part of the budget. */
    if (snapshot->budget && memory->size > ckpt__round_up(allowed, CKPT__HUGE_PAGE))
        ckpt__scratch_clear(memory);
    /* Growing loses the resident pages. Pages to spare cost nothing until they are touched. */
    if (room > memory->size + memory->size / 16 || (room == wanted && room > memory->size))
        grow(memory, CKPT_MIN(room + room / 16, allowed));
    return CKPT_MIN(room, memory->size);
}

static int add_runs(struct taking *taking, size_t at)
{
    const struct item *item = &taking->items.items[at];
    size_t first = taking->refs.count;
    CKPT_TRY(ckpt__chunk_refs_add(&taking->refs, item->part, at));
    for (size_t i = first; i < taking->refs.count; i++)
        taking->refs.items[i].target = item->copy + taking->refs.items[i].offset;
    return CKPT_OK;
}

/* Memory that cannot be had is like memory past the budget: the save goes on without it. */
static int copy_items(struct taking *taking, ckpt__scratch *memory, bool diverged)
{
    struct item *items = taking->items.items;
    uint64_t wanted = 0, used = 0;
    for (size_t i = 0; i < taking->items.count; i++)
        wanted += wants_copy(&items[i], diverged) ? ckpt__round_up(items[i].bytes, ALIGNMENT) : 0;
    uint64_t room = make_room(taking->snapshot, memory, wanted, taking->stats->snapshot_bytes);
    taking->refs.count = 0;
    for (size_t i = 0; memory->bytes && i < taking->items.count; i++) {
        if (!wants_copy(&items[i], diverged) || used + items[i].bytes > room)
            continue;
        items[i].copy = memory->bytes + used;
        used += ckpt__round_up(items[i].bytes, ALIGNMENT);
        taking->stats->snapshot_bytes += items[i].bytes;
        CKPT_TRY(add_runs(taking, i));
    }
    if (taking->refs.count == 0)
        return CKPT_OK;
    return ckpt__scan(taking->job, taking->refs.items, taking->refs.count, copy_batch, items);
}

static int take(struct taking *taking)
{
    for (size_t i = 0; i < taking->inventory->variables.count; i++)
        if (!taking->inventory->variables.items[i].frozen)
            CKPT_TRY(list_variable(taking, i));
    CKPT_TRY(copy_items(taking, &taking->snapshot->distinct, false));
    CKPT_TRY(copy_items(taking, &taking->snapshot->diverged, true));
    for (size_t i = 0; i < taking->items.count; i++) {
        const struct item *item = &taking->items.items[i];
        bool shares = item->original != CKPT__NONE && !item->differs;
        unsigned char *copy = shares ? taking->items.items[item->original].copy : item->copy;
        if (copy)
            CKPT_TRY(ckpt__inventory_detach(taking->inventory, item->part, copy));
        else
            taking->stats->excess_bytes += item->bytes;
    }
    return CKPT_OK;
}

int ckpt__snapshot_take(ckpt__snapshot *snapshot, ckpt__inventory *inventory, ckpt__job *job,
                        ckpt_save_stats *stats)
{
    struct taking taking = {
        .snapshot = snapshot, .inventory = inventory, .job = job, .stats = stats};
    int status = take(&taking);
    CKPT_CLEAR(&taking.items);
    ckpt__index_clear(&taking.by_offset);
    CKPT_CLEAR(&taking.refs);
    return status;
}

void ckpt__snapshot_clear(ckpt__snapshot *snapshot)
{
    ckpt__scratch_clear(&snapshot->distinct);
    ckpt__scratch_clear(&snapshot->diverged);
}
