#include "support/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ckpt_variable *add_plain(ckpt_checkpoint *state, const char *name, float value)
{
    return add_scalars(state, name, CKPT_PLAIN, CKPT_AGGREGATE_NONE, &value, 1);
}

static float stored_float(const char *name)
{
    float value;
    read_stored("saved", name, &value, sizeof value);
    return value;
}

TEST(names_that_hdf5_cannot_hold_round_trip_in_either_order)
{
    static const char *const names[] = {
        "a/b",          "a",           "a/b/c",           ".",       "..",    "a//b",
        "/a",           "a/",          "x/./y",           "%2F",     "a%2Fb", "@escaped/a",
        "@chunk_table", "w@shard_0/x", "\xc3\xa9 \n\"\\", "checksum"};
    size_t count = sizeof names / sizeof *names;
    for (int backwards = 0; backwards < 2; backwards++) {
        ckpt_checkpoint *state = new_state();
        for (size_t i = 0; i < count; i++) {
            size_t at = backwards ? count - 1 - i : i;
            add_plain(state, names[at], (float)at);
        }
        add_variable(state, "w", 2,
                     (ckpt_variable_spec){
                         .kind = CKPT_SHARDED, .dtype = CKPT_INT8, .rank = 1, .shape = SHAPE(2)});
        CHECK_OK(
            ckpt_checkpoint_save(state, "saved", &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
        ckpt_checkpoint_free(state);
        for (size_t i = 0; i < count; i++)
            CHECK(stored_float(names[i]) == (float)i);
    }
}

TEST(a_real_name_wins_over_a_components)
{
    ckpt_checkpoint *state = new_state();
    add_scalars(state, "v", CKPT_SYNC_ON_READ, CKPT_AGGREGATE_SUM, FLOATS(1, 2, 4));
    add_plain(state, "v@parallel_component_1", 50);
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    ckpt_checkpoint_free(state);
    CHECK(stored_float("v") == 7);
    CHECK(stored_float("v@parallel_component_0") == 1);
    CHECK(stored_float("v@parallel_component_1") == 50);
    CHECK(stored_float("v@parallel_component_2") == 4);
}

TEST(bad_names_are_refused)
{
    static char longest[CKPT_MAX_NAME_BYTES + 2];
    ckpt_checkpoint *state = new_state();
    ckpt_variable *v = add_plain(state, "v", 1);
    add_plain(state, "other", 2);
    CHECK_FAILS(ckpt_checkpoint_track(state, "", v), CKPT_ERR_ARGUMENT, "empty");
    CHECK_FAILS(ckpt_checkpoint_track(state, "\xff", v), CKPT_ERR_ARGUMENT, "UTF-8");
    CHECK_FAILS(ckpt_checkpoint_track(state, "other", v), CKPT_ERR_EXISTS, "'other'");
    memset(longest, '/', CKPT_MAX_NAME_BYTES + 1);
    CHECK_FAILS(ckpt_checkpoint_track(state, longest, v), CKPT_ERR_LIMIT, "the limit is 4096");
    add_plain(state, longest + 1, 3);
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    CHECK(stored_float(longest + 1) == 3);
    ckpt_checkpoint_free(state);
}

TEST(tied_weights_are_stored_once_and_load_under_both_names)
{
    ckpt_checkpoint *state = new_state();
    CHECK_OK(ckpt_checkpoint_track(state, "head", add_plain(state, "embed", 5)));
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    CHECK_OK(ckpt_checkpoint_save(state, "saved", &CKPT_SAVE_OPTIONS(.stats = &stats)));
    ckpt_checkpoint_free(state);
    CHECK_INT(stats.variables, 1);
    CHECK_INT(stats.bytes, sizeof(float));
    for (int both = 0; both < 2; both++) {
        ckpt_restore *restore;
        ckpt_variable *head = add_plain(state = new_state(), "head", 0);
        ckpt_variable *embed = both ? add_plain(state, "embed", 0) : head;
        CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, &restore));
        CHECK(holds(head, FLOATS(5)) && holds(embed, FLOATS(5)));
        CHECK_OK(ckpt_restore_assert_consumed(restore));
        ckpt_restore_free(restore);
        ckpt_checkpoint_free(state);
    }
}

TEST(a_tied_variable_takes_one_of_two_stored_values_and_reports_the_other)
{
    ckpt_checkpoint *state = new_state();
    ckpt_restore *restore;
    add_plain(state, "a", 1);
    add_plain(state, "b", 2);
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    ckpt_checkpoint_free(state);
    ckpt_variable *tied = add_plain(state = new_state(), "new name", 0);
    CHECK_OK(ckpt_checkpoint_track(state, "a", tied));
    CHECK_OK(ckpt_checkpoint_track(state, "b", tied));
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, &restore));
    CHECK(holds(tied, FLOATS(1)));
    CHECK_TEXT(finding(restore, CKPT_UNCONSUMED), "b");
    CHECK_TEXT(finding(restore, CKPT_UNMATCHED), "");
    ckpt_restore_free(restore);
    ckpt_checkpoint_free(state);
}

TEST(a_tied_variable_consumes_two_stored_values_that_are_equal)
{
    ckpt_checkpoint *state = new_state();
    ckpt_restore *restore;
    add_plain(state, "a", 7);
    add_plain(state, "b", 7);
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    ckpt_checkpoint_free(state);
    ckpt_reader *foreign;
    ckpt_tensor seven = CKPT_TENSOR(.dtype = CKPT_FLOAT32, .data = &(float){7});
    CHECK_OK(ckpt_reader_from_tensors((const char *[]){"a", "b"}, (ckpt_tensor[]){seven, seven}, 2,
                                      &foreign));
    for (int way = 0; way < 4; way++) {
        bool late = way % 2;
        ckpt_variable *tied = add_plain(state = new_state(), "a", 0);
        if (!late)
            CHECK_OK(ckpt_checkpoint_track(state, "b", tied));
        CHECK_OK(way < 2 ? ckpt_checkpoint_restore(state, "saved", NULL, &restore)
                         : ckpt_checkpoint_restore_from(state, foreign, NULL, &restore));
        if (late)
            CHECK_OK(ckpt_checkpoint_track(state, "b", tied));
        CHECK(holds(tied, FLOATS(7)));
        CHECK_TEXT(finding(restore, CKPT_MATCHED), "a b");
        CHECK_OK(ckpt_restore_assert_consumed(restore));
        ckpt_restore_free(restore);
        ckpt_checkpoint_free(state);
    }
    ckpt_reader_free(foreign);
}

TEST(untracked_names_are_not_saved_and_the_rest_keep_their_order)
{
    ckpt_checkpoint *state = new_state();
    char name[16];
    for (int i = 0; i < 100; i++) {
        snprintf(name, sizeof name, "%d", i);
        add_plain(state, name, (float)i);
    }
    for (int i = 0; i < 100; i += 2) {
        snprintf(name, sizeof name, "%d", i);
        CHECK_OK(ckpt_checkpoint_untrack(state, name));
    }
    CHECK_FAILS(ckpt_checkpoint_untrack(state, "0"), CKPT_ERR_NOT_FOUND, "'0'");
    CHECK_INT(ckpt_checkpoint_count(state), 50);
    for (size_t i = 0; i < 50; i++)
        CHECK(holds(ckpt_checkpoint_find(state, ckpt_checkpoint_name(state, i)),
                    FLOATS(2.0F * (float)i + 1)));
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    CHECK_OK(ckpt_checkpoint_save(state, "saved", &CKPT_SAVE_OPTIONS(.stats = &stats)));
    CHECK_INT(stats.variables, 50);
    ckpt_checkpoint_free(state);
}

TEST(a_hundred_thousand_variables_save_and_load)
{
    enum {
        COUNT = 100000
    };
    static int32_t values[COUNT];
    ckpt_checkpoint *state = new_state();
    for (int32_t i = 0; i < COUNT; i++) {
        char name[32];
        snprintf(name, sizeof name, "block/%d/%d", i / 100, i % 100);
        values[i] = i;
        ckpt_variable_spec spec =
            CKPT_VARIABLE_SPEC(.dtype = CKPT_INT32, .component_count = 1,
                               .components = &CKPT_COMPONENT(.data = &values[i]));
        CHECK_OK(ckpt_checkpoint_create(state, name, &spec, NULL));
    }
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    memset(values, 0, sizeof values);
    CHECK_OK(ckpt_checkpoint_restore(state, "saved",
                                     &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT), NULL));
    for (int32_t i = 0; i < COUNT; i++)
        CHECK_INT(values[i], i);
    ckpt_checkpoint_free(state);
}

TEST(notes_and_attachments_come_back_without_any_variables)
{
    static char large[1000001];
    memset(large, '"', sizeof large - 1);
    test_write_file("vocab.txt", "a\nb\n", 4);
    ckpt_checkpoint *state = new_state();
    CHECK_OK(ckpt_checkpoint_set_note(state, CKPT_METADATA, "checksum", "007"));
    CHECK_OK(ckpt_checkpoint_set_note(state, CKPT_ANNOTATIONS, "large", large));
    CHECK_FAILS(ckpt_checkpoint_set_note(state, CKPT_METADATA, "k", "\xc0\x80"), CKPT_ERR_ARGUMENT,
                "UTF-8");
    CHECK_OK(ckpt_checkpoint_attach_file(state, CKPT_ASSET, "../vocab.txt", "vocab.txt"));
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
    ckpt_checkpoint_free(state);
    ckpt_reader *reader;
    char contents[5] = "";
    CHECK_OK(ckpt_reader_open("saved", 0, &reader));
    CHECK_TEXT(ckpt_reader_note(reader, CKPT_METADATA, "checksum"), "007");
    CHECK_TEXT(ckpt_reader_note(reader, CKPT_ANNOTATIONS, "large"), large);
    CHECK_OK(ckpt_reader_read_attachment(reader, 0, contents, 4));
    CHECK_TEXT(contents, "a\nb\n");
    test_flip_bit(test_find_file("saved/asset-*vocab.txt"), 1, 0);
    CHECK_FAILS(ckpt_reader_read_attachment(reader, 0, contents, 4), CKPT_ERR_DAMAGED, "checksum");
    CHECK_FAILS(ckpt_reader_verify(reader, NULL), CKPT_ERR_DAMAGED, "vocab.txt");
    ckpt_reader_free(reader);
}
