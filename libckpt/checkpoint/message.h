/* Messages between ranks. */
#pragma once

#include "base/bytes.h"

/* Fails if the cursor has overrun, which takes ranks that make different calls. */
static inline int ckpt__check_message(const ckpt__cursor *cursor)
{
    if (cursor->overrun)
        return ckpt__fail(CKPT_ERR_CONFLICT, "the ranks are not making the same calls");
    return CKPT_OK;
}
