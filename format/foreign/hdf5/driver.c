#include "format/foreign/hdf5/driver.h"

#include "format/foreign/hdf5/library.h"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif
#include <string.h>

enum {
    SMALLEST_WINDOW = 64 << 10,
    PRIVATE_DRIVER = 467 /* HDF5 leaves the numbers from 256 to 511 unregistered */
};

struct opened {
    H5FD_t library; /* HDF5's part comes first */
    ckpt__hdf5_range *range;
    haddr_t end;
};

static H5FD_t *open_range(const char *name, unsigned flags, hid_t access, haddr_t limit)
{
    ckpt__hdf5_range *const *range = H5Pget_driver_info(access);
    struct opened *opened;
    (void)limit;
    /* A link or a virtual dataset may ask for another file. */
    if (!range || (flags & H5F_ACC_RDWR) || strcmp(name, (*range)->file.path) != 0)
        return NULL;
    int status = CKPT_ALLOC(opened, 1);
    ckpt__error_keep(&(*range)->failure, status);
    if (status != CKPT_OK)
        return NULL;
    opened->range = *range;
    return &opened->library;
}

static herr_t close_range(H5FD_t *file)
{
    free(file);
    return 0;
}

static ckpt__hdf5_range *range_of(const H5FD_t *file)
{
    return ((const struct opened *)file)->range;
}

static int compare(const H5FD_t *a, const H5FD_t *b)
{
    uintptr_t first = (uintptr_t)range_of(a), second = (uintptr_t)range_of(b);
    return (first > second) - (first < second);
}

static herr_t list_features(const H5FD_t *file, unsigned long *flags)
{
    (void)file;
    *flags = H5FD_FEAT_ACCUMULATE_METADATA | H5FD_FEAT_DATA_SIEVE;
    return 0;
}

static haddr_t get_end(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return ((const struct opened *)file)->end;
}

static herr_t set_end(H5FD_t *file, H5FD_mem_t type, haddr_t end)
{
    (void)type;
    ((struct opened *)file)->end = end;
    return 0;
}

static haddr_t get_size(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return range_of(file)->size;
}

static int move_window(ckpt__hdf5_range *range, uint64_t offset, uint64_t size)
{
    range->window.count = 0;
    CKPT_TRY(CKPT_RESERVE(&range->window, size));
    CKPT_TRY(ckpt__file_read(&range->file, range->window.items, size, range->start + offset));
    range->window.count = size;
    range->window_start = offset;
    return CKPT_OK;
}

static int fetch(ckpt__hdf5_range *range, void *out, size_t size, uint64_t offset)
{
    uint64_t gap = ckpt__traits_of(range->file.path).read_gap;
    if (gap < SMALLEST_WINDOW || size >= gap)
        return ckpt__file_read(&range->file, out, size, range->start + offset);
    if (offset < range->window_start || offset + size > range->window_start + range->window.count)
        CKPT_TRY(move_window(range, offset, CKPT_MIN(gap, range->size - offset)));
    memcpy(out, range->window.items + (offset - range->window_start), size);
    return CKPT_OK;
}

/* HDF5 expects zeros past the end. */
static herr_t read_range(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t offset, size_t size,
                         void *out)
{
    ckpt__hdf5_range *range = range_of(file);
    size_t present = offset < range->size ? CKPT_MIN(size, range->size - offset) : 0;
    (void)type, (void)transfer;
    memset((char *)out + present, 0, size - present);
    int status = present ? fetch(range, out, present, offset) : CKPT_OK;
    ckpt__error_keep(&range->failure, status);
    return status == CKPT_OK ? 0 : -1;
}

static herr_t refuse_write(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t offset,
                           size_t size, const void *bytes)
{
    (void)file, (void)type, (void)transfer, (void)offset, (void)size, (void)bytes;
    return -1;
}

static const H5FD_class_t driver = {
#ifdef H5FD_CLASS_VERSION
    .version = H5FD_CLASS_VERSION,
    .value = PRIVATE_DRIVER,
#endif
    .name = "libckpt",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_WEAK,
    .fapl_size = sizeof(ckpt__hdf5_range *),
    .open = open_range,
    .close = close_range,
    .cmp = compare,
    .query = list_features,
    .get_eoa = get_end,
    .set_eoa = set_end,
    .get_eof = get_size,
    .read = read_range,
    .write = refuse_write,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

/* The driver is registered for each file, since the application may close the library in between.
 */
hid_t ckpt__hdf5_range_open(ckpt__hdf5_range *range)
{
    if ((range->driver = H5FDregister(&driver)) < 0 ||
        (range->access = H5Pcreate(H5P_FILE_ACCESS)) < 0 ||
        H5Pset_driver(range->access, range->driver, (const void *)&range) < 0)
        return -1;
    return H5Fopen(range->file.path, H5F_ACC_RDONLY, range->access);
}

void ckpt__hdf5_range_clear(ckpt__hdf5_range *range)
{
    ckpt__hdf5_close(range->access);
    ckpt__hdf5_close(range->driver);
    ckpt__file_close(&range->file);
    ckpt__buffer_clear(&range->window);
}
