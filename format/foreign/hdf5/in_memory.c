#include "format/foreign/hdf5/in_memory.h"

static void *share_image(size_t size, H5FD_file_image_op_t operation, void *image)
{
    (void)size, (void)operation;
    return image;
}

static void *skip_copy(void *to, const void *from, size_t size, H5FD_file_image_op_t operation,
                       void *image)
{
    (void)size, (void)operation, (void)image;
    return to == from ? to : NULL;
}

static herr_t keep_image(void *bytes, H5FD_file_image_op_t operation, void *image)
{
    (void)bytes, (void)operation, (void)image;
    return 0;
}

static void *share_context(void *image)
{
    return image;
}

static herr_t keep_context(void *image)
{
    (void)image;
    return 0;
}

bool ckpt__hdf5_use_image(hid_t access, void *image, size_t size)
{
    H5FD_file_image_callbacks_t callbacks = {.image_malloc = share_image,
                                             .image_memcpy = skip_copy,
                                             .image_free = keep_image,
                                             .udata_copy = share_context,
                                             .udata_free = keep_context,
                                             .udata = image};
    return H5Pset_fapl_core(access, size, false) >= 0 &&
           H5Pset_file_image_callbacks(access, &callbacks) >= 0 &&
           H5Pset_file_image(access, image, size) >= 0;
}
