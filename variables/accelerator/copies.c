#include "variables/accelerator/copies.h"

struct axis {
    size_t number;
    uint64_t extent, device_step, host_step;
};

/* Lists the axes along which a box moves in the device's memory, from the shortest step. Returns
 * how many there are. */
static size_t sort_axes(ckpt__device_box from, struct axis *axes)
{
    size_t count = 0;
    for (size_t i = 0; i < from.box->rank; i++) {
        int64_t stride = from.array.strides[i];
        struct axis axis = {i, (uint64_t)from.box->shape[i], (uint64_t)llabs(stride), 0};
        if (axis.extent == 1 || stride == 0)
            continue;
        size_t at = count++;
        for (; at > 0 && axes[at - 1].device_step > axis.device_step; at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    uint64_t step = ckpt_dtype_size(from.array.dtype);
    for (size_t i = 0; i < count; step *= axes[i++].extent)
        axes[i].host_step = step;
    return count;
}

void ckpt__image_of(ckpt__device_box from, ckpt__image *out)
{
    struct axis axes[CKPT_MAX_RANK];
    size_t count = sort_axes(from, axes);
    out->size = ckpt_dtype_size(from.array.dtype);
    out->first = 0;
    memset(out->strides, 0, from.box->rank * sizeof *out->strides);
    for (const struct axis *axis = axes; axis < axes + count; axis++) {
        bool backwards = from.array.strides[axis->number] < 0;
        out->strides[axis->number] = (backwards ? -1 : 1) * (int64_t)axis->host_step;
        out->first += backwards ? (axis->extent - 1) * axis->host_step : 0;
        out->size *= axis->extent;
    }
}

static int start(ckpt__copies *copies, ckpt__port *port, const ckpt_device_copy *copy)
{
    const ckpt_accelerator *table = port->table;
    copies->bus = port->bus;
    copies->busy |= UINT64_C(1) << port->index;
    return CKPT_CALLBACK("the accelerator's `copy`",
                         table->copy(table->context, port->device, port->queue, copy));
}

static int start_held(ckpt__copies *copies)
{
    ckpt__port *port = copies->held_port;
    copies->held_port = NULL;
    copies->held.device_pitch = copies->held.host_pitch = copies->held.width;
    return port ? start(copies, port, &copies->held) : CKPT_OK;
}

static int add_run(ckpt__copies *copies, ckpt__device_box box, const ckpt_device_copy *run)
{
    ckpt_device_copy *held = &copies->held;
    if (copies->held_port == box.port && copies->held_component == box.array.data &&
        (char *)held->device_data + held->width == run->device_data &&
        (char *)held->host_data + held->width == run->host_data) {
        held->width += run->width;
        return CKPT_OK;
    }
    CKPT_TRY(start_held(copies));
    copies->held_port = box.port;
    copies->held_component = box.array.data;
    *held = *run;
    return CKPT_OK;
}

/* Makes one axis of those that run on, with the elements of a run as the first. */
static size_t join_axes(struct axis *axes, size_t count, uint64_t *width)
{
    size_t joined = 0;
    for (size_t i = 0; i < count; i++) {
        struct axis *last = joined ? &axes[joined - 1] : NULL;
        if (!last && axes[i].device_step == *width)
            *width *= axes[i].extent;
        else if (last && axes[i].device_step == last->extent * last->device_step)
            last->extent *= axes[i].extent;
        else
            axes[joined++] = axes[i];
    }
    return joined;
}

/* Makes the longest axis whose rows do not overlap the copy's own, and takes it off the list. */
static size_t choose_rows(struct axis *axes, size_t count, ckpt_device_copy *copy)
{
    struct axis *best = NULL;
    for (struct axis *axis = axes; axis < axes + count; axis++)
        if (axis->device_step >= copy->width && (!best || axis->extent > best->extent))
            best = axis;
    if (!best)
        return count;
    copy->rows = best->extent;
    copy->device_pitch = best->device_step;
    copy->host_pitch = best->host_step;
    *best = axes[count - 1];
    return count - 1;
}

static int add_each(ckpt__copies *copies, ckpt__device_box box, const struct axis *axes,
                    size_t count, ckpt_device_copy copy)
{
    if (count == 0)
        return copy.rows == 1 ? add_run(copies, box, &copy) : start(copies, box.port, &copy);
    for (uint64_t i = 0; i < axes->extent; i++) {
        ckpt_device_copy each = copy;
        each.device_data = (char *)copy.device_data + i * axes->device_step;
        each.host_data = (char *)copy.host_data + i * axes->host_step;
        CKPT_TRY(add_each(copies, box, axes + 1, count - 1, each));
    }
    return CKPT_OK;
}

int ckpt__copies_add(ckpt__copies *copies, ckpt__device_box box, unsigned char *bytes)
{
    struct axis axes[CKPT_MAX_RANK];
    size_t count = sort_axes(box, axes);
    char *lowest = ckpt__array_at(box.array, box.box->rank, box.box->offset).data;
    for (size_t i = 0; i < count; i++)
        if (box.array.strides[axes[i].number] < 0)
            lowest -= (axes[i].extent - 1) * axes[i].device_step;
    ckpt_device_copy copy = {.device_data = lowest,
                             .host_data = bytes,
                             .width = ckpt_dtype_size(box.array.dtype),
                             .rows = 1,
                             .to_device = copies->to_device};
    count = join_axes(axes, count, &copy.width);
    count = choose_rows(axes, count, &copy);
    return add_each(copies, box, axes, count, copy);
}

static int wait_for(const ckpt__port *port)
{
    return CKPT_CALLBACK("the accelerator's `wait`",
                         port->table->wait(port->table->context, port->device, port->queue));
}

int ckpt__copies_finish(ckpt__copies *copies, ckpt__worker *worker, int status)
{
    if (status == CKPT_OK)
        status = start_held(copies);
    copies->held_port = NULL;
    if (!copies->busy)
        return status;
    ckpt__error error = {0};
    ckpt__error_keep(&error, status);
    if (worker)
        ckpt__worker_yield(worker);
    for (size_t i = 0; copies->busy; i++, copies->busy >>= 1)
        if (copies->busy & 1)
            ckpt__error_keep(&error, wait_for(ckpt__bus_port(copies->bus, i)));
    if (worker)
        ckpt__worker_resume(worker);
    return ckpt__error_raise(&error);
}
