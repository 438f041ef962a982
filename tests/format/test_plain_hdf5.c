#include "foreign.h"

#include "format/foreign/hdf5/lzf.h"

TEST(a_soft_link_is_another_name)
{
    ckpt__source *source = foreign_open(SAMPLES "h5/soft_link.h5");
    CHECK_INT(source->catalog.entries.count, 1);
    CHECK_TEXT(foreign_entry(source, "shortcut")->name, "data/weight");
    CHECK_TEXT(foreign_entry(source, "shortcut")->dataset, "/data/weight");
    ckpt__source_release(source);
}

TEST(a_cut_hdf5_file_is_refused)
{
    size_t size;
    char *bytes = test_read_file(SAMPLES "h5/chunked_gzip_shuffle.h5", &size);
    for (size_t length = 8; length < size; length += 397) {
        test_write_file("cut.h5", bytes, length);
        CHECK_FAILS(foreign_try_read("cut.h5"), CKPT_ERR_DAMAGED, "cut.h5");
    }
    free(bytes);
}

TEST(a_damaged_chunk_names_its_dataset)
{
    ckpt__source *memory = foreign_memory();
    size_t size;
    foreign_add(memory, "layer/w", CKPT_FLOAT32, 1, SHAPE(50000));
    CHECK_OK(foreign_export(memory, (ckpt__export){.path = "z.h5", .compression = 3}));
    char *bytes = test_read_file("z.h5", &size),
         *frame = memmem(bytes, size, "\x28\xb5\x2f\xfd", 4);
    CHECK(frame != NULL);
    test_flip_bit("z.h5", (uint64_t)(frame - bytes), 0);
    CHECK_FAILS(foreign_try_read("z.h5"), CKPT_ERR_DAMAGED, "layer/w: ");
    free(bytes);
    ckpt__source_release(memory);
}

TEST(lzf_copies_literals_and_overlapping_matches)
{
    unsigned char out[16];
    CHECK_INT(ckpt__lzf_decode("\1ab\x20\1\xe0\1\0", 8, out, sizeof out), 15);
    CHECK(memcmp(out, "ababaaaaaaaaaaa", 15) == 0);
}

TEST(lzf_never_leaves_its_buffers)
{
    unsigned char out[16];
    CHECK_INT(ckpt__lzf_decode("\1ab\x20\2", 5, out, sizeof out), 0);
    CHECK_INT(ckpt__lzf_decode("\1ab\xe0\xff\0", 6, out, sizeof out), 0);
    CHECK_INT(ckpt__lzf_decode("\5ab", 3, out, sizeof out), 0);
    CHECK_INT(ckpt__lzf_decode("\1ab\x20", 4, out, sizeof out), 0);
    CHECK_INT(ckpt__lzf_decode("\1ab", 3, out, 1), 0);
}
