#include "support/state.h"

#include <string.h>

static const int32_t stored[2][3] = {{1, 2, 3}, {4, 5, 6}};

static void track(ckpt_checkpoint *state, const char *name, int64_t rows, int64_t columns,
                  void *data)
{
    CHECK_OK(ckpt_checkpoint_track_array(state, name, CKPT_INT32, 2, (int64_t[]){rows, columns},
                                         data, (size_t)(rows * columns) * sizeof(int32_t)));
}

static void save(void)
{
    int32_t copies[3][2][3];
    const char *names[] = {"old/a", "old/b", "other"};
    ckpt_checkpoint *state = new_state();
    for (size_t i = 0; i < 3; i++)
        track(state, names[i], 2, 3, memcpy(copies[i], stored, sizeof stored));
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    ckpt_checkpoint_free(state);
}

static size_t count_of(ckpt_restore *report, ckpt_finding finding)
{
    size_t count;
    CHECK_OK(ckpt_restore_names(report, finding, NULL, &count));
    return count;
}

static const ckpt_rename renames[] = {{"old/", "new/"}, {"o", "x"}};

TEST(a_restore_renames_and_then_selects_on_both_sides)
{
    int32_t a[2][3] = {{0}}, b = 0, fresh = 0;
    ckpt_restore *report;
    save();
    ckpt_checkpoint *state = new_state();
    track(state, "new/a", 2, 3, a);
    track(state, "new/b", 1, 1, &b);
    track(state, "fresh", 1, 1, &fresh);
    ckpt_selection part =
        CKPT_SELECTION(.renames = renames, .rename_count = 2, .only = (const char *[]){"new"},
                       .only_count = 1, .exclude = (const char *[]){"*/b"}, .exclude_count = 1);
    CHECK_OK(ckpt_checkpoint_restore(
        state, "saved", &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT, .selection = &part),
        &report));
    CHECK(memcmp(a, stored, sizeof a) == 0 && b == 0);
    CHECK_OK(ckpt_restore_assert_consumed(report));
    ckpt_restore_free(report);
    ckpt_checkpoint_free(state);
}

TEST(what_is_selected_and_not_tracked_is_carried_forward_under_its_new_name)
{
    int32_t values[2][3];
    size_t variable;
    ckpt_reader *reader;
    save();
    ckpt_checkpoint *state = new_state();
    ckpt_selection part = CKPT_SELECTION(.renames = renames, .rename_count = 2,
                                         .only = (const char *[]){"new/b"}, .only_count = 1);
    CHECK_OK(
        ckpt_checkpoint_restore(state, "saved", &CKPT_RESTORE_OPTIONS(.selection = &part), NULL));
    CHECK_OK(ckpt_checkpoint_save(state, "next", NULL));
    CHECK_OK(ckpt_reader_open("next", 0, &reader));
    CHECK_INT(ckpt_reader_find(reader, "new/a", NULL, NULL), CKPT_ERR_NOT_FOUND);
    CHECK_OK(ckpt_reader_find(reader, "new/b", &variable, NULL));
    CHECK_OK(ckpt_reader_read(reader, variable, CKPT_VALUE, NULL, values, sizeof values));
    CHECK(memcmp(values, stored, sizeof values) == 0);
    ckpt_reader_free(reader);
    ckpt_checkpoint_free(state);
}

TEST(a_selected_reader_outlives_the_one_that_it_reads)
{
    int32_t values[2][3];
    size_t variable;
    ckpt_reader *whole, *part, *none;
    save();
    CHECK_OK(ckpt_reader_open("saved", 0, &whole));
    CHECK_OK(
        ckpt_reader_select(whole, &CKPT_SELECTION(.renames = renames, .rename_count = 2), &part));
    CHECK_INT(ckpt_reader_select(whole, &CKPT_SELECTION(.only_count = 1), &none),
              CKPT_ERR_ARGUMENT);
    CHECK_INT(ckpt_reader_select(
                  whole,
                  &CKPT_SELECTION(.renames = &(ckpt_rename){"old/a", "other"}, .rename_count = 1),
                  &none),
              CKPT_ERR_CONFLICT);
    ckpt_reader_free(whole);
    CHECK_OK(ckpt_reader_find(part, "xther", &variable, NULL));
    CHECK_OK(ckpt_reader_read(part, variable, CKPT_VALUE, NULL, values, sizeof values));
    CHECK(memcmp(values, stored, sizeof values) == 0);
    CHECK_OK(ckpt_reader_verify(part, NULL));
    ckpt_reader_free(part);
}

TEST(another_shape_is_skipped_or_overlapped_now_or_when_it_is_tracked)
{
    save();
    for (int overlap = 0; overlap < 2; overlap++) {
        int32_t now[3][2] = {{0}}, later[3][2] = {{0}};
        const int32_t expected[2][3][2] = {{{0}}, {{1, 2}, {4, 5}, {0, 0}}};
        uint32_t flags = overlap ? CKPT_RESTORE_OVERLAP : CKPT_RESTORE_SKIP_MISMATCHED;
        ckpt_restore *report;
        ckpt_checkpoint *state = new_state();
        track(state, "old/a", 3, 2, now);
        CHECK_INT(ckpt_checkpoint_restore(state, "saved", NULL, NULL), CKPT_ERR_SHAPE);
        CHECK_OK(ckpt_checkpoint_restore(state, "saved", &CKPT_RESTORE_OPTIONS(.flags = flags),
                                         &report));
        track(state, "old/b", 3, 2, later);
        CHECK(memcmp(now, expected[overlap], sizeof now) == 0);
        CHECK(memcmp(later, expected[overlap], sizeof later) == 0);
        CHECK_INT(count_of(report, CKPT_MISMATCHED), 2);
        CHECK_INT(count_of(report, CKPT_MATCHED), overlap ? 2 : 0);
        ckpt_restore_free(report);
        ckpt_checkpoint_free(state);
    }
}
