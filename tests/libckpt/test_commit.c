/* What a save does to its destination. */
#include "support/state.h"
#include "value_at.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define OVERWRITE (&CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE))

/* Also holds 4 MiB, so that a save has several batches. */
static ckpt_checkpoint *state_of(float value)
{
    ckpt_checkpoint *state = new_state();
    add_scalars(state, "v", CKPT_PLAIN, CKPT_AGGREGATE_NONE, &value, 1);
    add_variable(state, "bulk", 1,
                 (ckpt_variable_spec){.dtype = CKPT_UINT8, .rank = 1, .shape = SHAPE(4 << 20)});
    return state;
}

static int save_value(const char *path, float value, const ckpt_save_options *options)
{
    ckpt_checkpoint *state = state_of(value);
    int status = ckpt_checkpoint_save(state, path, options);
    ckpt_checkpoint_free(state);
    return status;
}

TEST(a_checkpoint_is_replaced_only_on_request_and_its_old_files_go)
{
    CHECK_OK(save_value("a/b/saved/", 1, NULL));
    CHECK_FAILS(save_value("a/b/saved", 2, NULL), CKPT_ERR_EXISTS, "a/b/saved already exists");
    CHECK(value_at("a/b/saved") == 1);
    test_write_file("a/b/saved/notes.txt", "mine", 4);
    CHECK_OK(save_value("a/b/saved", 3, OVERWRITE));
    CHECK(value_at("a/b/saved") == 3);
    CHECK_INT(test_count_files("a/b/saved/*"), 3);
    CHECK_OK(ckpt_delete("a/b/saved"));
    CHECK_TEXT(test_find_file("a/b/saved/*"), "a/b/saved/notes.txt");
}

TEST(other_peoples_files_are_left_alone)
{
    CHECK(mkdir("empty", 0777) == 0 && mkdir("site", 0777) == 0);
    CHECK_OK(save_value("empty", 1, NULL));
    test_write_file("file", "", 0);
    CHECK_FAILS(save_value("file", 1, OVERWRITE), CKPT_ERR_EXISTS, "not a folder");
    test_write_file("site/index.html", "", 0);
    CHECK_FAILS(save_value("site", 1, NULL), CKPT_ERR_EXISTS, "holds 'index.html'");
    test_write_file("site/manifest.json", "{\"name\": 1}", 11);
    CHECK_FAILS(save_value("site", 1, OVERWRITE), CKPT_ERR_FORMAT, "another program");
    CHECK_FAILS(ckpt_delete("site"), CKPT_ERR_FORMAT, "not the manifest of a libckpt checkpoint");
    CHECK_INT(test_count_files("site/*"), 2);
}

TEST(a_link_that_leads_nowhere_is_named)
{
    CHECK(symlink("unmounted/disk", "link") == 0);
    static const char *const paths[] = {"link", "link/", "link/run/saved"};
    for (size_t i = 0; i < 3; i++)
        CHECK_FAILS(save_value(paths[i], 1, NULL), CKPT_ERR_NOT_FOUND,
                    "link is a symbolic link to unmounted/disk, which does not exist");
    CHECK_INT(test_count_files("*"), 1);
}

TEST(leftovers_go_after_a_commit_and_only_when_they_are_old)
{
    const char *old = "saved/data-0123456789abcdef-00000.h5",
               *fresh = "saved/data-fedcba9876543210-00000.h5";
    CHECK(mkdir("saved", 0777) == 0);
    test_write_file(old, "", 0);
    test_write_file(fresh, "", 0);
    CHECK(utimensat(AT_FDCWD, old, (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0);
    ckpt_reader *reader;
    CHECK(ckpt_reader_open("saved", 0, &reader) != CKPT_OK);
    CHECK_INT(test_count_files(old), 1);
    CHECK_OK(save_value("saved", 1, NULL));
    CHECK_INT(test_count_files(old), 0);
    CHECK_INT(test_count_files(fresh), 1);
}

TEST(files_follow_the_umask)
{
    mode_t before = umask(0);
    for (mode_t mask = 002; mask <= 022; mask += 020) {
        struct stat folder, data, manifest;
        umask(mask);
        CHECK_OK(save_value("saved", 1, NULL));
        CHECK(stat("saved", &folder) == 0 && stat(test_find_file("saved/data-*"), &data) == 0 &&
              stat("saved/manifest.json", &manifest) == 0);
        CHECK_INT(folder.st_mode & 0777, 0777 & ~mask);
        CHECK_INT(data.st_mode & 0777, 0666 & ~mask);
        CHECK_INT(manifest.st_mode & 0777, 0666 & ~mask);
        CHECK_OK(ckpt_delete("saved"));
    }
    umask(before);
}

struct watch {
    uint64_t done, total;
    bool cancel;
};

static int watch_progress(void *context, uint64_t done, uint64_t total)
{
    struct watch *watch = context;
    *watch = (struct watch){done, total, watch->cancel || done < watch->done};
    return watch->cancel;
}

TEST(progress_ends_at_the_total_and_a_cancelled_save_leaves_nothing)
{
    struct watch watch = {0};
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    ckpt_save_options options =
        CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .progress = watch_progress,
                          .progress_context = &watch, .stats = &stats);
    CHECK_OK(save_value("saved", 1, &options));
    CHECK(watch.done == (4 << 20) + 4 && watch.total == watch.done && stats.bytes == watch.done);
    CHECK(stats.stored_bytes > 0 && stats.stored_bytes < stats.bytes / 10 && stats.seconds > 0);
    watch.cancel = true;
    CHECK_FAILS(save_value("saved", 2, &options), CKPT_ERR_CANCELLED, "cancelled");
    CHECK_FAILS(save_value("new/deep", 2, &options), CKPT_ERR_CANCELLED, "cancelled");
    CHECK(value_at("saved") == 1);
    CHECK_INT(test_count_files("*"), 1);
    CHECK_INT(test_count_files("saved/*"), 2);
}

TEST(a_write_that_fails_leaves_the_old_checkpoint)
{
    struct rlimit before;
    CHECK_OK(save_value("saved", 1, NULL));
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, before.rlim_max}) == 0);
    int status = save_value(
        "saved", 2,
        &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .compression = CKPT_COMPRESS_NONE));
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK_FAILS(status, CKPT_ERR_IO, "cannot write ");
    CHECK(value_at("saved") == 1);
    CHECK_INT(test_count_files("saved/*"), 2);
}

TEST(bad_options_are_refused_before_anything_is_made)
{
    CHECK_FAILS(save_value("saved", 1, &CKPT_SAVE_OPTIONS(.flags = 64)), CKPT_ERR_ARGUMENT,
                "unknown flags");
    CHECK_FAILS(save_value("saved", 1, &CKPT_SAVE_OPTIONS(.compression = 23)), CKPT_ERR_ARGUMENT,
                "23");
    CHECK_FAILS(save_value("saved", 1, &(ckpt_save_options){0}), CKPT_ERR_ARGUMENT, "struct_size");
    CHECK_FAILS(save_value("", 1, NULL), CKPT_ERR_ARGUMENT, "empty");
    CHECK_INT(test_count_files("*"), 0);
}
