#include "inspect/slabs.h"

#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/text.h"

#include <string.h>

static uint64_t bytes_done, bytes_to_do;

/* Elements count as one byte each, so that values of two dtypes can be cut alike. */
slabs cut_into_slabs(const value *of, uint64_t most_elements)
{
    ckpt__box whole;
    slabs cut;
    ckpt__box_set(&whole, of->rank, NULL, of->shape);
    ckpt__chunking_choose(&cut, &whole, 1, most_elements);
    return cut;
}

box slab_box(const slabs *cut, uint64_t slab)
{
    ckpt__box chunk;
    ckpt__chunk_box(cut, slab, &chunk);
    box out = {.elements = ckpt__shape_elements(chunk.rank, chunk.shape)};
    memcpy(out.offset, chunk.offset, chunk.rank * sizeof *out.offset);
    memcpy(out.shape, chunk.shape, chunk.rank * sizeof *out.shape);
    return out;
}

uint64_t slab_holding(const slabs *cut, const int64_t *index)
{
    int64_t element = 0;
    for (size_t axis = 0; axis < cut->rank; axis++)
        element = element * cut->shape[axis] + index[axis];
    return ckpt__chunk_at(cut, (uint64_t)element);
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
