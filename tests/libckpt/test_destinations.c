/* Saves, clean-up and deletion touch only what a save can be shown to have written, and a path
 * means what the user meant. */
#include "support/state.h"
#include "value_at.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OVERWRITE (&CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE))
#define LEFTOVER "saved/data-0123456789abcdef-00000.h5"

static int save_value(const char *path, float value, const ckpt_save_options *options)
{
    ckpt_checkpoint *state = new_state();
    add_scalars(state, "v", CKPT_PLAIN, CKPT_AGGREGATE_NONE, &value, 1);
    int status = ckpt_checkpoint_save(state, path, options);
    ckpt_checkpoint_free(state);
    return status;
}

static void make_old(const char *path)
{
    CHECK(utimensat(AT_FDCWD, path, (struct timespec[]){{1, 0}, {1, 0}}, AT_SYMLINK_NOFOLLOW) == 0);
}

static void put_old(const char *path, const void *bytes, size_t size)
{
    test_write_file(path, bytes, size);
    make_old(path);
}

TEST(another_programs_manifest_stays_whatever_it_holds)
{
    static const char *const texts[] = {"",
                                        "{\"a\": 1}\n{\"a\": 2}\n",
                                        "[\"x\"]",
                                        "{\"loss\": NaN}",
                                        "name: yaml\n",
                                        "\xef\xbb\xbf{}",
                                        "42",
                                        "{\"format\": \"libckpt\", \"note\": \"an index of ours\"}",
                                        "{\"checksum\": \"ab\", \"files\": ["};
    CHECK(mkdir("site", 0777) == 0);
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        test_write_file("site/manifest.json", texts[i], strlen(texts[i]));
        CHECK_FAILS(save_value("site", 1, OVERWRITE), CKPT_ERR_FORMAT, "another program");
        CHECK_FAILS(ckpt_delete("site"), CKPT_ERR_FORMAT, "not the manifest of a libckpt");
        char *found = test_read_file("site/manifest.json", NULL);
        CHECK_TEXT(found, texts[i]);
        free(found);
        CHECK_INT(test_count_files("site/*"), 1);
    }
    CHECK(unlink("site/manifest.json") == 0 && symlink("unfetched", "site/manifest.json") == 0);
    CHECK_FAILS(save_value("site", 1, OVERWRITE), CKPT_ERR_FORMAT, "leads nowhere");
}

TEST(our_files_beside_it_do_not_make_a_whole_document_ours)
{
    CHECK_OK(save_value("saved", 1, NULL));
    test_write_file("saved/manifest.json", "{\"a\": 1}\n{\"a\": 2}\n", 18);
    CHECK_FAILS(ckpt_delete("saved"), CKPT_ERR_FORMAT, "not the manifest of a libckpt");
    CHECK_INT(test_count_files("saved/*"), 2);
}

TEST(our_own_manifest_can_be_replaced_however_it_is_damaged)
{
    static const char zeros[300];
    size_t size;
    CHECK_OK(save_value("saved", 1, NULL));
    char *text = test_read_file("saved/manifest.json", &size);
    const struct {
        const char *bytes;
        size_t size;
    } damage[] = {{"", 0},          {zeros, sizeof zeros},  {text, 5},
                  {text, size / 2}, {text + 30, size - 30}, {"rubbish", 7}};
    for (size_t i = 0; i < sizeof damage / sizeof *damage; i++) {
        test_write_file("saved/manifest.json", damage[i].bytes, damage[i].size);
        CHECK_OK(save_value("saved", (float)i, OVERWRITE));
        CHECK(value_at("saved") == (float)i);
        test_write_file("saved/manifest.json", damage[i].bytes, damage[i].size);
        CHECK_OK(ckpt_delete("saved"));
        CHECK_INT(test_count_files("saved"), 0);
        CHECK_OK(save_value("saved", 1, NULL));
    }
    free(text);
}

TEST(files_whose_names_only_look_like_ours_stay)
{
    static const char *const names[] = {
        "saved/data-1703675386123456-train.csv",    "saved/data-1703675386123456-00001.h5",
        "saved/data-0123456789abcdef-00000.h5.bak", "saved/data-0123456789abcdef-7.h5",
        "saved/asset-0123456789abcdef-1-logo.png",  "saved/function-0123456789abcdef-0-main.js",
        "saved/manifest-0123456789abcdef-notes.txt"};
    /* As the HDF5 library starts a file, with the root group at byte 48. */
    static const char hdf5[96] = {'\x89', 'H',  'D', 'F', '\r', '\n',
                                  '\x1a', '\n', 3,   8,   8,    [36] = 48};
    size_t count = sizeof names / sizeof *names;
    CHECK_OK(save_value("saved", 1, NULL));
    for (size_t i = 0; i < count; i++)
        put_old(names[i], "mine", 4);
    put_old("saved/data-fedcba9876543210-00000.h5", hdf5, sizeof hdf5);
    CHECK(symlink("data-1703675386123456-train.csv", "saved/data-aaaaaaaaaaaaaaaa-00000.h5") == 0);
    make_old("saved/data-aaaaaaaaaaaaaaaa-00000.h5");
    CHECK_OK(save_value("saved", 2, OVERWRITE));
    CHECK_OK(ckpt_delete("saved"));
    CHECK_INT(test_count_files("saved/*"), count + 2);
}

TEST(nothing_is_replaced_or_deleted_through_a_link_to_it)
{
    static const char *const paths[] = {"latest", "latest/", "latest/.", "./latest//"};
    CHECK_OK(save_value("saved", 1, OVERWRITE));
    CHECK(symlink("saved", "latest") == 0 && symlink(".", "here") == 0);
    put_old(LEFTOVER, "", 0);
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        CHECK_FAILS(save_value(paths[i], 2, OVERWRITE), CKPT_ERR_ARGUMENT,
                    "/saved through the symbolic link");
        CHECK_FAILS(ckpt_delete(paths[i]), CKPT_ERR_ARGUMENT, "/saved through the symbolic link");
    }
    CHECK(value_at("saved") == 1);
    CHECK_INT(test_count_files("saved/*"), 3);
    CHECK_OK(save_value("here/saved", 3, OVERWRITE));
    CHECK_OK(ckpt_delete("here/saved"));
    CHECK_INT(test_count_files("saved"), 0);
}

TEST(a_path_that_was_a_link_before_its_first_save_can_be_overwritten)
{
    CHECK(mkdir("saved", 0777) == 0 && symlink("saved", "latest") == 0);
    usleep(50000); /* more than a tick of the file system's clock */
    put_old(LEFTOVER, "", 0);
    CHECK_OK(save_value("latest", 1, OVERWRITE));
    CHECK_INT(test_count_files("saved/*"), 3);
    CHECK_OK(save_value("latest", 2, OVERWRITE));
    CHECK_OK(save_value("latest/", 3, OVERWRITE));
    CHECK_FAILS(ckpt_delete("latest"), CKPT_ERR_ARGUMENT, "/saved through the symbolic link");
    CHECK(value_at("saved") == 3);
    CHECK_INT(test_count_files("saved/*"), 2);
}

static int link_in_its_place(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
    return access("moved", F_OK) != 0 &&
           (rename("saved", "moved") != 0 || symlink("moved", "saved") != 0);
}

TEST(a_link_that_is_made_during_the_save_counts)
{
    CHECK_OK(save_value("saved", 1, NULL));
    CHECK_FAILS(
        save_value("saved", 2,
                   &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .progress = link_in_its_place)),
        CKPT_ERR_ARGUMENT, "symbolic link");
    CHECK(value_at("moved") == 1);
    CHECK_INT(test_count_files("moved/*"), 2);
}

static int cancel(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
    return 1;
}

TEST(stale_leftovers_go_before_a_save_writes_and_the_old_checkpoint_does_not)
{
    static const char unfinished[5000];
    uint64_t files, bytes;
    CHECK_OK(save_value("saved", 1, NULL));
    make_old(test_find_file("saved/data-*"));
    put_old(LEFTOVER, "half", 4);
    put_old("saved/asset-0123456789abcdef-0-vocab.txt", "a b", 3);
    put_old("saved/data-1111222233334444-00003-1.h5", unfinished, sizeof unfinished);
    test_write_file("saved/manifest-fedcba9876543210-draft", "{", 1);
    CHECK_OK(ckpt_leftovers_measure("saved", &files, &bytes));
    CHECK(files == 4 && bytes == 5008);
    CHECK_FAILS(save_value("saved", 2,
                           &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .progress = cancel)),
                CKPT_ERR_CANCELLED, "cancelled");
    CHECK_OK(ckpt_leftovers_measure("saved", &files, &bytes));
    CHECK(files == 1 && bytes == 1 && value_at("saved") == 1);
}

TEST(a_url_that_no_backend_serves_is_refused_by_name)
{
    static const char *const urls[][2] = {{"hdfs://bucket/c", "hdfs://"},
                                          {"AZ://bucket", "AZ://"},
                                          {"simplecache::s3://bucket/c", "simplecache::s3://"},
                                          {"s3:/bucket/c", "lost a slash"}};
    ckpt_reader *reader;
    ckpt_manager *manager;
    for (size_t i = 0; i < sizeof urls / sizeof *urls; i++) {
        CHECK_FAILS(save_value(urls[i][0], 1, NULL), CKPT_ERR_UNSUPPORTED, urls[i][1]);
        CHECK_FAILS(ckpt_reader_open(urls[i][0], 0, &reader), CKPT_ERR_UNSUPPORTED, urls[i][1]);
        CHECK_FAILS(ckpt_delete(urls[i][0]), CKPT_ERR_UNSUPPORTED, urls[i][1]);
        CHECK_FAILS(ckpt_manager_new(urls[i][0], NULL, &manager), CKPT_ERR_UNSUPPORTED, urls[i][1]);
    }
    CHECK_INT(test_count_files("*"), 0);
    CHECK_OK(save_value("run:1/12:30", 1, NULL));
}

TEST(a_file_url_is_its_decoded_path)
{
    static const char *const starts[] = {"file://", "FILE://localhost", "file:"};
    char here[1024], url[1100];
    CHECK(getcwd(here, sizeof here));
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        snprintf(url, sizeof url, "%s%s/my%%20run%%2541", starts[i], here);
        CHECK_OK(save_value(url, 1, NULL));
        CHECK(value_at("my run%41") == 1 && value_at(url) == 1);
        CHECK_OK(ckpt_delete(url));
        CHECK_INT(test_count_files("*"), 0);
    }
    CHECK_FAILS(save_value("file://run/a", 1, NULL), CKPT_ERR_ARGUMENT, "three slashes");
    CHECK_FAILS(save_value("file:///a%00b", 1, NULL), CKPT_ERR_ARGUMENT, "no name can hold");
}

TEST(a_new_folder_with_a_mistaken_name_gets_one_warning)
{
    static const char *const paths[][2] = {{"~/run/a", "'~'"},
                                           {"out/x.safetensors", "'x.safetensors'"},
                                           {"$SCRATCH/a", "'$SCRATCH'"},
                                           {"./s3:/bucket", "'s3:'"},
                                           {"model.pt/", "'model.pt'"}};
    char text[1024];
    while (ckpt_take_warning(text, sizeof text))
        continue;
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        CHECK_OK(save_value(paths[i][0], 1, NULL));
        CHECK(ckpt_take_warning(text, sizeof text) == CKPT_WARNING_SAVE &&
              strstr(text, paths[i][1]));
        CHECK_OK(save_value(paths[i][0], 2, OVERWRITE));
        CHECK_INT(ckpt_take_warning(text, sizeof text), CKPT_WARNING_NONE);
    }
    CHECK_OK(save_value("lr-0.5/last.ckpt", 1, NULL));
    CHECK_INT(ckpt_take_warning(text, sizeof text), CKPT_WARNING_NONE);
}
