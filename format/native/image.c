#include "format/native/image.h"

#include "format/native/codec.h"
#include "format/native/image_driver.h"
#include "format/native/image_groups.h"
#include "format/native/image_order.h"

#define H5_TRY(call)                                                                               \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            return ckpt__hdf5_fail(CKPT_ERR_IO, "HDF5 cannot lay out the file");                   \
    } while (0)

enum {
    CACHE_BYTES = 256 << 10,
    LINKS_IN_HEADER = 16, /* a group with more gets a heap and a tree */
    MODELS = 128
};

enum {
    ACCESS,
    CREATION,
    FILE_ID,
    LINKS,
    GROUPS,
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

/* A contiguous dataset that stays open, since HDF5 copies one in half the time that it takes to
 * create one of the same dtype and shape. */
struct model {
    hid_t id;
    ckpt__part part;
};

struct builder {
    const ckpt__data_file *file;
    ckpt__image_driver driver;
    hid_t ids[ID_COUNT];
    ckpt__image_turn *turns;
    ckpt__image_groups groups;
    struct model models[MODELS]; /* by a hash of the dtype and the shape */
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

/* HDF5 counts an entry of its cache by its size in the file, which is a twentieth of its size in
 * memory. Each object is finished at once, so little need stay. */
static int limit_cache(hid_t access)
{
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5_TRY(H5Pget_mdc_config(access, &cache));
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = CACHE_BYTES;
    cache.min_clean_fraction = 0;
    cache.incr_mode = H5C_incr__off;
    cache.decr_mode = H5C_decr__off;
    H5_TRY(H5Pset_mdc_config(access, &cache));
    return CKPT_OK;
}

static int make_group_properties(struct builder *builder, size_t slot, hid_t class)
{
    H5_TRY(keep(builder, slot, H5Pcreate(class)));
    H5_TRY(H5Pset_obj_track_times(builder->ids[slot], false));
    H5_TRY(H5Pset_link_phase_change(builder->ids[slot], LINKS_IN_HEADER, LINKS_IN_HEADER / 2));
    return CKPT_OK;
}

static int create_file(struct builder *builder)
{
    hid_t *ids = builder->ids;
    H5_TRY(keep(builder, ACCESS, H5Pcreate(H5P_FILE_ACCESS)));
    H5_TRY(H5Pset_libver_bounds(ids[ACCESS], H5F_LIBVER_V110, H5F_LIBVER_V110));
    H5_TRY(ckpt__image_driver_start(&builder->driver, ids[ACCESS]));
    CKPT_TRY(limit_cache(ids[ACCESS]));
    CKPT_TRY(make_group_properties(builder, CREATION, H5P_FILE_CREATE));
    CKPT_TRY(make_group_properties(builder, GROUPS, H5P_GROUP_CREATE));
    H5_TRY(keep(builder, FILE_ID, H5Fcreate("image", H5F_ACC_TRUNC, ids[CREATION], ids[ACCESS])));
    H5_TRY(keep(builder, LINKS, H5Pcreate(H5P_LINK_CREATE)));
    H5_TRY(H5Pset_create_intermediate_group(ids[LINKS], true));
    H5_TRY(H5Pset_char_encoding(ids[LINKS], H5T_CSET_UTF8));
    builder->groups = (ckpt__image_groups){
        .file = ids[FILE_ID], .link_properties = ids[LINKS], .properties = ids[GROUPS]};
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

/* A dataset to make. */
struct form {
    hid_t parent;
    const char *name;
    ckpt_dtype dtype;
    ckpt__box box;
};

static bool needs_attribute(ckpt_dtype dtype)
{
    return ckpt_dtype_classify(dtype) == CKPT_CLASS_FLOAT && ckpt_dtype_size(dtype) == 1;
}

static int create_dataset(struct builder *builder, const struct form *form, size_t properties)
{
    hid_t *ids = builder->ids;
    size_t type = FIRST_TYPE + form->dtype;
    hsize_t shape[CKPT_MAX_RANK];
    to_sizes(form->box.rank, form->box.shape, shape);
    if (ids[type] == 0)
        H5_TRY(keep(builder, type, ckpt__hdf5_type(form->dtype)));
    H5_TRY(keep(builder, SPACE, H5Screate_simple((int)form->box.rank, shape, NULL)));
    H5_TRY(keep(builder, DATASET,
                H5Dcreate2(form->parent, form->name, ids[type], ids[SPACE], ids[LINKS],
                           ids[properties], H5P_DEFAULT)));
    CKPT_TRY(check_request_came(builder));
    if (!needs_attribute(form->dtype))
        return CKPT_OK;
    return add_attribute(builder, ids[DATASET], CKPT__DTYPE_ATTRIBUTE,
                         ckpt_dtype_name(form->dtype));
}

static bool is_model_for(const struct model *model, const struct form *form)
{
    if (model->id == 0 || ckpt__part_entry(model->part)->dtype != form->dtype)
        return false;
    ckpt__box box;
    ckpt__entry_box(ckpt__part_entry(model->part), model->part.component, &box);
    return ckpt__shape_equal(box.rank, box.shape, form->box.rank, form->box.shape);
}

static int add_contiguous(struct builder *builder, const struct form *form, ckpt__part part)
{
    if (needs_attribute(form->dtype))
        return create_dataset(builder, form, CONTIGUOUS);
    uint64_t hash = ckpt__hash64_of(form->box.shape, form->box.rank * sizeof *form->box.shape);
    struct model *model = &builder->models[(hash + form->dtype) % MODELS];
    if (is_model_for(model, form)) {
        H5_TRY(H5Ocopy(model->id, ".", form->parent, form->name, H5P_DEFAULT, builder->ids[LINKS]));
        return check_request_came(builder);
    }
    CKPT_TRY(create_dataset(builder, form, CONTIGUOUS));
    ckpt__hdf5_close(model->id);
    *model = (struct model){builder->ids[DATASET], part};
    builder->ids[DATASET] = 0;
    return CKPT_OK;
}

static int add_filtered(struct builder *builder, const struct form *form,
                        const ckpt__dataset *dataset, const ckpt__chunk *chunks)
{
    ckpt__chunking chunking;
    ckpt__box chunk;
    hsize_t sizes[CKPT_MAX_RANK];
    ckpt__chunking_set(&chunking, &form->box, ckpt_dtype_size(form->dtype), dataset->axis,
                       (int64_t)dataset->rows);
    ckpt__chunk_box(&chunking, 0, &chunk);
    to_sizes(chunk.rank, chunk.shape, sizes);
    if (builder->ids[FILTERED] == 0)
        CKPT_TRY(make_dataset_properties(builder, FILTERED));
    H5_TRY(H5Pset_chunk(builder->ids[FILTERED], (int)chunk.rank, sizes));
    CKPT_TRY(create_dataset(builder, form, FILTERED));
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

static int add_piece(struct builder *builder, const ckpt__table *table,
                     const ckpt__dataset *dataset)
{
    ckpt__part part = builder->file->pieces[dataset - table->datasets.items].part;
    struct form form;
    form.dtype = ckpt__part_entry(part)->dtype;
    ckpt__entry_box(ckpt__part_entry(part), part.component, &form.box);
    CKPT_TRY(ckpt__image_groups_enter(&builder->groups, dataset->path, &form.parent, &form.name));
    if (dataset->filtered)
        return add_filtered(builder, &form, dataset, &table->chunks.items[dataset->first_chunk]);
    if (dataset->chunk_count > 0)
        expect_request(builder, table->chunks.items[dataset->first_chunk].offset, dataset->bytes);
    return add_contiguous(builder, &form, part);
}

static int add_pieces(struct builder *builder, const ckpt__table *table)
{
    CKPT_TRY(ckpt__image_order(table, &builder->turns));
    for (size_t i = 0; i < table->datasets.count; i++) {
        const ckpt__dataset *dataset = builder->turns[i].dataset;
        CKPT_TRY(ckpt__blame(add_piece(builder, table, dataset), "%s", dataset->path));
    }
    return CKPT_OK;
}

static void end_pieces(struct builder *builder)
{
    for (size_t i = 0; i < MODELS; i++)
        ckpt__hdf5_close(builder->models[i].id);
    ckpt__image_groups_clear(&builder->groups);
    free(builder->turns);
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
    struct form form = {root,
                        CKPT__TABLE_DATASET,
                        CKPT_UINT8,
                        {.rank = 1, .shape = {(int64_t)file->seal.table_size}}};
    expect_request(builder, file->seal.table_offset, file->seal.table_size);
    return create_dataset(builder, &form, CONTIGUOUS);
}

static int build(struct builder *builder, const ckpt__table *table)
{
    CKPT_TRY(create_file(builder));
    int status = add_pieces(builder, table);
    end_pieces(builder);
    CKPT_TRY(status);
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
