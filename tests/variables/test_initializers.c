#include "helpers.h"
#include "variables/variable/variable.h"

struct moments {
    double mean, deviation, least, most;
};

static struct moments moments_of(ckpt_variable *variable)
{
    ckpt_tensor tensor = CKPT_TENSOR();
    CHECK_OK(ckpt_variable_tensor(variable, 0, &tensor));
    double count = (double)ckpt_tensor_count(&tensor), value;
    struct moments found = {0, 0, INFINITY, -INFINITY};
    for (size_t i = 0; i < (size_t)count; i++) {
        ckpt_cast(&value, CKPT_FLOAT64, (char *)tensor.data + i * ckpt_dtype_size(tensor.dtype),
                  tensor.dtype, 1);
        found =
            (struct moments){found.mean + value / count, found.deviation + value * value / count,
                             fmin(found.least, value), fmax(found.most, value)};
    }
    found.deviation = sqrt(found.deviation - found.mean * found.mean);
    return found;
}

TEST(fans_come_from_the_last_two_axes)
{
    const struct {
        size_t rank;
        int64_t shape[4];
        uint64_t in, out;
    } cases[] = {{0, {0}, 1, 1},
                 {1, {7}, 7, 7},
                 {2, {3, 5}, 3, 5},
                 {3, {2, 3, 5}, 6, 10},
                 {4, {5, 6, 4, 2}, 120, 60},
                 {2, {0, 4}, 0, 4}};
    for (size_t i = 0; i < CKPT_COUNT(cases); i++) {
        ckpt__fans fans = ckpt__glorot_fans(cases[i].rank, cases[i].shape);
        CHECK(fans.in == cases[i].in && fans.out == cases[i].out);
    }
}

TEST(glorot_values_have_the_right_spread)
{
    for (ckpt_initializer_kind kind = CKPT_INIT_GLOROT_UNIFORM; kind <= CKPT_INIT_GLOROT_NORMAL;
         kind++) {
        double mean = 0, variance = 0, largest = 0;
        for (uint64_t seed = 1; seed <= 200; seed++) {
            ckpt_initializer glorot = kind == CKPT_INIT_GLOROT_NORMAL ? CKPT_GLOROT_NORMAL(seed)
                                                                      : CKPT_GLOROT_UNIFORM(seed);
            VARIABLE v = made(SPEC(.dtype = CKPT_FLOAT32, .rank = 4, .shape = SHAPE(5, 6, 4, 2),
                                   .initializer = &glorot));
            struct moments found = moments_of(v);
            mean += found.mean / 200;
            variance += (found.deviation * found.deviation + found.mean * found.mean) / 200;
            largest = fmax(largest, fmax(found.most, -found.least));
        }
        CHECK(fabs(mean) < 0.002 && fabs(sqrt(variance) - 0.1054) < 0.001);
        CHECK(kind == CKPT_INIT_GLOROT_NORMAL ? largest > 0.3
                                              : largest > 0.182 && largest <= 0.182574186);
    }
}

TEST(a_seeded_value_is_the_same_however_it_is_sharded)
{
    enum {
        AREA = 5 * 6 * 4 * 7
    };
    const ckpt_initializer ways[] = {CKPT_GLOROT_UNIFORM(7), CKPT_NORMAL(1, 2, 7)};
    for (ckpt_dtype dtype = CKPT_FLOAT16; dtype <= CKPT_FLOAT64; dtype++) {
        for (uint32_t i = 0; i < 8; i++) {
            ckpt_variable_spec spec = *SPEC(.dtype = dtype, .rank = 4, .shape = SHAPE(5, 6, 4, 7),
                                            .shard_axis = i / 2, .initializer = &ways[i % 2]);
            VARIABLE whole = made(&spec);
            FOR_EACH_COUNT (n) {
                DEVICES devices = cpus(n);
                char read[AREA * sizeof(double)];
                spec.kind = CKPT_SHARDED;
                spec.devices = devices;
                VARIABLE sharded = made(&spec);
                CHECK_OK(ckpt_variable_read(sharded, &CKPT_LIKE(sharded, read)));
                CHECK(memcmp(read, ckpt_variable_data(whole, 0), AREA * ckpt_dtype_size(dtype)) ==
                      0);
            }
        }
    }
}

TEST(uniform_and_normal_values_fit_every_dtype)
{
    for (ckpt_dtype dtype = CKPT_INT8; dtype <= CKPT_FLOAT64; dtype++) {
        ckpt_variable_spec spec = *SPEC(.dtype = dtype, .rank = 1, .shape = SHAPE(40000),
                                        .initializer = &CKPT_UNIFORM(2.1, 13, 1));
        VARIABLE uniform = made(&spec);
        struct moments found = moments_of(uniform);
        CHECK(found.least >= 2.1 && found.least <= 3 && found.most >= 12 && found.most < 13);
        CHECK(fabs(found.mean - (dtype < CKPT_FLOAT16 ? 7.5 : 7.55)) < 0.05);
        if (dtype < CKPT_FLOAT16)
            continue;
        spec.initializer = &CKPT_NORMAL(3, 2, 1);
        VARIABLE normal = made(&spec);
        found = moments_of(normal);
        CHECK(fabs(found.mean - 3) < 0.04 && fabs(found.deviation - 2) < 0.04 && found.most > 10 &&
              found.least < -4);
    }
}

TEST(copies_share_one_draw_but_replicas_and_unseeded_variables_do_not)
{
    DEVICES devices = cpus(2);
    ckpt_variable_spec spec = *SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_FLOAT64,
                                    .devices = devices, .initializer = &CKPT_UNIFORM(0, 1, 0));
    VARIABLE a = made(&spec);
    VARIABLE b = made(&spec);
    spec.kind = CKPT_PER_REPLICA;
    spec.initializer = &CKPT_UNIFORM(0, 1, 5);
    VARIABLE own = made(&spec);
    CHECK(component(a, 0) == component(a, 1) && component(a, 0) != component(b, 0));
    CHECK(component(own, 0) != component(own, 1));
}

static int write_place(void *context, const ckpt_tensor *value, const int64_t *offset,
                       size_t replica)
{
    for (int64_t i = 0; i < value->shape[0]; i++)
        ((float *)value->data)[i] = (float)(10 * (int64_t)replica + offset[0] + i);
    return context ? ckpt_set_error(CKPT_ERR_IO, "no values") : CKPT_OK;
}

TEST(tensors_and_callbacks_give_each_shard_its_part)
{
    DEVICES devices = cpus(2);
    ckpt_variable_spec spec =
        *SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_FLOAT32, .rank = 1, .shape = SHAPE(3),
              .devices = devices, .name = "v", .initializer = &CKPT_COPY_OF(&FLOATS(4, 5, 6)));
    VARIABLE copied = made(&spec);
    spec.initializer = &CKPT_FILLED_BY(write_place, NULL);
    VARIABLE called = made(&spec);
    CHECK_TEXT(components(copied), "[4, 5]; [6]");
    CHECK_TEXT(components(called), "[0, 1]; [12]");
    ckpt_variable *failed;
    spec.initializer = &CKPT_FILLED_BY(write_place, &spec);
    CHECK_FAILS(ckpt_variable_new(&spec, &failed), CKPT_ERR_IO, "v: no values");
}

static int try_initializer(ckpt_dtype dtype, ckpt_initializer initializer)
{
    VARIABLE v = NULL;
    return ckpt_variable_new(SPEC(.dtype = dtype, .initializer = &initializer), &v);
}

TEST(an_initializer_that_does_not_fit_the_dtype_is_refused)
{
    CHECK_FAILS(try_initializer(CKPT_INT32, CKPT_GLOROT_UNIFORM(1)), CKPT_ERR_DTYPE, "int32");
    CHECK_FAILS(try_initializer(CKPT_INT32, CKPT_NORMAL(0, 1, 1)), CKPT_ERR_DTYPE, "int32");
    CHECK_FAILS(try_initializer(CKPT_INT8, CKPT_CONSTANT(128)), CKPT_ERR_DTYPE, "cannot hold 128");
    CHECK_FAILS(try_initializer(CKPT_INT8, CKPT_CONSTANT(0.5)), CKPT_ERR_DTYPE, "cannot hold 0.5");
    CHECK_FAILS(try_initializer(CKPT_UINT8, CKPT_UNIFORM(0, 257, 1)), CKPT_ERR_DTYPE,
                "cannot hold 256");
    CHECK_FAILS(try_initializer(CKPT_FLOAT32, CKPT_UNIFORM(1, 1, 1)), CKPT_ERR_ARGUMENT,
                "no uniform range");
    CHECK_FAILS(try_initializer(CKPT_BFLOAT16, CKPT_UNIFORM(1.001, 1.002, 1)), CKPT_ERR_ARGUMENT,
                "has no value");
    CHECK_FAILS(try_initializer(CKPT_FLOAT32, CKPT_NORMAL(0, -1, 1)), CKPT_ERR_ARGUMENT,
                "deviation -1");
    CHECK_FAILS(try_initializer(CKPT_FLOAT32, CKPT_COPY_OF(&FLOATS(1))), CKPT_ERR_SHAPE, "[1]");
    CHECK_FAILS(try_initializer(CKPT_FLOAT32, CKPT_INITIALIZER(.kind = 99)), CKPT_ERR_ARGUMENT,
                "unknown initializer 99");
}
