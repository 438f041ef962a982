#include "managed.h"
#include "support/job.h"
#include "weights.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SMALL = WEIGHT_BYTES / 40
};

static void save_pair(void)
{
    forget_warnings();
    CHECK(save_weights("base", 0, NULL) > WEIGHT_BYTES);
    CHECK(save_weights("delta", 1, "base") < SMALL);
    CHECK(was_silent());
}

/* `axis` is negative to leave the layout alone. */
static int convert(const char *from, const char *to, int axis, const char *base)
{
    ckpt_reader *reader;
    ckpt_conversion *conversion;
    CHECK_OK(ckpt_reader_open(from, 0, &reader));
    CHECK_OK(ckpt_conversion_new(&reader, NULL, 1, &conversion));
    CHECK_OK(axis < 0 ? CKPT_OK : ckpt_conversion_shard(conversion, "w", axis));
    int status = ckpt_conversion_write(
        conversion, to,
        &CKPT_CONVERT_OPTIONS(.device_count = axis < 0 ? 0 : 3,
                              .save =
                                  &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .base = base)));
    ckpt_conversion_free(conversion);
    ckpt_reader_free(reader);
    return status;
}

static int restore_with(ckpt_checkpoint *state, const char *base)
{
    ckpt_reader *reader;
    CHECK_OK(ckpt_reader_open("delta", 0, &reader));
    CHECK_OK(ckpt_reader_set_base(reader, base));
    int status = ckpt_checkpoint_restore_from(state, reader, NULL, NULL);
    ckpt_reader_free(reader);
    return status;
}

/* A restore changes nothing, and reading and verifying fail too. */
static void check_refused(const char *words)
{
    ckpt_checkpoint *state = new_weights(-1);
    ckpt_restore *report;
    ckpt_reader *reader;
    void *values = malloc(WEIGHT_BYTES);
    CHECK_FAILS(ckpt_checkpoint_restore(state, "delta", NULL, &report), CKPT_ERR_DAMAGED, words);
    CHECK(!report && weights_are(state, -1));
    CHECK_OK(ckpt_reader_open("delta", 0, &reader));
    CHECK_FAILS(ckpt_reader_read(reader, 0, CKPT_VALUE, NULL, values, WEIGHT_BYTES),
                CKPT_ERR_DAMAGED, words);
    CHECK_FAILS(ckpt_reader_verify(reader, NULL), CKPT_ERR_DAMAGED, words);
    free(values);
    ckpt_reader_free(reader);
    ckpt_checkpoint_free(state);
}

TEST(a_delta_is_small_restores_exactly_and_moves_with_its_base)
{
    CHECK(mkdir("old", 0777) == 0);
    save_weights("old/a/base", 0, NULL);
    CHECK(symlink("a/base", "old/latest") == 0);
    CHECK(save_weights("old/b/c/delta", 1, "old/latest") < SMALL);
    CHECK(unlink("old/latest") == 0 && rename("old", "new") == 0);
    CHECK(symlink("new/b/c/delta", "link") == 0);
    CHECK(stored_weights_are("link", 1));
    char *manifest = test_read_file("link/manifest.json", NULL);
    CHECK(strstr(manifest, "\"requires\": [\"delta\"]") && strstr(manifest, "\"../../../a/base\""));
    free(manifest);
}

TEST(a_base_may_have_any_format_and_layout_and_be_converted_afterwards)
{
    const char *bases[] = {"rows", "columns", "b.safetensors", "b.h5"};
    ckpt_checkpoint *state = new_weights(-1);
    save_pair();
    for (int i = 0; i < 4; i++) {
        CHECK_OK(convert("base", bases[i], i < 2 ? i : -1, NULL));
        CHECK(save_weights("other", 2, bases[i]) < SMALL);
        CHECK(stored_weights_are("other", 2));
        set_weights(state, -1);
        CHECK_OK(restore_with(state, bases[i]));
        CHECK(weights_are(state, 1));
    }
    CHECK_OK(convert("delta", "sharded", 1, "rows"));
    CHECK(stored_weights_are("sharded", 1));
    ckpt_checkpoint_free(state);
}

TEST(a_missing_wrong_or_damaged_base_is_an_error_that_names_it)
{
    save_pair();
    CHECK(rename("base", "moved") == 0);
    check_refused("/base is missing");
    save_weights("base", 5, NULL);
    check_refused("/base is not the base");
    test_remove_tree("base");
    CHECK_OK(convert("moved", "b.safetensors", -1, NULL));
    CHECK(rename("b.safetensors", "base") == 0);
    CHECK(stored_weights_are("delta", 1));
    test_flip_bit("base", WEIGHT_BYTES - 100, 0);
    check_refused("/base is not the base");
    test_write_file("base", "notes", 5);
    check_refused("/base cannot be read");

    ckpt_checkpoint *state = new_counter();
    CHECK(unlink("base") == 0);
    CHECK_OK(ckpt_checkpoint_save(state, "base", NULL));
    check_refused("it has no w of that dtype and shape");
    ckpt_checkpoint_free(state);

    ckpt_restore *report;
    state = new_weights(-1);
    test_remove_tree("base");
    CHECK(rename("moved", "base") == 0);
    CHECK_OK(damage_data("base", "w"));
    CHECK_FAILS(ckpt_checkpoint_restore(state, "delta", NULL, &report), CKPT_ERR_DAMAGED,
                "/base cannot be read");
    CHECK_TEXT(finding(report, CKPT_OVERWRITTEN), "w");
    ckpt_restore_free(report);
    ckpt_checkpoint_free(state);
}

TEST(damage_to_the_differences_is_not_blamed_on_the_base)
{
    ckpt_checkpoint *state = new_weights(0);
    save_pair();
    test_flip_bit(test_find_file("delta/data-*"), 4200, 3);
    CHECK_FAILS(ckpt_checkpoint_restore(state, "delta", NULL, NULL), CKPT_ERR_DAMAGED,
                ".h5 is damaged");
    ckpt_checkpoint_free(state);
}

TEST(a_restore_onto_the_values_of_the_base_reads_only_the_delta)
{
    ckpt_checkpoint *state = new_weights(0);
    ckpt_component part = CKPT_COMPONENT();
    ckpt_restore *report;
    save_pair();
    CHECK(rename("base", "moved") == 0);
    CHECK_OK(ckpt_checkpoint_restore(state, "delta", NULL, &report));
    CHECK(weights_are(state, 1) && ckpt_restore_bytes_read(report) < SMALL);
    ckpt_restore_free(report);

    CHECK(rename("moved", "base") == 0);
    set_weights(state, 0);
    CHECK_OK(ckpt_variable_component(ckpt_checkpoint_find(state, "w"), 0, &part));
    ((char *)part.data)[WEIGHT_BYTES - 1] ^= 1;
    CHECK_OK(ckpt_checkpoint_restore(state, "delta", NULL, &report));
    CHECK(weights_are(state, 1) && ckpt_restore_bytes_read(report) < WEIGHT_BYTES / 2 + SMALL);
    ckpt_restore_free(report);
    ckpt_checkpoint_free(state);
}

TEST(a_save_refuses_a_base_that_cannot_serve_and_leaves_nothing)
{
    ckpt_checkpoint *state = new_weights(2);
    save_pair();
    CHECK_FAILS(ckpt_checkpoint_save(state, "new", &CKPT_SAVE_OPTIONS(.base = "absent")),
                CKPT_ERR_NOT_FOUND, "/absent as the base");
    CHECK_FAILS(ckpt_checkpoint_save(state, "new", &CKPT_SAVE_OPTIONS(.base = "delta")),
                CKPT_ERR_ARGUMENT, "Use its own base");
    CHECK_FAILS(ckpt_checkpoint_save(state, "new", &CKPT_SAVE_OPTIONS(.base = "")),
                CKPT_ERR_ARGUMENT, "empty");
    CHECK_FAILS(
        ckpt_checkpoint_save(state, "new",
                             &CKPT_SAVE_OPTIONS(.base = "base", .compression = CKPT_COMPRESS_NONE)),
        CKPT_ERR_ARGUMENT, "compression none");
    CHECK_FAILS(convert("delta", "base", -1, "./base/manifest.json"), CKPT_ERR_ARGUMENT,
                "its own base");
    CHECK_FAILS(convert("delta", "new.safetensors", -1, "base"), CKPT_ERR_ARGUMENT, "delta");
    CHECK(rename("base", "b\xff") == 0);
    CHECK_FAILS(ckpt_checkpoint_save(state, "new", &CKPT_SAVE_OPTIONS(.base = "b\xff")),
                CKPT_ERR_ARGUMENT, "not UTF-8");
    CHECK(rename("b\xff", "base") == 0);
    CHECK_INT(test_count_files("new*"), 0);
    CHECK(stored_weights_are("delta", 1));
    ckpt_checkpoint_free(state);
}

static int replace_base(void *replaced, uint64_t done, uint64_t total)
{
    if (done == total && !*(bool *)replaced)
        *(bool *)replaced = rename("base", "old") == 0 && rename("other", "base") == 0;
    return 0;
}

TEST(a_save_fails_if_its_base_is_replaced_meanwhile)
{
    ckpt_checkpoint *state = new_weights(2);
    bool replaced = false;
    save_weights("base", 0, NULL);
    save_weights("other", 1, NULL);
    CHECK_FAILS(ckpt_checkpoint_save(state, "delta",
                                     &CKPT_SAVE_OPTIONS(.base = "base", .progress = replace_base,
                                                        .progress_context = &replaced)),
                CKPT_ERR_CONFLICT, "replaced during the save");
    CHECK_INT(test_count_files("delta"), 0);
    ckpt_checkpoint_free(state);
}

TEST(replacing_or_deleting_a_base_warns_of_its_deltas_wherever_they_are)
{
    forget_warnings();
    save_weights("models/base", 0, NULL);
    save_weights("models/other", 0, NULL);
    save_weights("far/away/delta", 1, "models/base");
    save_weights("models/other", 3, NULL);
    CHECK_OK(convert("models/base", "models/b.safetensors", -1, NULL));
    save_weights("far/second", 1, "models/b.safetensors");
    CHECK(was_silent());
    CHECK_OK(convert("models/base", "models/base", 0, NULL));
    CHECK(was_warned(CKPT_WARNING_SAVE, "far/away/delta"));
    CHECK(stored_weights_are("far/away/delta", 1));
    CHECK_OK(convert("models/other", "models/b.safetensors", -1, NULL));
    CHECK(was_warned(CKPT_WARNING_SAVE, "far/second"));
    CHECK_OK(ckpt_delete("models/base"));
    CHECK(was_warned(CKPT_WARNING_SAVE, "was deleted"));
}

TEST(a_delta_that_is_converted_in_place_stands_alone)
{
    save_pair();
    CHECK_OK(convert("delta", "delta", -1, NULL));
    CHECK_OK(ckpt_delete("base"));
    CHECK(was_silent() && stored_weights_are("delta", 1));
}

TEST(a_base_without_any_of_the_variables_gives_a_warning)
{
    ckpt_checkpoint *state = new_counter();
    forget_warnings();
    CHECK_OK(ckpt_checkpoint_save(state, "base", NULL));
    save_weights("delta", 1, "base");
    CHECK(was_warned(CKPT_WARNING_SAVE, "as large as a whole checkpoint"));
    CHECK(stored_weights_are("delta", 1));
    ckpt_checkpoint_free(state);
}

static uint64_t save_bytes(const char *path, void *bytes, size_t size, const char *base)
{
    ckpt_checkpoint *state = new_state();
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    for (size_t at = 0, length = 2048; at + length <= size; at += length, length *= 2) {
        char name[32];
        snprintf(name, sizeof name, "%zu", length);
        CHECK_OK(ckpt_checkpoint_track_array(
            state, name, CKPT_FLOAT32, 1, SHAPE((int64_t)length / 4), (char *)bytes + at, length));
    }
    CHECK_OK(ckpt_checkpoint_save(
        state, path,
        &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .stats = &stats, .base = base)));
    ckpt_checkpoint_free(state);
    return stats.stored_bytes;
}

TEST(each_chunk_takes_its_smallest_form)
{
    enum {
        SIZE = 1 << 21
    };
    uint64_t seed = 5;
    unsigned char *bytes = calloc(SIZE, 1);
    for (size_t i = 0; i < SIZE; i += 1 + test_random_below(&seed, 100))
        test_random_bytes(&seed, bytes + i, 1);
    save_bytes("base", bytes, SIZE, NULL);
    CHECK(save_bytes("delta", bytes, SIZE, "base") < 20000);
    memset(bytes, 0, SIZE); /* few changes, but the plain form is smaller still */
    CHECK(save_bytes("delta", bytes, SIZE, "base") < save_bytes("whole", bytes, SIZE, NULL) + 200);
    test_random_bytes(&seed, bytes, SIZE);
    CHECK(save_bytes("delta", bytes, SIZE, "base") < SIZE + SIZE / 100);
    free(bytes);
}

struct turn {
    const char *path, *base, *other_base; /* the last is that of the ranks above 0 */
    ckpt_kind kind;
    uint32_t axis;
    int64_t step, before; /* it restores if `before` is set */
};

static int take_turn(job *self, void *context)
{
    const struct turn *turn = context;
    TRY(ckpt_checkpoint_create(
        self->state, "w",
        &WEIGHTS_SPEC(.kind = turn->kind, .shard_axis = turn->axis, .devices = self->devices),
        NULL));
    set_weights(self->state, turn->before ? turn->before : turn->step);
    const char *base = self->rank > 0 && turn->other_base ? turn->other_base : turn->base;
    if (!turn->before)
        return ckpt_checkpoint_save(self->state, turn->path, &CKPT_SAVE_OPTIONS(.base = base));
    TRY(ckpt_checkpoint_restore(self->state, turn->path, NULL, NULL));
    EXPECT(weights_are(self->state, turn->step));
    return CKPT_OK;
}

static uint64_t stored_size(const char *path)
{
    ckpt_reader *reader;
    ckpt_reader_info info = CKPT_READER_INFO();
    CHECK_OK(ckpt_reader_open(path, 0, &reader));
    CHECK_OK(ckpt_reader_describe(reader, &info));
    ckpt_reader_free(reader);
    return info.stored_bytes;
}

TEST(ranks_save_and_restore_a_delta_in_other_layouts_than_its_base)
{
    const ckpt_kind kinds[] = {CKPT_SHARDED, CKPT_MIRRORED, CKPT_PER_REPLICA};
    for (size_t i = 0; i < 6; i++) {
        struct turn base = {.path = "base", .kind = kinds[i % 3], .step = 4};
        struct turn delta = {"delta", "base", .kind = kinds[i < 3 ? i : 0], .axis = 1, .step = 5};
        test_remove_tree("base");
        test_remove_tree("delta");
        CHECK_OK(on_ranks(3, take_turn, &base));
        CHECK_OK(on_ranks(2, take_turn, &delta));
        CHECK(stored_size("delta") < 3 * SMALL);
        for (delta.before = 3; delta.before <= 4; delta.before++)
            CHECK_OK(on_ranks(2, take_turn, &delta));
        delta.axis = 0;
        CHECK_OK(on_ranks(delta.kind == CKPT_PER_REPLICA ? 1 : 3, take_turn, &delta));
    }
}

TEST(ranks_that_name_different_bases_commit_nothing)
{
    save_weights("base", 0, NULL);
    save_weights("other", 1, NULL);
    struct turn turn = {"delta", "base", "other", .kind = CKPT_SHARDED, .step = 2};
    CHECK_FAILS(on_ranks(2, take_turn, &turn), CKPT_ERR_CONFLICT, "disagree on the base");
    turn.base = NULL;
    CHECK_FAILS(on_ranks(2, take_turn, &turn), CKPT_ERR_CONFLICT, "disagree on the base");
    CHECK_INT(test_count_files("delta"), 0);
}
