/* The base of a delta, as the delta's reader sees it. libckpt/read/base.h implements it, since the
 * base may have any format and layout. Any thread may call these. */
#pragma once

#include "format/source/source.h"

struct ckpt__base {
    const char *path;

    /* A part with the base's values for a component of the delta, which reads chunks of any
     * chunking. The first call opens the base. */
    int (*find)(ckpt__base *base, ckpt__part part, ckpt__part *out);
    void (*free)(ckpt__base *base);
};

/* Says that a failure to read was the base's, and makes a missing or unknown one damage. */
int ckpt__base_failure(int status, const ckpt__source *delta);

/* CKPT_ERR_DAMAGED: the base does not have the values that the part was saved against. */
int ckpt__base_is_wrong(ckpt__part part);
