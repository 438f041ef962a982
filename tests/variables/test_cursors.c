#include "helpers.h"

enum {
    ROOM = 1000
};

#define CURSOR(...) cursor_from(CKPT_CURSOR_SPEC(__VA_ARGS__))

static ckpt_cursor *cursor_from(ckpt_cursor_spec spec)
{
    ckpt_cursor *cursor;
    CHECK_OK(ckpt_cursor_new(&spec, &cursor));
    return cursor;
}

static int return_share(void *cursor, size_t replica)
{
    (void)replica;
    int64_t samples[ROOM];
    ckpt_batch batch = CKPT_BATCH();
    CKPT_TRY(ckpt_cursor_next(cursor, samples, ROOM, &batch));
    return ckpt_replica_return(&CKPT_ARRAY(CKPT_INT64, samples, batch.count));
}

static const char *shares(ckpt_devices *devices, ckpt_cursor *cursor)
{
    VARIABLE drawn = NULL;
    CHECK_OK(ckpt_replicas_run(devices, return_share, cursor, &drawn));
    return components(drawn);
}

TEST(replicas_get_their_shares_in_order_and_then_the_next_epoch)
{
    DEVICES devices = cpus(2);
    ckpt_cursor *cursor = CURSOR(.sample_count = 10, .batch_size = 2, .devices = devices);
    const char *expected[] = {"[0]; [1]", "[2]; [3]", "[4]; [5]",
                              "[6]; [7]", "[8]; [9]", "[0]; [1]"};
    for (size_t i = 0; i < CKPT_COUNT(expected); i++)
        CHECK_TEXT(shares(devices, cursor), expected[i]);
    ckpt_cursor_free(cursor);
}

TEST(on_reversed_devices_the_first_device_gets_the_second_sample)
{
    DEVICES devices = cpus(2);
    DEVICES reversed = some_of(devices, 2, (size_t[]){1, 0});
    for (int i = 0; i < 2; i++) {
        ckpt_cursor *cursor = CURSOR(.sample_count = 10, .devices = i ? devices : reversed);
        VARIABLE drawn = NULL;
        char text[200];
        CHECK_OK(ckpt_replicas_run(reversed, return_share, cursor, &drawn));
        CHECK_OK(ckpt_variable_format(drawn, text, sizeof text));
        CHECK_TEXT(text, "{" CPU(1) ": [0], " CPU(0) ": [1]}");
        ckpt_cursor_free(cursor);
    }
}

TEST(the_last_batch_is_short_unless_it_is_dropped)
{
    DEVICES devices = cpus(3);
    ckpt_cursor *kept = CURSOR(.sample_count = 7, .batch_size = 5, .devices = devices);
    ckpt_cursor *dropped =
        CURSOR(.sample_count = 7, .batch_size = 5, .flags = CKPT_CURSOR_DROP_REMAINDER);
    CHECK_TEXT(shares(devices, kept), "[0, 1]; [2, 3]; [4]");
    CHECK_TEXT(shares(devices, kept), "[5]; [6]; []");
    for (uint64_t epoch = 0; epoch < 2; epoch++) {
        ckpt_batch batch = CKPT_BATCH();
        CHECK_OK(ckpt_cursor_next(dropped, (int64_t[5]){0}, 5, &batch));
        CHECK(batch.epoch == epoch && batch.count == 5 && batch.position == 0 &&
              batch.remaining == 0);
    }
    ckpt_cursor_free(kept);
    ckpt_cursor_free(dropped);
}

static int check_share(void *context, size_t replica)
{
    (void)replica;
    void **pair = context;
    int64_t samples[ROOM];
    ckpt_batch batch = CKPT_BATCH();
    do {
        CKPT_TRY(ckpt_cursor_next(pair[0], samples, ROOM, &batch));
        for (size_t i = 0; i < batch.count; i++)
            ((int64_t *)pair[1])[batch.position + i] += samples[i] + 1;
        EXPECT(batch.global_count == (batch.remaining ? 17 : 103 % 17));
    } while (batch.remaining > 0);
    return CKPT_OK;
}

TEST(a_shuffled_epoch_has_each_sample_once_whatever_the_replica_count)
{
    int64_t orders[2][103];
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        ckpt_cursor *cursor = CURSOR(.sample_count = 103, .batch_size = 17, .seed = 4,
                                     .flags = CKPT_CURSOR_SHUFFLE, .devices = devices);
        for (size_t epoch = 0; epoch < 2; epoch++) {
            int64_t order[103] = {0}, seen[104] = {0}, in_place = 0;
            CHECK_OK(ckpt_replicas_run(devices, check_share, (void *[]){cursor, order}, NULL));
            for (int64_t i = 0; i < 103; i++) {
                CHECK(order[i] >= 1 && order[i] <= 103 && seen[order[i]]++ == 0);
                in_place += order[i] == i + 1;
            }
            CHECK(in_place < 8 && (n == 1 || memcmp(order, orders[epoch], sizeof order) == 0));
            memcpy(orders[epoch], order, sizeof order);
        }
        CHECK(memcmp(orders[0], orders[1], sizeof *orders) != 0);
        ckpt_cursor_free(cursor);
    }
}

TEST(all_orders_of_a_short_epoch_are_about_equally_likely)
{
    ckpt_cursor *cursor = CURSOR(.sample_count = 3, .batch_size = 3, .flags = CKPT_CURSOR_SHUFFLE);
    int counts[3][3] = {0};
    for (int epoch = 0; epoch < 6000; epoch++) {
        int64_t order[3];
        CHECK_OK(ckpt_cursor_next(cursor, order, 3, &CKPT_BATCH()));
        counts[order[0]][order[1]]++;
    }
    for (int i = 0; i < 9; i++)
        CHECK(i % 4 == 0 || (counts[i / 3][i % 3] > 880 && counts[i / 3][i % 3] < 1120));
    ckpt_cursor_free(cursor);
}

/* Saved cursors rely on it. */
TEST(the_shuffle_never_changes)
{
    DEVICES one = cpus(1);
    ckpt_cursor *cursor =
        CURSOR(.sample_count = 1000, .batch_size = 5, .seed = 1, .flags = CKPT_CURSOR_SHUFFLE);
    CHECK_TEXT(shares(one, cursor), "[488, 326, 896, 281, 942]");
    ckpt_cursor_free(cursor);
}

TEST(packed_cursors_go_on_by_themselves_once_unpacked)
{
    DEVICES devices = cpus(2);
    ckpt_cursor *cursors[] = {CURSOR(.sample_count = 3, .samples = SHAPE(1, 2, 3)),
                              CURSOR(.sample_count = 3, .samples = SHAPE(2, 4, 6))},
                *packed, *one;
    CHECK_OK(ckpt_cursor_pack(devices, cursors, 2, &packed));
    CHECK_FAILS(ckpt_cursor_unpack(cursors[0], 0, &one), CKPT_ERR_ARGUMENT, "not packed");
    ckpt_cursor_free(cursors[0]);
    ckpt_cursor_free(cursors[1]);
    CHECK(ckpt_variable_is_packed_handle(ckpt_cursor_state(packed)));
    CHECK_TEXT(shares(devices, packed), "[1]; [2]");
    for (size_t i = 0; i < 2; i++) {
        int64_t sample;
        CHECK_OK(ckpt_cursor_unpack(packed, i, &one));
        CHECK_OK(ckpt_cursor_next(one, &sample, 1, &CKPT_BATCH()));
        CHECK_INT(sample, 2 * (i + 1));
        ckpt_cursor_free(one);
    }
    ckpt_cursor_free(packed);
}

TEST(a_draw_that_would_lose_samples_is_refused_and_costs_none)
{
    DEVICES devices = cpus(2);
    DEVICES first = some_of(devices, 1, (size_t[]){0});
    ckpt_cursor *cursor = CURSOR(.sample_count = 10, .batch_size = 4, .devices = devices), *none;
    int64_t samples[4];
    CHECK_FAILS(ckpt_cursor_next(cursor, samples, 3, &CKPT_BATCH()), CKPT_ERR_ARGUMENT,
                "room for only 3");
    CHECK_FAILS(ckpt_replicas_run(first, return_share, cursor, NULL), CKPT_ERR_STATE,
                "over 2 replicas");
    CHECK_TEXT(shares(devices, cursor), "[0, 1]; [2, 3]");
    CHECK_OK(ckpt_cursor_next(cursor, samples, 4, &CKPT_BATCH()));
    CHECK(samples[0] == 4 && samples[3] == 7);
    CHECK_FAILS(ckpt_cursor_new(&CKPT_CURSOR_SPEC(), &none), CKPT_ERR_ARGUMENT, "0 samples");
    ckpt_cursor_free(cursor);
}
