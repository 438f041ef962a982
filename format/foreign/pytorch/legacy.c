/* The format of torch.save() before PyTorch 1.6: five pickles, of which the fourth is the value and
 * the fifth lists the storages that follow. Each of those is a count of elements, and then the
 * elements, which are little-endian whatever machine wrote them. */
#include "format/foreign/pytorch/saved.h"

#include "base/index.h"

#include <inttypes.h>

enum {
    VERSION = 1001,
    FIRST_READ = 16 << 10
};

struct stored {
    ckpt__torch_storage *storage;
    bool placed;
};

struct reading {
    ckpt__torch_saved *saved;
    uint64_t position; /* within the range */
    ckpt__index keys;
    CKPT_VECTOR(struct stored) storages;
};

/* Nothing says where a pickle ends, so this tries ever more bytes. */
static int read_pickle(struct reading *reading, ckpt__pickled **out)
{
    const ckpt__torch_saved *saved = reading->saved;
    uint64_t left = saved->range.size - reading->position;
    for (uint64_t wanted = FIRST_READ;; wanted *= 2) {
        size_t size = CKPT_MIN(wanted, left);
        void *bytes;
        CKPT_TRY(ckpt__pickles_add_input(saved->pickles, size, &bytes));
        CKPT_TRY(
            ckpt__file_read(saved->file, bytes, size, saved->range.offset + reading->position));
        ckpt__cursor cursor = ckpt__cursor_over(bytes, size);
        int status = ckpt__pickle_read(saved->pickles, &cursor, out);
        if (!cursor.overrun || size == left) {
            reading->position += size - cursor.left;
            return status;
        }
    }
}

static int bind(struct reading *reading, ckpt__pickled *persistent)
{
    ckpt__torch_storage_id id;
    CKPT_TRY(ckpt__torch_storage_id_parse(reading->saved->pickles, persistent, &id));
    if (!id.key)
        return CKPT_OK;
    if (id.element_size == 0)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it has a %s, whose size is unknown", id.type);
    size_t at = ckpt__index_find(&reading->keys, id.key);
    if (at < reading->storages.count) {
        persistent->object->bound = reading->storages.items[at].storage;
        return CKPT_OK;
    }
    struct stored stored = {0};
    CKPT_TRY(ckpt__torch_storage_new(reading->saved->torch, id.size, &stored.storage));
    CKPT_TRY(CKPT_PUSH(&reading->storages, stored));
    persistent->object->bound = stored.storage;
    return ckpt__index_put(&reading->keys, id.key, reading->storages.count - 1);
}

static int place(struct reading *reading, const ckpt__pickled *key)
{
    const ckpt__torch_range *range = &reading->saved->range;
    size_t at = ckpt__pickled_is_text(key)
                    ? ckpt__index_find_bytes(&reading->keys, key->bytes, key->count)
                    : CKPT__NONE;
    if (at == CKPT__NONE || reading->storages.items[at].placed)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its list of storages does not fit its pickle");
    ckpt__extent *extent = &reading->storages.items[at].storage->extent;
    if (extent->size + sizeof(int64_t) > range->size - reading->position)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it is cut short: it ends within the storage %.*s",
                          (int)CKPT_MIN(key->count, 40), key->bytes);
    extent->file = range->file;
    extent->offset = range->offset + reading->position + sizeof(int64_t);
    reading->position += sizeof(int64_t) + extent->size;
    reading->storages.items[at].placed = true;
    return CKPT_OK;
}

static int read_legacy(struct reading *reading)
{
    ckpt__torch_saved *saved = reading->saved;
    ckpt__pickled *magic, *version, *system, *keys;
    CKPT_TRY(read_pickle(reading, &magic));
    CKPT_TRY(read_pickle(reading, &version));
    if (!ckpt__pickled_is(version, CKPT__PICKLED_INT) || version->integer != VERSION)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "its version is not %d", VERSION);
    CKPT_TRY(read_pickle(reading, &system));
    CKPT_TRY(read_pickle(reading, &saved->root));
    for (size_t i = 0; i < saved->pickles->persistent.count; i++)
        CKPT_TRY(bind(reading, saved->pickles->persistent.items[i]));
    CKPT_TRY(read_pickle(reading, &keys));
    if (ckpt__pickled_length(keys) != reading->storages.count)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its list of storages does not fit its pickle");
    for (size_t i = 0; i < reading->storages.count; i++)
        CKPT_TRY(place(reading, ckpt__pickled_at(keys, i)));
    if (reading->position < saved->range.size)
        return ckpt__catalog_warn(&saved->torch->source.catalog,
                                  "the last %" PRIu64 " bytes of %s follow what was saved first, "
                                  "and are not read",
                                  saved->range.size - reading->position, saved->file->path);
    return CKPT_OK;
}

int ckpt__torch_read_legacy(ckpt__torch_saved *saved)
{
    struct reading reading = {.saved = saved};
    int status = read_legacy(&reading);
    ckpt__index_clear(&reading.keys);
    CKPT_CLEAR(&reading.storages);
    return status;
}
