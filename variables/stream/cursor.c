#include "variables/stream/state.h"
#include "variables/tensor/random.h"
#include "variables/variable/context.h"

#include <ckpt/cursor.h>
#include <ckpt/packed.h>
#include <inttypes.h>
#include <string.h>

enum {
    SHUFFLE_ROUNDS = 8,
    FEWEST_HALF_BITS = 3 /* with fewer, a short epoch's orders would be far from equally likely */
};

/* What is saved. */
struct place {
    uint64_t epoch, position;
    uint64_t sample_count, shuffles, seed; /* these decide an epoch's order */
};

struct ckpt_cursor {
    atomic_size_t references;
    ckpt_variable *state;
    uint64_t sample_count, batch_size;
    bool drops_remainder;
    int64_t *samples;
    CKPT_VECTOR(ckpt_cursor *) packed;
};

static int set_up(ckpt_cursor *cursor, const ckpt_cursor_spec *spec)
{
    CKPT_TRY(ckpt__check_flags(spec->flags, CKPT_CURSOR_SHUFFLE | CKPT_CURSOR_DROP_REMAINDER,
                               "ckpt_cursor_spec"));
    CKPT_TRY(ckpt__check_reserved(spec->reserved, "ckpt_cursor_spec"));
    cursor->sample_count = spec->sample_count;
    cursor->batch_size =
        spec->batch_size ? spec->batch_size : CKPT_MAX(ckpt_devices_count(spec->devices), 1);
    cursor->drops_remainder = spec->flags & CKPT_CURSOR_DROP_REMAINDER;
    if (spec->sample_count == 0 || spec->sample_count > INT64_MAX)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a cursor cannot have %" PRIu64 " samples",
                          spec->sample_count);
    if (cursor->drops_remainder && cursor->batch_size > spec->sample_count)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%" PRIu64 " samples make no whole batch of %" PRIu64,
                          spec->sample_count, cursor->batch_size);
    if (spec->samples) {
        CKPT_TRY(CKPT_ALLOC(cursor->samples, spec->sample_count));
        memcpy(cursor->samples, spec->samples, spec->sample_count * sizeof *spec->samples);
    }
    struct place first = {.sample_count = spec->sample_count,
                          .shuffles = (spec->flags & CKPT_CURSOR_SHUFFLE) != 0,
                          .seed = spec->seed};
    return ckpt__state_new(spec->devices, CKPT_MIRRORED, spec->name ? spec->name : "cursor", &first,
                           sizeof first, &cursor->state);
}

static int conclude(int status, ckpt_cursor *cursor, ckpt_cursor **out)
{
    cursor->references = 1;
    if (status != CKPT_OK)
        ckpt_cursor_free(cursor);
    *out = status == CKPT_OK ? cursor : NULL;
    return status;
}

int ckpt_cursor_new(const ckpt_cursor_spec *spec, ckpt_cursor **out)
{
    CKPT_REQUIRE(spec);
    CKPT_REQUIRE(out);
    ckpt_cursor_spec ours;
    ckpt_cursor *cursor;
    CKPT_TRY(CKPT_IMPORT(ckpt_cursor_spec, &ours, spec));
    CKPT_TRY(CKPT_ALLOC(cursor, 1));
    return conclude(set_up(cursor, &ours), cursor, out);
}

void ckpt_cursor_free(ckpt_cursor *cursor)
{
    if (!cursor || --cursor->references > 0)
        return;
    for (size_t i = 0; i < cursor->packed.count; i++)
        ckpt_cursor_free(cursor->packed.items[i]);
    CKPT_CLEAR(&cursor->packed);
    ckpt_variable_free(cursor->state);
    free(cursor->samples);
    free(cursor);
}

ckpt_variable *ckpt_cursor_state(const ckpt_cursor *cursor)
{
    return cursor ? cursor->state : NULL;
}

static uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

/* A permutation that needs no table: a Feistel network, applied until it lands on a sample. Saved
 * cursors rely on it, so it can never change. */
static uint64_t shuffle(uint64_t key, uint64_t count, uint64_t position)
{
    unsigned bits = FEWEST_HALF_BITS;
    while (bits < 32 && (count - 1) >> 2 * bits)
        bits++;
    uint64_t mask = ((uint64_t)1 << bits) - 1;
    do {
        for (uint64_t round = 0; round < SHUFFLE_ROUNDS; round++) {
            uint64_t left = position >> bits, right = position & mask;
            position = right << bits | ((left ^ scramble(key + (round << 32 | right))) & mask);
        }
    } while (position >= count);
    return position;
}

/* Starts the next epoch if this one has no batch left. */
static void turn_over(const ckpt_cursor *cursor, struct place *place)
{
    if (place->sample_count - place->position >= (cursor->drops_remainder ? cursor->batch_size : 1))
        return;
    place->epoch++;
    place->position = 0;
}

static int resume(const ckpt_cursor *cursor, struct place *place)
{
    if (place->position != 0 &&
        (place->sample_count != cursor->sample_count || place->position >= place->sample_count))
        return ckpt__fail(CKPT_ERR_CONFLICT,
                          "it is at sample %" PRIu64 " of an epoch of %" PRIu64
                          ", but was made for %" PRIu64 " samples",
                          place->position, place->sample_count, cursor->sample_count);
    place->sample_count = cursor->sample_count;
    turn_over(cursor, place);
    return CKPT_OK;
}

/* Whose share a component stands for. A run on the same devices in another order has its own. */
static int find_sharer(const ckpt_variable *state, const ckpt__member *part, size_t *replica)
{
    const ckpt__context *here = ckpt__here();
    *replica = part->component.replica;
    if (!here->devices || state->kind == CKPT_PLAIN)
        return CKPT_OK;
    if (here->devices->count == state->devices->count)
        *replica = here->replica;
    else if (ckpt__devices_are_spread(here->devices) || here->devices->count != state->part_count)
        return ckpt__fail(CKPT_ERR_STATE,
                          "it splits batches over %zu replicas, but the run has %zu",
                          state->devices->count, here->devices->count);
    return CKPT_OK;
}

struct drawing {
    int64_t *samples;
    size_t capacity;
    ckpt_batch batch;
};

static int add_share(const ckpt_cursor *cursor, const struct place *place, size_t replica,
                     struct drawing *drawing)
{
    ckpt_batch *batch = &drawing->batch;
    int64_t offset, count;
    ckpt__split_evenly((int64_t)batch->global_count, cursor->state->devices->count, replica,
                       &offset, &count);
    if ((uint64_t)count > drawing->capacity - batch->count)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "there is room for only %zu samples of a batch of %" PRIu64,
                          drawing->capacity, batch->global_count);
    uint64_t first = place->position + (uint64_t)offset,
             key = ckpt__philox_derive(place->seed, place->epoch);
    if (batch->count == 0)
        batch->position = first;
    for (uint64_t at = first; at < first + (uint64_t)count; at++) {
        uint64_t sample = place->shuffles ? shuffle(key, place->sample_count, at) : at;
        drawing->samples[batch->count++] =
            cursor->samples ? cursor->samples[sample] : (int64_t)sample;
    }
    return CKPT_OK;
}

static int draw(const ckpt_cursor *cursor, ckpt__members parts, struct drawing *drawing)
{
    ckpt_batch *batch = &drawing->batch;
    struct place place = *(const struct place *)parts.items->component.data;
    for (size_t i = 1; i < parts.count; i++)
        if (memcmp(&place, parts.items[i].component.data, sizeof place) != 0)
            return ckpt__fail(CKPT_ERR_CONFLICT,
                              "its replicas have drawn different numbers of batches");
    CKPT_TRY(resume(cursor, &place));
    batch->epoch = place.epoch;
    batch->global_count = CKPT_MIN(cursor->batch_size, place.sample_count - place.position);
    for (size_t i = 0; i < parts.count; i++) {
        size_t replica;
        CKPT_TRY(find_sharer(cursor->state, &parts.items[i], &replica));
        CKPT_TRY(add_share(cursor, &place, replica, drawing));
    }
    place.position += batch->global_count;
    turn_over(cursor, &place);
    batch->remaining = place.position ? place.sample_count - place.position : 0;
    for (size_t i = 0; i < parts.count; i++)
        *(struct place *)parts.items[i].component.data = place;
    return CKPT_OK;
}

int ckpt_cursor_next(ckpt_cursor *cursor, int64_t *samples, size_t capacity, ckpt_batch *batch)
{
    CKPT_REQUIRE(cursor);
    CKPT_REQUIRE(samples);
    CKPT_REQUIRE(batch);
    ckpt_variable *state = cursor->state;
    ckpt__members parts;
    CKPT_TRY(ckpt__state_select(state, &parts));
    if (cursor->packed.count > 0)
        return ckpt_cursor_next(cursor->packed.items[parts.items - state->parts], samples, capacity,
                                batch);
    struct drawing drawing = {.samples = samples, .capacity = capacity};
    CKPT_TRY(CKPT_EXPORT(ckpt_batch, batch, &drawing.batch)); /* so that a bad one costs no batch */
    ckpt__variable_take_turn(state);
    int status = draw(cursor, parts, &drawing);
    ckpt__variable_end_turn(state);
    CKPT_TRY(ckpt__prefix_error(status, "%s", state->name));
    return CKPT_EXPORT(ckpt_batch, batch, &drawing.batch);
}

static int pack(ckpt_cursor *packed, ckpt_devices *devices, ckpt_cursor *const *cursors,
                size_t count)
{
    ckpt_variable **states;
    CKPT_TRY(CKPT_RESERVE(&packed->packed, count));
    CKPT_TRY(CKPT_ALLOC(states, count));
    for (size_t i = 0; i < count; i++)
        states[i] = ckpt_cursor_state(cursors[i]);
    int status = ckpt_variable_pack_handles(devices, NULL, states, count, &packed->state);
    for (size_t i = 0; status == CKPT_OK && i < count; i++) {
        cursors[i]->references++;
        packed->packed.items[packed->packed.count++] = cursors[i];
    }
    free(states);
    return ckpt__prefix_error(status, "cannot pack the cursors");
}

int ckpt_cursor_pack(ckpt_devices *devices, ckpt_cursor *const *cursors, size_t count,
                     ckpt_cursor **out)
{
    CKPT_REQUIRE(devices);
    CKPT_REQUIRE(cursors);
    CKPT_REQUIRE(out);
    ckpt_cursor *packed;
    CKPT_TRY(CKPT_ALLOC(packed, 1));
    return conclude(pack(packed, devices, cursors, count), packed, out);
}

int ckpt_cursor_unpack(const ckpt_cursor *packed, size_t index, ckpt_cursor **out)
{
    CKPT_REQUIRE(packed);
    CKPT_REQUIRE(out);
    if (packed->packed.count == 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "the cursor is not packed; pack some first with ckpt_cursor_pack()");
    ckpt__member *part;
    CKPT_TRY(ckpt__variable_member(packed->state, index, &part));
    *out = packed->packed.items[part - packed->state->parts];
    (*out)->references++;
    return CKPT_OK;
}
