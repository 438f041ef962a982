#include "format/source/chunking.h"

#include "base/error.h"

static uint64_t divide_up(uint64_t a, uint64_t b)
{
    return (a + b - 1) / b;
}

/* A scalar is cut as if its shape were [1]. */
static int64_t line_length(const ckpt__chunking *chunking)
{
    return chunking->rank ? chunking->shape[chunking->axis] : 1;
}

bool ckpt__chunking_set(ckpt__chunking *out, const ckpt__box *component, size_t element_size,
                        size_t axis, int64_t rows)
{
    size_t rank = component->rank;
    if (axis >= CKPT_MAX(rank, 1) || rows < 1)
        return false;
    out->rank = rank;
    out->element_size = element_size;
    out->axis = axis;
    out->rows = rows;
    out->row_bytes = element_size;
    for (size_t i = 0; i < rank; i++) {
        out->shape[i] = component->shape[i];
        out->row_bytes *= i > axis ? (uint64_t)component->shape[i] : 1;
    }
    out->per_line = out->count = 0;
    if (ckpt__shape_elements(rank, out->shape) == 0)
        return true;
    if (rows > line_length(out) || (uint64_t)rows * out->row_bytes > CKPT__MAX_CHUNK_BYTES)
        return false;
    out->per_line = divide_up((uint64_t)line_length(out), (uint64_t)rows);
    out->count = ckpt__shape_elements(axis, out->shape) * out->per_line;
    return true;
}

void ckpt__chunking_choose(ckpt__chunking *out, const ckpt__box *component, size_t element_size,
                           uint64_t limit)
{
    const int64_t *shape = component->shape;
    size_t axis = 0;
    uint64_t rows = 1, row_bytes = element_size;
    if (component->rank > 0 && ckpt__shape_elements(component->rank, shape) > 0) {
        for (axis = component->rank - 1; axis > 0 && row_bytes * (uint64_t)shape[axis] <= limit;)
            row_bytes *= (uint64_t)shape[axis--];
        uint64_t length = (uint64_t)shape[axis];
        rows = divide_up(length, divide_up(length, limit / row_bytes));
    }
    ckpt__chunking_set(out, component, element_size, axis, (int64_t)rows);
}

void ckpt__chunk_run(const ckpt__chunking *chunking, uint64_t chunk, uint64_t *offset,
                     uint64_t *size)
{
    uint64_t length = (uint64_t)line_length(chunking), rows = (uint64_t)chunking->rows;
    uint64_t line = chunk / chunking->per_line, row = chunk % chunking->per_line * rows;
    *offset = (line * length + row) * chunking->row_bytes;
    *size = CKPT_MIN(rows, length - row) * chunking->row_bytes;
}

void ckpt__chunk_box(const ckpt__chunking *chunking, uint64_t chunk, ckpt__box *out)
{
    uint64_t offset, size;
    ckpt__chunk_run(chunking, chunk, &offset, &size);
    ckpt__box_of_run(chunking->rank, chunking->shape, offset / chunking->element_size,
                     size / chunking->element_size, out);
}

uint64_t ckpt__chunk_at(const ckpt__chunking *chunking, uint64_t offset)
{
    uint64_t row = offset / chunking->row_bytes, length = (uint64_t)line_length(chunking);
    return row / length * chunking->per_line + row % length / (uint64_t)chunking->rows;
}

int ckpt__chunks_touching(const ckpt__chunking *chunking, const ckpt__box *box,
                          int (*visit)(void *context, uint64_t chunk), void *context)
{
    if (chunking->rank == 0)
        return visit(context, 0);
    size_t axis = chunking->axis;
    uint64_t first = (uint64_t)(box->offset[axis] / chunking->rows);
    uint64_t last = (uint64_t)((box->offset[axis] + box->shape[axis] - 1) / chunking->rows);
    int64_t lines = (int64_t)ckpt__shape_elements(axis, box->shape);
    for (int64_t n = 0; n < lines; n++) {
        int64_t line = 0, stride = 1, rest = n;
        for (size_t i = axis; i-- > 0; stride *= chunking->shape[i], rest /= box->shape[i])
            line += (box->offset[i] + rest % box->shape[i]) * stride;
        for (uint64_t along = first; along <= last; along++)
            CKPT_TRY(visit(context, (uint64_t)line * chunking->per_line + along));
    }
    return CKPT_OK;
}

void ckpt__chunk_box_at(const ckpt__box *component, size_t element_size, uint64_t offset,
                        uint64_t size, ckpt__box *out)
{
    ckpt__box_of_run(component->rank, component->shape, offset / element_size, size / element_size,
                     out);
}
