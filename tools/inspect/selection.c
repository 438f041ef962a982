#include "inspect/selection.h"

#include "cli/messages.h"

enum {
    WINDOW_BYTES = 4 << 20
};

void selection_start(selection *out, value from, const char *slices, const char *name)
{
    *out = (selection){.from = from, .slab = UINT64_MAX};
    int status = parse_slices(slices, from.rank, from.shape, out->slices);
    if (status == CKPT_ERR_ARGUMENT)
        fail_usage("--show: %s", ckpt_last_error());
    if (status != CKPT_OK)
        fail("%s: %s", name, ckpt_last_error());
    for (size_t axis = 0; axis < from.rank; axis++)
        if (!out->slices[axis].is_index)
            out->shape[out->rank++] = out->slices[axis].count;
    out->cut = cut_into_slabs(&out->from, WINDOW_BYTES / ckpt_dtype_size(from.dtype));
}

/* Reads as much of a slab as lies within the slices' bounds. */
static void move_window(selection *chosen, uint64_t slab)
{
    box *window = &chosen->window;
    *window = slab_box(&chosen->cut, slab);
    for (size_t axis = 0; axis < chosen->from.rank; axis++) {
        const slice *each = &chosen->slices[axis];
        int64_t last = each->start + (each->count - 1) * each->step;
        int64_t low = each->step > 0 ? each->start : last;
        int64_t high = (each->step > 0 ? last : each->start) + 1;
        int64_t end = window->offset[axis] + window->shape[axis];
        window->offset[axis] = low > window->offset[axis] ? low : window->offset[axis];
        window->shape[axis] = (high < end ? high : end) - window->offset[axis];
    }
    window->elements = count_elements(chosen->from.rank, window->shape);
    must(read_box(&chosen->from, window, slab_buffer()));
    chosen->slab = slab;
}

number selection_element(selection *chosen, const int64_t *position)
{
    int64_t index[CKPT_MAX_RANK] = {0}, at = 0;
    for (size_t axis = 0; axis < chosen->from.rank; axis++) {
        const slice *each = &chosen->slices[axis];
        index[axis] = each->start + (each->is_index ? 0 : *position++ * each->step);
    }
    uint64_t slab = slab_holding(&chosen->cut, index);
    if (slab != chosen->slab)
        move_window(chosen, slab);
    for (size_t axis = 0; axis < chosen->from.rank; axis++)
        at = at * chosen->window.shape[axis] + index[axis] - chosen->window.offset[axis];
    number element;
    ckpt_dtype dtype = chosen->from.dtype;
    to_numbers(dtype, slab_buffer() + (size_t)at * ckpt_dtype_size(dtype), 1, &element);
    return element;
}
