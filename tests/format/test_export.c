#include "foreign.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utime.h>

static const char *const paths[] = {"out.safetensors", "out.h5",
#ifdef CKPT_WITH_NPZ
                                    "out.npz"
#endif
};

#define EXPORT(source, ...) foreign_export(source, (ckpt__export){__VA_ARGS__})

static size_t count_files(void)
{
    return test_count_files("*") + test_count_files(".[!.]*");
}

static ckpt__source *three_tensors(void)
{
    ckpt__source *source = foreign_memory();
    foreign_add(source, "a", CKPT_FLOAT32, 1, SHAPE(10));
    foreign_add(source, "b", CKPT_FLOAT32, 1, SHAPE(10));
    foreign_add(source, "c", CKPT_FLOAT32, 1, SHAPE(10));
    return source;
}

TEST(each_format_gives_back_all_names_shapes_and_bytes)
{
    ckpt__source *source = foreign_memory();
    foreign_add(source, "odd", CKPT_BOOL, 1, SHAPE(3));
    foreign_add(source, "large", CKPT_FLOAT16, 3, SHAPE(3, 1001, 701));
    foreign_add(source, "scalar", CKPT_INT64, 0, NULL);
    foreign_add(source, "empty", CKPT_FLOAT32, 2, SHAPE(0, 64));
    static const char *const names[] = {
        "a", "a/b", ".", "x//y", "q\"\\\n", "\xc3\xa9 %41", "@escaped/a", "n@parallel_component_1"};
    for (size_t i = 0; i < CKPT_COUNT(names); i++)
        foreign_add(source, names[i], CKPT_COMPLEX64, 1, SHAPE(2));
    CHECK_OK(ckpt__catalog_add_alias(&source->catalog, 1, "tied/large"));
    for (size_t i = 0; i < CKPT_COUNT(paths); i++) {
        for (int level = 0; level < 2; level++) {
            CHECK_OK(EXPORT(source, .path = paths[i], .overwrite = true, .compression = level));
            foreign_check_copy(source, paths[i]);
        }
    }
    CHECK_INT(count_files(), CKPT_COUNT(paths));
    ckpt__source_release(source);
}

TEST(a_source_without_variables_is_exported)
{
    ckpt__source *source = foreign_memory();
    for (size_t i = 0; i < CKPT_COUNT(paths); i++) {
        CHECK_OK(EXPORT(source, .path = paths[i]));
        foreign_check_copy(source, paths[i]);
    }
    ckpt__source_release(source);
}

TEST(every_dtype_is_written_or_refused_by_name)
{
    for (ckpt_dtype dtype = CKPT_BOOL; ckpt_dtype_size(dtype) > 0; dtype++) {
        ckpt__source *source = foreign_memory();
        bool held[] = {dtype != CKPT_COMPLEX128, true,
                       dtype != CKPT_BFLOAT16 && dtype < CKPT_FLOAT8_E4M3FN};
        foreign_add(source, "weight", dtype, 1, SHAPE(5));
        for (size_t i = 0; i < CKPT_COUNT(paths); i++) {
            CHECK_FAILS(EXPORT(source, .path = paths[i], .overwrite = true),
                        (held[i] ? CKPT_OK : CKPT_ERR_DTYPE), held[i] ? "" : "weight: ");
            if (held[i])
                foreign_check_copy(source, paths[i]);
        }
        ckpt__source_release(source);
    }
}

TEST(metadata_is_kept_or_named_and_assets_are_named)
{
    ckpt__source *source = three_tensors();
    CHECK_OK(ckpt__dictionary_set(&source->catalog.metadata, "note", "caf\xc3\xa9\n"));
    CHECK_OK(ckpt__catalog_attach(&source->catalog,
                                  &(ckpt__attachment){.name = "vocab", .bytes = "x", .size = 1}));
    for (size_t i = 0; i < CKPT_COUNT(paths); i++) {
        ckpt__catalog warnings = {0};
        CHECK_OK(EXPORT(source, .path = paths[i], .warnings = &warnings));
        CHECK(foreign_warns(&warnings, "the asset 'vocab' is left out"));
        ckpt__source *copy = foreign_open(paths[i]);
        if (strcmp(paths[i], "out.npz") == 0)
            CHECK(foreign_warns(&warnings, "the metadata 'note' is left out"));
        else
            CHECK_TEXT(ckpt__dictionary_get(&copy->catalog.metadata, "note"), "caf\xc3\xa9\n");
        ckpt__source_release(copy);
        ckpt__catalog_clear(&warnings);
    }
    ckpt__source_release(source);
}

static int cancel(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
    return 1;
}

static int export_to_a_full_disk(ckpt__source *source, const char *path)
{
    struct rlimit before, small;
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
    small = (struct rlimit){100, before.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &small) == 0);
    int status = EXPORT(source, .path = path, .overwrite = true);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    return status;
}

TEST(a_failed_export_leaves_the_destination_as_it_was)
{
    ckpt__source *old = three_tensors(), *new = three_tensors(), *broken = three_tensors();
    foreign_add_unreadable(broken, "lost");
    for (size_t i = 0; i < CKPT_COUNT(paths); i++) {
        ckpt__job cancelled = {.progress = cancel};
        char nested[64];
        snprintf(nested, sizeof nested, "new/folder/%s", paths[i]);
        CHECK_OK(EXPORT(old, .path = paths[i]));
        CHECK_FAILS(EXPORT(new, .path = paths[i]), CKPT_ERR_EXISTS, "already exists");
        CHECK_FAILS(EXPORT(broken, .path = paths[i], .overwrite = true, .max_shard_bytes = 40),
                    CKPT_ERR_IO, "lost: the disk is on fire");
        CHECK_FAILS(EXPORT(new, .path = paths[i], .overwrite = true, .job = &cancelled),
                    CKPT_ERR_CANCELLED, "");
        CHECK_FAILS(export_to_a_full_disk(new, paths[i]), CKPT_ERR_IO, "too large");
        CHECK_FAILS(EXPORT(broken, .path = nested), CKPT_ERR_IO, "on fire");
        foreign_check_copy(old, paths[i]);
        CHECK_INT(count_files(), i + 1);
    }
    ckpt__source_release(old);
    ckpt__source_release(new);
    ckpt__source_release(broken);
}

TEST(a_reader_of_a_replaced_export_fails_rather_than_mix_the_two)
{
    ckpt__source *old = three_tensors(), *new = three_tensors();
    for (size_t i = 0; i < CKPT_COUNT(paths); i++) {
        float values[10];
        uint64_t offset, size;
        CHECK_OK(EXPORT(old, .path = paths[i]));
        CHECK(utime(paths[i], &(struct utimbuf){1, 1}) == 0);
        ckpt__source *reader = foreign_open(paths[i]);
        CHECK_OK(EXPORT(new, .path = paths[i], .overwrite = true));
        CHECK_FAILS(foreign_read_chunk(reader, "b", 0, values, &offset, &size), CKPT_ERR_DAMAGED,
                    "has changed since it was opened");
        ckpt__source_release(reader);
    }
    ckpt__source_release(old);
    ckpt__source_release(new);
}

TEST(a_folder_is_never_replaced)
{
    ckpt__source *source = three_tensors();
    CHECK(mkdir("out.h5", 0777) == 0);
    CHECK_FAILS(EXPORT(source, .path = "out.h5", .overwrite = true), CKPT_ERR_IO, "it is a folder");
    ckpt__source_release(source);
}

TEST(shards_fill_up_to_the_limit_and_a_larger_tensor_has_its_own)
{
    ckpt__source *source = three_tensors();
    foreign_add(source, "large", CKPT_UINT8, 1, SHAPE(500));
    foreign_add(source, "last", CKPT_UINT8, 1, SHAPE(1));
    CHECK_OK(EXPORT(source, .path = "m.safetensors", .max_shard_bytes = 80));
    foreign_check_copy(source, "m.safetensors.index.json");
    CHECK_INT(test_count_files("m-0000[1-4]-of-00004.safetensors"), 4);
    ckpt__source *first = foreign_open("m-00001-of-00004.safetensors");
    CHECK_INT(first->catalog.entries.count, 2);
    ckpt__source_release(first);
    ckpt__source_release(source);
}

TEST(new_shards_never_take_the_names_of_the_old_which_then_go)
{
    ckpt__source *old = three_tensors(), *new = three_tensors();
    CHECK_OK(EXPORT(old, .path = "m.safetensors", .max_shard_bytes = 40));
    CHECK_FAILS(EXPORT(new, .path = "m.safetensors"), CKPT_ERR_EXISTS, "index.json already exists");
    CHECK_OK(EXPORT(new, .path = "m.safetensors", .max_shard_bytes = 40, .overwrite = true));
    foreign_check_copy(new, ".");
    CHECK_INT(test_count_files("m-0000?-of-00003.safetensors"), 0);
    CHECK_INT(count_files(), 4);
    ckpt__source_release(old);
    ckpt__source_release(new);
}

TEST(one_file_and_shards_replace_each_other)
{
    ckpt__source *single = three_tensors(), *sharded = three_tensors();
    CHECK_OK(EXPORT(single, .path = "m.safetensors"));
    CHECK_OK(EXPORT(sharded, .path = "m.safetensors", .max_shard_bytes = 80, .overwrite = true));
    foreign_check_copy(sharded, "m.safetensors");
    CHECK_INT(count_files(), 3);
    CHECK_OK(EXPORT(single, .path = "m.safetensors", .max_shard_bytes = 120, .overwrite = true));
    foreign_check_copy(single, ".");
    CHECK_INT(count_files(), 1);
    ckpt__source_release(single);
    ckpt__source_release(sharded);
}

TEST(an_export_removes_only_old_shards_and_stale_leftovers)
{
    static const char index[] =
        "{\"weight_map\":{\"a\":\"notes.txt\",\"b\":\"m.safetensors\",\"c\":\"x/y.safetensors\"}}";
    static const char *const kept[] = {"notes.txt", "x/y.safetensors", ".ckpt-export-1-0.tmp"};
    ckpt__source *source = three_tensors();
    CHECK(mkdir("x", 0777) == 0);
    for (size_t i = 0; i < CKPT_COUNT(kept); i++)
        test_write_file(kept[i], "mine", 4);
    test_write_file("m.safetensors.index.json", index, sizeof index - 1);
    test_write_file(".ckpt-export-2-0.tmp", "", 0);
    CHECK(utime(".ckpt-export-2-0.tmp", &(struct utimbuf){1, 1}) == 0);
    CHECK_OK(EXPORT(source, .path = "m.safetensors", .overwrite = true));
    foreign_check_copy(source, "m.safetensors");
    for (size_t i = 0; i < CKPT_COUNT(kept); i++)
        CHECK(access(kept[i], F_OK) == 0);
    CHECK_INT(count_files(), 4);
    ckpt__source_release(source);
}
