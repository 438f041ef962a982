#include "format/foreign/hdf5/listing.h"

#include "base/text.h"
#include "format/foreign/common/probe.h"
#include "format/foreign/common/slabs.h"
#include "format/foreign/hdf5/filters.h"
#include "format/foreign/hdf5/values.h"
#include "format/native/manifest/dataset_paths.h"

/* What tells one object from another, whichever link led to it. */
#if H5_VERSION_GE(1, 12, 0)
typedef H5O_info2_t object_info;
#define GET_INFO H5Oget_info3
#define GET_INFO_BY_NAME H5Oget_info_by_name3
#define IDENTITY token
#else
typedef H5O_info_t object_info;
#define GET_INFO H5Oget_info2
#define GET_INFO_BY_NAME H5Oget_info_by_name2
#define IDENTITY addr
#endif

struct link {
    const char *path; /* from the root, without its slash */
    H5L_type_t type;
};

struct listing {
    hid_t file, links;
    uint64_t file_size, tensor_bytes;
    ckpt__catalog *catalog;
    CKPT_VECTOR(struct link) found;
    uint64_t path_bytes;
    ckpt__index entries; /* of the datasets so far, by identity */
    ckpt__arena arena;
    ckpt__buffer text;
    ckpt__error error; /* from a callback */
};

struct object {
    hid_t id, type, space, creation, wanted_type;
};

static int read_shape(const struct object *dataset, ckpt_dtype dtype, ckpt__box *box)
{
    hsize_t extents[H5S_MAX_RANK];
    if (H5Sget_simple_extent_type(dataset->space) == H5S_NULL)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it has no shape and no value");
    int rank = H5Sget_simple_extent_ndims(dataset->space);
    if (rank < 0 || rank > CKPT_MAX_RANK ||
        H5Sget_simple_extent_dims(dataset->space, extents, NULL) < 0)
        return ckpt__hdf5_fail(CKPT_ERR_DAMAGED, "cannot read its shape");
    *box = (ckpt__box){.rank = (size_t)rank};
    for (size_t i = 0; i < box->rank; i++)
        box->shape[i] = (int64_t)extents[i];
    if (ckpt__shape_check(box->rank, box->shape, ckpt_dtype_size(dtype), NULL) != CKPT_OK)
        return CKPT_ERR_DAMAGED;
    return CKPT_OK;
}

/* A slab of whole chunks has each decoded once. Where one chunk's worth of rows is too large for
 * that, the largest slabs have them decoded least often. */
static void choose_slabs(const ckpt__box *box, size_t element_size, const hsize_t *chunk,
                         ckpt__hdf5_dataset *out)
{
    ckpt__chunking usual, largest;
    ckpt__chunking_choose(&usual, box, element_size, CKPT__CHUNK_BYTES);
    ckpt__chunking_choose(&largest, box, element_size, CKPT__SLAB_BYTES);
    out->slab_axis = usual.axis;
    out->slab_rows = usual.rows;
    if (!chunk || usual.count == 0)
        return;
    size_t axis = 0;
    while (axis < usual.axis && (chunk[axis] == 1 || box->shape[axis] == 1))
        axis++;
    uint64_t rows = ckpt__round_up(axis == usual.axis ? (uint64_t)usual.rows : 1, chunk[axis]);
    rows = CKPT_MIN(rows, (uint64_t)box->shape[axis]);
    uint64_t row_bytes =
        element_size * ckpt__shape_elements(box->rank - axis - 1, box->shape + axis + 1);
    bool fits = rows * row_bytes <= CKPT__SLAB_BYTES;
    out->slab_axis = fits ? axis : largest.axis;
    out->slab_rows = fits ? (int64_t)rows : largest.rows;
}

static int read_chunking(const struct object *dataset, const ckpt__box *box, ckpt_dtype dtype,
                         ckpt__hdf5_dataset *out)
{
    hsize_t chunk[H5S_MAX_RANK];
    if (H5Pget_chunk(dataset->creation, H5S_MAX_RANK, chunk) != (int)box->rank || box->rank == 0)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its chunks have other axes than it has");
    out->chunk_bytes = H5Tget_size(dataset->type);
    for (size_t i = 0; i < box->rank; i++)
        if (chunk[i] == 0 || __builtin_mul_overflow(out->chunk_bytes, chunk[i], &out->chunk_bytes))
            return ckpt__fail(CKPT_ERR_DAMAGED, "its chunks have an impossible shape");
    out->filtered = H5Pget_nfilters(dataset->creation) > 0;
    choose_slabs(box, ckpt_dtype_size(dtype), chunk, out);
    return ckpt__filters_check(dataset->creation);
}

static int read_storage(const struct listing *listing, const struct object *dataset,
                        const ckpt__box *box, ckpt_dtype dtype, ckpt__hdf5_dataset *out)
{
    H5D_layout_t layout = H5Pget_layout(dataset->creation);
    uint64_t size = ckpt__shape_elements(box->rank, box->shape) * ckpt_dtype_size(dtype);
    out->offset = CKPT__NOT_PLAIN;
    if (layout == H5D_CHUNKED)
        return read_chunking(dataset, box, dtype, out);
    choose_slabs(box, ckpt_dtype_size(dtype), NULL, out);
    if (layout != H5D_CONTIGUOUS || size == 0 || H5Dget_storage_size(dataset->id) != size ||
        H5Tequal(dataset->type, dataset->wanted_type) <= 0)
        return CKPT_OK;
    out->offset = H5Dget_offset(dataset->id);
    if (out->offset > listing->file_size || size > listing->file_size - out->offset)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its bytes lie past the end of the file");
    return CKPT_OK;
}

/* What was never written takes no room in the file, but reading it takes memory for a list of runs.
 * No filter shrinks data by as much as this allows. */
static int count_bytes(struct listing *listing, const ckpt__box *box, ckpt_dtype dtype)
{
    uint64_t size = ckpt__shape_elements(box->rank, box->shape) * ckpt_dtype_size(dtype);
    uint64_t total = listing->tensor_bytes + size;
    if (total > (uint64_t)1 << 40 && total >> 16 > listing->file_size)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "with it, the datasets exceed both 1 TiB and 65,536 times the file");
    listing->tensor_bytes = total;
    return CKPT_OK;
}

static int add_dataset(struct listing *listing, struct object *dataset, const char *name,
                       const char *path)
{
    ckpt__arena *arena = &listing->catalog->arena;
    ckpt__entry entry = {.name = name};
    ckpt__hdf5_dataset *detail;
    ckpt__box box = {0};
    if ((dataset->creation = H5Dget_create_plist(dataset->id)) < 0)
        return ckpt__hdf5_fail(CKPT_ERR_DAMAGED, "cannot read its properties");
    /* Even asking a virtual dataset for its shape may open the files that it draws on. */
    if (H5Pget_layout(dataset->creation) == H5D_VIRTUAL)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is a virtual dataset, which is not followed");
    if (H5Pget_external_count(dataset->creation) != 0)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "its bytes are in another file, which is not opened");
    if ((dataset->type = H5Dget_type(dataset->id)) < 0 ||
        (dataset->space = H5Dget_space(dataset->id)) < 0)
        return ckpt__hdf5_fail(CKPT_ERR_DAMAGED, "cannot read its type and shape");
    CKPT_TRY(ckpt__hdf5_dtype(dataset->id, dataset->type, &entry.dtype));
    CKPT_TRY(read_shape(dataset, entry.dtype, &box));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, detail, 1));
    dataset->wanted_type = ckpt__hdf5_memory_type(dataset->type, entry.dtype);
    CKPT_TRY(read_storage(listing, dataset, &box, entry.dtype, detail));
    CKPT_TRY(count_bytes(listing, &box, entry.dtype));
    CKPT_TRY(ckpt__layout_whole(arena, box.rank, box.shape, 1, &entry.layout));
    CKPT_TRY(ckpt__arena_format(&listing->arena, &entry.dataset, "/%s", path));
    entry.detail = detail;
    return ckpt__catalog_add(listing->catalog, &entry);
}

/* Our own export escapes a name that HDF5 cannot hold. */
static int name_of(struct listing *listing, const char *path, const char **out)
{
    CKPT_TRY(ckpt__name_of_dataset(&listing->arena, path, out));
    if (ckpt__check_name(*out) != CKPT_OK ||
        ckpt__index_find(&listing->catalog->names, *out) != CKPT__NONE)
        *out = path;
    if (ckpt__index_find(&listing->catalog->names, *out) != CKPT__NONE)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "another dataset has its name");
    int status = ckpt__check_name(*out);
    return status == CKPT_OK || status == CKPT_ERR_LIMIT ? status : CKPT_ERR_UNSUPPORTED;
}

/* In these formats each header has a checksum. So one that passes, and still cannot be decoded, is
 * newer than the library. */
static bool has_checksums(hid_t file)
{
    H5F_info2_t info;
    return H5Fget_info2(file, &info) >= 0 && info.super.version >= 2;
}

static int fail_as_too_new(void)
{
    unsigned major = 0, minor = 0, release = 0;
    H5get_libversion(&major, &minor, &release);
    return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                      "it is in a format too new for HDF5 %u.%u.%u, which this libckpt uses (%s). "
                      "Use a libckpt with a newer HDF5, such as the wheel, or write the file "
                      "without libver=\"latest\"",
                      major, minor, release, ckpt_last_error());
}

static int explain_unopened(const struct listing *listing, const char *path)
{
    object_info info;
    int status = ckpt__hdf5_fail(CKPT_ERR_DAMAGED, "cannot open it");
    bool intact = has_checksums(listing->file) &&
                  GET_INFO_BY_NAME(listing->file, path, &info, H5O_INFO_BASIC, listing->links) >= 0;
    return intact ? fail_as_too_new() : status;
}

static int add_object(struct listing *listing, const struct link *link, struct object *object)
{
    object_info info;
    const char *name;
    if (link->type != H5L_TYPE_HARD && link->type != H5L_TYPE_SOFT)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "it is a link to another file, which is not followed");
    object->id = H5Oopen(listing->file, link->path, listing->links);
    if (object->id < 0 && link->type == H5L_TYPE_SOFT)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is a link that leads to nothing in this file");
    if (object->id < 0)
        return explain_unopened(listing, link->path);
    if (GET_INFO(object->id, &info, H5O_INFO_BASIC) < 0)
        return ckpt__hdf5_fail(CKPT_ERR_DAMAGED, "cannot open it");
    if (info.type != H5O_TYPE_DATASET)
        return CKPT_OK;
    CKPT_TRY(name_of(listing, link->path, &name));
    size_t size = sizeof info.IDENTITY;
    size_t entry = ckpt__index_find_bytes(&listing->entries, &info.IDENTITY, size);
    if (entry != CKPT__NONE)
        return ckpt__catalog_add_alias(listing->catalog, entry, name);
    CKPT_TRY(add_dataset(listing, object, name, link->path));
    const void *identity = ckpt__arena_copy(&listing->arena, &info.IDENTITY, size);
    if (!identity)
        return CKPT_ERR_MEMORY;
    return ckpt__index_put_bytes(&listing->entries, identity, size,
                                 listing->catalog->entries.count - 1);
}

static int add_link(struct listing *listing, const struct link *link)
{
    struct object object = {0};
    int status = add_object(listing, link, &object);
    const hid_t ids[] = {object.wanted_type, object.creation, object.space, object.type, object.id};
    for (size_t i = 0; i < CKPT_COUNT(ids); i++)
        ckpt__hdf5_close(ids[i]);
    if (status == CKPT_ERR_UNSUPPORTED)
        return ckpt__catalog_leave_out(listing->catalog, link->path);
    return ckpt__prefix_error(status, "%s", link->path);
}

static int keep_link(struct listing *listing, struct link link)
{
    size_t length = strlen(link.path);
    /* This also bounds the depth of HDF5's recursion. */
    if (length > CKPT_MAX_NAME_BYTES && strchr(link.path + CKPT_MAX_NAME_BYTES, '/'))
        return ckpt__fail(CKPT_ERR_LIMIT, "a path has %zu bytes; the limit of a name is %d", length,
                          CKPT_MAX_NAME_BYTES);
    if ((listing->path_bytes += length + sizeof link) > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "its paths exceed the limit of %d bytes",
                          CKPT_MAX_HEADER_BYTES);
    CKPT_TRY(ckpt__arena_text(&listing->arena, link.path, &link.path));
    return CKPT_PUSH(&listing->found, link);
}

static herr_t visit_link(hid_t root, const char *path, const H5L_info_t *info, void *context)
{
    struct listing *listing = context;
    (void)root;
    ckpt__error_keep(&listing->error, keep_link(listing, (struct link){path, info->type}));
    return listing->error.status != CKPT_OK;
}

static int add_metadata(struct listing *listing, hid_t root, const char *key)
{
    int status = ckpt__utf8_valid(key, strlen(key))
                     ? ckpt__hdf5_attribute_text(root, key, &listing->text)
                     : ckpt__fail(CKPT_ERR_UNSUPPORTED, "its name is not UTF-8");
    if (status == CKPT_ERR_UNSUPPORTED) {
        ckpt__prefix_error(status, "an attribute of the file");
        return ckpt__catalog_leave_out(listing->catalog, key);
    }
    CKPT_TRY(ckpt__prefix_error(status, "%s", key));
    return ckpt__dictionary_set(&listing->catalog->metadata, key,
                                (const char *)listing->text.items);
}

static herr_t visit_attribute(hid_t root, const char *name, const H5A_info_t *info, void *context)
{
    struct listing *listing = context;
    (void)info;
    ckpt__error_keep(&listing->error, add_metadata(listing, root, name));
    return listing->error.status != CKPT_OK;
}

static int list_attributes(struct listing *listing)
{
    if (H5Aiterate2(listing->file, H5_INDEX_NAME, H5_ITER_INC, NULL, visit_attribute, listing) >= 0)
        return ckpt__error_raise(&listing->error);
    int status = ckpt__hdf5_fail(CKPT_ERR_DAMAGED, "cannot list its attributes");
    if (!has_checksums(listing->file))
        return status;
    fail_as_too_new();
    return ckpt__catalog_warn(listing->catalog,
                              "the file's metadata is left out: unless it is damaged, %s",
                              ckpt_last_error());
}

static int list(struct listing *listing)
{
    if (H5Lvisit(listing->file, H5_INDEX_NAME, H5_ITER_INC, visit_link, listing) < 0)
        return ckpt__hdf5_fail(CKPT_ERR_DAMAGED, "cannot list its groups");
    CKPT_TRY(ckpt__error_raise(&listing->error));
    /* Hard links go first, so that a soft one is only ever an alias. */
    for (int hard = 1; hard >= 0; hard--)
        for (size_t i = 0; i < listing->found.count; i++)
            if ((listing->found.items[i].type == H5L_TYPE_HARD) == hard)
                CKPT_TRY(add_link(listing, &listing->found.items[i]));
    return list_attributes(listing);
}

int ckpt__hdf5_list(hid_t file, hid_t links, uint64_t file_size, ckpt__catalog *catalog)
{
    struct listing listing = {
        .file = file, .links = links, .file_size = file_size, .catalog = catalog};
    int status = list(&listing);
    CKPT_CLEAR(&listing.found);
    ckpt__index_clear(&listing.entries);
    ckpt__arena_clear(&listing.arena);
    ckpt__buffer_clear(&listing.text);
    return status;
}
