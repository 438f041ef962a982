#include "libckpt/save/delta.h"

#include "base/text.h"
#include "base/warning.h"
#include "format/codec/codec.h"
#include "format/foreign/formats.h"
#include "format/native/base_place.h"
#include "format/native/dependents.h"
#include "format/storage/folder.h"
#include "libckpt/read/base.h"
#include "libckpt/read/view.h"

#include <stdio.h>

enum {
    SMALLEST_DELTA = 1024 /* of a component: less would not repay an index of chunks */
};

static int refuse_delta_as_base(const ckpt__source *base)
{
    char *place;
    CKPT_TRY(ckpt__base_place(base, &place));
    int status =
        ckpt__fail(CKPT_ERR_ARGUMENT,
                   "it is a delta itself, and a base must be whole. Use its own base, %s", place);
    free(place);
    return status;
}

static int open_whole(const char *path, ckpt__source **out, ckpt__hash *id)
{
    CKPT_TRY(ckpt__source_open(path, false, out));
    return ckpt__base_record_of(*out) ? refuse_delta_as_base(*out) : ckpt__checkpoint_id(*out, id);
}

static int as_base(int status, const ckpt__delta *delta)
{
    return ckpt__prefix_error(status, "cannot use %s as the base", delta->path);
}

static int require_same(const ckpt__delta *delta, ckpt__hash id, ckpt__hash expected)
{
    if (ckpt__hash_equal(id, expected))
        return CKPT_OK;
    return as_base(ckpt__fail(CKPT_ERR_CONFLICT, "it was replaced during the save"), delta);
}

static int open_base(ckpt__delta *delta)
{
    if (delta->base)
        return CKPT_OK;
    CKPT_TRY(as_base(open_whole(delta->path, &delta->base, &delta->found_id), delta));
    return delta->id ? require_same(delta, delta->found_id, *delta->id) : CKPT_OK;
}

static int refuse_own_folder(const ckpt__delta *delta, const char *destination)
{
    bool same = false;
    int status = ckpt__is_same_place(delta->base->catalog.folder, destination, &same);
    CKPT_TRY(status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status);
    if (same)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "a delta cannot be saved in %s, as it would replace its own base",
                          destination);
    return CKPT_OK;
}

int ckpt__check_delta_compression(int compression)
{
    if (compression == CKPT__COMPRESS_NONE)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "a delta is compressed, so it cannot have the compression none");
    return CKPT_OK;
}

int ckpt__delta_begin(ckpt__delta *delta, const char *destination)
{
    if (!delta->path || delta->id)
        return CKPT_OK;
    CKPT_TRY(open_base(delta));
    return refuse_own_folder(delta, destination);
}

static ckpt__hash signature(const ckpt__delta *delta)
{
    if (delta->id || !delta->path)
        return delta->id ? *delta->id : (ckpt__hash){0};
    return ckpt__native_manifest(delta->base) ? delta->found_id
                                              : ckpt__hash_of(delta->path, strlen(delta->path));
}

void ckpt__delta_sign(const ckpt__delta *delta, ckpt__buffer *receipt)
{
    ckpt__hash own = signature(delta);
    ckpt__put(receipt, &own, sizeof own);
}

int ckpt__delta_compare_signatures(const ckpt__rank_messages *receipts)
{
    ckpt__hash first = {0}, other;
    for (size_t rank = 0; rank < receipts->ends.count; rank++) {
        ckpt__cursor cursor = ckpt__rank_messages_at(receipts, rank);
        ckpt__take(&cursor, cursor.left - sizeof other);
        ckpt__take_into(&cursor, &other, sizeof other);
        first = rank == 0 ? other : first;
        if (!ckpt__hash_equal(first, other))
            return ckpt__fail(CKPT_ERR_CONFLICT, "ranks 0 and %zu disagree on the base", rank);
    }
    return CKPT_OK;
}

static void describe(const ckpt__order *order, ckpt__base_query *query)
{
    const ckpt__entry *entry = ckpt__part_entry(order->part);
    ckpt__box own;
    ckpt__entry_box(entry, order->part.component, &own);
    query->name = order->name;
    query->component = order->offset ? 0 : order->component;
    query->dtype = entry->dtype;
    ckpt__box_set(&query->box, own.rank, order->offset, own.shape);
}

/* `*complete` is set if the kept base has all that the order needs. */
static int find_kept(ckpt__kept_base *kept, ckpt__order *order, const ckpt__base_query *query,
                     bool *complete)
{
    ckpt__chunking chunking;
    CKPT_TRY(ckpt__part_prepare(order->part, &chunking));
    size_t axes = query->box.rank * sizeof(int64_t);
    const uint64_t numbers[] = {query->component, query->dtype, chunking.axis,
                                (uint64_t)chunking.rows};
    const ckpt__hash parts[] = {
        ckpt__hash_of(query->name, strlen(query->name)), ckpt__hash_of(numbers, sizeof numbers),
        ckpt__hash_of(query->box.offset, axes), ckpt__hash_of(query->box.shape, axes)};
    CKPT_TRY(ckpt__kept_base_find(kept, ckpt__hash_of(parts, sizeof parts), chunking.count,
                                  &order->kept));
    *complete = true;
    for (size_t i = 0; i < chunking.count; i++)
        *complete &= order->kept[i].filled;
    return CKPT_OK;
}

static int find_in_base(ckpt__delta *delta, ckpt__order *order, const ckpt__base_query *query)
{
    char name[32];
    bool found;
    CKPT_TRY(open_base(delta));
    CKPT_TRY(delta->view ? CKPT_OK : ckpt__view_new(&delta->view));
    ckpt__part part = {delta->view, delta->view->catalog.entries.count, 0};
    snprintf(name, sizeof name, "%zu", part.entry);
    CKPT_TRY(ckpt__catalog_add_tensor(&delta->view->catalog, name, query->dtype, query->box.rank,
                                      query->box.shape, 0, NULL));
    CKPT_TRY(ckpt__base_feed(part, delta->base, query, &found));
    if (found)
        order->base = part;
    else
        order->kept = NULL;
    return CKPT_OK;
}

/* Drops what was kept of a base that has been replaced since. In another format than ours, only the
 * versions of its files can show that. */
static void check_kept(ckpt__delta *delta)
{
    const ckpt__catalog *catalog = &delta->base->catalog;
    bool native = ckpt__native_manifest(delta->base), known = native || catalog->files.count > 0;
    ckpt__hash source = delta->found_id;
    for (size_t i = 0; i < catalog->files.count; i++) {
        const ckpt__catalog_file *file = &catalog->files.items[i];
        const char *mark = native ? file->name : file->version ? file->version : "";
        const ckpt__hash both[] = {source, ckpt__hash_of(mark, strlen(mark))};
        source = ckpt__hash_of(both, sizeof both);
        known &= *mark != '\0';
    }
    if (!known || !ckpt__hash_equal(source, delta->kept->source))
        ckpt__kept_base_empty(delta->kept);
    delta->kept->source = source;
}

int ckpt__delta_match(ckpt__delta *delta, ckpt__writing *writing)
{
    writing->base = delta->path;
    /* Even of what an earlier attempt at this very save put there. */
    if (delta->kept && !delta->path)
        ckpt__kept_base_empty(delta->kept);
    else if (delta->kept && !delta->id)
        check_kept(delta);
    for (size_t i = 0; (delta->path || delta->kept) && i < writing->orders.count; i++) {
        ckpt__order *order = &writing->orders.items[i];
        ckpt__base_query query;
        bool complete = false;
        if (ckpt__order_bytes(order) < SMALLEST_DELTA)
            continue;
        describe(order, &query);
        if (delta->kept)
            CKPT_TRY(find_kept(delta->kept, order, &query, &complete));
        if (delta->path && !complete)
            CKPT_TRY(find_in_base(delta, order, &query));
    }
    return CKPT_OK;
}

/* A link to a file is kept, since the files beside the link may belong to it. */
static int find_place(ckpt__delta *delta, const char *home)
{
    ckpt__facts facts;
    char *parent;
    if (delta->id || ckpt__native_manifest(delta->base))
        return ckpt__path_resolve(delta->id ? delta->path : delta->base->catalog.folder,
                                  &delta->place);
    int status = ckpt__examine(delta->path, &facts);
    if (status == CKPT_OK && facts.kind == CKPT__IS_FOLDER)
        return ckpt__path_resolve(delta->path, &delta->place);
    CKPT_TRY(status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status);
    CKPT_TRY(ckpt__path_resolve(home, &parent));
    status = ckpt__path_join(parent, ckpt__path_name(delta->path), &delta->place);
    free(parent);
    return status;
}

struct recording {
    char *given_parent, *folder, *parent, *home;
    ckpt__source *again;
};

static int leave_note(const ckpt__delta *delta, struct recording *recording)
{
    CKPT_TRY(ckpt__path_parent(recording->folder, &recording->parent));
    if (ckpt__native_manifest(delta->base))
        CKPT_TRY(ckpt__path_parent(delta->place, &recording->home));
    else
        CKPT_TRY(ckpt__path_resolve(delta->base->catalog.folder, &recording->home));
    return ckpt__dependents_note(recording->home, recording->parent);
}

/* For a base that was not read, since its values are kept. Opening another format shows as much. */
static int require_files(const ckpt__source *base)
{
    const ckpt__catalog *catalog = &base->catalog;
    for (size_t i = 0; ckpt__native_manifest(base) && i < catalog->files.count; i++)
        CKPT_TRY(
            ckpt__path_expect_size(catalog->files.items[i].path, catalog->files.items[i].size));
    return CKPT_OK;
}

static int record(ckpt__delta *delta, const char *destination, struct recording *recording)
{
    ckpt__hash id;
    CKPT_TRY(ckpt__path_parent(delta->path, &recording->given_parent));
    CKPT_TRY(as_base(find_place(delta, recording->given_parent), delta));
    CKPT_TRY(ckpt__path_resolve(destination, &recording->folder));
    CKPT_TRY(ckpt__path_between(recording->folder, delta->place, &delta->way));
    if (ckpt__starts_with(delta->way, "http"))
        delta->way[strcspn(delta->way, "?")] = '\0'; /* a query may hold a secret */
    if (!ckpt__utf8_valid(delta->way, strlen(delta->way)))
        return as_base(ckpt__fail(CKPT_ERR_ARGUMENT, "its path is not UTF-8"), delta);
    if (delta->id)
        return CKPT_OK;
    CKPT_TRY(leave_note(delta, recording));
    CKPT_TRY(as_base(open_whole(delta->path, &recording->again, &id), delta));
    CKPT_TRY(require_same(delta, id, delta->found_id));
    return delta->kept ? as_base(require_files(recording->again), delta) : CKPT_OK;
}

static void warn_of_no_match(const ckpt__delta *delta, const char *destination,
                             const ckpt__catalog *saved)
{
    const ckpt__catalog *base = &delta->base->catalog;
    for (size_t i = 0; i < saved->entries.count; i++) {
        size_t at = ckpt__index_find(&base->names, saved->entries.items[i].name);
        if (at != CKPT__NONE && base->entries.items[at].dtype == saved->entries.items[i].dtype)
            return;
    }
    ckpt__warn(CKPT_WARNING_SAVE,
               "%s is as large as a whole checkpoint, since no variable has the same name and "
               "dtype in its base, %s",
               destination, delta->path);
}

int ckpt__delta_record(ckpt__delta *delta, const char *destination, const ckpt__catalog *saved,
                       ckpt__base_record *out)
{
    struct recording recording = {0};
    if (!delta->path)
        return CKPT_OK;
    int status = record(delta, destination, &recording);
    *out = (ckpt__base_record){delta->way, delta->id ? *delta->id : delta->found_id};
    if (status == CKPT_OK && !delta->id)
        warn_of_no_match(delta, destination, saved);
    ckpt__source_release(recording.again);
    free(recording.given_parent);
    free(recording.folder);
    free(recording.parent);
    free(recording.home);
    return status;
}

void ckpt__delta_clear(ckpt__delta *delta)
{
    ckpt__source_release(delta->view);
    ckpt__source_release(delta->base);
    free(delta->place);
    free(delta->way);
}
