/* Dtypes, shapes and casts. */
#include "support/state.h"

#include <stdlib.h>
#include <string.h>

static ckpt_variable *borrow(ckpt_checkpoint *state, const char *name, ckpt_dtype dtype,
                             uint32_t rank, const int64_t *shape, void *data,
                             const int64_t *strides)
{
    ckpt_component component = CKPT_COMPONENT(.data = data, .strides = strides);
    return add_variable(state, name, 1,
                        (ckpt_variable_spec){.dtype = dtype,
                                             .rank = rank,
                                             .shape = shape,
                                             .components = &component,
                                             .component_count = 1});
}

TEST(every_sixteen_bit_pattern_survives_every_compression)
{
    static const int32_t compressions[] = {CKPT_COMPRESS_FAST, CKPT_COMPRESS_NONE, 1, 19};
    static uint16_t patterns[1 << 16], restored[1 << 16];
    for (size_t i = 0; i < 1 << 16; i++)
        patterns[i] = (uint16_t)i;
    ckpt_checkpoint *state = new_state();
    borrow(state, "bfloat16", CKPT_BFLOAT16, 1, SHAPE(1 << 16), patterns, NULL);
    borrow(state, "float16", CKPT_FLOAT16, 1, SHAPE(1 << 16), patterns, NULL);
    for (size_t i = 0; i < 8; i++) {
        CHECK_OK(ckpt_checkpoint_save(
            state, "saved",
            &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .compression = compressions[i / 2])));
        memset(restored, 0, sizeof restored);
        read_stored("saved", i % 2 ? "float16" : "bfloat16", restored, sizeof restored);
        CHECK(memcmp(restored, patterns, sizeof patterns) == 0);
    }
    ckpt_checkpoint_free(state);
}

TEST(views_of_one_allocation_each_keep_their_own_values)
{
    int16_t memory[] = {0, 1, 2, 3, 4, 5}, out[6];
    ckpt_checkpoint *state = new_state();
    borrow(state, "front", CKPT_INT16, 1, SHAPE(3), memory, NULL);
    borrow(state, "stepped", CKPT_INT16, 1, SHAPE(3), memory, SHAPE(4));
    borrow(state, "column major", CKPT_INT16, 2, SHAPE(2, 3), memory, SHAPE(2, 4));
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    ckpt_checkpoint_free(state);
    read_stored("saved", "front", out, 6);
    CHECK(memcmp(out, (int16_t[]){0, 1, 2}, 6) == 0);
    read_stored("saved", "stepped", out, 6);
    CHECK(memcmp(out, (int16_t[]){0, 2, 4}, 6) == 0);
    read_stored("saved", "column major", out, 12);
    CHECK(memcmp(out, (int16_t[]){0, 2, 4, 1, 3, 5}, 12) == 0);
}

static void save_first_and_second(void)
{
    float first = 1, second[] = {1.5F, 300};
    ckpt_checkpoint *state = new_state();
    borrow(state, "first", CKPT_FLOAT32, 0, NULL, &first, NULL);
    borrow(state, "second", CKPT_FLOAT32, 1, SHAPE(2), second, NULL);
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    ckpt_checkpoint_free(state);
}

static void expect_refusal(ckpt_dtype dtype, uint32_t rank, const int64_t *shape, int status,
                           const char *words)
{
    float first = 0, second[2] = {0};
    ckpt_restore *restore;
    ckpt_checkpoint *state = new_state();
    borrow(state, "first", CKPT_FLOAT32, 0, NULL, &first, NULL);
    borrow(state, "second", dtype, rank, shape, second, NULL);
    CHECK_FAILS(ckpt_checkpoint_restore(state, "saved", NULL, &restore), status, words);
    CHECK(first == 0 && second[0] == 0 && !restore);
    ckpt_checkpoint_free(state);
}

TEST(a_wrong_dtype_or_shape_changes_nothing)
{
    save_first_and_second();
    expect_refusal(CKPT_BFLOAT16, 1, SHAPE(2), CKPT_ERR_DTYPE,
                   "second: stored as float32, but the variable is bfloat16");
    expect_refusal(CKPT_FLOAT32, 0, NULL, CKPT_ERR_SHAPE,
                   "second: stored with shape [2], but the variable has []");
    expect_refusal(CKPT_FLOAT32, 2, SHAPE(1, 2), CKPT_ERR_SHAPE, "[1, 2]");
}

TEST(a_cast_happens_on_request_and_refuses_values_that_do_not_fit)
{
    save_first_and_second();
    const ckpt_restore_options *cast = &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_CAST);
    uint16_t halves[4] = {0};
    int8_t bytes[2];
    ckpt_checkpoint *state = new_state();
    borrow(state, "second", CKPT_BFLOAT16, 1, SHAPE(2), halves, SHAPE(4));
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", cast, NULL));
    CHECK(memcmp(halves, (uint16_t[]){0x3fc0, 0, 0x4396, 0}, sizeof halves) == 0);
    ckpt_checkpoint_free(state);
    borrow(state = new_state(), "second", CKPT_INT8, 1, SHAPE(2), bytes, NULL);
    CHECK_FAILS(ckpt_checkpoint_restore(state, "saved", cast, NULL), CKPT_ERR_DTYPE, "second: ");
    ckpt_checkpoint_free(state);
}

TEST(components_may_differ_in_shape_and_resizable_ones_take_what_is_stored)
{
    ckpt_component ragged[] = {
        CKPT_COMPONENT(.rank = 1, .shape = SHAPE(3), .data = (char[]){"abc"}),
        CKPT_COMPONENT(.replica = 1, .rank = 2, .shape = SHAPE(1, 2), .data = (char[]){"de"})};
    ckpt_variable_spec spec = {.kind = CKPT_PER_REPLICA,
                               .dtype = CKPT_UINT8,
                               .rank = 1,
                               .shape = SHAPE(3),
                               .components = ragged,
                               .component_count = 2};
    ckpt_checkpoint *state = new_state();
    add_variable(state, "text", 2, spec);
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    ckpt_checkpoint_free(state);
    spec = (ckpt_variable_spec){
        .kind = CKPT_PER_REPLICA, .dtype = CKPT_UINT8, .flags = CKPT_VARIABLE_RESIZABLE};
    ckpt_variable *text = add_variable(state = new_state(), "text", 2, spec);
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
    ckpt_component second = CKPT_COMPONENT();
    CHECK_OK(ckpt_variable_component(text, 1, &second));
    CHECK(second.rank == 2 && second.shape[1] == 2 && memcmp(second.data, "de", 2) == 0);
    CHECK(memcmp(ckpt_variable_data(text, 0), "abc", 3) == 0);
    ckpt_checkpoint_free(state);
}

TEST(a_reader_gives_any_box_and_the_place_of_uncompressed_bytes)
{
    static uint16_t matrix[300][200];
    for (int i = 0; i < 300 * 200; i++)
        matrix[i / 200][i % 200] = (uint16_t)i;
    ckpt_checkpoint *state = new_state();
    borrow(state, "m", CKPT_UINT16, 2, SHAPE(300, 200), matrix, NULL);
    CHECK_OK(ckpt_checkpoint_save(state, "packed", NULL));
    CHECK_OK(ckpt_checkpoint_save(state, "plain",
                                  &CKPT_SAVE_OPTIONS(.compression = CKPT_COMPRESS_NONE)));
    ckpt_checkpoint_free(state);
    ckpt_reader *reader;
    const char *path;
    uint64_t offset;
    int32_t box[4];
    ckpt_read_options options =
        CKPT_READ_OPTIONS(.dtype = CKPT_INT32, .offset = SHAPE(2, 198), .shape = SHAPE(2, 2));
    CHECK_OK(ckpt_reader_open("packed", 0, &reader));
    CHECK_OK(ckpt_reader_read(reader, 0, CKPT_VALUE, &options, box, sizeof box));
    CHECK(memcmp(box, (int32_t[]){598, 599, 798, 799}, sizeof box) == 0);
    CHECK_FAILS(ckpt_reader_read(reader, 0, CKPT_VALUE, &options, box, 8), CKPT_ERR_ARGUMENT,
                "8 bytes");
    options.offset = SHAPE(2, 199);
    CHECK_FAILS(ckpt_reader_read(reader, 0, 0, &options, box, sizeof box), CKPT_ERR_SHAPE,
                "not inside");
    CHECK_FAILS(ckpt_reader_locate(reader, 0, 0, &path, &offset), CKPT_ERR_UNSUPPORTED,
                "compressed");
    ckpt_reader_free(reader);
    CHECK_OK(ckpt_reader_open("plain", 0, &reader));
    CHECK_OK(ckpt_reader_locate(reader, 0, CKPT_VALUE, &path, &offset));
    char *file = test_read_file(path, NULL);
    CHECK(offset % 4096 == 0 && memcmp(file + offset, matrix, sizeof matrix) == 0);
    free(file);
    ckpt_reader_free(reader);
}
