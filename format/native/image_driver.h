/* The HDF5 file driver behind image.h. Use it between ckpt__hdf5_enter() and _leave(). */
#pragma once

#include "format/hdf5/library.h"
#include "format/native/image.h"

typedef struct ckpt__image_driver {
    ckpt__image *image;
    hid_t id;
    uint64_t end; /* of the space that is given out */

    /* Where the raw data that HDF5 next asks space for lies. Cleared when it has asked. */
    uint64_t next_offset, next_size;
} ckpt__image_driver;

/* Makes files that are created with the access list go to `driver->image`. */
herr_t ckpt__image_driver_start(ckpt__image_driver *driver, hid_t access);

/* Call after the file and the list are closed. */
void ckpt__image_driver_stop(ckpt__image_driver *driver);
