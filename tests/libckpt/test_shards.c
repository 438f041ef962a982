#include "support/state.h"

#include <stdlib.h>
#include <string.h>

struct shard {
    size_t replica;
    int64_t offset[2], shape[2];
};

#define SHARDS(...)                                                                                \
    (struct shard[]){__VA_ARGS__}, sizeof((struct shard[]){__VA_ARGS__}) / sizeof(struct shard)

/* An int32 matrix whose shards are windows into one C-order array. */
static ckpt_checkpoint *over(int32_t *matrix, int64_t rows, int64_t columns,
                             const struct shard *shards, size_t count)
{
    ckpt_component components[8];
    const int64_t *strides = SHAPE(columns * 4, 4);
    for (size_t i = 0; i < count; i++)
        components[i] =
            CKPT_COMPONENT(.replica = shards[i].replica, .rank = 2, .shape = shards[i].shape,
                           .offset = shards[i].offset,
                           .data = matrix + shards[i].offset[0] * columns + shards[i].offset[1],
                           .strides = strides);
    ckpt_checkpoint *state = new_state();
    add_variable(state, "w", 4,
                 (ckpt_variable_spec){.kind = CKPT_SHARDED,
                                      .dtype = CKPT_INT32,
                                      .rank = 2,
                                      .shape = SHAPE(rows, columns),
                                      .components = components,
                                      .component_count = count});
    return state;
}

static int save_and_free(ckpt_checkpoint *state)
{
    int status =
        ckpt_checkpoint_save(state, "saved", &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE));
    ckpt_checkpoint_free(state);
    return status;
}

static void check_both_ways(int64_t rows, int64_t columns, const struct shard *a, size_t a_count,
                            const struct shard *b, size_t b_count)
{
    int32_t matrix[64] = {0};
    for (int32_t i = 0; i < rows * columns; i++)
        matrix[i] = 100 + i;
    for (int way = 0; way < 2; way++) {
        int32_t restored[64] = {0};
        CHECK_OK(save_and_free(over(matrix, rows, columns, way ? b : a, way ? b_count : a_count)));
        ckpt_checkpoint *state =
            over(restored, rows, columns, way ? a : b, way ? a_count : b_count);
        CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
        CHECK(memcmp(restored, matrix, sizeof matrix) == 0);
        ckpt_checkpoint_free(state);
    }
}

TEST(one_device_may_hold_separate_row_ranges)
{
    check_both_ways(
        8, 2,
        SHARDS({0, {0, 0}, {2, 2}}, {1, {2, 0}, {2, 2}}, {0, {4, 0}, {2, 2}}, {1, {6, 0}, {2, 2}}),
        SHARDS({0, {0, 0}, {8, 2}}));
}

TEST(shards_may_be_empty_uneven_or_a_grid)
{
    check_both_ways(
        6, 1,
        SHARDS({0, {0, 0}, {2, 1}}, {1, {2, 0}, {2, 1}}, {2, {4, 0}, {2, 1}}, {3, {6, 0}, {0, 1}}),
        SHARDS({0, {0, 0}, {5, 1}}, {1, {5, 0}, {1, 1}}));
    check_both_ways(
        7, 5, SHARDS({0, {0, 0}, {3, 5}}, {1, {3, 0}, {2, 5}}, {2, {5, 0}, {2, 5}}),
        SHARDS({3, {0, 0}, {4, 3}}, {2, {0, 3}, {4, 2}}, {1, {4, 0}, {3, 3}}, {0, {4, 3}, {3, 2}}));
}

TEST(a_gap_or_an_overlap_is_refused_with_its_place)
{
    int32_t matrix[16] = {0};
    CHECK_FAILS(save_and_free(over(matrix, 4, 4, SHARDS({0, {0, 0}, {2, 4}}, {1, {2, 0}, {2, 3}}))),
                CKPT_ERR_SHAPE, "w: the shards leave a gap: none holds element [2, 3]");
    CHECK_FAILS(save_and_free(over(matrix, 4, 4, SHARDS({0, {0, 0}, {3, 4}}, {1, {2, 0}, {2, 4}}))),
                CKPT_ERR_SHAPE, "w: the shards overlap: 2 of them hold element [2, 0]");
    /* The sizes add up here, on every row too. */
    CHECK_FAILS(save_and_free(over(matrix, 4, 4, SHARDS({0, {0, 0}, {4, 2}}, {1, {0, 1}, {4, 2}}))),
                CKPT_ERR_SHAPE, "overlap: 2 of them hold element [0, 1]");
    CHECK_INT(test_count_files("*"), 0);
}

TEST(copies_of_a_shard_are_stored_once_and_must_agree)
{
    int32_t values[2][2] = {{1, 2}, {1, 2}};
    ckpt_component copies[] = {CKPT_COMPONENT(.data = values[0]),
                               CKPT_COMPONENT(.replica = 1, .data = values[1])};
    ckpt_checkpoint *state = new_state();
    add_variable(state, "w", 2,
                 (ckpt_variable_spec){.kind = CKPT_SHARDED,
                                      .dtype = CKPT_INT32,
                                      .rank = 1,
                                      .shape = SHAPE(2),
                                      .components = copies,
                                      .component_count = 2});
    CHECK_OK(ckpt_checkpoint_save(state, "equal", NULL));
    CHECK_INT(stored_variable("equal", "w").component_count, 1);
    values[1][1] = 3;
    CHECK_FAILS(save_and_free(state), CKPT_ERR_CONFLICT,
                "w: the copies of the shard at [0] differ");
}

TEST(a_restore_reads_only_the_chunks_that_it_needs_and_each_once)
{
    enum {
        ROWS = 16, /* enough that each row of a shard is one chunk */
        ROW = 1 << 20
    };
    ckpt_variable_spec spec = {
        .kind = CKPT_SHARDED, .dtype = CKPT_UINT8, .rank = 2, .shape = SHAPE(ROWS, ROW)};
    ckpt_checkpoint *state = new_state();
    add_variable(state, "w", 2, spec);
    CHECK_OK(ckpt_checkpoint_save(state, "saved",
                                  &CKPT_SAVE_OPTIONS(.compression = CKPT_COMPRESS_NONE)));
    ckpt_checkpoint_free(state);
    ckpt_component one_row =
        CKPT_COMPONENT(.rank = 2, .shape = SHAPE(1, 10), .offset = SHAPE(5, 7));
    for (int by_columns = 0; by_columns < 2; by_columns++) {
        ckpt_restore *restore;
        spec.shard_axis = by_columns;
        spec.components = by_columns ? NULL : &one_row;
        spec.component_count = !by_columns;
        add_variable(state = new_state(), "w", 5, spec);
        CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, &restore));
        CHECK_INT(ckpt_restore_bytes_read(restore) / ROW, by_columns ? ROWS : 1);
        ckpt_restore_free(restore);
        ckpt_checkpoint_free(state);
    }
}

/* Stands in for an accelerator: a 3 x 2^18 float32 matrix that only the callbacks can reach. */
enum {
    WIDTH = 1 << 18
};

static int read_box(void *device, const int64_t *offset, const int64_t *shape, void *host)
{
    for (int64_t row = 0; row < shape[0]; row++)
        memcpy((float *)host + row * shape[1],
               (float *)device + (offset[0] + row) * WIDTH + offset[1],
               (size_t)shape[1] * sizeof(float));
    return CKPT_OK;
}

static int write_box(void *device, const int64_t *offset, const int64_t *shape, const void *host)
{
    if (shape[0] * shape[1] > WIDTH)
        return ckpt_set_error(CKPT_ERR_MEMORY, "the box is not bounded");
    for (int64_t row = 0; row < shape[0]; row++)
        memcpy((float *)device + (offset[0] + row) * WIDTH + offset[1],
               (const float *)host + row * shape[1], (size_t)shape[1] * sizeof(float));
    return CKPT_OK;
}

TEST(memory_behind_callbacks_passes_through_bounded_boxes)
{
    static float device[3 * WIDTH];
    for (int i = 0; i < 3 * WIDTH; i++)
        device[i] = (float)i;
    ckpt_component remote = CKPT_COMPONENT(.read = read_box, .write = write_box, .context = device);
    ckpt_checkpoint *state = new_state();
    add_variable(state, "w", 1,
                 (ckpt_variable_spec){.dtype = CKPT_FLOAT32,
                                      .rank = 2,
                                      .shape = SHAPE(3, WIDTH),
                                      .components = &remote,
                                      .component_count = 1});
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    memset(device, 0, sizeof device);
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
    size_t wrong = 0;
    for (int i = 0; i < 3 * WIDTH; i++)
        wrong += device[i] != (float)i;
    CHECK_INT(wrong, 0);
    ckpt_checkpoint_free(state);
}
