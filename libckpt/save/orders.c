#include "libckpt/save/orders.h"

#include "base/warning.h"
#include "format/native/manifest/dataset_paths.h"
#include "libckpt/save/cuts.h"
#include "libckpt/save/declaration.h"

/* After a heading come the orders, each starting with these flags. There is one order for every
 * component of the checkpoint, so each leaves out what its rank knows already. */
enum {
    IS_SHARD_COPY = 1 << 0, /* it asks for the digest of a copy, and for nothing to be written */
    IS_TILE = 1 << 1,
    HAS_NAME = 1 << 2,
    HAS_DATASET = 1 << 3,
    HAS_BOX = 1 << 4
};

static const ckpt__holder *writer_of(const ckpt__assignment *assignment, const ckpt__task *task)
{
    return &assignment->holders.items[task->writer];
}

static void put_order(const ckpt__assignment *assignment, const ckpt__task *task, ckpt__buffer *out)
{
    const ckpt__entry *entry = &assignment->catalog.entries.items[task->entry];
    const ckpt__holder *writer = writer_of(assignment, task);
    bool cut =
        entry->kind == CKPT_MIRRORED && entry->layout.tiled && writer->variable != CKPT__CARRIED;
    bool escaped = strcmp(entry->dataset + 1, entry->name) != 0;
    const uint64_t numbers[] = {(entry->layout.tiled ? IS_TILE : 0) |
                                    (task->plainly_named ? 0 : HAS_NAME) |
                                    (escaped ? HAS_DATASET : 0) | (cut ? HAS_BOX : 0),
                                writer->variable, writer->component, task->component};
    for (size_t i = 0; i < CKPT_COUNT(numbers); i++)
        ckpt__put_varint(out, numbers[i]);
    if (!task->plainly_named)
        ckpt__put_text(out, entry->name);
    if (escaped)
        ckpt__put_text(out, entry->dataset);
    if (!cut)
        return;
    ckpt__box box;
    ckpt__layout_box(&entry->layout, task->component, &box);
    ckpt__put_region(out, (ckpt__region){box.rank, box.offset, box.shape});
}

static void put_copy(const ckpt__assignment *assignment, const ckpt__shard_copy *copy,
                     ckpt__buffer *out)
{
    const ckpt__layout *layout = &assignment->catalog.entries.items[copy->entry].layout;
    bool cut = copy->component == CKPT__PRESUMED_EQUAL && layout->tiled;
    ckpt__put_varint(out, IS_SHARD_COPY | (cut ? HAS_BOX : 0));
    ckpt__put_varint(out, copy->holder.variable);
    ckpt__put_varint(out, copy->holder.component);
    for (size_t i = 0; cut && i < layout->rank; i++)
        ckpt__put_varint(out, layout->grid[i].cell_count);
}

static void put_heading(const ckpt__assignment *assignment, ckpt__save_id id, ckpt__buffer *out)
{
    size_t count = assignment->catalog.entries.count;
    ckpt__put(out, id.text, sizeof id.text - 1);
    ckpt__put_varint(out, count);
    ckpt__put_varint(out, assignment->diverged);
    ckpt__put_text(out, assignment->doubt ? assignment->doubt : "");
    ckpt__put_varint(out, assignment->carried);
    for (size_t i = count - assignment->carried; i < count; i++)
        ckpt__put_text(out, assignment->catalog.entries.items[i].name);
}

int ckpt__put_orders(const ckpt__assignment *assignment, ckpt__save_id id, ckpt__rank_messages *out)
{
    ckpt__buffer *each;
    CKPT_TRY(CKPT_ALLOC(each, assignment->ranks));
    for (size_t i = 0; i < assignment->tasks.count; i++) {
        const ckpt__task *task = &assignment->tasks.items[i];
        put_order(assignment, task, &each[writer_of(assignment, task)->rank]);
    }
    for (size_t i = 0; i < assignment->shard_copies.count; i++) {
        const ckpt__shard_copy *copy = &assignment->shard_copies.items[i];
        put_copy(assignment, copy, &each[copy->holder.rank]);
    }
    int status = CKPT_OK;
    for (size_t rank = 0; rank < assignment->ranks; rank++) {
        put_heading(assignment, id, &out->bytes);
        ckpt__put(&out->bytes, each[rank].items, each[rank].count);
        if (status == CKPT_OK)
            status =
                each[rank].status != CKPT_OK ? each[rank].status : ckpt__rank_messages_end(out);
        ckpt__buffer_clear(&each[rank]);
    }
    free(each);
    return status;
}

/* Replaces the order's part by a box of it. */
static int take_cut(ckpt__cursor *cursor, ckpt__inventory *inventory, ckpt__order *order,
                    ckpt__box *box)
{
    ckpt__take_box(cursor, box);
    order->start = ckpt__cut_start(order->whole, box);
    return ckpt__cut(inventory, order->whole, box, &order->part);
}

/* The place in its variable of a tile that is a whole component. */
static void find_tile(const ckpt__inventory *inventory, ckpt__part part, ckpt__box *box)
{
    ckpt__entry_box(ckpt__part_entry(part), part.component, box);
    const int64_t *offset =
        part.source == &inventory->source
            ? inventory->variables.items[part.entry].components[part.component].offset
            : NULL;
    if (offset)
        memcpy(box->offset, offset, box->rank * sizeof *offset);
}

static int take_copy(ckpt__cursor *cursor, ckpt__inventory *inventory, ckpt__part part, bool is_cut,
                     ckpt__writing *writing)
{
    if (!is_cut)
        return ckpt__copy_add(inventory, writing, part, NULL);
    ckpt__box whole;
    ckpt__layout cuts;
    int64_t cells[CKPT_MAX_RANK];
    ckpt__entry_box(ckpt__part_entry(part), part.component, &whole);
    for (size_t i = 0; i < whole.rank; i++)
        cursor->overrun |= (cells[i] = (int64_t)ckpt__take_varint(cursor)) < 1;
    CKPT_TRY(ckpt__check_message(cursor));
    CKPT_TRY(ckpt__cut_grid(&writing->arena, whole.rank, whole.shape, cells, &cuts));
    return ckpt__copy_add(inventory, writing, part, &cuts);
}

static bool find_part(ckpt__inventory *inventory, const char *name, size_t variable,
                      size_t component, ckpt__part *out)
{
    *out = (ckpt__part){&inventory->source, variable, component};
    if (variable != CKPT__CARRIED)
        return variable < inventory->variables.count &&
               component < inventory->variables.items[variable].component_count;
    ckpt__source *stored = inventory->stored;
    size_t at = ckpt__index_find(stored ? &stored->catalog.names : &inventory->carried_names, name);
    if (at == CKPT__NONE)
        return false;
    *out = stored ? (ckpt__part){stored, at, 0} : inventory->carried.items[at].part;
    out->component = component;
    return component < ckpt__part_entry(*out)->layout.count;
}

static int take_order(ckpt__cursor *cursor, ckpt__inventory *inventory, ckpt__writing *writing)
{
    uint64_t flags = ckpt__take_varint(cursor);
    size_t variable = ckpt__take_varint(cursor), component = ckpt__take_varint(cursor);
    ckpt__order order = {.component = flags & IS_SHARD_COPY ? 0 : ckpt__take_varint(cursor)};
    order.name = flags & HAS_NAME ? ckpt__take_text(cursor) : "";
    const char *dataset = flags & HAS_DATASET ? ckpt__take_text(cursor) : NULL;
    cursor->overrun |= !find_part(inventory, order.name, variable, component, &order.part);
    CKPT_TRY(ckpt__check_message(cursor));
    if (flags & IS_SHARD_COPY)
        return take_copy(cursor, inventory, order.part, flags & HAS_BOX, writing);
    if (!(flags & HAS_NAME))
        order.name = ckpt__part_entry(order.part)->name;
    order.whole = order.part;
    ckpt__box box;
    if (flags & HAS_BOX)
        CKPT_TRY(take_cut(cursor, inventory, &order, &box));
    else if (flags & IS_TILE)
        find_tile(inventory, order.part, &box);
    if (flags & IS_TILE) {
        order.offset = box.offset;
        CKPT_TRY(ckpt__arena_numbers(&writing->arena, box.rank, &order.offset));
    }
    char usual[CKPT_MAX_NAME_BYTES + 2];
    if (!dataset)
        dataset = ckpt__usual_dataset(order.name, usual);
    CKPT_TRY(ckpt__arena_join(&writing->arena, dataset,
                              ckpt__component_suffix(flags & IS_TILE, order.component).text,
                              &order.dataset));
    return CKPT_PUSH(&writing->orders, order);
}

int ckpt__take_orders(const ckpt__buffer *message, ckpt__inventory *inventory, ckpt__job *job,
                      ckpt__writing *writing, ckpt_save_stats *stats)
{
    ckpt__cursor cursor = ckpt__cursor_over(message->items, message->count);
    ckpt__take_into(&cursor, writing->id.text, sizeof writing->id.text - 1);
    stats->variables = ckpt__take_varint(&cursor);
    stats->diverged = ckpt__take_varint(&cursor);
    const char *doubt = ckpt__take_text(&cursor);
    if (*doubt)
        ckpt__warn(CKPT_WARNING_SAVE, "%s", doubt);
    stats->carried = ckpt__take_varint(&cursor);
    for (uint64_t left = stats->carried; left > 0 && !cursor.overrun; left--) {
        size_t at = ckpt__index_find(&inventory->carried_names, ckpt__take_text(&cursor));
        if (at != CKPT__NONE)
            inventory->carried.items[at].forwarded = true;
    }
    CKPT_TRY(CKPT_RESERVE(&writing->orders, inventory->variables.count));
    while (cursor.left > 0)
        CKPT_TRY(take_order(&cursor, inventory, writing));
    CKPT_TRY(ckpt__check_message(&cursor));
    return inventory->checks_last ? CKPT_OK : ckpt__copies_digest(inventory, writing, job);
}

void ckpt__put_receipt(const ckpt__writing *writing, ckpt__buffer *out)
{
    ckpt__put_varint(out, writing->files.count);
    for (size_t i = 0; i < writing->files.count; i++) {
        const ckpt__written *file = &writing->files.items[i];
        ckpt__put_text(out, file->name);
        ckpt__put_u64(out, file->size);
        ckpt__put(out, &file->seal, sizeof file->seal);
    }
    for (size_t i = 0; i < writing->orders.count; i++)
        ckpt__put_varint(out, writing->orders.items[i].file);
    ckpt__put(out, writing->copy_digests, writing->copy_count * sizeof(ckpt__hash));
}

struct receipt {
    ckpt__cursor cursor;
    size_t first_file, file_count;
};

static int take_files(ckpt__assignment *assignment, struct receipt *receipt)
{
    receipt->first_file = assignment->catalog.files.count;
    receipt->file_count = ckpt__take_varint(&receipt->cursor);
    for (size_t i = 0; i < receipt->file_count; i++) {
        ckpt__written file = {.name = ckpt__take_text(&receipt->cursor)};
        file.size = ckpt__take_u64(&receipt->cursor);
        ckpt__take_into(&receipt->cursor, &file.seal, sizeof file.seal);
        CKPT_TRY(ckpt__check_message(&receipt->cursor));
        CKPT_TRY(ckpt__record_file(&assignment->catalog, &assignment->manifest, &file));
    }
    return CKPT_OK;
}

/* `tasks` are the entry's own. */
static int place_entry(ckpt__assignment *assignment, ckpt__entry *entry, const ckpt__task *tasks,
                       struct receipt *receipts)
{
    uint32_t *files, *devices;
    CKPT_TRY(CKPT_ARENA_ALLOC(&assignment->catalog.arena, files, entry->layout.count));
    CKPT_TRY(CKPT_ARENA_ALLOC(&assignment->catalog.arena, devices, entry->layout.count));
    for (size_t i = 0; i < entry->layout.count; i++) {
        const ckpt__holder *writer = writer_of(assignment, &tasks[i]);
        struct receipt *receipt = &receipts[writer->rank];
        size_t file = ckpt__take_varint(&receipt->cursor);
        receipt->cursor.overrun |= file >= receipt->file_count;
        CKPT_TRY(ckpt__check_message(&receipt->cursor));
        files[i] = (uint32_t)(receipt->first_file + file);
        devices[i] = writer->device;
    }
    entry->files = files;
    entry->devices = *devices == CKPT__NO_DEVICE ? NULL : devices;
    return CKPT_OK;
}

static int refuse_shard_copies(const ckpt__catalog *catalog, const ckpt__shard_copy *a,
                               const ckpt__shard_copy *b)
{
    const ckpt__entry *entry = &catalog->entries.items[a->entry];
    ckpt__box box;
    ckpt__layout_box(&entry->layout, a->component, &box);
    return ckpt__fail(CKPT_ERR_CONFLICT,
                      "%s: the copies of the shard at %s differ between rank %u (replica %u) and "
                      "rank %u (replica %u)",
                      entry->name, ckpt__shape_text(box.rank, box.offset).text, a->holder.rank,
                      a->replica, b->holder.rank, b->replica);
}

static int compare_shard_copies(const ckpt__assignment *assignment, struct receipt *receipts)
{
    const ckpt__shard_copy *first = NULL;
    ckpt__hash digest, expected;
    for (size_t i = 0; i < assignment->shard_copies.count; i++) {
        const ckpt__shard_copy *copy = &assignment->shard_copies.items[i];
        ckpt__cursor *cursor = &receipts[copy->holder.rank].cursor;
        ckpt__take_into(cursor, &digest, sizeof digest);
        CKPT_TRY(ckpt__check_message(cursor));
        if (!first || first->entry != copy->entry || first->component != copy->component) {
            first = copy;
            expected = digest;
        } else if (!ckpt__hash_equal(digest, expected)) {
            if (copy->component == CKPT__PRESUMED_EQUAL)
                return ckpt__fail(CKPT__COPIES_DIFFER, "the copies of a variable differ");
            return refuse_shard_copies(&assignment->catalog, first, copy);
        }
    }
    return CKPT_OK;
}

int ckpt__take_receipts(ckpt__assignment *assignment, const ckpt__rank_messages *receipts)
{
    ckpt__catalog *catalog = &assignment->catalog;
    struct receipt *each;
    CKPT_TRY(CKPT_ARENA_ALLOC(&catalog->arena, each, assignment->ranks));
    for (size_t rank = 0; rank < assignment->ranks; rank++) {
        each[rank].cursor = ckpt__rank_messages_at(receipts, rank);
        CKPT_TRY(take_files(assignment, &each[rank]));
    }
    const ckpt__task *tasks = assignment->tasks.items;
    for (size_t i = 0; i < catalog->entries.count;
         tasks += catalog->entries.items[i++].layout.count)
        CKPT_TRY(place_entry(assignment, &catalog->entries.items[i], tasks, each));
    return compare_shard_copies(assignment, each);
}
