#include "support/harness.h"

#include <ckpt/ckpt.h>
#include <stdio.h>
#include <string.h>

/* One int32 for each replica, which holds `first + step * replica`. */
static ckpt_variable *add_scalar(ckpt_checkpoint *state, const char *name, ckpt_kind kind,
                                 ckpt_devices *devices, int32_t first, int32_t step)
{
    ckpt_variable *variable;
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = kind, .dtype = CKPT_INT32, .devices = devices);
    spec.aggregation = kind == CKPT_SYNC_ON_READ ? CKPT_AGGREGATE_SUM : CKPT_AGGREGATE_NONE;
    CHECK_OK(ckpt_checkpoint_create(state, name, &spec, &variable));
    for (size_t i = 0; i < ckpt_variable_component_count(variable); i++)
        *(int32_t *)ckpt_variable_data(variable, i) = first + step * (int32_t)i;
    return variable;
}

static void save_and_free(ckpt_checkpoint *state, const char *path)
{
    CHECK_OK(ckpt_checkpoint_save(state, path, &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
    ckpt_checkpoint_free(state);
}

static void save_state(const char *path, const char *run)
{
    ckpt_checkpoint *state;
    ckpt_devices *devices;
    CHECK_OK(ckpt_checkpoint_new(&state));
    CHECK_OK(ckpt_devices_new((const char *[]){"GPU:3", "GPU:1"}, 2, &devices));
    add_scalar(state, "rng", CKPT_PER_REPLICA, devices, 10, 1);
    add_scalar(state, "sum", CKPT_SYNC_ON_READ, devices, 3, 1);
    CHECK_OK(ckpt_checkpoint_track(state, "head",
                                   add_scalar(state, "embed", CKPT_MIRRORED, devices, 5, 0)));
    CHECK_OK(ckpt_checkpoint_set_note(state, CKPT_METADATA, "run", run));
    CHECK_OK(ckpt_checkpoint_set_note(state, CKPT_ANNOTATIONS, "lib.tree", "{}"));
    CHECK_OK(ckpt_checkpoint_attach(state, CKPT_ASSET, "vocab", "abc", 3));
    ckpt_devices_free(devices);
    save_and_free(state, path);
}

/* The readers are freed at once, since the conversion must keep them alive. */
static ckpt_conversion *convert_from(const char *const *paths, size_t count)
{
    ckpt_reader *readers[4];
    ckpt_conversion *conversion;
    for (size_t i = 0; i < count; i++)
        CHECK_OK(ckpt_reader_open(paths[i], 0, &readers[i]));
    CHECK_OK(ckpt_conversion_new(readers, paths, count, &conversion));
    for (size_t i = 0; i < count; i++)
        ckpt_reader_free(readers[i]);
    return conversion;
}

static ckpt_conversion *convert_state(void)
{
    save_state("in", "first");
    return convert_from((const char *[]){"in"}, 1);
}

static ckpt_reader *write_and_open(ckpt_conversion *conversion, const char *path,
                                   const ckpt_convert_options *options)
{
    ckpt_reader *reader;
    CHECK_OK(ckpt_conversion_write(conversion, path, options));
    CHECK_OK(ckpt_reader_open(path, 0, &reader));
    return reader;
}

static int32_t scalar_named(ckpt_reader *reader, const char *name)
{
    size_t variable, component;
    int32_t value;
    CHECK_OK(ckpt_reader_find(reader, name, &variable, &component));
    CHECK_OK(ckpt_reader_read(reader, variable, component, &CKPT_READ_OPTIONS(.dtype = CKPT_INT32),
                              &value, sizeof value));
    return value;
}

static ckpt_stored_variable variable_named(const ckpt_reader *reader, const char *name)
{
    size_t variable, component;
    ckpt_stored_variable about = CKPT_STORED_VARIABLE();
    CHECK_OK(ckpt_reader_find(reader, name, &variable, &component));
    CHECK_OK(ckpt_reader_variable(reader, variable, &about));
    return about;
}

static bool warns(const ckpt_conversion *conversion, const char *words)
{
    for (size_t i = 0; ckpt_conversion_warning(conversion, i); i++)
        if (strstr(ckpt_conversion_warning(conversion, i), words))
            return true;
    return false;
}

TEST(a_plain_conversion_carries_everything_over)
{
    ckpt_conversion *conversion = convert_state();
    ckpt_reader *out = write_and_open(conversion, "out", NULL);
    ckpt_stored_component component = CKPT_STORED_COMPONENT();
    char asset[4] = "";
    size_t variable, at;
    CHECK(!ckpt_conversion_warning(conversion, 0));
    CHECK_INT(scalar_named(out, "sum@parallel_component_1"), 4);
    CHECK_TEXT(variable_named(out, "head").name, "embed");
    CHECK_INT(variable_named(out, "head").replica_count, 2);
    CHECK_TEXT(ckpt_reader_note(out, CKPT_METADATA, "run"), "first");
    CHECK_TEXT(ckpt_reader_note(out, CKPT_ANNOTATIONS, "lib.tree"), "{}");
    CHECK_OK(ckpt_reader_read_attachment(out, 0, asset, 3));
    CHECK_TEXT(asset, "abc");
    CHECK_OK(ckpt_reader_find(out, "rng@parallel_component_1", &variable, &at));
    CHECK_OK(ckpt_reader_component(out, variable, at, &component));
    CHECK(strstr(component.device, "GPU:1"));
    ckpt_reader_free(out);
    ckpt_conversion_free(conversion);
}

TEST(an_alias_outlives_its_name_and_shares_its_cast)
{
    ckpt_conversion *conversion = convert_state();
    CHECK_OK(ckpt_conversion_cast(conversion, "embed", CKPT_INT64));
    CHECK_OK(ckpt_conversion_drop(conversion, "embed"));
    CHECK_OK(ckpt_conversion_rename(conversion, "head", "output"));
    ckpt_reader *out = write_and_open(conversion, "out", NULL);
    CHECK_INT(variable_named(out, "output").dtype, CKPT_INT64);
    CHECK_INT(variable_named(out, "output").alias_count, 0);
    CHECK_INT(scalar_named(out, "output"), 5);
    CHECK(!ckpt_reader_note(out, CKPT_ANNOTATIONS, "lib.tree"));
    CHECK(warns(conversion, "'lib.tree'"));
    ckpt_reader_free(out);
    ckpt_conversion_free(conversion);
}

TEST(an_export_has_aggregates_and_component_names)
{
    ckpt_conversion *conversion = convert_state();
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    ckpt_convert_options options =
        CKPT_CONVERT_OPTIONS(.device_count = 3, .remap = CKPT_REMAP_CYCLE,
                             .save = &CKPT_SAVE_OPTIONS(.stats = &stats));
    ckpt_reader *out = write_and_open(conversion, "out.safetensors", &options);
    CHECK_INT(scalar_named(out, "sum"), 7);
    CHECK_INT(scalar_named(out, "head"), 5);
    CHECK_INT(scalar_named(out, "rng@parallel_component_1"), 11);
    CHECK_INT(scalar_named(out, "rng@parallel_component_2"), 10);
    CHECK_INT(stats.variables, 5);
    CHECK(warns(conversion, "'vocab'") && warns(conversion, "rng: several replicas"));

    CHECK_OK(ckpt_conversion_rename(conversion, "sum", "rng@parallel_component_1"));
    CHECK_FAILS(ckpt_conversion_write(conversion, "clash.safetensors", NULL), CKPT_ERR_CONFLICT,
                "'rng@parallel_component_1'");
    ckpt_reader_free(out);
    ckpt_conversion_free(conversion);
}

TEST(merged_sources_lose_nothing_without_a_word)
{
    save_state("a", "first");
    save_state("b", "second");
    ckpt_conversion *conversion = convert_from((const char *[]){"a", "b"}, 2);
    ckpt_convert_options options = CKPT_CONVERT_OPTIONS(.flags = CKPT_CONVERT_PER_REPLICA);
    CHECK_FAILS(ckpt_conversion_write(conversion, "out", NULL), CKPT_ERR_CONFLICT, "both a and b");
    CHECK_FAILS(ckpt_conversion_write(conversion, "out", &options), CKPT_ERR_CONFLICT, "rng");
    CHECK_OK(ckpt_conversion_drop(conversion, "rng"));
    ckpt_reader *out = write_and_open(conversion, "out", &options);
    CHECK_INT(scalar_named(out, "sum@parallel_component_1"), 7);
    CHECK_INT(variable_named(out, "embed").alias_count, 1);
    CHECK(warns(conversion, "the metadata 'run' of b"));
    ckpt_reader_free(out);
    ckpt_conversion_free(conversion);
}

static int cancel(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
    return 1;
}

TEST(bad_calls_are_refused_and_write_nothing)
{
    ckpt_conversion *conversion = convert_state(), *none;
    CHECK_FAILS(ckpt_conversion_new((ckpt_reader *[]){NULL}, NULL, 1, &none), CKPT_ERR_ARGUMENT,
                "NULL");
    CHECK_FAILS(ckpt_conversion_drop(conversion, "nope"), CKPT_ERR_NOT_FOUND, "'nope'");
    CHECK_FAILS(ckpt_conversion_shard(conversion, "sum", 0), CKPT_ERR_SHAPE, "no axis 0");
    CHECK_FAILS(ckpt_conversion_cast(conversion, "sum", 99), CKPT_ERR_ARGUMENT, "99");
    CHECK_FAILS(ckpt_conversion_write(conversion, "out", &CKPT_CONVERT_OPTIONS(.flags = 8)),
                CKPT_ERR_ARGUMENT, "flags");
    CHECK_FAILS(ckpt_conversion_write(conversion, "out", &CKPT_CONVERT_OPTIONS(.device_count = 3)),
                CKPT_ERR_UNMATCHED, "rng");
    ckpt_convert_options options =
        CKPT_CONVERT_OPTIONS(.save = &CKPT_SAVE_OPTIONS(.progress = cancel));
    CHECK_FAILS(ckpt_conversion_write(conversion, "out", &options), CKPT_ERR_CANCELLED, "");
    CHECK_FAILS(ckpt_conversion_write(conversion, "out.safetensors", &options), CKPT_ERR_CANCELLED,
                "");
    CHECK_INT(test_count_files("out*"), 0);
    ckpt_conversion_free(conversion);
}

static void check_like_restore(ckpt_kind kind, size_t from, size_t to, ckpt_remap remap)
{
    ckpt_checkpoint *state;
    ckpt_devices *before, *after;
    CHECK_OK(ckpt_devices_cpu(from, &before));
    CHECK_OK(ckpt_devices_cpu(to, &after));
    CHECK_OK(ckpt_checkpoint_new(&state));
    add_scalar(state, "v", kind, before, 10, 1);
    save_and_free(state, "in");

    CHECK_OK(ckpt_checkpoint_new(&state));
    ckpt_variable *restored = add_scalar(state, "v", kind, after, -1, 0);
    CHECK_OK(ckpt_checkpoint_restore(state, "in", &CKPT_RESTORE_OPTIONS(.remap = remap), NULL));
    ckpt_conversion *conversion = convert_from((const char *[]){"in"}, 1);
    ckpt_reader *out = write_and_open(
        conversion, "in",
        &CKPT_CONVERT_OPTIONS(.device_count = (uint32_t)to, .remap = remap,
                              .save = &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
    for (size_t replica = 0; replica < to; replica++) {
        char name[64];
        snprintf(name, sizeof name, "v@parallel_component_%zu", replica);
        CHECK_INT(scalar_named(out, name), *(int32_t *)ckpt_variable_data(restored, replica));
    }
    ckpt_reader_free(out);
    ckpt_conversion_free(conversion);
    ckpt_checkpoint_free(state);
    ckpt_devices_free(before);
    ckpt_devices_free(after);
}

TEST(replicas_get_what_a_restore_would_give_them)
{
    for (ckpt_kind kind = CKPT_MIRRORED; kind <= CKPT_PER_REPLICA; kind++)
        for (size_t to = 1; to <= 5; to++)
            for (ckpt_remap remap = CKPT_REMAP_DEFAULT; remap <= CKPT_REMAP_CYCLE; remap++)
                if (kind != CKPT_PER_REPLICA || to <= 3 || remap != CKPT_REMAP_DEFAULT)
                    check_like_restore(kind, 3, to, remap);
}

/* Each element tells its place in a value of three axes. */
static void number_box(int32_t *out, const int64_t *offset, const int64_t *shape)
{
    for (int64_t i = offset[0]; i < offset[0] + shape[0]; i++)
        for (int64_t j = offset[1]; j < offset[1] + shape[1]; j++)
            for (int64_t k = offset[2]; k < offset[2] + shape[2]; k++)
                *out++ = (int32_t)(10000 * i + 100 * j + k);
}

static void save_numbered(const char *path, const int64_t *offset, const int64_t *shape)
{
    ckpt_checkpoint *state;
    ckpt_variable *variable;
    CHECK_OK(ckpt_checkpoint_new(&state));
    CHECK_OK(ckpt_checkpoint_create(
        state, "w", &CKPT_VARIABLE_SPEC(.dtype = CKPT_INT32, .rank = 3, .shape = shape),
        &variable));
    number_box(ckpt_variable_data(variable, 0), offset, shape);
    save_and_free(state, path);
}

static void check_numbered(ckpt_reader *reader, size_t shards, size_t axis, const int64_t *shape)
{
    ckpt_stored_component shard = CKPT_STORED_COMPONENT();
    int32_t found[1024], expected[1024];
    CHECK_INT(variable_named(reader, "w").component_count, shards);
    CHECK(memcmp(variable_named(reader, "w").shape, shape, 3 * sizeof *shape) == 0);
    for (size_t i = 0; i < shards; i++) {
        CHECK_OK(ckpt_reader_component(reader, 0, i, &shard));
        size_t size = sizeof *found * (size_t)(shard.shape[0] * shard.shape[1] * shard.shape[2]);
        CHECK_INT(shard.shape[axis], (shape[axis] + (int64_t)(shards - 1 - i)) / (int64_t)shards);
        number_box(expected, shard.offset, shard.shape);
        CHECK_OK(ckpt_reader_read(reader, 0, i, NULL, found, size));
        CHECK(memcmp(found, expected, size) == 0);
    }
}

TEST(uneven_pieces_join_and_split_on_any_axes)
{
    static const char *const paths[] = {"0", "1", "2", "3"};
    for (uint64_t seed = 0; seed < 40; seed++) {
        uint64_t random = seed;
        size_t pieces = 1 + test_random_below(&random, 4), joined = test_random_below(&random, 3);
        size_t shards = 1 + test_random_below(&random, 9), split = test_random_below(&random, 3);
        int64_t offset[3] = {0}, shape[3];
        for (size_t axis = 0; axis < 3; axis++)
            shape[axis] = 1 + (int64_t)test_random_below(&random, 6);
        for (size_t i = 0; i < pieces; i++, offset[joined] += shape[joined]) {
            shape[joined] = (int64_t)test_random_below(&random, 5);
            save_numbered(paths[i], offset, shape);
        }
        shape[joined] = offset[joined];
        ckpt_conversion *conversion = convert_from(paths, pieces);
        CHECK_OK(ckpt_conversion_concat(conversion, "w", (int)joined));
        if (split != joined)
            CHECK_OK(ckpt_conversion_shard(conversion, "w", (int)split));
        ckpt_reader *out = write_and_open(conversion, "out",
                                          &CKPT_CONVERT_OPTIONS(.device_count = (uint32_t)shards));
        check_numbered(out, shards, split, shape);
        ckpt_reader_free(out);
        ckpt_conversion_free(conversion);
        test_remove_tree("out");
    }
}
