/* The zip archive of torch.save(): FOLDER/data.pkl, and FOLDER/data/KEY for each storage. */
#include "format/foreign/pytorch/saved.h"

#include "base/text.h"
#include "format/foreign/pytorch/pytorch.h"
#include "format/foreign/zip/archive.h"
#include "format/foreign/zip/deflated.h"

#include <inttypes.h>
#include <string.h>

#define PICKLE "data.pkl"

struct reading {
    ckpt__torch_saved *saved;
    void *unpacked; /* the archive, if the range is compressed */
    ckpt__archive archive;
    const char *folder; /* with its slash */
    bool big_endian;
    ckpt__buffer name;
    ckpt__torch_storage **storages; /* for each member */
};

/* `*out` has no name if there is no such member. */
static int find(struct reading *reading, const char *start, const char *end, zip_stat_t *out)
{
    reading->name.count = 0;
    ckpt__put_format(&reading->name, "%s%s%s", reading->folder, start, end);
    CKPT_TRY(reading->name.status);
    int64_t index = zip_name_locate(reading->archive.zip, (const char *)reading->name.items, 0);
    zip_stat_init(out);
    return index < 0 ? CKPT_OK : ckpt__archive_describe(&reading->archive, (uint64_t)index, out);
}

static int find_pickle(ckpt__archive *archive, zip_stat_t *out)
{
    for (int64_t i = 0; i < zip_get_num_entries(archive->zip, 0); i++) {
        CKPT_TRY(ckpt__archive_describe(archive, (uint64_t)i, out));
        if (ckpt__ends_with(out->name, "/" PICKLE))
            return CKPT_OK;
    }
    zip_stat_init(out);
    return CKPT_OK;
}

int ckpt__is_torch_archive(const ckpt__probe *probe, bool *out)
{
    ckpt__archive archive = {0};
    zip_stat_t pickle = {0};
    int status = ckpt__archive_open(&archive, &probe->file);
    if (status == CKPT_OK)
        status = find_pickle(&archive, &pickle);
    *out = status == CKPT_OK && pickle.name;
    ckpt__archive_clear(&archive);
    return ckpt__prefix_error(status, "%s", probe->file.path);
}

static int load(struct reading *reading, const zip_stat_t *member, void **out)
{
    uint64_t offset;
    CKPT_TRY(ckpt__archive_locate(&reading->archive, member, &offset));
    CKPT_TRY(ckpt__pickles_add_input(reading->saved->pickles, member->size, out));
    CKPT_TRY(ckpt__archive_peek(&reading->archive, member->index, *out, member->size));
    if (reading->saved->checksummed && ckpt__zip_crc.extend(0, *out, member->size) != member->crc)
        return ckpt__fail(CKPT_ERR_DAMAGED, "the checksum of %s does not match", member->name);
    return CKPT_OK;
}

static int read_byte_order(struct reading *reading)
{
    zip_stat_t member;
    void *text;
    CKPT_TRY(find(reading, "byteorder", "", &member));
    if (!member.name)
        return CKPT_OK;
    CKPT_TRY(load(reading, &member, &text));
    reading->big_endian = member.size == 3 && memcmp(text, "big", 3) == 0;
    if (!reading->big_endian && (member.size != 6 || memcmp(text, "little", 6) != 0))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its byte order is neither little nor big");
    return CKPT_OK;
}

static int make_storage(struct reading *reading, const zip_stat_t *member,
                        ckpt__torch_storage **out)
{
    ckpt__torch_saved *saved = reading->saved;
    uint64_t offset = 0;
    if (member->size > 0)
        CKPT_TRY(ckpt__archive_locate(&reading->archive, member, &offset));
    CKPT_TRY(ckpt__torch_storage_new(saved->torch, member->size, out));
    ckpt__torch_storage *storage = *out;
    storage->big_endian = reading->big_endian;
    storage->extent.file = saved->range.file;
    storage->extent.offset = offset;
    storage->extent.crc = saved->checksummed ? &ckpt__zip_crc : NULL;
    storage->extent.expected = member->crc;
    if (member->comp_method != ZIP_CM_STORE && reading->unpacked)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is compressed twice");
    if (member->comp_method != ZIP_CM_STORE) {
        storage->extent.offset = 0;
        storage->packed = (ckpt__torch_range){saved->range.file, CKPT__TORCH_DEFLATED, offset,
                                              member->comp_size, member->size};
    } else if (reading->unpacked) {
        storage->packed = saved->range;
    }
    saved->packed |= storage->packed.packing != CKPT__TORCH_PLAIN;
    return CKPT_OK;
}

static int bind(struct reading *reading, ckpt__pickled *persistent)
{
    ckpt__torch_storage_id id;
    zip_stat_t member;
    CKPT_TRY(ckpt__torch_storage_id_parse(reading->saved->pickles, persistent, &id));
    if (!id.key)
        return CKPT_OK;
    CKPT_TRY(find(reading, "data/", id.key, &member));
    if (!member.name)
        return ckpt__fail(CKPT_ERR_DAMAGED, "the archive lacks %s", reading->name.items);
    if (member.size < id.size)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s has %" PRIu64 " bytes instead of %" PRIu64,
                          member.name, member.size, id.size);
    ckpt__torch_storage **storage = &reading->storages[member.index];
    if (!*storage)
        CKPT_TRY(ckpt__prefix_error(make_storage(reading, &member, storage), "%s", member.name));
    persistent->object->bound = *storage;
    return CKPT_OK;
}

static int open_archive(struct reading *reading)
{
    const ckpt__torch_saved *saved = reading->saved;
    size_t size;
    if (saved->range.packing == CKPT__TORCH_PLAIN)
        return ckpt__archive_open_within(&reading->archive, saved->file, saved->range.offset,
                                         saved->range.size);
    CKPT_TRY(ckpt__torch_unpack(saved->file, &saved->range, &reading->unpacked, &size));
    return ckpt__archive_open_memory(&reading->archive, reading->unpacked, size);
}

static int read_archive(struct reading *reading)
{
    ckpt__torch_saved *saved = reading->saved;
    zip_stat_t member;
    void *pickle;
    CKPT_TRY(open_archive(reading));
    CKPT_TRY(find_pickle(&reading->archive, &member));
    if (!member.name)
        return ckpt__fail(CKPT_ERR_DAMAGED, "the archive has no " PICKLE);
    CKPT_TRY(ckpt__arena_format(&saved->pickles->arena, &reading->folder, "%.*s",
                                (int)(strlen(member.name) - strlen(PICKLE)), member.name));
    saved->checksummed = member.crc != 0; /* PyTorch can be told to leave them all zero */
    CKPT_TRY(ckpt__archive_preload_headers(&reading->archive));
    CKPT_TRY(load(reading, &member, &pickle));
    CKPT_TRY(read_byte_order(reading));
    ckpt__cursor bytes = ckpt__cursor_over(pickle, member.size);
    CKPT_TRY(ckpt__pickle_read(saved->pickles, &bytes, &saved->root));
    CKPT_TRY(CKPT_ALLOC(reading->storages, (size_t)zip_get_num_entries(reading->archive.zip, 0)));
    for (size_t i = 0; i < saved->pickles->persistent.count; i++)
        CKPT_TRY(bind(reading, saved->pickles->persistent.items[i]));
    return CKPT_OK;
}

int ckpt__torch_read_archive(ckpt__torch_saved *saved)
{
    struct reading reading = {.saved = saved};
    int status = read_archive(&reading);
    ckpt__archive_clear(&reading.archive);
    ckpt__buffer_clear(&reading.name);
    free(reading.storages);
    free(reading.unpacked);
    return status;
}
