#include "format/native/image_driver.h"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

/* HDF5's lock admits one file at a time. */
static ckpt__image_driver *active;
static H5FD_t handle;

static H5FD_t *open_image(const char *name, unsigned flags, hid_t access, haddr_t limit)
{
    (void)name, (void)flags, (void)access, (void)limit;
    handle = (H5FD_t){0};
    return &handle;
}

static herr_t close_image(H5FD_t *file)
{
    (void)file;
    return 0;
}

static haddr_t allocate(H5FD_t *file, H5FD_mem_t type, hid_t transfer, hsize_t size)
{
    (void)file, (void)transfer;
    if (type == H5FD_MEM_DRAW && size == active->next_size) {
        active->next_size = 0;
        return active->next_offset;
    }
    if (active->end == 0) {
        active->end = active->image->tail_offset;
        return type == H5FD_MEM_SUPER && size <= CKPT__HEAD_BYTES ? 0 : HADDR_UNDEF;
    }
    active->end += size;
    return active->end - size;
}

static haddr_t get_end(const H5FD_t *file, H5FD_mem_t type)
{
    (void)file, (void)type;
    return active->end;
}

static herr_t set_end(H5FD_t *file, H5FD_mem_t type, haddr_t end)
{
    (void)file, (void)type;
    active->end = end;
    return 0;
}

static bool grow_tail(ckpt__buffer *tail, size_t size)
{
    if (size <= tail->count)
        return true;
    if (tail->status != CKPT_OK || (tail->status = CKPT_RESERVE(tail, size - tail->count)))
        return false;
    memset(tail->items + tail->count, 0, size - tail->count);
    tail->count = size;
    return true;
}

/* NULL for raw data, which is in the file already, and when memory has run out. */
static unsigned char *bytes_at(haddr_t address, size_t size)
{
    ckpt__image *image = active->image;
    if (address + size <= CKPT__HEAD_BYTES)
        return image->head + address;
    if (address < image->tail_offset ||
        !grow_tail(&image->tail, address - image->tail_offset + size))
        return NULL;
    return image->tail.items + (address - image->tail_offset);
}

/* When HDF5 copies a dataset it reads the raw data, only to write it where it is ignored. */
static herr_t read_image(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t address,
                         size_t size, void *out)
{
    (void)file, (void)type, (void)transfer;
    if (address >= CKPT__HEAD_BYTES && address < active->image->tail_offset)
        return 0;
    const unsigned char *bytes = bytes_at(address, size);
    if (bytes)
        memcpy(out, bytes, size);
    return bytes ? 0 : -1;
}

/* HDF5 cannot close a file whose writes fail, so the tail remembers a failure in its stead. */
static herr_t write_image(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t address,
                          size_t size, const void *from)
{
    (void)file, (void)type, (void)transfer;
    unsigned char *bytes = bytes_at(address, size);
    if (bytes)
        memcpy(bytes, from, size);
    return 0;
}

herr_t ckpt__image_driver_start(ckpt__image_driver *driver, hid_t access)
{
    /* It claims no features, so HDF5 neither pools its requests for space nor buffers its writes.
     * Files do not record it, and open with any driver. */
    static const H5FD_class_t class = {
#if H5_VERSION_GE(1, 13, 0)
        .version = H5FD_CLASS_VERSION,
        .value = 467,
#endif
        .name = "ckpt_image",
        .maxaddr = INT64_MAX,
        .fc_degree = H5F_CLOSE_STRONG,
        .open = open_image,
        .close = close_image,
        .alloc = allocate,
        .get_eoa = get_end,
        .set_eoa = set_end,
        .get_eof = get_end,
        .read = read_image,
        .write = write_image,
        .fl_map = H5FD_FLMAP_DICHOTOMY,
    };
    active = driver;
    driver->id = H5FDregister(&class);
    return driver->id < 0 ? -1 : H5Pset_driver(access, driver->id, NULL);
}

void ckpt__image_driver_stop(ckpt__image_driver *driver)
{
    ckpt__buffer *tail = &driver->image->tail;
    size_t size = driver->end - CKPT_MIN(driver->end, driver->image->tail_offset);
    if (grow_tail(tail, size))
        tail->count = size;
    if (driver->id > 0)
        H5FDunregister(driver->id);
    active = NULL;
}
