/* Stands in for the readers in a build without libzip. */
#include "format/foreign/pytorch/pytorch.h"

int ckpt__torch_open(const ckpt__probe *probe, ckpt__source **out)
{
    (void)out;
    return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                      "%s: this libckpt was built without PyTorch's formats; build it with "
                      "-DCKPT_WITH_NPZ=ON",
                      probe->file.path);
}

int ckpt__is_torch_archive(const ckpt__probe *probe, bool *out)
{
    (void)probe;
    *out = false;
    return CKPT_OK;
}

int ckpt__torch_open_index(const ckpt__probe *probe, ckpt__source **out)
{
    return ckpt__torch_open(probe, out);
}

int ckpt__dcp_open(const ckpt__probe *probe, ckpt__source **out)
{
    return ckpt__torch_open(probe, out);
}

int ckpt__dcp_open_shards(const ckpt__probe *probe, ckpt__source **out)
{
    return ckpt__torch_open(probe, out);
}
