/* The axis on which a stored sharded variable is split anew. */
#pragma once

#include "base/layout.h"

/* The first axis that the layout cuts, if that comes before `otherwise`, which may be CKPT__NONE. A
 * grid's comes first in any case. Axis 0 where there is neither, as on one device. */
size_t ckpt__first_split_axis(const ckpt__layout *layout, size_t otherwise);
