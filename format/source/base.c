#include "format/source/base.h"

int ckpt__base_failure(int status, const ckpt__source *delta)
{
    if (status == CKPT_OK || status == CKPT_ERR_CANCELLED)
        return status;
    bool lost = status == CKPT_ERR_NOT_FOUND || status == CKPT_ERR_FORMAT;
    return ckpt__prefix_error(lost ? CKPT_ERR_DAMAGED : status, "%s is a delta, and its base %s %s",
                              delta->catalog.folder, delta->base->path,
                              status == CKPT_ERR_NOT_FOUND
                                  ? "is missing (if it has moved, give its new path as the base)"
                                  : "cannot be read");
}

int ckpt__base_is_wrong(ckpt__part part)
{
    return ckpt__fail(CKPT_ERR_DAMAGED,
                      "%s is a delta, and %s is not the base that it was saved against: that had "
                      "other values of %s",
                      part.source->catalog.folder, part.source->base->path,
                      ckpt__part_entry(part)->name);
}
