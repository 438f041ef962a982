/* Opening an HDF5 file that lies in memory. Call it inside the library. */
#pragma once

#include "format/foreign/hdf5/library.h"

/* Sets file access properties so that HDF5 reads the image where it lies, and makes no copy. The
 * image must outlive the file. */
bool ckpt__hdf5_use_image(hid_t access, void *image, size_t size);
