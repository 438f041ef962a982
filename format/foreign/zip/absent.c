/* Stands in for the rest of this folder in a build without libzip. */
#include "format/foreign/numpy/numpy.h"

#define ABSENT "this libckpt was built without zip archives; build it with -DCKPT_WITH_NPZ=ON"

int ckpt__zip_open(const ckpt__probe *probe, ckpt__source **out)
{
    (void)out;
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, "%s: " ABSENT, probe->file.path);
}

int ckpt__npz_write(ckpt__source *source, ckpt__staging *staging)
{
    (void)source, (void)staging;
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, ABSENT);
}
