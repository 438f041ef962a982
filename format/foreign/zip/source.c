/* Tells by its members which format a zip archive is. */
#include "format/foreign/numpy/numpy.h"
#include "format/foreign/zip/readers.h"

#define KERAS_WEIGHTS "model.weights.h5"

static int open_archive(const ckpt__probe *probe, ckpt__archive *archive, ckpt__source **out)
{
    CKPT_TRY(ckpt__archive_open(archive, &probe->file));
    int64_t weights = zip_name_locate(archive->zip, KERAS_WEIGHTS, 0);
    if (weights < 0)
        return ckpt__npz_open(probe, archive, out);
    return ckpt__prefix_error(ckpt__keras_open(probe, archive, (uint64_t)weights, out),
                              KERAS_WEIGHTS);
}

int ckpt__zip_open(const ckpt__probe *probe, ckpt__source **out)
{
    ckpt__archive archive = {0};
    int status = ckpt__prefix_error(open_archive(probe, &archive, out), "%s", probe->file.path);
    ckpt__archive_clear(&archive);
    return status;
}
