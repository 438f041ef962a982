/* Whether strides make elements overlap. They do if moving some steps along each axis, not all of
 * them none, ends less than one element from the start. */
#include "base/array.h"
#include "base/error.h"

enum {
    MOST_TRIES = 1 << 24 /* the usual layouts take one for each axis */
};

struct axis {
    int64_t stride, steps; /* the stride's size, and one less than the extent */
    int64_t reach;         /* the bytes that the axes of smaller strides span */
};

struct search {
    struct axis axes[CKPT_MAX_RANK]; /* by rising stride */
    size_t count, tries;
};

/* False if they span more than any memory does. */
static bool sort_axes(struct search *search, ckpt__array array, size_t rank, const int64_t *shape)
{
    for (size_t i = 0; i < rank; i++) {
        if (shape[i] == 1)
            continue;
        if (array.strides[i] == INT64_MIN)
            return false;
        struct axis axis = {CKPT_MAX(array.strides[i], -array.strides[i]), shape[i] - 1, 0};
        size_t at = search->count++;
        for (; at > 0 && search->axes[at - 1].stride > axis.stride; at--)
            search->axes[at] = search->axes[at - 1];
        search->axes[at] = axis;
    }
    int64_t reach = (int64_t)ckpt_dtype_size(array.dtype);
    for (struct axis *axis = search->axes; axis < search->axes + search->count; axis++) {
        if (axis->stride > (INT64_MAX / 4 - reach) / axis->steps)
            return false;
        axis->reach = reach;
        reach += axis->stride * axis->steps;
    }
    return true;
}

/* Whether the first `count` axes can come back from `distance`. Running out of tries counts. */
static bool can_return(struct search *search, size_t count, int64_t distance, bool moved)
{
    if (count == 0)
        return moved;
    const struct axis *axis = &search->axes[count - 1];
    int64_t first = moved ? CKPT_MAX((-axis->reach - distance) / axis->stride, -axis->steps) : 0;
    int64_t last = CKPT_MIN((axis->reach - distance) / axis->stride, axis->steps);
    for (int64_t step = first; step <= last; step++) {
        int64_t next = distance + step * axis->stride;
        if (++search->tries > MOST_TRIES || (CKPT_MAX(next, -next) < axis->reach &&
                                             can_return(search, count - 1, next, moved || step)))
            return true;
    }
    return false;
}

int ckpt__array_check_writable(ckpt__array array, size_t rank, const int64_t *shape)
{
    if (!array.strides || ckpt__shape_elements(rank, shape) < 2 ||
        ckpt__array_is_dense(array, rank, shape))
        return CKPT_OK;
    struct search search = {0};
    const char *problem = "make elements overlap";
    if (!sort_axes(&search, array, rank, shape))
        problem = "are too large";
    else if (search.axes[0].stride == 0)
        problem = "repeat an element, with a stride of 0";
    else if (!can_return(&search, search.count, 0, false))
        return CKPT_OK;
    else if (search.tries > MOST_TRIES)
        problem = "cannot be shown to keep elements apart";
    return ckpt__fail(CKPT_ERR_ARGUMENT,
                      "%s %s cannot be written: its strides %s %s. Strides count bytes, and an "
                      "element has %zu",
                      ckpt_dtype_name(array.dtype), ckpt__shape_text(rank, shape).text,
                      ckpt__shape_text(rank, array.strides).text, problem,
                      ckpt_dtype_size(array.dtype));
}
