/* Saving what lives on replicas: records of packed values, generators and cursors. */
#include "base/error.h"
#include "support/state.h"
#include "support/thread_group.h"

#include <string.h>

#define INTEGERS(...)                                                                              \
    CKPT_ARRAY(CKPT_INT64, ((int64_t[]){__VA_ARGS__}), sizeof((int64_t[]){__VA_ARGS__}) / 8)

enum {
    MOST_REPLICAS = 12,
    SAMPLES = 50
};

static const size_t counts[] = {1, 2, 3, MOST_REPLICAS};

static void pack_field(ckpt_devices *devices, const char *name, ckpt_tensor first,
                       ckpt_tensor second, bool zeroed)
{
    ckpt_variable *packed;
    ckpt_tensor values[] = {first, second};
    for (size_t i = 0; zeroed && i < 2; i++)
        memset(values[i].data, 0, ckpt_tensor_count(&values[i]) * sizeof(int64_t));
    CHECK_OK(ckpt_variable_pack(devices, name, values, 2, &packed));
    ckpt_variable_free(packed);
}

static ckpt_scope *pack_records(ckpt_checkpoint *state, bool zeroed)
{
    ckpt_devices *devices;
    ckpt_scope *scope;
    CHECK_OK(ckpt_devices_cpu(2, &devices));
    CHECK_OK(ckpt_scope_new(NULL, &scope));
    CHECK_OK(ckpt_scope_enter(scope, "sparse"));
    pack_field(devices, "indices", INTEGERS(0, 3), INTEGERS(2), zeroed);
    pack_field(devices, "values", INTEGERS(10, 13), INTEGERS(22), zeroed);
    pack_field(devices, "shape", INTEGERS(4), INTEGERS(5), zeroed);
    CHECK_OK(ckpt_scope_leave());
    CHECK_OK(ckpt_scope_enter(scope, "ragged"));
    pack_field(devices, "values", INTEGERS(1, 2, 3), INTEGERS(4), zeroed);
    pack_field(devices, "row_splits", INTEGERS(0, 1, 3), INTEGERS(0, 1), zeroed);
    CHECK_OK(ckpt_scope_leave());
    CHECK_OK(ckpt_checkpoint_track_scope(state, scope));
    ckpt_devices_free(devices);
    return scope;
}

static void check_unpacked(ckpt_scope *scope, const char *path, size_t index, const char *expected)
{
    ckpt_variable *one;
    ckpt_tensor tensor = CKPT_TENSOR();
    char text[64];
    CHECK_OK(ckpt_variable_unpack(ckpt_scope_find(scope, path), index, &one));
    CHECK_OK(ckpt_variable_tensor(one, 0, &tensor));
    CHECK_OK(ckpt_tensor_format(&tensor, text, sizeof text));
    CHECK_TEXT(text, expected);
    ckpt_variable_free(one);
}

TEST(each_field_of_a_record_unpacks_saves_and_restores_under_its_path)
{
    ckpt_checkpoint *saved = new_state(), *restored = new_state();
    ckpt_scope *before = pack_records(saved, false), *after = pack_records(restored, true);
    int64_t stored;
    CHECK_OK(ckpt_checkpoint_save(saved, "c", NULL));
    read_stored("c", "sparse/values@parallel_component_1", &stored, sizeof stored);
    CHECK_INT(stored, 22);
    CHECK_OK(ckpt_checkpoint_restore(restored, "c",
                                     &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT), NULL));
    check_unpacked(after, "sparse/indices", 0, "[0, 3]");
    check_unpacked(after, "sparse/values", 1, "[22]");
    check_unpacked(after, "sparse/shape", 1, "[5]");
    check_unpacked(after, "ragged/values", 0, "[1, 2, 3]");
    check_unpacked(after, "ragged/row_splits", 1, "[0, 1]");
    ckpt_scope_free(before);
    ckpt_scope_free(after);
    ckpt_checkpoint_free(saved);
    ckpt_checkpoint_free(restored);
}

TEST(a_packed_handle_restores_into_its_variables)
{
    ckpt_checkpoint *state = new_state(), *parts = new_state();
    ckpt_variable *a = add_scalars(parts, "a", CKPT_PLAIN, CKPT_AGGREGATE_NONE, FLOATS(-1));
    ckpt_variable *b = add_scalars(parts, "b", CKPT_PLAIN, CKPT_AGGREGATE_NONE, FLOATS(3));
    ckpt_devices *devices;
    ckpt_variable *handle;
    CHECK_OK(ckpt_devices_cpu(2, &devices));
    CHECK_OK(ckpt_variable_pack_handles(devices, NULL, (ckpt_variable *[]){a, b}, 2, &handle));
    CHECK_OK(ckpt_checkpoint_track(state, "v", handle));
    CHECK_OK(ckpt_checkpoint_save(state, "c", NULL));
    CHECK_INT(stored_variable("c", "v").kind, CKPT_PER_REPLICA);
    *(float *)ckpt_variable_data(a, 0) = *(float *)ckpt_variable_data(b, 0) = 0;
    CHECK_OK(ckpt_checkpoint_restore(state, "c", NULL, NULL));
    CHECK(holds(a, FLOATS(-1)) && holds(b, FLOATS(3)));
    ckpt_variable_free(handle);
    ckpt_devices_free(devices);
    ckpt_checkpoint_free(state);
    ckpt_checkpoint_free(parts);
}

struct job {
    ckpt_checkpoint *state;
    ckpt_devices *devices;
    ckpt_generator *generator;
    ckpt_cursor *cursor;
    uint64_t drawn[MOST_REPLICAS]; /* each replica's latest random number */
    int64_t order[2][SAMPLES];     /* one more than each sample, added where it came */
};

static void start(struct job *job, size_t replicas, ckpt_cursor_spec cursor)
{
    *job = (struct job){.state = new_state()};
    CHECK_OK(ckpt_devices_cpu(replicas, &job->devices));
    cursor.devices = job->devices;
    CHECK_OK(ckpt_generator_new(&CKPT_GENERATOR_SPEC(.seed = 1, .devices = job->devices),
                                &job->generator));
    CHECK_OK(ckpt_cursor_new(&cursor, &job->cursor));
    CHECK_OK(ckpt_checkpoint_track(job->state, "generator", ckpt_generator_state(job->generator)));
    CHECK_OK(ckpt_checkpoint_track(job->state, "cursor", ckpt_cursor_state(job->cursor)));
}

static void stop(struct job *job)
{
    ckpt_generator_free(job->generator);
    ckpt_cursor_free(job->cursor);
    ckpt_devices_free(job->devices);
    ckpt_checkpoint_free(job->state);
}

/* Replicas draw different amounts, so their counters drift apart. */
static int step(void *context, size_t replica)
{
    struct job *job = context;
    uint64_t numbers[MOST_REPLICAS];
    int64_t samples[SAMPLES];
    ckpt_batch batch = CKPT_BATCH();
    CKPT_TRY(ckpt_generator_bits(job->generator, &CKPT_ARRAY(CKPT_UINT64, numbers, replica + 1)));
    job->drawn[replica] = numbers[0];
    CKPT_TRY(ckpt_cursor_next(job->cursor, samples, SAMPLES, &batch));
    for (size_t i = 0; i < batch.count && batch.epoch < 2; i++)
        job->order[batch.epoch][batch.position + i] += samples[i] + 1;
    return CKPT_OK;
}

static void take_steps(struct job *job, int steps)
{
    for (int i = 0; i < steps; i++)
        CHECK_OK(ckpt_replicas_run(job->devices, step, job, NULL));
}

#define SHUFFLED(...)                                                                              \
    CKPT_CURSOR_SPEC(.sample_count = SAMPLES, .flags = CKPT_CURSOR_SHUFFLE, __VA_ARGS__)

static void check_streams(size_t saved_on, size_t restored_on, ckpt_remap remap)
{
    struct job old, new;
    uint64_t earlier[MOST_REPLICAS];
    start(&old, saved_on, SHUFFLED());
    start(&new, restored_on, SHUFFLED());
    take_steps(&old, 1);
    memcpy(earlier, old.drawn, sizeof earlier);
    CHECK_OK(
        ckpt_checkpoint_save(old.state, "c", &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
    CHECK_OK(ckpt_checkpoint_restore(new.state, "c", &CKPT_RESTORE_OPTIONS(.remap = remap), NULL));
    take_steps(&old, 1);
    take_steps(&new, 1);
    for (size_t r = 0; r < restored_on; r++)
        for (size_t other = 0; other < saved_on; other++)
            CHECK((new.drawn[r] == old.drawn[other]) == (r == other) &&
                  new.drawn[r] != earlier[other]);
    stop(&old);
    stop(&new);
}

TEST(old_replicas_streams_go_on_and_new_replicas_get_new_ones)
{
    for (size_t i = 0; i < CKPT_COUNT(counts); i++)
        for (size_t j = 0; j < CKPT_COUNT(counts); j++)
            check_streams(counts[i], counts[j], CKPT_REMAP_DEFAULT);
    check_streams(2, 5, CKPT_REMAP_CYCLE);
}

TEST(a_cursor_resumes_on_any_replica_count_with_no_sample_skipped_or_repeated)
{
    struct job whole, old, new;
    start(&whole, 1, SHUFFLED(.batch_size = SAMPLES, .seed = 5));
    take_steps(&whole, 2);
    for (size_t i = 0; i < CKPT_COUNT(counts); i++) {
        start(&old, counts[i], SHUFFLED(.batch_size = 7, .seed = 5));
        take_steps(&old, 3);
        CHECK_OK(
            ckpt_checkpoint_save(old.state, "c", &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
        for (size_t j = 0; j < CKPT_COUNT(counts); j++) {
            start(&new, counts[j], SHUFFLED(.batch_size = 7 + j, .seed = 99));
            memcpy(new.order, old.order, sizeof old.order);
            CHECK_OK(ckpt_checkpoint_restore(new.state, "c", NULL, NULL));
            take_steps(&new, 13);
            CHECK(memcmp(new.order, whole.order, sizeof whole.order) == 0);
            stop(&new);
        }
        stop(&old);
    }
    stop(&whole);
}

TEST(the_data_set_may_change_only_between_epochs)
{
    struct job old, new;
    start(&old, 2, CKPT_CURSOR_SPEC(.sample_count = 4));
    start(&new, 2, CKPT_CURSOR_SPEC(.sample_count = 6));
    take_steps(&old, 1);
    CHECK_OK(ckpt_checkpoint_save(old.state, "midway", NULL));
    take_steps(&old, 1);
    CHECK_OK(ckpt_checkpoint_save(old.state, "between", NULL));
    CHECK_OK(ckpt_checkpoint_restore(new.state, "midway", NULL, NULL));
    CHECK_FAILS(ckpt_replicas_run(new.devices, step, &new, NULL), CKPT_ERR_CONFLICT,
                "of an epoch of 4, but was made for 6");
    CHECK_OK(ckpt_checkpoint_restore(new.state, "between", NULL, NULL));
    take_steps(&new, 3);
    CHECK_INT(new.order[1][5], 6);
    stop(&old);
    stop(&new);
}

static int create_and_read(void *state, size_t replica)
{
    (void)replica;
    ckpt_variable *v;
    CKPT_TRY(
        ckpt_checkpoint_create(state, "v",
                               &CKPT_VARIABLE_SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_FLOAT32,
                                                   .initializer = &CKPT_CONSTANT(1)),
                               &v));
    EXPECT(*(float *)ckpt_variable_data(v, CKPT_CURRENT) == 7);
    return CKPT_OK;
}

TEST(a_variable_made_in_a_run_is_read_from_a_pending_restore_once)
{
    ckpt_checkpoint *saved = new_state();
    add_scalars(saved, "v", CKPT_PLAIN, CKPT_AGGREGATE_NONE, FLOATS(7));
    CHECK_OK(ckpt_checkpoint_save(saved, "c", NULL));
    ckpt_checkpoint_free(saved);
    uint64_t read_by_one = 0;
    for (size_t i = 0; i < 10 * CKPT_COUNT(counts); i++) {
        ckpt_checkpoint *state = new_state();
        ckpt_devices *devices;
        ckpt_restore *restore;
        CHECK_OK(ckpt_devices_cpu(counts[i % CKPT_COUNT(counts)], &devices));
        CHECK_OK(ckpt_checkpoint_restore(state, "c", NULL, &restore));
        CHECK_OK(ckpt_replicas_run(devices, create_and_read, state, NULL));
        CHECK_OK(ckpt_restore_assert_consumed(restore));
        read_by_one = i == 0 ? ckpt_restore_bytes_read(restore) : read_by_one;
        CHECK_INT(ckpt_restore_bytes_read(restore), read_by_one);
        ckpt_restore_free(restore);
        ckpt_devices_free(devices);
        ckpt_checkpoint_free(state);
    }
}
