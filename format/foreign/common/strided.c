#include "format/foreign/common/strided.h"

#include "base/array.h"
#include "base/memory.h"

enum {
    TILE_BYTES = 2 << 20,
    GAP_BYTES = 4096 /* reading through so much costs about as much as one more system call */
};

/* Here the axes are in the order of their stored strides, so the first runs fastest. */
struct gathering {
    const ckpt__strided *tensor;
    int64_t strides[CKPT_MAX_RANK];
    ckpt__scratch memory;
};

/* A box as it is fetched: in stretches that each span its first `joined` axes, gaps included. */
struct tile {
    size_t joined;
    int64_t stretch, size;
    int64_t strides[CKPT_MAX_RANK]; /* in memory */
};

static void lay_out(const struct gathering *gathering, const ckpt__box *box, struct tile *tile)
{
    const int64_t *strides = gathering->strides;
    size_t axis = 0;
    for (tile->size = (int64_t)ckpt_dtype_size(gathering->tensor->dtype); axis < box->rank;
         axis++) {
        if (box->shape[axis] > 1 && strides[axis] - tile->size > GAP_BYTES)
            break;
        tile->strides[axis] = strides[axis];
        tile->size += (box->shape[axis] - 1) * strides[axis];
    }
    tile->joined = axis;
    for (tile->stretch = tile->size; axis < box->rank; axis++) {
        tile->strides[axis] = tile->size;
        if (__builtin_mul_overflow(tile->size, box->shape[axis], &tile->size))
            tile->size = INT64_MAX;
    }
}

static int fetch(const struct gathering *gathering, const ckpt__box *box, const struct tile *tile)
{
    const ckpt__strided *tensor = gathering->tensor;
    for (int64_t number = 0; number < tile->size / tile->stretch; number++) {
        int64_t offset = 0, rest = number;
        for (size_t axis = 0; axis < box->rank; axis++) {
            int64_t extent = axis < tile->joined ? 1 : box->shape[axis];
            offset += (box->offset[axis] + rest % extent) * gathering->strides[axis];
            rest /= extent;
        }
        CKPT_TRY(tensor->read(tensor->context, gathering->memory.bytes + number * tile->stretch,
                              (size_t)tile->stretch, (uint64_t)offset));
    }
    return CKPT_OK;
}

static int gather(struct gathering *gathering, ckpt__box box, ckpt__array out)
{
    struct tile tile;
    lay_out(gathering, &box, &tile);
    if (tile.size <= TILE_BYTES) {
        CKPT_TRY(ckpt__scratch_reserve(&gathering->memory, (size_t)tile.size));
        CKPT_TRY(fetch(gathering, &box, &tile));
        return ckpt__array_copy(out,
                                (ckpt__array){gathering->memory.bytes, out.dtype, tile.strides},
                                box.rank, box.shape);
    }
    size_t axis = box.rank - 1;
    while (box.shape[axis] == 1)
        axis--;
    int64_t half = box.shape[axis] / 2, rest = box.shape[axis] - half;
    box.shape[axis] = half;
    CKPT_TRY(gather(gathering, box, out));
    box.offset[axis] += half;
    box.shape[axis] = rest;
    out.data = (char *)out.data + half * out.strides[axis];
    return gather(gathering, box, out);
}

static size_t place_of(const int64_t *strides, size_t rank, size_t axis)
{
    size_t place = 0;
    for (size_t other = 0; other < rank; other++)
        place +=
            strides[other] < strides[axis] || (strides[other] == strides[axis] && other < axis);
    return place;
}

int ckpt__strided_read(const ckpt__strided *tensor, const ckpt__box *box, void *out)
{
    struct gathering gathering = {.tensor = tensor};
    ckpt__box sorted = {.rank = box->rank};
    int64_t dense[CKPT_MAX_RANK], out_strides[CKPT_MAX_RANK];
    ckpt__dense_strides(box->rank, box->shape, ckpt_dtype_size(tensor->dtype), dense);
    for (size_t axis = 0; axis < box->rank; axis++) {
        size_t place = place_of(tensor->strides, box->rank, axis);
        gathering.strides[place] = tensor->strides[axis];
        sorted.offset[place] = box->offset[axis];
        sorted.shape[place] = box->shape[axis];
        out_strides[place] = dense[axis];
    }
    int status = gather(&gathering, sorted, (ckpt__array){out, tensor->dtype, out_strides});
    ckpt__scratch_clear(&gathering.memory);
    return status;
}
