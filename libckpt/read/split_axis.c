#include "libckpt/read/split_axis.h"

#include "base/index.h"

size_t ckpt__first_split_axis(const ckpt__layout *layout, size_t otherwise)
{
    size_t first = otherwise;
    for (size_t axis = 0; layout->grid && axis < layout->rank; axis++)
        if (layout->grid[axis].cell_count > 1)
            return axis;
    for (size_t i = 0; layout->list && i < layout->count; i++)
        for (size_t axis = 0; axis < CKPT_MIN(first, layout->rank); axis++)
            if (layout->list[i].shape[axis] != layout->shape[axis] &&
                ckpt__layout_elements(layout, i) > 0)
                first = axis;
    return first == CKPT__NONE ? 0 : first;
}
