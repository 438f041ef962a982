#include "variables/accelerator/writer.h"

/* For a box that does not fit in a slot, which other programs' chunks and casts can give. */
static int write_halves(ckpt__device_writer *writer, ckpt__device_box to, ckpt__array from)
{
    ckpt__box half = *to.box;
    int64_t skipped[CKPT_MAX_RANK] = {0};
    size_t axis = 0;
    while (half.shape[axis] == 1)
        axis++;
    int64_t extent = half.shape[axis];
    skipped[axis] = half.shape[axis] = extent / 2;
    to.box = &half;
    CKPT_TRY(ckpt__device_write(writer, to, from));
    half.offset[axis] += extent / 2;
    half.shape[axis] = extent - extent / 2;
    return ckpt__device_write(writer, to, ckpt__array_at(from, half.rank, skipped));
}

static int make_room(ckpt__device_writer *writer, const ckpt__port *port, size_t size)
{
    if (!writer->slot) {
        writer->bus = port->bus;
        writer->slot = ckpt__slot_take(port->bus, writer->worker);
        writer->copies.to_device = true;
    }
    if (writer->slot->table == port->table && writer->used + size <= writer->slot->size)
        return CKPT_OK;
    CKPT_TRY(ckpt__copies_finish(&writer->copies, writer->worker, CKPT_OK));
    writer->used = 0;
    return ckpt__pinned_reserve(writer->slot, port, CKPT__SLOT_BYTES);
}

int ckpt__device_write(ckpt__device_writer *writer, ckpt__device_box to, ckpt__array from)
{
    ckpt__image image;
    ckpt__image_of(to, &image);
    if (image.size > CKPT__SLOT_BYTES)
        return write_halves(writer, to, from);
    writer->used = ckpt__round_up(writer->used, ckpt_dtype_size(to.array.dtype));
    CKPT_TRY(make_room(writer, to.port, image.size));
    unsigned char *bytes = writer->slot->bytes + writer->used;
    writer->used += image.size;
    CKPT_TRY(ckpt__array_copy(ckpt__image_at(&image, to.array.dtype, bytes), from, to.box->rank,
                              to.box->shape));
    return ckpt__copies_add(&writer->copies, to, bytes);
}

int ckpt__device_writer_finish(ckpt__device_writer *writer, int status)
{
    if (!writer->slot)
        return status;
    status = ckpt__copies_finish(&writer->copies, writer->worker, status);
    ckpt__slot_give_back(writer->bus, writer->slot);
    writer->slot = NULL;
    writer->used = 0;
    return status;
}

int ckpt__device_zero(ckpt__device_box to)
{
    static const int64_t zeros[CKPT_MAX_RANK]; /* one element of any dtype, and its strides */
    ckpt__device_writer writer = {0};
    return ckpt__device_writer_finish(
        &writer,
        ckpt__device_write(&writer, to, (ckpt__array){(void *)zeros, to.array.dtype, zeros}));
}
