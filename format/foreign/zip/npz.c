/* An .npz file is a zip archive of .npy files. */
#include "format/foreign/zip/readers.h"

#include "base/text.h"
#include "format/foreign/numpy/numpy.h"
#include "format/foreign/zip/deflated.h"

#include <inttypes.h>

#define ENDING ".npy"

struct opening {
    const ckpt__probe *probe;
    ckpt__archive *archive;
    ckpt__arrays *arrays;
    ckpt__buffer header, name;
    size_t arrays_seen;
};

static int read_start(struct opening *opening, const zip_stat_t *member, size_t size)
{
    opening->header.count = 0;
    CKPT_TRY(CKPT_RESERVE(&opening->header, size));
    opening->header.count = size;
    return ckpt__archive_peek(opening->archive, member->index, opening->header.items, size);
}

static int read_header(struct opening *opening, const zip_stat_t *member, ckpt__npy_header *header)
{
    const ckpt__buffer *bytes = &opening->header;
    uint64_t size;
    CKPT_TRY(read_start(opening, member, CKPT__NPY_PREFIX_BYTES));
    CKPT_TRY(ckpt__npy_header_size(bytes->items, bytes->count, member->size, &size));
    CKPT_TRY(read_start(opening, member, size));
    CKPT_TRY(ckpt__npy_parse(bytes->items, bytes->count, member->size, header));
    if (header->size + header->data_size != member->size)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it has %" PRIu64 " bytes instead of %" PRIu64,
                          member->size, header->size + header->data_size);
    return CKPT_OK;
}

static int add_array(struct opening *opening, const zip_stat_t *member, const char *name)
{
    ckpt__npy_header header;
    ckpt__deflated *array;
    uint64_t offset;
    opening->arrays_seen++;
    CKPT_TRY(ckpt__archive_locate(opening->archive, member, &offset));
    CKPT_TRY(read_header(opening, member, &header));
    CKPT_TRY(CKPT_ARENA_ALLOC(&opening->arrays->source.catalog.arena, array, 1));
    ckpt__extent *extent = &array->array.extent;
    extent->crc = &ckpt__zip_crc;
    extent->seed = ckpt__zip_crc.extend(0, opening->header.items, header.size);
    extent->expected = member->crc;
    if (header.data_size == 0 && extent->seed != extent->expected)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its checksum does not match");
    if (member->comp_method == ZIP_CM_DEFLATE) {
        array->array.read = ckpt__deflated_read;
        array->packed_offset = offset;
        array->packed_size = member->comp_size;
        array->header_size = header.size;
    }
    int status = ckpt__arrays_add(opening->arrays, name, &header, offset, &array->array);
    return status == CKPT_ERR_EXISTS ? CKPT_ERR_DAMAGED : status;
}

static int add_member(struct opening *opening, const zip_stat_t *member)
{
    ckpt__catalog *catalog = &opening->arrays->source.catalog;
    if (ckpt__ends_with(member->name, "/") && member->size == 0)
        return CKPT_OK;
    /* macOS adds such a file for each that it packs. */
    if (!ckpt__ends_with(member->name, ENDING) || strcmp(member->name, ENDING) == 0 ||
        ckpt__starts_with(member->name, "__MACOSX/")) {
        ckpt_set_error(CKPT_OK, "it is not a NumPy array");
        return ckpt__catalog_leave_out(catalog, member->name);
    }
    opening->name.count = 0;
    ckpt__put_format(&opening->name, "%.*s", (int)(strlen(member->name) - strlen(ENDING)),
                     member->name);
    CKPT_TRY(opening->name.status);
    const char *name = (const char *)opening->name.items;
    int status = add_array(opening, member, name);
    if (status == CKPT_ERR_UNSUPPORTED)
        return ckpt__catalog_leave_out(catalog, name);
    return ckpt__prefix_error(status, "%s", member->name);
}

static int open_arrays(struct opening *opening, ckpt__source **out)
{
    int64_t count = zip_get_num_entries(opening->archive->zip, 0);
    CKPT_TRY(ckpt__arrays_new(opening->probe, "npz", sizeof(ckpt__npz), out));
    opening->arrays = (ckpt__arrays *)*out;
    opening->arrays->type.checksummed = true;
    opening->arrays->type.clear = ckpt__npz_clear;
    CKPT_TRY(ckpt__archive_preload_headers(opening->archive));
    for (int64_t i = 0; i < count; i++) {
        zip_stat_t member;
        CKPT_TRY(ckpt__archive_describe(opening->archive, (uint64_t)i, &member));
        CKPT_TRY(add_member(opening, &member));
    }
    if (count > 0 && opening->arrays_seen == 0)
        return ckpt__fail(CKPT_ERR_FORMAT,
                          "it is a zip archive, but not one of NumPy, Keras or torch.save. Unpack "
                          "it first if it holds a checkpoint");
    return CKPT_OK;
}

int ckpt__npz_open(const ckpt__probe *probe, ckpt__archive *archive, ckpt__source **out)
{
    struct opening opening = {.probe = probe, .archive = archive};
    int status = open_arrays(&opening, out);
    ckpt__buffer_clear(&opening.header);
    ckpt__buffer_clear(&opening.name);
    return status;
}
