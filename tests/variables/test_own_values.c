#include "helpers.h"

#include <stdio.h>

struct making {
    ckpt_devices *devices;
    ckpt_kind kind;
    uint32_t flags;
    double base;
    ckpt_variable *variable;
    ckpt_generator *generator;
};

static int make_with_own_constant(void *context, size_t replica)
{
    struct making *making = context;
    ckpt_variable *variable;
    CKPT_TRY(
        ckpt_variable_new(SPEC(.kind = making->kind, .dtype = CKPT_INT32, .flags = making->flags,
                               .initializer = &CKPT_CONSTANT(making->base + 4 * (double)replica)),
                          &variable));
    if (replica == 0)
        making->variable = variable;
    else
        ckpt_variable_free(variable);
    return CKPT_OK;
}

static const char *made_in_run(ckpt_kind kind, uint32_t flags, double base)
{
    DEVICES devices = cpus(3);
    struct making making = {.kind = kind, .flags = flags, .base = base};
    CHECK_OK(ckpt_replicas_run(devices, make_with_own_constant, &making, NULL));
    VARIABLE variable = making.variable;
    return components(variable);
}

TEST(each_replica_initializes_its_own_component_of_a_per_replica_variable)
{
    CHECK_TEXT(made_in_run(CKPT_PER_REPLICA, 0, -1), "-1; 3; 7");
    CHECK_TEXT(made_in_run(CKPT_MIRRORED, 0, -1), "-1; -1; -1");
}

TEST(a_variable_that_is_reused_is_not_initialized_again)
{
    SCOPE scope = NULL;
    char first[32], second[32];
    CHECK_OK(ckpt_scope_new(NULL, &scope));
    CHECK_OK(ckpt_scope_enter(scope, NULL));
    snprintf(first, sizeof first, "%s", made_in_run(CKPT_PER_REPLICA, CKPT_VARIABLE_REUSE, 0));
    snprintf(second, sizeof second, "%s", made_in_run(CKPT_PER_REPLICA, CKPT_VARIABLE_REUSE, 9));
    CHECK_OK(ckpt_scope_leave());
    CHECK_TEXT(first, "0; 4; 8");
    CHECK_TEXT(second, "0; 4; 8");
}

static int make_with_own_seed(void *context, size_t replica)
{
    struct making *making = context;
    ckpt_generator *generator;
    CKPT_TRY(ckpt_generator_new(
        &CKPT_GENERATOR_SPEC(.seed = 10 + replica, .key = replica, .devices = making->devices),
        &generator));
    if (replica == 0)
        making->generator = generator;
    else
        ckpt_generator_free(generator);
    return CKPT_OK;
}

TEST(each_replica_keeps_its_own_seed)
{
    DEVICES devices = cpus(2);
    struct making making = {.devices = devices};
    CHECK_OK(ckpt_replicas_run(devices, make_with_own_seed, &making, NULL));
    CHECK_TEXT(components(ckpt_generator_state(making.generator)), "[10, 0, 0]; [11, 0, 1]");
    ckpt_generator_free(making.generator);
}

TEST(a_packed_value_is_assigned_to_all_components_or_to_none)
{
    DEVICES two = cpus(2);
    DEVICES three = cpus(3);
    VARIABLE even = NULL;
    VARIABLE ragged = NULL;
    CHECK_OK(ckpt_variable_pack(two, NULL, (ckpt_tensor[]){FLOATS(1), FLOATS(2)}, 2, &even));
    CHECK_OK(ckpt_variable_pack(two, NULL, (ckpt_tensor[]){FLOATS(5), FLOATS(6, 7)}, 2, &ragged));
    ckpt_variable_spec spec = CKPT_VARIABLE_SPEC(.kind = CKPT_PER_REPLICA, .dtype = CKPT_FLOAT32,
                                                 .rank = 1, .shape = SHAPE(1), .devices = two);
    VARIABLE fixed = made(&spec);
    spec.flags = CKPT_VARIABLE_RESIZABLE;
    VARIABLE resizable = made(&spec);
    spec.devices = three;
    VARIABLE wider = made(&spec);
    VARIABLE plain = made(SPEC(.dtype = CKPT_FLOAT32));
    CHECK_OK(ckpt_variable_assign_packed(fixed, even));
    CHECK_FAILS(ckpt_variable_assign_packed(fixed, ragged), CKPT_ERR_SHAPE, "component 1");
    CHECK_TEXT(components(fixed), "[1]; [2]");
    CHECK_OK(ckpt_variable_assign_packed(resizable, ragged));
    CHECK_TEXT(components(resizable), "[5]; [6, 7]");
    CHECK_FAILS(ckpt_variable_assign_packed(wider, even), CKPT_ERR_ARGUMENT, "each of 3 replicas");
    CHECK_FAILS(ckpt_variable_assign_packed(plain, even), CKPT_ERR_ARGUMENT, "has one value");
}

TEST(packed_handles_are_assigned_through_but_never_swapped_in_place)
{
    DEVICES two = cpus(2);
    VARIABLE a = scalar(NULL, CKPT_PLAIN, CKPT_AGGREGATE_NONE, 1);
    VARIABLE b = scalar(NULL, CKPT_PLAIN, CKPT_AGGREGATE_NONE, 2);
    VARIABLE sevens = scalar(two, CKPT_PER_REPLICA, CKPT_AGGREGATE_NONE, 7);
    VARIABLE both = NULL;
    VARIABLE swapped = NULL;
    CHECK_OK(ckpt_variable_pack_handles(two, NULL, (ckpt_variable *[]){a, b}, 2, &both));
    CHECK_OK(ckpt_variable_pack_handles(two, NULL, (ckpt_variable *[]){b, a}, 2, &swapped));
    CHECK_FAILS(ckpt_variable_assign_packed(both, swapped), CKPT_ERR_ARGUMENT, "pack a copy");
    CHECK_OK(ckpt_variable_assign_packed(both, sevens));
    CHECK(value_of(a) == 7 && value_of(b) == 7);
}
