#include "inspect/slabs.h"

#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/text.h"

static uint64_t bytes_done, bytes_to_do;

slabs cut_into_slabs(const value *of, uint64_t most_elements)
{
    slabs cut = {of, 0, 1, 1, of->elements > 0};
    if (of->rank == 0 || of->elements == 0)
        return cut;
    uint64_t row = of->elements / (uint64_t)of->shape[0];
    for (; row > most_elements; row /= (uint64_t)of->shape[++cut.axis])
        cut.count *= (uint64_t)of->shape[cut.axis];
    cut.rows = (int64_t)(most_elements / row);
    cut.per_line = (uint64_t)((of->shape[cut.axis] - 1) / cut.rows + 1);
    cut.count *= cut.per_line;
    return cut;
}

box slab_box(const slabs *cut, uint64_t slab)
{
    box out = {.elements = 1};
    for (size_t axis = cut->of->rank; axis-- > 0;) {
        int64_t length = cut->of->shape[axis];
        int64_t step = axis > cut->axis ? length : axis == cut->axis ? cut->rows : 1;
        uint64_t steps = (uint64_t)((length - 1) / step + 1);
        out.offset[axis] = (int64_t)(slab % steps) * step;
        out.shape[axis] = length - out.offset[axis] < step ? length - out.offset[axis] : step;
        out.elements *= (uint64_t)out.shape[axis];
        slab /= steps;
    }
    return out;
}

uint64_t slab_holding(const slabs *cut, const int64_t *index)
{
    uint64_t line = 0;
    for (size_t axis = 0; axis < cut->axis; axis++)
        line = line * (uint64_t)cut->of->shape[axis] + (uint64_t)index[axis];
    return cut->of->rank ? line * cut->per_line + (uint64_t)(index[cut->axis] / cut->rows) : 0;
}

char *slab_buffer(void)
{
    static char *buffer;
    if (!buffer)
        buffer = allocate(SLAB_BYTES, 1);
    return buffer;
}

int read_box(const value *from, const box *where, void *out)
{
    ckpt_read_options options = CKPT_READ_OPTIONS(.threads = from->stored->asked->threads,
                                                  .offset = where->offset, .shape = where->shape);
    size_t size = where->elements * ckpt_dtype_size(from->dtype);
    progress_update(NULL, bytes_done, bytes_to_do);
    bytes_done += size;
    return ckpt_reader_read(from->stored->reader, from->variable, from->component, &options, out,
                            size);
}

int read_slabs(const value *from, void (*take)(void *context, const char *bytes, size_t elements),
               void *context)
{
    slabs cut = cut_into_slabs(from, SLAB_BYTES / ckpt_dtype_size(from->dtype));
    for (uint64_t slab = 0; slab < cut.count; slab++) {
        box where = slab_box(&cut, slab);
        int status = read_box(from, &where, slab_buffer());
        if (status != CKPT_OK)
            return status;
        if (take)
            take(context, slab_buffer(), where.elements);
    }
    return CKPT_OK;
}

void start_reading(const char *action, uint64_t total)
{
    bytes_done = 0;
    bytes_to_do = total;
    progress_start(action);
}

bool succeeded(failures *failed, int status)
{
    if (status != CKPT_OK && failed->count++ == 0)
        failed->first = formatted("%s", ckpt_last_error());
    return status == CKPT_OK;
}

bool report_failures(failures *failed)
{
    if (failed->count == 1)
        complain("%s", failed->first);
    if (failed->count > 1)
        complain("%s; %zu more cannot be read either", failed->first, failed->count - 1);
    free(failed->first);
    return failed->count == 0;
}
