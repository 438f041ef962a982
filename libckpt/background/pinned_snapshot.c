#include "libckpt/background/pinned_snapshot.h"

#include "base/control_group.h"
#include "libckpt/save/copy_checks.h"

enum {
    ALIGNMENT = 64
};

/* One pass over what there is to copy. The first has no memory, and only measures. */
struct pass {
    ckpt__pinned_snapshot *snapshot;
    ckpt__inventory *inventory;
    size_t ranks;
    const ckpt__writing *writing;
    ckpt_save_stats *stats;

    ckpt__pinned *memory;
    uint64_t room, used;
    const ckpt__port *first_port;
    bool has_shares;
};

static ckpt__live *live_of(const struct pass *pass, ckpt__part part)
{
    return &pass->inventory->variables.items[part.entry];
}

/* Whether a part is in device memory that the program will change. */
static bool is_exposed(const struct pass *pass, ckpt__part part)
{
    return ckpt__device_part_of(pass->inventory, part) && !live_of(pass, part)->frozen;
}

static bool is_trusted(const struct pass *pass, size_t variable)
{
    return ckpt__copy_check_of(pass->inventory, variable, pass->ranks) == CKPT__CHECK_NEVER;
}

/* Where the next `size` bytes go; NULL if they do not fit, or this pass only measures. One table's
 * pinned memory may be no use to another, so the first has the snapshot. */
static unsigned char *claim(struct pass *pass, ckpt__part part, uint64_t size)
{
    const ckpt__port *port = ckpt__device_part_of(pass->inventory, part)->port;
    uint64_t at = ckpt__round_up(pass->used, ALIGNMENT);
    if (!pass->first_port)
        pass->first_port = port;
    bool fits =
        port->table == pass->first_port->table && (!pass->memory || at + size <= pass->room);
    if (fits)
        pass->used = at + size;
    if (pass->memory)
        *(fits ? &pass->stats->snapshot_bytes : &pass->stats->excess_bytes) += size;
    return fits && pass->memory ? pass->memory->bytes + at : NULL;
}

static int start_copy(struct pass *pass, ckpt__part part, const ckpt__box *box,
                      unsigned char *place)
{
    return ckpt__prefix_error(
        ckpt__copies_add(&pass->snapshot->copies, ckpt__device_box_of(part, box), place), "%s",
        ckpt__part_entry(part)->name);
}

static int take_whole(struct pass *pass, ckpt__part part)
{
    ckpt_component *component = &live_of(pass, part)->components[part.component];
    ckpt__box box;
    ckpt__image image;
    ckpt__box_set(&box, component->rank, NULL, component->shape);
    ckpt__image_of(ckpt__device_box_of(part, &box), &image);
    unsigned char *place = claim(pass, part, image.size);
    if (!place)
        return CKPT_OK;
    const int64_t *strides = image.strides;
    CKPT_TRY(ckpt__arena_numbers(&pass->inventory->source.catalog.arena, box.rank, &strides));
    CKPT_TRY(start_copy(pass, part, &box, place));
    CKPT_TRY(ckpt__inventory_detach(pass->inventory, part, place + image.first));
    component->strides = strides;
    return CKPT_OK;
}

static int take_variables(struct pass *pass)
{
    for (size_t i = 0; i < pass->inventory->variables.count; i++) {
        const ckpt__live *live = &pass->inventory->variables.items[i];
        for (size_t k = 0; live->on_device && k < live->component_count; k++) {
            ckpt__part part = {&pass->inventory->source, i, k};
            if (is_exposed(pass, part) && is_trusted(pass, i))
                pass->has_shares = true;
            else if (is_exposed(pass, part))
                CKPT_TRY(take_whole(pass, part));
        }
    }
    return CKPT_OK;
}

/* One rank's orders for a component come in the order of their bytes. */
static int take_share(struct pass *pass, ckpt__order *order)
{
    ckpt__device_part *device = ckpt__device_part_of(pass->inventory, order->whole);
    unsigned char *place = claim(pass, order->whole, ckpt__order_bytes(order));
    if (!place)
        return CKPT_OK;
    ckpt__chunking chunking;
    CKPT_TRY(ckpt__part_prepare(order->part, &chunking));
    for (uint64_t i = 0; i < chunking.count; i++) {
        ckpt__chunk_ref ref = {.part = order->whole};
        ckpt__box box;
        ckpt__chunk_run(&chunking, i, &ref.offset, &ref.size);
        unsigned char *image = place + ref.offset;
        ref.offset += order->start;
        ckpt__chunk_ref_box(&ref, &box);
        CKPT_TRY(ckpt__device_run_add(device, &ref, image));
        CKPT_TRY(start_copy(pass, order->whole, &box, image));
    }
    order->exposed = false;
    return CKPT_OK;
}

static int take_shares(struct pass *pass)
{
    for (size_t i = 0; i < pass->writing->orders.count; i++) {
        ckpt__order *order = &pass->writing->orders.items[i];
        if (is_exposed(pass, order->whole) && is_trusted(pass, order->whole.entry))
            CKPT_TRY(take_share(pass, order));
    }
    return CKPT_OK;
}

/* How much of `memory` may be filled, after making it as large as is wanted and allowed. Memory
 * that cannot be had is like memory past the budget: the save goes on without it. */
static uint64_t make_room(const struct pass *pass, ckpt__pinned *memory, uint64_t wanted)
{
    const ckpt__pinned_snapshot *snapshot = pass->snapshot;
    uint64_t budget = snapshot->budget;
    if (memory->table != pass->first_port->table)
        ckpt__pinned_clear(memory);
    if (budget == 0 && wanted <= memory->size)
        return wanted;
    if (budget == 0)
        budget = (ckpt__memory_headroom("") + snapshot->whole.size + snapshot->shares.size) / 2;
    uint64_t allowed = budget - CKPT_MIN(pass->stats->snapshot_bytes, budget);
    uint64_t room = CKPT_MIN(wanted, allowed);
    /* Pinning again takes seconds, so there is a little to spare, and a small gain is passed up. */
    if (room > memory->size + memory->size / 16 || (room == wanted && room > memory->size))
        ckpt__pinned_reserve(memory, pass->first_port, CKPT_MIN(room + room / 64, allowed));
    return CKPT_MIN(room, memory->size);
}

static int measure_and_take(struct pass *pass, ckpt__pinned *memory, int (*take)(struct pass *))
{
    CKPT_TRY(take(pass));
    if (!pass->first_port)
        return CKPT_OK;
    pass->room = make_room(pass, memory, pass->used);
    pass->memory = memory;
    pass->used = 0;
    return take(pass);
}

int ckpt__pinned_snapshot_start(ckpt__pinned_snapshot *snapshot, ckpt__inventory *inventory,
                                size_t ranks, ckpt_save_stats *stats, bool *has_shares)
{
    struct pass pass = {snapshot, inventory, ranks, .stats = stats};
    int status = measure_and_take(&pass, &snapshot->whole, take_variables);
    *has_shares = pass.has_shares;
    return status;
}

int ckpt__pinned_snapshot_add_shares(ckpt__pinned_snapshot *snapshot, ckpt__inventory *inventory,
                                     size_t ranks, const ckpt__writing *writing,
                                     ckpt_save_stats *stats)
{
    struct pass pass = {snapshot, inventory, ranks, writing, .stats = stats};
    return ckpt__copies_finish(&snapshot->copies, NULL,
                               measure_and_take(&pass, &snapshot->shares, take_shares));
}

void ckpt__pinned_snapshot_clear(ckpt__pinned_snapshot *snapshot)
{
    ckpt__pinned_clear(&snapshot->whole);
    ckpt__pinned_clear(&snapshot->shares);
}
