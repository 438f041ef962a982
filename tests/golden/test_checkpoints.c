#include "golden/recipe.h"
#include "support/harness.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ckpt_reader *open_golden(const char *folder)
{
    char path[PATH_MAX];
    ckpt_reader *reader;
    snprintf(path, sizeof path, GOLDEN "/%s", folder);
    CHECK_OK(ckpt_reader_open(path, 0, &reader));
    return reader;
}

static void check_bytes(const golden_variable *recipe, size_t replica, golden_box box,
                        const void *found)
{
    size_t size = golden_size(recipe, box);
    void *expected = malloc(size + 1);
    CHECK(expected);
    golden_fill(recipe, replica, box, expected);
    bool equal = size == 0 || memcmp(found, expected, size) == 0;
    free(expected);
    if (!equal)
        test_stop(__FILE__, __LINE__, "%s is wrong, in part %zd", recipe->name, replica);
}

static void check_read(ckpt_reader *reader, const golden_variable *recipe, size_t variable,
                       size_t component, golden_box box)
{
    static unsigned char found[4 << 20];
    CHECK_OK(ckpt_reader_read(reader, variable, component, NULL, found, golden_size(recipe, box)));
    check_bytes(recipe, component, box, found);
}

static void check_variable(ckpt_reader *reader, const golden_variable *recipe)
{
    ckpt_stored_variable stored = CKPT_STORED_VARIABLE();
    size_t variable;
    CHECK_OK(ckpt_reader_find(reader, recipe->name, &variable, NULL));
    CHECK_OK(ckpt_reader_variable(reader, variable, &stored));
    CHECK_TEXT(stored.name, recipe->name);
    CHECK_INT(stored.alias_count, recipe->alias != NULL);
    if (recipe->alias)
        CHECK_TEXT(stored.aliases[0], recipe->alias);
    CHECK(stored.kind == recipe->kind && stored.aggregation == recipe->aggregation);
    CHECK(stored.dtype == recipe->dtype && stored.rank == recipe->rank);
    CHECK_INT(stored.diverged, recipe->diverged);
    CHECK_INT(stored.tiled, recipe->tiled || recipe->kind == CKPT_SHARDED);
    CHECK_INT(stored.replica_count, recipe->kind == CKPT_PLAIN ? 1 : GOLDEN_REPLICAS);
    if (!stored.tiled)
        CHECK_INT(stored.component_count, golden_is_per_replica(recipe) ? GOLDEN_REPLICAS : 1);
    for (size_t axis = 0; axis < recipe->rank; axis++)
        CHECK_INT(stored.shape[axis], recipe->shape[axis]);
    check_read(reader, recipe, variable, CKPT_VALUE, golden_box_of(recipe, CKPT_VALUE));

    for (size_t i = 0; i < stored.component_count; i++) {
        ckpt_stored_component part = CKPT_STORED_COMPONENT();
        CHECK_OK(ckpt_reader_component(reader, variable, i, &part));
        golden_box tile = {{part.offset[0], part.offset[1]}, {part.shape[0], part.shape[1]}};
        check_read(reader, recipe, variable, i, stored.tiled ? tile : golden_box_of(recipe, i));
    }
}

TEST(a_reader_gives_every_value_and_component)
{
    for (const golden_checkpoint *golden = golden_checkpoints; golden->folder; golden++) {
        ckpt_reader *reader = open_golden(golden->folder);
        for (const golden_variable *recipe = golden->variables; recipe->name; recipe++)
            check_variable(reader, recipe);
        CHECK_TEXT(ckpt_reader_note(reader, CKPT_METADATA, "folder"), golden->folder);
        CHECK_TEXT(ckpt_reader_note(reader, CKPT_METADATA, "\xc3\xa9"), " a\t\"b\" ");
        CHECK_TEXT(ckpt_reader_note(reader, CKPT_ANNOTATIONS, "golden.note"), "");
        CHECK_OK(ckpt_reader_verify(reader, NULL));
        ckpt_reader_free(reader);
    }
}

static void check_restore(const golden_checkpoint *golden, ckpt_devices *devices, uint32_t flags)
{
    ckpt_reader *reader = open_golden(golden->folder);
    ckpt_checkpoint *state;
    ckpt_restore *report;
    CHECK_OK(ckpt_checkpoint_new(&state));
    for (const golden_variable *recipe = golden->variables; recipe->name; recipe++)
        CHECK_OK(golden_create(recipe, state, devices));
    CHECK_OK(ckpt_checkpoint_restore_from(state, reader, &CKPT_RESTORE_OPTIONS(.flags = flags),
                                          &report));
    CHECK_OK(ckpt_restore_assert_consumed(report));
    for (const golden_variable *recipe = golden->variables; recipe->name; recipe++) {
        const ckpt_variable *variable = ckpt_checkpoint_find(state, recipe->name);
        for (size_t i = 0; i < (recipe->kind == CKPT_PLAIN ? 1 : GOLDEN_REPLICAS); i++)
            check_bytes(recipe, i, golden_box_of(recipe, i), ckpt_variable_data(variable, i));
    }
    ckpt_restore_free(report);
    ckpt_checkpoint_free(state);
    ckpt_reader_free(reader);
}

TEST(a_restore_gives_each_replica_its_own_back)
{
    ckpt_devices *devices;
    CHECK_OK(ckpt_devices_cpu(GOLDEN_REPLICAS, &devices));
    for (const golden_checkpoint *golden = golden_checkpoints; golden->folder; golden++) {
        check_restore(golden, devices, 0);
        check_restore(golden, devices, CKPT_RESTORE_BUFFERED_IO);
    }
    ckpt_devices_free(devices);
}

TEST(components_keep_their_names_devices_and_files)
{
    ckpt_reader *reader = open_golden("kinds");
    ckpt_stored_component first = CKPT_STORED_COMPONENT(), last = CKPT_STORED_COMPONENT();
    size_t variable, component;
    CHECK_OK(ckpt_reader_find(reader, "shards/rows@shard_2", &variable, &component));
    CHECK_OK(ckpt_reader_component(reader, variable, component, &first));
    CHECK(first.offset[0] == 6 && first.shape[0] == 2);
    CHECK_TEXT(first.device, "/job:localhost/replica:0/task:1/device:CPU:1");
    CHECK_OK(ckpt_reader_find(reader, "b@c@parallel_component_3", &variable, &component));
    CHECK_OK(ckpt_reader_component(reader, variable, component, &last));
    CHECK_TEXT(last.device, "/job:localhost/replica:0/task:2/device:CPU:0");
    CHECK(strstr(first.file, "-00001.h5") && strstr(last.file, "-00002.h5"));
    ckpt_reader_free(reader);
}

TEST(uncompressed_values_lie_where_they_can_be_mapped)
{
    const golden_checkpoint *golden = &golden_checkpoints[1];
    ckpt_reader *reader = open_golden(golden->folder);
    for (const golden_variable *recipe = golden->variables; recipe->name; recipe++) {
        size_t variable;
        const char *path;
        uint64_t offset;
        CHECK_OK(ckpt_reader_find(reader, recipe->name, &variable, NULL));
        CHECK_OK(ckpt_reader_locate(reader, variable, 0, &path, &offset));
        char *file = test_read_file(path, NULL);
        check_bytes(recipe, 0, golden_box_of(recipe, 0), file + offset);
        free(file);
    }
    ckpt_reader_free(reader);
}

/* So that a new one fails here until a golden file has it. */
TEST(every_dtype_kind_and_aggregation_is_in_a_golden_file)
{
    uint64_t dtypes = 0, kinds = 0, aggregations = 0;
    for (const golden_checkpoint *golden = golden_checkpoints; golden->folder; golden++) {
        for (const golden_variable *recipe = golden->variables; recipe->name; recipe++) {
            dtypes |= UINT64_C(1) << recipe->dtype;
            kinds |= UINT64_C(1) << recipe->kind;
            aggregations |= UINT64_C(1) << recipe->aggregation;
        }
    }
    for (unsigned i = 0; i < 64; i++) {
        CHECK_INT(dtypes >> i & 1, ckpt_dtype_size((ckpt_dtype)i) > 0);
        CHECK_INT(kinds >> i & 1, ckpt_kind_name((ckpt_kind)i) != NULL);
        CHECK_INT(aggregations >> i & 1, ckpt_aggregation_name((ckpt_aggregation)i) != NULL);
    }
}

TEST(a_later_writers_checkpoint_is_read_or_refused_by_name)
{
    ckpt_reader *reader = open_golden("later/members");
    int32_t found[2];
    CHECK_OK(ckpt_reader_read(reader, 0, CKPT_VALUE, NULL, found, sizeof found));
    CHECK(found[0] == 5 && found[1] == -6);
    ckpt_reader_free(reader);
    CHECK_FAILS(ckpt_reader_open(GOLDEN "/later/version", 0, &reader), CKPT_ERR_UNSUPPORTED,
                "version 1000");
    CHECK_FAILS(ckpt_reader_open(GOLDEN "/later/feature", 0, &reader), CKPT_ERR_UNSUPPORTED,
                "never-defined");
}
