/* The expected numbers are those that TensorFlow 2.19 draws. */
#include "helpers.h"

static const uint32_t common_stream[] = {4175744164, 1555169499, 161602923, 3911182055};
static const uint32_t replica_streams[][4] = {{3793590759, 3455386020, 4184805217, 1129923434},
                                              {3750967138, 587216725, 2902128405, 3644239117},
                                              {369298117, 1985333125, 1810597672, 2891795394},
                                              {511254462, 3973628431, 2977566112, 3680591582}};

static ckpt_generator *generator_on(ckpt_devices *devices, uint32_t flags)
{
    ckpt_generator *generator;
    CHECK_OK(ckpt_generator_new(&CKPT_GENERATOR_SPEC(.seed = 1, .devices = devices, .flags = flags),
                                &generator));
    return generator;
}

static int draw_two_steps(void *generator, size_t replica)
{
    (void)replica;
    uint32_t drawn[4];
    CKPT_TRY(ckpt_generator_bits(generator, &CKPT_ARRAY(CKPT_UINT32, drawn, 2)));
    CKPT_TRY(ckpt_generator_bits(generator, &CKPT_ARRAY(CKPT_UINT32, drawn + 2, 2)));
    return ckpt_replica_return(&CKPT_ARRAY(CKPT_UINT32, drawn, 4));
}

TEST(one_seed_for_all_gives_equal_draws)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE drawn = NULL;
        ckpt_generator *generator = generator_on(devices, CKPT_GENERATOR_SAME);
        CHECK_OK(ckpt_replicas_run(devices, draw_two_steps, generator, &drawn));
        for (size_t r = 0; r < n; r++)
            CHECK(memcmp(ckpt_variable_data(drawn, r), common_stream, sizeof common_stream) == 0);
        ckpt_generator_free(generator);
    }
}

TEST(each_replica_has_a_stream_that_does_not_depend_on_the_count)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE drawn = NULL;
        ckpt_generator *generator = generator_on(devices, 0);
        CHECK_OK(ckpt_replicas_run(devices, draw_two_steps, generator, &drawn));
        for (size_t r = 0; r < n; r++) {
            CHECK(r >= 4 || memcmp(ckpt_variable_data(drawn, r), replica_streams[r],
                                   sizeof *replica_streams) == 0);
            for (size_t other = 0; other < r; other++)
                CHECK(component(drawn, r) != component(drawn, other));
        }
        ckpt_generator_free(generator);
    }
}

TEST(a_draw_across_replicas_moves_every_counter_on)
{
    DEVICES devices = cpus(2);
    ckpt_generator *generator = generator_on(devices, 0);
    uint32_t drawn[2];
    CHECK_OK(ckpt_generator_bits(generator, &CKPT_ARRAY(CKPT_UINT32, drawn, 2)));
    CHECK(memcmp(drawn, common_stream, sizeof drawn) == 0);
    CHECK_TEXT(components(ckpt_generator_state(generator)), "[513, 0, 0]; [513, 0, 0]");
    ckpt_generator_free(generator);
}

TEST(uniform_floats_are_those_of_tensorflow)
{
    ckpt_generator *generator = generator_on(NULL, 0);
    float drawn[4];
    CHECK_FAILS(ckpt_generator_bits(generator, FLOAT(0)), CKPT_ERR_DTYPE, "float32");
    CHECK_FAILS(ckpt_generator_normal(generator, 0, 1, &CKPT_SCALAR(CKPT_INT32, drawn)),
                CKPT_ERR_DTYPE, "int32");
    CHECK_OK(ckpt_generator_uniform(generator, 0, 1, &CKPT_ARRAY(CKPT_FLOAT32, drawn, 4)));
    CHECK(drawn[0] == 0.7874951362609863 && drawn[1] == 0.3906511068344116);
    CHECK(drawn[2] == 0.29263055324554443 && drawn[3] == 0.9921692609786987);
    ckpt_generator_free(generator);
}

TEST(the_counter_carries_into_its_high_half)
{
    ckpt_generator *generator;
    uint32_t across[1200], after[4];
    CHECK_OK(
        ckpt_generator_new(&CKPT_GENERATOR_SPEC(.seed = UINT64_MAX - 99, .key = 3), &generator));
    ckpt_variable *state = ckpt_generator_state(generator);
    CHECK_OK(ckpt_generator_bits(generator, &CKPT_ARRAY(CKPT_UINT32, across, 1200)));
    CHECK_TEXT(components(state), "[307100, 1, 3]");
    CHECK_OK(ckpt_variable_assign(state, &CKPT_LIKE(state, ((int64_t[]){150, 1, 3}))));
    CHECK_OK(ckpt_generator_bits(generator, &CKPT_ARRAY(CKPT_UINT32, after, 4)));
    CHECK(memcmp(after, &across[4 * 250], sizeof after) == 0);
    ckpt_generator_free(generator);
}

static int draw_one_step(void *generator, size_t replica)
{
    (void)replica;
    uint32_t drawn[2];
    CKPT_TRY(ckpt_generator_bits(generator, &CKPT_ARRAY(CKPT_UINT32, drawn, 2)));
    return ckpt_replica_return(&CKPT_ARRAY(CKPT_UINT32, drawn, 2));
}

TEST(replicas_take_turns_at_a_generator_with_no_devices)
{
    DEVICES devices = cpus(2);
    VARIABLE drawn = NULL;
    ckpt_generator *generator = generator_on(NULL, 0);
    CHECK_OK(ckpt_replicas_run(devices, draw_one_step, generator, &drawn));
    CHECK(fmax(component(drawn, 0), component(drawn, 1)) == common_stream[0]);
    CHECK(fmin(component(drawn, 0), component(drawn, 1)) == common_stream[2]);
    ckpt_generator_free(generator);
}
