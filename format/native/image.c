#include "format/native/image.h"

#include "format/native/codec.h"
#include "format/native/image_driver.h"

#define H5_TRY(call)                                                                               \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            return ckpt__hdf5_fail(CKPT_ERR_IO, "HDF5 cannot lay out the file");                   \
    } while (0)

enum {
    ACCESS,
    FILE_ID,
    LINKS,
    CONTIGUOUS,
    FILTERED,
    TEXT_TYPE,
    SCALAR,
    SPACE,
    DATASET,
    ATTRIBUTE,
    FIRST_TYPE,
    ID_COUNT = FIRST_TYPE + CKPT_FLOAT8_E8M0FNU + 1
};

struct builder {
    const ckpt__data_file *file;
    ckpt__image_driver driver;
    hid_t ids[ID_COUNT];
};

/* Closes what the slot held. */
static hid_t keep(struct builder *builder, size_t slot, hid_t id)
{
    if (id >= 0) {
        ckpt__hdf5_close(builder->ids[slot]);
        builder->ids[slot] = id;
    }
    return id;
}

static int make_dataset_properties(struct builder *builder, size_t slot)
{
    H5_TRY(keep(builder, slot, H5Pcreate(H5P_DATASET_CREATE)));
    hid_t list = builder->ids[slot];
    H5_TRY(H5Pset_obj_track_times(list, false));
    H5_TRY(H5Pset_dset_no_attrs_hint(list, true));
    H5_TRY(H5Pset_fill_time(list, H5D_FILL_TIME_NEVER));
    if (slot == CONTIGUOUS) {
        H5_TRY(H5Pset_alloc_time(list, H5D_ALLOC_TIME_EARLY));
        return CKPT_OK;
    }
    /* An optional filter needs no plugin to be declared. */
    unsigned level = (unsigned)CKPT_MAX(builder->file->compression, 1);
    H5_TRY(H5Pset_shuffle(list));
    H5_TRY(H5Pset_filter(list, CKPT__ZSTD_FILTER, H5Z_FLAG_OPTIONAL, 1, &level));
    return CKPT_OK;
}

static int create_file(struct builder *builder)
{
    hid_t *ids = builder->ids;
    H5_TRY(keep(builder, ACCESS, H5Pcreate(H5P_FILE_ACCESS)));
    H5_TRY(H5Pset_libver_bounds(ids[ACCESS], H5F_LIBVER_V110, H5F_LIBVER_V110));
    H5_TRY(ckpt__image_driver_start(&builder->driver, ids[ACCESS]));
    H5_TRY(keep(builder, FILE_ID, H5Fcreate("image", H5F_ACC_TRUNC, H5P_DEFAULT, ids[ACCESS])));
    H5_TRY(keep(builder, LINKS, H5Pcreate(H5P_LINK_CREATE)));
    H5_TRY(H5Pset_create_intermediate_group(ids[LINKS], true));
    H5_TRY(H5Pset_char_encoding(ids[LINKS], H5T_CSET_UTF8));
    H5_TRY(keep(builder, SCALAR, H5Screate(H5S_SCALAR)));
    H5_TRY(keep(builder, TEXT_TYPE, H5Tcopy(H5T_C_S1)));
    H5_TRY(H5Tset_size(ids[TEXT_TYPE], H5T_VARIABLE));
    H5_TRY(H5Tset_cset(ids[TEXT_TYPE], H5T_CSET_UTF8));
    return make_dataset_properties(builder, CONTIGUOUS);
}

static int add_attribute(struct builder *builder, hid_t object, const char *name, const char *text)
{
    hid_t *ids = builder->ids;
    H5_TRY(keep(builder, ATTRIBUTE,
                H5Acreate2(object, name, ids[TEXT_TYPE], ids[SCALAR], H5P_DEFAULT, H5P_DEFAULT)));
    H5_TRY(H5Awrite(ids[ATTRIBUTE], ids[TEXT_TYPE], &text));
    return CKPT_OK;
}

static void expect_request(struct builder *builder, uint64_t offset, uint64_t size)
{
    builder->driver.next_offset = offset;
    builder->driver.next_size = size;
}

static int check_request_came(const struct builder *builder)
{
    if (builder->driver.next_size != 0)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "this version of HDF5 did not place the data where "
                                                "libckpt wrote it");
    return CKPT_OK;
}

static void to_sizes(size_t rank, const int64_t *numbers, hsize_t *sizes)
{
    for (size_t i = 0; i < rank; i++)
        sizes[i] = (hsize_t)numbers[i];
}

static int create_dataset(struct builder *builder, const char *path, ckpt_dtype dtype,
                          const ckpt__box *box, size_t properties)
{
    hid_t *ids = builder->ids;
    hsize_t shape[CKPT_MAX_RANK];
    to_sizes(box->rank, box->shape, shape);
    if (ids[FIRST_TYPE + dtype] == 0)
        H5_TRY(keep(builder, FIRST_TYPE + dtype, ckpt__hdf5_type(dtype)));
    H5_TRY(keep(builder, SPACE, H5Screate_simple((int)box->rank, shape, NULL)));
    H5_TRY(keep(builder, DATASET,
                H5Dcreate2(ids[FILE_ID], path, ids[FIRST_TYPE + dtype], ids[SPACE], ids[LINKS],
                           ids[properties], H5P_DEFAULT)));
    CKPT_TRY(check_request_came(builder));
    if (ckpt_dtype_classify(dtype) == CKPT_CLASS_FLOAT && ckpt_dtype_size(dtype) == 1)
        return add_attribute(builder, ids[DATASET], CKPT__DTYPE_ATTRIBUTE, ckpt_dtype_name(dtype));
    return CKPT_OK;
}

static int add_filtered(struct builder *builder, const ckpt__dataset *dataset, ckpt_dtype dtype,
                        const ckpt__box *box, const ckpt__chunk *chunks)
{
    ckpt__chunking chunking;
    ckpt__box chunk;
    hsize_t sizes[CKPT_MAX_RANK];
    ckpt__chunking_set(&chunking, box, ckpt_dtype_size(dtype), dataset->axis,
                       (int64_t)dataset->rows);
    ckpt__chunk_box(&chunking, 0, &chunk);
    to_sizes(chunk.rank, chunk.shape, sizes);
    if (builder->ids[FILTERED] == 0)
        CKPT_TRY(make_dataset_properties(builder, FILTERED));
    H5_TRY(H5Pset_chunk(builder->ids[FILTERED], (int)chunk.rank, sizes));
    CKPT_TRY(create_dataset(builder, dataset->path, dtype, box, FILTERED));
    for (size_t i = 0; i < dataset->chunk_count; i++) {
        ckpt__chunk_box(&chunking, i, &chunk);
        to_sizes(chunk.rank, chunk.offset, sizes);
        expect_request(builder, chunks[i].offset, chunks[i].stored_size);
        /* The driver never looks at raw data, so any pointer will do for it. */
        H5_TRY(H5Dwrite_chunk(builder->ids[DATASET], H5P_DEFAULT, chunks[i].filter_mask, sizes,
                              chunks[i].stored_size, chunks));
        CKPT_TRY(check_request_came(builder));
    }
    return CKPT_OK;
}

static int add_piece(struct builder *builder, const ckpt__table *table, size_t index)
{
    ckpt__part part = builder->file->pieces[index].part;
    const ckpt__dataset *dataset = &table->datasets.items[index];
    const ckpt__entry *entry = ckpt__part_entry(part);
    ckpt__box box;
    ckpt__entry_box(entry, part.component, &box);
    if (dataset->filtered)
        return add_filtered(builder, dataset, entry->dtype, &box,
                            &table->chunks.items[dataset->first_chunk]);
    if (dataset->chunk_count > 0)
        expect_request(builder, table->chunks.items[dataset->first_chunk].offset, dataset->bytes);
    return create_dataset(builder, dataset->path, entry->dtype, &box, CONTIGUOUS);
}

static int add_extras(struct builder *builder)
{
    const ckpt__data_file *file = builder->file;
    hid_t root = builder->ids[FILE_ID];
    for (size_t i = 0; i < file->link_count; i++)
        H5_TRY(H5Lcreate_hard(root, file->links[i].dataset, root, file->links[i].path,
                              builder->ids[LINKS], H5P_DEFAULT));
    for (size_t i = 0; file->attributes && i < file->attributes->pairs.count; i++) {
        const ckpt__pair *pair = &file->attributes->pairs.items[i];
        CKPT_TRY(add_attribute(builder, root, pair->key, pair->value));
    }
    if (file->without_table)
        return CKPT_OK;
    ckpt__box bytes = {.rank = 1, .shape = {(int64_t)file->seal.table_size}};
    expect_request(builder, file->seal.table_offset, file->seal.table_size);
    return create_dataset(builder, CKPT__TABLE_DATASET, CKPT_UINT8, &bytes, CONTIGUOUS);
}

static int build(struct builder *builder, const ckpt__table *table)
{
    CKPT_TRY(create_file(builder));
    for (size_t i = 0; i < table->datasets.count; i++)
        CKPT_TRY(ckpt__blame(add_piece(builder, table, i), "%s", table->datasets.items[i].path));
    CKPT_TRY(add_extras(builder));
    /* Closing the file closes all that is open in it. */
    hid_t file = builder->ids[FILE_ID];
    builder->ids[FILE_ID] = builder->ids[DATASET] = builder->ids[ATTRIBUTE] = 0;
    H5_TRY(H5Fclose(file));
    return CKPT_OK;
}

int ckpt__image_build(const ckpt__data_file *file, const ckpt__table *table, ckpt__image *image)
{
    struct builder builder = {.file = file, .driver.image = image};
    ckpt__hdf5_enter();
    int status = build(&builder, table);
    for (size_t i = ID_COUNT; i-- > 0;)
        ckpt__hdf5_close(builder.ids[i]);
    ckpt__image_driver_stop(&builder.driver);
    ckpt__hdf5_leave();
    if (image->tail.status != CKPT_OK)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory for the metadata of %s", file->path);
    return ckpt__blame(status, "%s", file->path);
}
