/* Each limit works at its value, and is refused beyond it with little memory and time. The slow
 * cases are in largest/. */
#include "capped.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const caps little = {.mebibytes = 32, .seconds = 5};

static void save_scalar(void)
{
    ckpt_checkpoint *state = new_state();
    add_scalars(state, "v", CKPT_PER_REPLICA, CKPT_AGGREGATE_NONE, FLOATS(1, 2));
    CHECK_OK(
        ckpt_checkpoint_save(state, "saved", &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
    ckpt_checkpoint_free(state);
}

/* Saves a variable of int32 that counts up, and reads it back. */
static void check_round_trip(ckpt_variable_spec spec, size_t devices, size_t elements)
{
    ckpt_checkpoint *state = new_state();
    spec.dtype = CKPT_INT32;
    ckpt_variable *variable = add_variable(state, "v", devices, spec);
    size_t each = elements / devices, wrong = 0;
    int32_t *values = calloc(elements, sizeof *values);
    CHECK(values);
    for (size_t i = 0; i < elements; i++)
        ((int32_t *)ckpt_variable_data(variable, i / each))[i % each] = (int32_t)i;
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    ckpt_checkpoint_free(state);
    read_stored("saved", "v", values, elements * sizeof *values);
    for (size_t i = 0; i < elements; i++)
        wrong += values[i] != (int32_t)i;
    free(values);
    CHECK_INT(wrong, 0);
}

static int make_variable(void *spec)
{
    ckpt_variable *variable = NULL;
    int status = ckpt_variable_new(spec, &variable);
    ckpt_variable_free(variable);
    return status;
}

TEST(a_variable_has_up_to_32_axes)
{
    int64_t shape[33];
    for (size_t i = 0; i < 33; i++)
        shape[i] = i % 2 ? 2 : 1;
    check_round_trip((ckpt_variable_spec){.rank = 32, .shape = shape}, 1, 1 << 16);
    CHECK_FAILS(run_capped(little, make_variable,
                           &CKPT_VARIABLE_SPEC(.dtype = CKPT_INT8, .rank = 33, .shape = shape)),
                CKPT_ERR_LIMIT, "33 axes; the limit is 32");
    edit_manifest("\"shape\":[", "\"shape\":[1,");
    CHECK_FAILS(open_capped(little, "saved"), CKPT_ERR_LIMIT, "33 axes; the limit is 32");
}

TEST(a_stored_name_has_up_to_4096_bytes)
{
    char *name = repeated("n", 4095);
    save_scalar();
    edit_manifest("\"name\":\"v", "\"dataset\":\"/v\",\"name\":\"v%s", name);
    CHECK_OK(open_capped(little, "saved"));
    edit_manifest("\"name\":\"v", "\"name\":\"vn");
    CHECK_FAILS(open_capped(little, "saved"), CKPT_ERR_LIMIT, "4097 bytes; the limit is 4096");
    free(name);
}

static int make_devices(void *count)
{
    ckpt_devices *devices = NULL;
    int status = ckpt_devices_cpu(*(size_t *)count, &devices);
    ckpt_devices_free(devices);
    return status;
}

TEST(more_than_65536_components_are_refused)
{
    static size_t counts[] = {65537, (size_t)1 << 40};
    for (size_t i = 0; i < 2; i++) {
        CHECK_FAILS(run_capped(little, make_devices, &counts[i]), CKPT_ERR_LIMIT,
                    "the limit is 65536");
        save_scalar();
        edit_manifest("\"copies\":2", "\"copies\":%zu", counts[i]);
        CHECK_FAILS(open_capped(little, "saved"), CKPT_ERR_LIMIT, "the limit is 65536");
    }
}

TEST(a_variable_has_up_to_65536_components)
{
    check_round_trip((ckpt_variable_spec){.kind = CKPT_SHARDED, .rank = 1, .shape = SHAPE(65536)},
                     65536, 65536);
    CHECK_INT(stored_variable("saved", "v").component_count, 65536);
}

TEST(json_is_nested_up_to_64_deep)
{
    static const size_t depths[] = {64, 65, 1000000};
    for (size_t i = 0; i < 3; i++) {
        char *opening = repeated("[", depths[i] - 1), *closing = repeated("]", depths[i] - 1);
        save_scalar();
        edit_manifest("\"requires\"", "\"later\":%s%s,\"requires\"", opening, closing);
        free(opening);
        free(closing);
        CHECK_FAILS(open_capped(little, "saved"), i ? CKPT_ERR_LIMIT : CKPT_OK,
                    i ? "the limit of 64" : "");
    }
}

TEST(a_manifest_or_header_of_more_than_256_mib_is_refused_unread)
{
    static const char safetensors[] = "\x01\0\0\x10\0\0\0\0{\"v\":{";
    static const char npy[] = "\x93NUMPY\x02\0\x01\0\0\x10{'descr':";
    save_scalar();
    test_write_file("large.safetensors", safetensors, sizeof safetensors);
    test_write_file("large.npy", npy, sizeof npy);
    CHECK(truncate("saved/manifest.json", (256 << 20) + 1) == 0);
    CHECK(truncate("large.safetensors", 300 << 20) == 0 && truncate("large.npy", 300 << 20) == 0);
    CHECK_FAILS(open_capped(little, "saved"), CKPT_ERR_LIMIT, "268435456");
    CHECK_FAILS(open_capped(little, "large.safetensors"), CKPT_ERR_LIMIT, "100000000");
    CHECK_FAILS(open_capped(little, "large.npy"), CKPT_ERR_LIMIT, "268435456");
}
