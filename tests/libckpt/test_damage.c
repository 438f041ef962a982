#include "support/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SIZE = 20000
};

/* Two variables that compress to almost nothing, and a small one between them. */
struct job {
    ckpt_checkpoint *state;
    unsigned char *values[3];
};

static const size_t sizes[] = {SIZE, 6, SIZE};

static void set_values(const struct job *job, unsigned char base)
{
    for (size_t i = 0; i < 3; i++)
        for (size_t k = 0; k < sizes[i]; k++)
            job->values[i][k] = (unsigned char)(base * (1 + i + k % 7));
}

static bool has_values(const struct job *job, size_t i, unsigned char base)
{
    size_t k = 0;
    while (k < sizes[i] && job->values[i][k] == (unsigned char)(base * (1 + i + k % 7)))
        k++;
    return k == sizes[i];
}

static struct job save_job(int32_t compression)
{
    static const char *const names[] = {"first", "second", "third"};
    struct job job = {.state = new_state()};
    for (size_t i = 0; i < 3; i++)
        job.values[i] = ckpt_variable_data(
            add_variable(job.state, names[i], 1,
                         (ckpt_variable_spec){.dtype = CKPT_INT16,
                                              .rank = 1,
                                              .shape = SHAPE((int64_t)sizes[i] / 2)}),
            0);
    set_values(&job, 1);
    CHECK_OK(
        ckpt_checkpoint_save(job.state, "saved", &CKPT_SAVE_OPTIONS(.compression = compression)));
    set_values(&job, 0);
    return job;
}

static void note_damage(void *text, const char *name, const char *message)
{
    size_t length = strlen(text);
    snprintf((char *)text + length, 100 - length, "%s%s ", name ? name : "file",
             *message ? "" : "?");
}

/* `damaged` gets the names that were reported. */
static int verify(char damaged[100])
{
    ckpt_reader *reader;
    *damaged = '\0';
    int status = ckpt_reader_open("saved", 0, &reader);
    if (status != CKPT_OK)
        return status;
    status = ckpt_reader_verify(reader,
                                &CKPT_VERIFY_OPTIONS(.on_damage = note_damage, .context = damaged));
    ckpt_reader_free(reader);
    return status;
}

static void check_never_wrong(const struct job *job)
{
    set_values(job, 0);
    int status = ckpt_checkpoint_restore(job->state, "saved", NULL, NULL);
    if (status == CKPT_OK)
        CHECK(has_values(job, 0, 1) && has_values(job, 1, 1) && has_values(job, 2, 1));
    else
        CHECK_FAILS(status, CKPT_ERR_DAMAGED, "saved/");
}

TEST(a_flip_in_any_byte_is_found_by_verify_and_never_gives_wrong_values)
{
    struct job job = save_job(CKPT_COMPRESS_FAST);
    char damaged[100];
    for (int manifest = 0; manifest < 2; manifest++) {
        const char *path = test_find_file(manifest ? "saved/manifest.json" : "saved/data-*");
        size_t size;
        free(test_read_file(path, &size));
        for (size_t at = 0; at < size; at++) {
            test_flip_bit(path, at, at % 8);
            check_never_wrong(&job);
            CHECK_INT(verify(damaged), CKPT_ERR_DAMAGED);
            test_flip_bit(path, at, at % 8);
        }
    }
    CHECK_OK(verify(damaged));
    ckpt_checkpoint_free(job.state);
}

/* The frames above are the zstd library's. Noise of few values gets one of libckpt's own. */
TEST(a_flip_in_any_byte_of_a_fast_frame_never_gives_wrong_values)
{
    static uint16_t noise[32768];
    uint64_t seed = 1;
    ckpt_checkpoint *state = new_state();
    ckpt_variable_spec spec = {.dtype = CKPT_UINT16, .rank = 1, .shape = SHAPE(32768)};
    void *values = ckpt_variable_data(add_variable(state, "noise", 1, spec), 0);
    for (size_t i = 0; i < 32768; i++)
        noise[i] = (uint16_t)(test_random_below(&seed, 6) << 8);
    memcpy(values, noise, sizeof noise);
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    const char *path = test_find_file("saved/data-*");
    size_t size;
    char *file = test_read_file(path, &size);
    const char *frame = memmem(file, size, "\x28\xb5\x2f\xfd\xa0", 5);
    const char *table = memmem(file, size, "CKPTTBL1", 8);
    CHECK(frame && table && table - frame > 10000);
    for (uint64_t at = (uint64_t)(frame - file); at < (uint64_t)(table - file); at++) {
        test_flip_bit(path, at, at % 8);
        memset(values, 0, sizeof noise);
        int status = ckpt_checkpoint_restore(state, "saved", NULL, NULL);
        if (status == CKPT_OK)
            CHECK(memcmp(values, noise, sizeof noise) == 0);
        else
            CHECK_FAILS(status, CKPT_ERR_DAMAGED, "noise: the chunk at byte ");
        test_flip_bit(path, at, at % 8);
    }
    free(file);
    ckpt_checkpoint_free(state);
}

TEST(a_file_cut_at_any_length_is_named_and_changes_nothing)
{
    struct job job = save_job(CKPT_COMPRESS_FAST);
    for (int manifest = 0; manifest < 2; manifest++) {
        const char *path = test_find_file(manifest ? "saved/manifest.json" : "saved/data-*");
        size_t size;
        free(test_read_file(path, &size));
        /* The manifest's last byte is white space. */
        for (size_t length = size - manifest; length-- > 0;) {
            CHECK(truncate(path, (off_t)length) == 0);
            CHECK_FAILS(ckpt_checkpoint_restore(job.state, "saved", NULL, NULL), CKPT_ERR_DAMAGED,
                        path);
        }
    }
    CHECK(has_values(&job, 0, 0) && has_values(&job, 1, 0) && has_values(&job, 2, 0));
    ckpt_checkpoint_free(job.state);
}

static void damage_variable(size_t variable)
{
    ckpt_reader *reader;
    const char *path;
    uint64_t offset;
    CHECK_OK(ckpt_reader_open("saved", 0, &reader));
    CHECK_OK(ckpt_reader_locate(reader, variable, 0, &path, &offset));
    test_flip_bit(path, offset + 3, 2);
    ckpt_reader_free(reader);
}

TEST(damage_midway_names_the_variable_and_the_file_and_what_was_overwritten)
{
    struct job job = save_job(CKPT_COMPRESS_NONE);
    ckpt_restore *restore;
    damage_variable(1);
    CHECK_FAILS(ckpt_checkpoint_restore(job.state, "saved", NULL, &restore), CKPT_ERR_DAMAGED,
                "second: the chunk at byte ");
    CHECK(test_error_has(test_find_file("saved/data-*")));
    CHECK_TEXT(finding(restore, CKPT_OVERWRITTEN), "first second");
    CHECK(has_values(&job, 0, 1) && has_values(&job, 2, 0));
    CHECK_FAILS(ckpt_restore_assert_consumed(restore), CKPT_ERR_UNMATCHED, "the restore failed");
    ckpt_restore_free(restore);
    ckpt_checkpoint_free(job.state);
}

TEST(verify_lists_all_that_is_damaged)
{
    struct job job = save_job(CKPT_COMPRESS_NONE);
    char damaged[100];
    damage_variable(0);
    damage_variable(2);
    test_flip_bit(test_find_file("saved/data-*"), 20, 0);
    CHECK_FAILS(verify(damaged), CKPT_ERR_DAMAGED, "3 places");
    CHECK_TEXT(damaged, "first third file ");
    CHECK(unlink(test_find_file("saved/data-*")) == 0);
    CHECK_FAILS(verify(damaged), CKPT_ERR_DAMAGED, "is missing");
    CHECK_TEXT(damaged, "first second third file ");
    ckpt_checkpoint_free(job.state);
}
