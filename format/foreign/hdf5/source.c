/* Plain little-endian datasets are read straight from the file, by any number of threads. The rest
 * go through the HDF5 library, one slab at a time. */
#include "format/foreign/hdf5/plain.h"

#include "format/foreign/common/slabs.h"
#include "format/foreign/hdf5/driver.h"
#include "format/foreign/hdf5/filters.h"
#include "format/foreign/hdf5/listing.h"
#include "format/foreign/hdf5/values.h"
#include "format/source/stream.h"

#include <errno.h>
#include <inttypes.h>

#define SIGNATURE "\x89HDF\r\n\x1a\n"

enum {
    LARGEST_FILTERED_CHUNK = 256 << 20, /* HDF5 decodes one whole, however little is wanted */
    CHUNKS_PER_READ = 256               /* it takes about 6 KB for each that one call touches */
};

struct plain {
    ckpt__source source;
    ckpt__source_type type;
    ckpt__slabs slabs;
    ckpt__hdf5_range range;
    hid_t file;
    hid_t access; /* to links and datasets */

    /* A dataset whose filtered chunks outsize a slab stays open, to keep the last one decoded. */
    hid_t dataset;
    size_t dataset_entry;
};

static const ckpt__hdf5_dataset *dataset_of(ckpt__part part)
{
    return ckpt__part_entry(part)->detail;
}

/* HDF5 reports a lack of memory as it does damage. */
static int fail_in_library(const char *what)
{
    return ckpt__hdf5_fail(errno == ENOMEM ? CKPT_ERR_MEMORY : CKPT_ERR_DAMAGED, what);
}

/* A read that failed is the cause of whatever HDF5 made of it. */
static int blame_storage(struct plain *plain, int status)
{
    int failure = ckpt__error_raise(&plain->range.failure);
    plain->range.failure.status = CKPT_OK;
    return failure != CKPT_OK ? failure : status;
}

static void close_dataset(struct plain *plain)
{
    ckpt__hdf5_close(plain->dataset);
    plain->dataset = 0;
}

static bool stays_open(const ckpt__hdf5_dataset *detail)
{
    return detail->filtered && detail->chunk_bytes > CKPT__SLAB_BYTES;
}

static int open_dataset(struct plain *plain, ckpt__part part)
{
    const ckpt__hdf5_dataset *detail = dataset_of(part);
    if (plain->dataset > 0 && plain->dataset_entry == part.entry)
        return CKPT_OK;
    close_dataset(plain);
    plain->dataset_entry = part.entry;
    /* HDF5 reads a chunk that does not fit in its cache in place, which is slow where the chunk has
     * short rows. So the cache holds exactly one, unless that is large and needs no decoding. */
    bool cached = detail->chunk_bytes <= CKPT__SHARED_SLAB_BYTES || stays_open(detail);
    if (H5Pset_chunk_cache(plain->access, 1, cached ? detail->chunk_bytes : 0, 1) < 0 ||
        (plain->dataset = H5Dopen2(plain->file, ckpt__part_entry(part)->dataset, plain->access)) <
            0)
        return fail_in_library("cannot open the dataset");
    return CKPT_OK;
}

struct reading {
    hid_t dataset, creation, stored_type, type, stored_space, space;
    hsize_t chunk[H5S_MAX_RANK]; /* zeros if it has none */
    const ckpt__box *box;
    void *out;
};

static int read_at_once(const struct reading *reading, const ckpt__box *piece)
{
    hsize_t from[CKPT_MAX_RANK], to[CKPT_MAX_RANK], shape[CKPT_MAX_RANK];
    for (size_t i = 0; i < piece->rank; i++) {
        from[i] = (hsize_t)piece->offset[i];
        to[i] = (hsize_t)(piece->offset[i] - reading->box->offset[i]);
        shape[i] = (hsize_t)piece->shape[i];
    }
    if (piece->rank > 0 &&
        (H5Sselect_hyperslab(reading->stored_space, H5S_SELECT_SET, from, NULL, shape, NULL) < 0 ||
         H5Sselect_hyperslab(reading->space, H5S_SELECT_SET, to, NULL, shape, NULL) < 0))
        return fail_in_library("cannot select from the dataset");
    errno = 0;
    if (H5Dread(reading->dataset, reading->type, reading->space, reading->stored_space, H5P_DEFAULT,
                reading->out) < 0)
        return fail_in_library("cannot read the dataset");
    return CKPT_OK;
}

/* Halves a piece between two chunks, until it touches few enough. */
static int read_piece(const struct reading *reading, ckpt__box piece)
{
    uint64_t chunks = 1;
    size_t axis = 0;
    int64_t middle = 0;
    for (size_t i = piece.rank; i-- > 0 && reading->chunk[i] > 0;) {
        uint64_t first = (uint64_t)piece.offset[i] / reading->chunk[i];
        uint64_t last = (uint64_t)(piece.offset[i] + piece.shape[i] - 1) / reading->chunk[i];
        chunks *= last - first + 1;
        if (last > first) {
            axis = i;
            middle = (int64_t)((first + last + 1) / 2 * reading->chunk[i]);
        }
    }
    if (chunks <= CHUNKS_PER_READ)
        return read_at_once(reading, &piece);
    int64_t end = piece.offset[axis] + piece.shape[axis];
    piece.shape[axis] = middle - piece.offset[axis];
    CKPT_TRY(read_piece(reading, piece));
    piece.offset[axis] = middle;
    piece.shape[axis] = end - middle;
    return read_piece(reading, piece);
}

static int read_box(struct plain *plain, struct reading *reading, ckpt__part part)
{
    const ckpt__box *box = reading->box;
    hsize_t shape[CKPT_MAX_RANK];
    for (size_t i = 0; i < box->rank; i++)
        shape[i] = (hsize_t)box->shape[i];
    CKPT_TRY(open_dataset(plain, part));
    reading->dataset = plain->dataset;
    if ((reading->creation = H5Dget_create_plist(plain->dataset)) < 0 ||
        (reading->stored_type = H5Dget_type(plain->dataset)) < 0 ||
        (reading->stored_space = H5Dget_space(plain->dataset)) < 0 ||
        (reading->space = H5Screate_simple((int)box->rank, shape, NULL)) < 0 ||
        (dataset_of(part)->chunk_bytes > 0 &&
         H5Pget_chunk(reading->creation, H5S_MAX_RANK, reading->chunk) < 0))
        return fail_in_library("cannot examine the dataset");
    CKPT_TRY(ckpt__filters_supply(reading->creation, dataset_of(part)->chunk_bytes));
    ckpt_dtype dtype = ckpt__part_entry(part)->dtype;
    reading->type = ckpt__hdf5_memory_type(reading->stored_type, dtype);
    if (H5Tget_size(reading->type) != ckpt_dtype_size(dtype))
        return ckpt__fail(CKPT_ERR_DAMAGED, "the dataset's type has changed");
    /* HDF5 leaves alone what was never written, in a dataset without a fill value. */
    memset(reading->out, 0, ckpt__shape_elements(box->rank, box->shape) * ckpt_dtype_size(dtype));
    return read_piece(reading, *box);
}

static int load_slab(ckpt__stream *stream, ckpt__part part, const ckpt__box *box, void *out)
{
    struct plain *plain = (struct plain *)part.source;
    const ckpt__catalog *catalog = &part.source->catalog;
    struct reading reading = {.box = box, .out = out};
    ckpt__filter_scope scope;
    (void)stream;
    ckpt__hdf5_enter();
    ckpt__filters_begin(&scope);
    errno = 0;
    int status = blame_storage(plain, read_box(plain, &reading, part));
    const hid_t ids[] = {reading.creation, reading.stored_type, reading.type, reading.stored_space,
                         reading.space};
    for (size_t i = 0; i < CKPT_COUNT(ids); i++)
        ckpt__hdf5_close(ids[i]);
    if (!stays_open(dataset_of(part)))
        close_dataset(plain);
    ckpt__filters_end(&scope);
    ckpt__hdf5_leave();
    return ckpt__prefix_error(status, "%s/%s", catalog->folder, catalog->files.items[0].name);
}

static int prepare(ckpt__part part, ckpt__chunking *chunking)
{
    const ckpt__hdf5_dataset *detail = dataset_of(part);
    if (!detail->filtered || detail->chunk_bytes <= LARGEST_FILTERED_CHUNK || chunking->count == 0)
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_LIMIT,
                      "%s: one filtered chunk has %" PRIu64 " bytes; the limit is %d MiB. Rewrite "
                      "the file with smaller ones, as `h5repack -l CHUNK=...` does",
                      part.source->catalog.files.items[0].path, detail->chunk_bytes,
                      LARGEST_FILTERED_CHUNK >> 20);
}

static int locate(ckpt__part part, uint64_t *offset)
{
    if (dataset_of(part)->offset == CKPT__NOT_PLAIN)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is not stored as plain little-endian bytes");
    *offset = ((const struct plain *)part.source)->range.start + dataset_of(part)->offset;
    return CKPT_OK;
}

static int read_run(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    struct plain *plain = (struct plain *)ref->part.source;
    const ckpt__entry *entry = ckpt__part_entry(ref->part);
    const ckpt__hdf5_dataset *detail = entry->detail;
    if (detail->offset != CKPT__NOT_PLAIN)
        return ckpt__stream_read_file(stream, &plain->source, 0, out, ref->size,
                                      plain->range.start + detail->offset + ref->offset);
    ckpt__box whole;
    ckpt__chunking cut;
    ckpt__entry_box(entry, 0, &whole);
    ckpt__chunking_set(&cut, &whole, ckpt_dtype_size(entry->dtype), detail->slab_axis,
                       detail->slab_rows);
    return ckpt__slabs_read(&plain->slabs, &cut, stream, ref, out);
}

static void clear(ckpt__source *source)
{
    struct plain *plain = (struct plain *)source;
    ckpt__filter_scope scope;
    ckpt__hdf5_enter();
    ckpt__filters_begin(&scope);
    close_dataset(plain);
    ckpt__hdf5_close(plain->access);
    ckpt__hdf5_close(plain->file);
    ckpt__hdf5_range_clear(&plain->range);
    ckpt__filters_end(&scope);
    ckpt__hdf5_leave();
    ckpt__slabs_clear(&plain->slabs);
}

static herr_t refuse_link(const char *file, const char *group, const char *target_file,
                          const char *target, unsigned *flags, hid_t access, void *context)
{
    (void)file, (void)group, (void)target_file, (void)target, (void)flags, (void)access,
        (void)context;
    return -1;
}

static int open_and_list(struct plain *plain)
{
    errno = 0;
    if ((plain->access = H5Pcreate(H5P_DATASET_ACCESS)) < 0 ||
        H5Pset_elink_cb(plain->access, refuse_link, NULL) < 0)
        return fail_in_library("cannot set up HDF5");
    if ((plain->file = ckpt__hdf5_range_open(&plain->range)) < 0)
        return fail_in_library("cannot open it as HDF5");
    return ckpt__hdf5_list(plain->file, plain->access, plain->range.size, &plain->source.catalog);
}

/* The setting is the HDF5 library's own. */
static bool uses_locks(void)
{
    const char *setting = getenv("HDF5_USE_FILE_LOCKING");
    return !setting || (strcmp(setting, "FALSE") != 0 && strcmp(setting, "0") != 0);
}

static int start(struct plain *plain, uint64_t offset, uint64_t size)
{
    ckpt__filter_scope scope;
    plain->range.start = offset;
    plain->range.size = size;
    CKPT_TRY(ckpt__open_catalog_file(&plain->source.catalog, 0, &plain->range.file));
    if (uses_locks())
        CKPT_TRY(ckpt__file_exclude_writers(&plain->range.file));
    ckpt__hdf5_enter();
    ckpt__filters_begin(&scope);
    int status = blame_storage(plain, open_and_list(plain));
    ckpt__filters_end(&scope);
    ckpt__hdf5_leave();
    for (size_t i = 0; i < plain->source.catalog.entries.count; i++) {
        ckpt__part part = {&plain->source, i, 0};
        plain->type.sequential |=
            dataset_of(part)->offset == CKPT__NOT_PLAIN &&
            ckpt__entry_bytes(ckpt__part_entry(part), 0) > CKPT__SHARED_SLAB_BYTES;
    }
    return status;
}

static int make_source(const ckpt__probe *probe, ckpt__source **out)
{
    static const ckpt__source_type type = {
        .format = "hdf5", .prepare = prepare, .read = read_run, .locate = locate, .clear = clear};
    CKPT_TRY(ckpt__probe_source(probe, &type, sizeof(struct plain), out));
    struct plain *plain = (struct plain *)*out;
    plain->type = type;
    plain->source.type = &plain->type;
    plain->slabs = CKPT_SLABS(load_slab);
    return CKPT_OK;
}

int ckpt__hdf5_open(const ckpt__probe *probe, ckpt__source **out)
{
    const ckpt__file *file = &probe->file;
    CKPT_TRY(make_source(probe, out));
    return ckpt__prefix_error(start((struct plain *)*out, 0, file->size), "%s", file->path);
}

int ckpt__hdf5_open_within(const ckpt__probe *probe, uint64_t offset, uint64_t size,
                           ckpt__source **out)
{
    CKPT_TRY(make_source(probe, out));
    return start((struct plain *)*out, offset, size);
}

bool ckpt__is_hdf5(const ckpt__probe *probe)
{
    return CKPT_PROBE_HAS(probe, 0, SIGNATURE);
}

bool ckpt__is_hdf5_after_user_block(const ckpt__probe *probe)
{
    char found[sizeof SIGNATURE - 1];
    for (uint64_t at = 512; at + sizeof found <= probe->file.size; at *= 2)
        if (ckpt__file_read(&probe->file, found, sizeof found, at) == CKPT_OK &&
            memcmp(found, SIGNATURE, sizeof found) == 0)
            return true;
    return false;
}
