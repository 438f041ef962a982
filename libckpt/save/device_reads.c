#include "libckpt/save/device_reads.h"

#include "format/source/hash.h"
#include "format/source/stream.h"
#include "variables/variable/access.h"

int ckpt__connect_devices(ckpt__inventory *inventory, ckpt__live *live)
{
    for (size_t i = 0; i < live->component_count; i++) {
        if (!live->components[i].accelerator)
            continue;
        if (!live->on_device)
            CKPT_TRY(CKPT_ARENA_ALLOC(&inventory->source.catalog.arena, live->on_device,
                                      live->component_count));
        CKPT_TRY(
            ckpt__variable_connect(live->variable, i, &inventory->bus, &live->on_device[i].port));
    }
    return CKPT_OK;
}

static const ckpt__live *live_of(ckpt__part part)
{
    return &((const ckpt__inventory *)part.source)->variables.items[part.entry];
}

static ckpt__device_part *device_part(ckpt__part part)
{
    const ckpt__live *live = live_of(part);
    return live->components[part.component].accelerator ? &live->on_device[part.component] : NULL;
}

ckpt__device_part *ckpt__device_part_of(const ckpt__inventory *inventory, ckpt__part part)
{
    return part.source == &inventory->source ? device_part(part) : NULL;
}

int ckpt__device_run_add(ckpt__device_part *device, const ckpt__chunk_ref *ref,
                         unsigned char *image)
{
    return CKPT_PUSH(&device->runs,
                     (ckpt__device_run){.offset = ref->offset, .size = ref->size, .image = image});
}

static int compare_offsets(const void *offset, const void *run)
{
    return CKPT_COMPARE(*(const uint64_t *)offset, ((const ckpt__device_run *)run)->offset);
}

ckpt__device_run *ckpt__device_run_of(const ckpt__chunk_ref *ref)
{
    const ckpt__device_part *device = device_part(ref->part);
    if (!device || device->runs.count == 0)
        return NULL;
    ckpt__device_run *run =
        bsearch(&ref->offset, device->runs.items, device->runs.count, sizeof *run, compare_offsets);
    return run && run->size == ref->size ? run : NULL;
}

void ckpt__disconnect_devices(ckpt__inventory *inventory)
{
    for (size_t i = 0; inventory->bus && i < inventory->variables.count; i++) {
        const ckpt__live *live = &inventory->variables.items[i];
        for (size_t k = 0; live->on_device && k < live->component_count; k++)
            CKPT_CLEAR(&live->on_device[k].runs);
    }
    ckpt__bus_free(inventory->bus);
}

ckpt__device_box ckpt__device_box_of(ckpt__part part, const ckpt__box *box)
{
    const ckpt_component *component = &live_of(part)->components[part.component];
    return (ckpt__device_box){device_part(part)->port,
                              {component->data, ckpt__part_entry(part)->dtype, component->strides},
                              box};
}

static bool must_cross(const ckpt__chunk_ref *ref)
{
    const ckpt__device_run *run = ckpt__device_run_of(ref);
    return device_part(ref->part) && !(run && run->image);
}

struct reading {
    ckpt__stream *stream;
    ckpt__sink_fn sink;
    void *context;
    ckpt__bus *bus;
    ckpt__pinned *slot;
    ckpt__copies copies;
    size_t used;
};

/* The slot is walked twice in the same way: to fill it, and to hand out its chunks. */
static unsigned char *next_place(struct reading *reading, const ckpt__chunk_ref *ref)
{
    size_t at = ckpt__round_up(reading->used, ckpt_dtype_size(ckpt__part_entry(ref->part)->dtype));
    reading->used = at + ref->size;
    return reading->used <= reading->slot->size ? reading->slot->bytes + at : NULL;
}

/* `*count` comes back as the number of chunks that the slot has room for. */
static int start_copies(struct reading *reading, const ckpt__chunk_ref *refs, size_t *count)
{
    reading->used = 0;
    for (size_t i = 0; i < *count; i++) {
        if (!must_cross(&refs[i]))
            continue;
        ckpt__box box;
        ckpt__chunk_ref_box(&refs[i], &box);
        ckpt__device_box from = ckpt__device_box_of(refs[i].part, &box);
        if (!reading->slot)
            reading->slot = ckpt__slot_take(reading->bus, reading->stream->worker);
        if (reading->used == 0)
            CKPT_TRY(ckpt__pinned_reserve(reading->slot, from.port, CKPT__SLOT_BYTES));
        unsigned char *place = next_place(reading, &refs[i]);
        if (!place || reading->slot->table != from.port->table)
            *count = i;
        else
            CKPT_TRY(ckpt__prefix_error(ckpt__copies_add(&reading->copies, from, place), "%s",
                                        ckpt__part_entry(refs[i].part)->name));
    }
    return CKPT_OK;
}

/* Points `*bytes` at a chunk in C order, which is its image unless the device has another order. */
static int arrange(ckpt__stream *stream, const ckpt__chunk_ref *ref, unsigned char *place,
                   const void **bytes)
{
    ckpt__box box;
    ckpt__image image;
    ckpt__chunk_ref_box(ref, &box);
    ckpt__image_of(ckpt__device_box_of(ref->part, &box), &image);
    ckpt__array from = ckpt__image_at(&image, ckpt__part_entry(ref->part)->dtype, place);
    *bytes = from.data;
    if (ckpt__array_is_dense(from, box.rank, box.shape))
        return CKPT_OK;
    int64_t strides[CKPT_MAX_RANK];
    CKPT_TRY(ckpt__scratch_reserve(&stream->scratch, ref->size));
    ckpt__dense_strides(box.rank, box.shape, ckpt_dtype_size(from.dtype), strides);
    *bytes = stream->scratch.bytes;
    return ckpt__array_copy((ckpt__array){stream->scratch.bytes, from.dtype, strides}, from,
                            box.rank, box.shape);
}

static int hand_out(struct reading *reading, const ckpt__chunk_ref *ref)
{
    if (!device_part(ref->part))
        return ckpt__inventory_read(reading->stream, ref, reading->sink, reading->context);
    ckpt__device_run *run = ckpt__device_run_of(ref);
    const void *bytes;
    CKPT_TRY(arrange(reading->stream, ref,
                     run && run->image ? run->image : next_place(reading, ref), &bytes));
    if (run && !run->image && !atomic_exchange(&run->is_hashed, true))
        run->hash = ckpt__hash_of(bytes, ref->size);
    return reading->sink(reading->context, ref, bytes);
}

static int read_all(struct reading *reading, const ckpt__chunk_ref *refs, size_t count)
{
    for (size_t at = 0, taken; at < count; at += taken) {
        taken = count - at;
        int status = start_copies(reading, refs + at, &taken);
        CKPT_TRY(ckpt__copies_finish(&reading->copies, reading->stream->worker, status));
        reading->used = 0;
        for (size_t i = at; i < at + taken; i++)
            CKPT_TRY(hand_out(reading, &refs[i]));
    }
    return CKPT_OK;
}

int ckpt__read_devices(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                       ckpt__sink_fn sink, void *context)
{
    struct reading reading = {.stream = stream,
                              .sink = sink,
                              .context = context,
                              .bus = ((const ckpt__inventory *)refs->part.source)->bus};
    int status = read_all(&reading, refs, count);
    if (reading.slot)
        ckpt__slot_give_back(reading.bus, reading.slot);
    return status;
}
