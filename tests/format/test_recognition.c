#include "foreign.h"

#include <sys/stat.h>
#include <unistd.h>

#define WRITE(path, literal) test_write_file(path, literal, sizeof(literal) - 1)

static void check_format(const char *path, const char *format)
{
    ckpt__source *source = foreign_open(path);
    CHECK_TEXT(source->type->format, format);
    ckpt__source_release(source);
}

TEST(a_file_is_known_by_its_content_whatever_its_name)
{
    static const char *const samples[][2] = {
        {SAMPLES "safetensors/single.safetensors", "safetensors"},
        {SAMPLES "npy/v2.npy", "npy"},
        {SAMPLES "h5/dtypes.h5", "hdf5"}};
    for (size_t i = 0; i < CKPT_COUNT(samples); i++) {
        foreign_copy(samples[i][0], "model.bin");
        check_format("model.bin", samples[i][1]);
    }
}

TEST(a_folder_stands_for_the_one_model_in_it)
{
    check_format(SAMPLES "safetensors/sharded/", "safetensors");
    check_format(SAMPLES "safetensors/sharded/model.safetensors", "safetensors");
    check_format(SAMPLES "tf/object", "tensorflow");
    WRITE("pytorch_model.bin", "\x80\x02}q");
    WRITE("manifest.json", "{\"name\": \"some web application\"}");
    foreign_copy(SAMPLES "h5/dtypes.h5", "tf_model.h5");
    check_format(".", "hdf5");
    foreign_copy(SAMPLES "safetensors/single.safetensors", "weights.safetensors");
    check_format(".", "safetensors");
}

TEST(a_folder_of_several_models_lists_them)
{
    CHECK_FAILS(foreign_try_open(SAMPLES "npy"), CKPT_ERR_FORMAT,
                "name one: big_endian.npy, bool.npy, complex64.npy and 7 more");
}

TEST(shards_without_their_index_do_not_pass_for_a_model)
{
    foreign_copy(SAMPLES "safetensors/sharded/model-00002-of-00003.safetensors",
                 "model-00002-of-00003.safetensors");
    CHECK_FAILS(foreign_try_open("."), CKPT_ERR_NOT_FOUND, "no .safetensors.index.json");
}

TEST(the_data_file_of_an_unfinished_save_does_not_pass_for_a_checkpoint)
{
    foreign_copy(SAMPLES "h5/dtypes.h5", "data-0123456789abcdef-00000.h5");
    CHECK_FAILS(foreign_try_open("."), CKPT_ERR_NOT_FOUND, "the save did not finish");
}

TEST(a_folder_of_checkpoints_names_them)
{
    CHECK(mkdir("step-5", 0777) == 0);
    WRITE("step-5/manifest.json", "{}");
    CHECK_FAILS(foreign_try_open("."), CKPT_ERR_NOT_FOUND, "those in it: step-5");
}

TEST(a_path_that_leads_to_nothing_says_why)
{
    CHECK_FAILS(foreign_try_open("."), CKPT_ERR_NOT_FOUND, "an empty folder");
    CHECK_FAILS(foreign_try_open(""), CKPT_ERR_NOT_FOUND, "the path is empty");
    CHECK_FAILS(foreign_try_open("absent"), CKPT_ERR_NOT_FOUND, "absent: No such file");
    CHECK(symlink("blob", "link") == 0);
    CHECK_FAILS(foreign_try_open("link"), CKPT_ERR_NOT_FOUND, "link");
    CHECK_FAILS(foreign_try_open("."), CKPT_ERR_NOT_FOUND, "holds no checkpoint");
    CHECK(mkfifo("pipe", 0666) == 0);
    CHECK_FAILS(foreign_try_open("pipe"), CKPT_ERR_FORMAT, "not a regular file");
}

#define CHECK_REFUSED(literal, words)                                                              \
    do {                                                                                           \
        WRITE("model.safetensors", literal);                                                       \
        CHECK_FAILS(foreign_try_open("model.safetensors"), CKPT_ERR_FORMAT, words);                \
    } while (0)

TEST(files_of_other_kinds_are_called_what_they_are)
{
    CHECK_REFUSED("", "is empty");
    CHECK_REFUSED("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull");
    CHECK_REFUSED("\x80\x02}q\x01X\x01.", "pickle that torch.save() did not write");
    CHECK_REFUSED("GGUF\3\0\0\0", "GGUF");
    CHECK_REFUSED("\x1f\x8b\x08\0\0\0\0\0\0\3", "Unpack it");
    CHECK_REFUSED("<!DOCTYPE html><title>404</title>", "web page");
    CHECK_REFUSED("{\"hidden_size\": 768}", "it is JSON, but not");
    CHECK_REFUSED("{\"weight_map\": {\"/vars\": [\"m_0.weights.h5\"]}}", "Keras weights");
    CHECK_REFUSED("just some notes\n", "not a checkpoint in any format");
}

TEST(folders_of_other_systems_are_called_what_they_are)
{
    static const char *const marks[][2] = {{"__0_0.distcp", "hidden file .metadata"},
                                           {"_CHECKPOINT_METADATA", "Orbax"}};
    for (size_t i = 0; i < CKPT_COUNT(marks); i++) {
        WRITE(marks[i][0], "?");
        CHECK_FAILS(foreign_try_open("."), CKPT_ERR_FORMAT, marks[i][1]);
    }
}

TEST(a_source_outlives_a_change_of_the_current_folder)
{
    foreign_copy(SAMPLES "npy/uint8.npy", "bytes.npy");
    ckpt__source *source = foreign_open("bytes.npy");
    size_t size;
    CHECK(mkdir("elsewhere", 0777) == 0 && chdir("elsewhere") == 0);
    free(foreign_read(source, "bytes", &size));
    CHECK_INT(size, 7);
    CHECK(chdir("..") == 0);
    ckpt__source_release(source);
}
