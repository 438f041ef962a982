/* Random shapes, dtypes, kinds, boxes and strides are saved and restored into other random ones.
 * The reference works one element at a time, and shares no code with the library. */
#include "support/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANK = 4,
    BOXES = 40,
    VARIABLES = 6
};

/* The value that replica r should hold starts at `bytes + r * size`. */
struct truth {
    ckpt_dtype dtype;
    uint32_t rank;
    int64_t shape[RANK];
    size_t size, replicas;
    bool per_replica;
    unsigned char *bytes;
};

struct piece {
    int64_t offset[RANK], shape[RANK], strides[RANK];
    size_t replica;
    unsigned char *memory, *first;
};

struct live {
    struct piece pieces[BOXES];
    size_t count;
};

static int64_t below(uint64_t *seed, int64_t bound)
{
    return (int64_t)test_random_below(seed, (uint64_t)bound);
}

static size_t elements_of(size_t rank, const int64_t *shape)
{
    size_t count = 1;
    for (size_t i = 0; i < rank; i++)
        count *= (size_t)shape[i];
    return count;
}

static void invent(uint64_t *seed, struct truth *truth, size_t replicas, bool large)
{
    *truth = (struct truth){.dtype = (ckpt_dtype)(1 + below(seed, CKPT_FLOAT8_E8M0FNU)),
                            .rank = (uint32_t)(large + below(seed, RANK + !large)),
                            .replicas = replicas,
                            .per_replica = !large && below(seed, 4) == 0};
    size_t width = ckpt_dtype_size(truth->dtype);
    for (size_t i = 0; i < truth->rank; i++)
        truth->shape[i] = below(seed, 30) == 0 && !large ? 0 : 1 + below(seed, large ? 3 : 9);
    if (large) {
        int64_t *stretched = &truth->shape[below(seed, truth->rank)];
        size_t bytes = 1200000 + (size_t)below(seed, 3000000);
        *stretched *= (int64_t)(bytes / width / elements_of(truth->rank, truth->shape));
    }
    truth->size = elements_of(truth->rank, truth->shape) * width;
    size_t total = truth->size * (truth->per_replica ? replicas : 1);
    CHECK((truth->bytes = malloc(total + 1)));
    unsigned char mask = below(seed, 3) ? 0x0f : 0xff;
    for (size_t i = 0; i < total; i++)
        truth->bytes[i] = (unsigned char)test_random(seed) & mask;
}

/* Cuts a random box in two, again and again, so the result is seldom a grid. */
static void cut_up(uint64_t *seed, const struct truth *truth, size_t devices, struct live *live)
{
    for (int64_t cuts = truth->rank ? below(seed, 12) : 0; cuts > 0; cuts--) {
        struct piece *old = &live->pieces[below(seed, (int64_t)live->count)];
        struct piece *new = &live->pieces[live->count++];
        int64_t axis = below(seed, truth->rank), at = below(seed, old->shape[axis] + 1);
        *new = *old;
        old->shape[axis] = at;
        new->offset[axis] += at;
        new->shape[axis] -= at;
    }
    for (int64_t copies = below(seed, 3); copies > 0; copies--, live->count++)
        live->pieces[live->count] = live->pieces[below(seed, (int64_t)live->count)];
    for (size_t i = 0; i < live->count; i++)
        live->pieces[i].replica = (size_t)below(seed, (int64_t)devices);
}

/* Lays the axes out in any order, with gaps, and some of them backwards. */
static void give_memory(uint64_t *seed, const struct truth *truth, struct piece *piece)
{
    bool dense = below(seed, 2);
    int64_t size = (int64_t)ckpt_dtype_size(truth->dtype), first = 0;
    int64_t turn = dense || truth->rank == 0 ? 0 : below(seed, truth->rank);
    for (int64_t i = truth->rank; i-- > 0;) {
        int64_t axis = (i + turn) % truth->rank,
                extent = piece->shape[axis] ? piece->shape[axis] : 1;
        size *= !dense && below(seed, 4) == 0 ? 2 : 1;
        bool backwards = !dense && below(seed, 4) == 0;
        piece->strides[axis] = backwards ? -size : size;
        first += backwards ? size * (extent - 1) : 0;
        size *= extent;
    }
    CHECK((piece->memory = malloc((size_t)size)));
    memset(piece->memory, 0xee, (size_t)size);
    piece->first = piece->memory + first;
}

static void make_live(uint64_t *seed, ckpt_checkpoint *state, const char *name,
                      const struct truth *truth, size_t devices, struct live *live)
{
    static const ckpt_kind kinds[] = {CKPT_PLAIN, CKPT_MIRRORED, CKPT_SHARDED, CKPT_SHARDED};
    ckpt_kind kind = truth->per_replica ? CKPT_PER_REPLICA : kinds[below(seed, 4)];
    *live = (struct live){.count = kind == CKPT_PLAIN || kind == CKPT_SHARDED ? 1 : devices};
    for (size_t i = 0; i < live->count; i++) {
        memcpy(live->pieces[i].shape, truth->shape, sizeof truth->shape);
        live->pieces[i].replica = i;
    }
    if (kind == CKPT_SHARDED)
        cut_up(seed, truth, devices, live);
    ckpt_component components[BOXES];
    for (size_t i = 0; i < live->count; i++) {
        struct piece *piece = &live->pieces[i];
        give_memory(seed, truth, piece);
        components[i] = CKPT_COMPONENT(.replica = piece->replica, .rank = truth->rank,
                                       .shape = piece->shape, .offset = piece->offset,
                                       .data = piece->first, .strides = piece->strides);
    }
    add_variable(state, name, devices,
                 (ckpt_variable_spec){.kind = kind,
                                      .dtype = truth->dtype,
                                      .rank = truth->rank,
                                      .shape = truth->shape,
                                      .components = components,
                                      .component_count = live->count});
}

/* Writes the truth into a piece, or else counts the elements that differ from it. */
static size_t walk(const struct truth *truth, const struct piece *piece, bool write)
{
    static const unsigned char untouched[16] = {0xee, 0xee, 0xee, 0xee, 0xee, 0xee, 0xee, 0xee,
                                                0xee, 0xee, 0xee, 0xee, 0xee, 0xee, 0xee, 0xee};
    size_t width = ckpt_dtype_size(truth->dtype), replica = truth->per_replica ? piece->replica : 0;
    size_t wrong = 0;
    int64_t index[RANK] = {0};
    for (size_t left = elements_of(truth->rank, piece->shape); left > 0; left--) {
        int64_t global = 0, local = 0;
        for (size_t i = 0; i < truth->rank; i++) {
            global = global * truth->shape[i] + piece->offset[i] + index[i];
            local += index[i] * piece->strides[i];
        }
        const unsigned char *expected = replica < truth->replicas
                                            ? truth->bytes + replica * truth->size + global * width
                                            : untouched;
        if (write)
            memcpy(piece->first + local, expected, width);
        else
            wrong += memcmp(piece->first + local, expected, width) != 0;
        for (size_t i = truth->rank; i-- > 0 && ++index[i] == piece->shape[i];)
            index[i] = 0;
    }
    return wrong;
}

/* Makes every variable on a new set of devices; saves them, or else restores and compares them. */
static void pass(uint64_t *seed, const struct truth *truths, size_t count, size_t devices,
                 bool saving)
{
    static const int32_t compressions[] = {CKPT_COMPRESS_FAST, CKPT_COMPRESS_NONE, 1};
    static struct live lives[VARIABLES];
    ckpt_checkpoint *state = new_state();
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "layer/%zu", i);
        make_live(seed, state, name, &truths[i], devices, &lives[i]);
        for (size_t k = 0; saving && k < lives[i].count; k++)
            walk(&truths[i], &lives[i].pieces[k], true);
    }
    uint32_t threads = 1 + (uint32_t)below(seed, 4);
    if (saving)
        CHECK_OK(ckpt_checkpoint_save(
            state, "saved",
            &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE |
                                        (below(seed, 2) ? CKPT_SAVE_BUFFERED_IO : 0),
                               .threads = threads, .compression = compressions[below(seed, 3)])));
    else
        CHECK_OK(ckpt_checkpoint_restore(
            state, "saved", &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT, .threads = threads),
            NULL));
    ckpt_checkpoint_free(state);
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < lives[i].count; k++) {
            CHECK_INT(saving ? 0 : walk(&truths[i], &lives[i].pieces[k], false), 0);
            free(lives[i].pieces[k].memory);
        }
    }
}

static void round_trip(uint64_t seed, size_t count, bool large)
{
    struct truth truths[VARIABLES];
    size_t devices = 1 + (size_t)below(&seed, 9);
    for (size_t i = 0; i < count; i++)
        invent(&seed, &truths[i], devices, large && i == 0);
    pass(&seed, truths, count, devices, true);
    pass(&seed, truths, count, 1 + (size_t)below(&seed, 9), false);
    ckpt_reader *reader;
    CHECK_OK(ckpt_reader_open("saved", 0, &reader));
    CHECK_OK(ckpt_reader_verify(reader, NULL));
    ckpt_reader_free(reader);
    for (size_t i = 0; i < count; i++)
        free(truths[i].bytes);
}

TEST(small_variables_come_back_in_any_layout)
{
    for (uint64_t seed = 0; seed < 200; seed++)
        round_trip(seed, VARIABLES, false);
}

TEST(variables_of_several_chunks_come_back_in_any_layout)
{
    for (uint64_t seed = 1000; seed < 1030; seed++)
        round_trip(seed, 2, true);
}
