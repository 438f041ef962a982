#include "foreign.h"

#include "format/foreign/numpy/header.h"

static void write_npy(const char *path, const char *dictionary, const void *data, size_t size)
{
    ckpt__buffer file = {0};
    ckpt__put(&file, CKPT__NPY_MAGIC "\3\0", 8);
    ckpt__put_u32(&file, (uint32_t)strlen(dictionary));
    ckpt__put(&file, dictionary, strlen(dictionary));
    ckpt__put(&file, data, size);
    test_write_file(path, file.items, file.count);
    ckpt__buffer_clear(&file);
}

TEST(a_header_may_be_spelled_as_any_writer_spells_it)
{
    write_npy("my.layer.npy", "{\"shape\":(1L,2L),\"descr\":\">u2\",\"fortran_order\":True}\n",
              "\1\2\3\4more", 8);
    ckpt__source *source = foreign_open("my.layer.npy");
    foreign_check_bytes(source, "my.layer", "\2\1\4\3", 4);
    CHECK(foreign_warns(&source->catalog, "the 4 bytes after the first array"));
    ckpt__source_release(source);
}

#define HEADER(descr, shape) "{'descr': " descr ", 'fortran_order': False, 'shape': " shape "}"
#define ONES "1,1,1,1,1,1,1,1,1,1,1,"

TEST(every_invalid_npy_header_is_refused_with_its_reason)
{
    static const struct {
        const char *header;
        int status;
        const char *words;
    } cases[] = {
        {HEADER("'<f4'", "(2,)"), CKPT_ERR_DAMAGED, "cut short"},
        {HEADER("'<f4'", "(-1,)"), CKPT_ERR_DAMAGED, "shape"},
        {HEADER("'<f4'", "(1 1)"), CKPT_ERR_DAMAGED, "shape"},
        {HEADER("'<f4'", "(99999999999999999999,)"), CKPT_ERR_DAMAGED, "shape"},
        {HEADER("'<f4'", "(4294967296, 4294967296)"), CKPT_ERR_DAMAGED, "4294967296"},
        {HEADER("'<f4'", "(" ONES ONES ONES ")"), CKPT_ERR_LIMIT, "32"},
        {HEADER("'|O'", "()"), CKPT_ERR_UNSUPPORTED, "pickled"},
        {HEADER("'<U1'", "()"), CKPT_ERR_UNSUPPORTED, "text"},
        {HEADER("'<V2'", "()"), CKPT_ERR_UNSUPPORTED, "bfloat16"},
        {HEADER("[('x', '<f4')]", "()"), CKPT_ERR_UNSUPPORTED, "structured"},
        {HEADER("'<f4'", "(), 'shape': ()"), CKPT_ERR_DAMAGED, "unexpected key 'shape'"},
        {HEADER("'<f4'", "()") "x", CKPT_ERR_DAMAGED, "end"},
        {"{'descr': '<f4', 'shape': ()}", CKPT_ERR_DAMAGED, "fortran_order"},
        {"{'descr': '<f4", CKPT_ERR_DAMAGED, "descr"},
    };
    for (size_t i = 0; i < CKPT_COUNT(cases); i++) {
        write_npy("a.npy", cases[i].header, "1234", 4);
        CHECK_FAILS(foreign_try_open("a.npy"), cases[i].status, cases[i].words);
    }
}

/* Each element holds its own position in C order. */
static void write_fortran(const int64_t shape[3])
{
    size_t count = ckpt__shape_elements(3, shape), at = 0;
    uint32_t *stored;
    ckpt__buffer header = {0};
    CHECK_OK(CKPT_ALLOC(stored, count));
    for (int64_t k = 0; k < shape[2]; k++)
        for (int64_t j = 0; j < shape[1]; j++)
            for (int64_t i = 0; i < shape[0]; i++)
                stored[at++] = (uint32_t)((i * shape[1] + j) * shape[2] + k);
    ckpt__put_format(&header, "{'descr': '<u4', 'fortran_order': True, 'shape': (%d, %d, %d)}",
                     (int)shape[0], (int)shape[1], (int)shape[2]);
    write_npy("f.npy", (const char *)header.items, stored, count * sizeof *stored);
    ckpt__buffer_clear(&header);
    free(stored);
}

static void check_counts_up(const uint32_t *values, uint64_t offset, uint64_t size)
{
    size_t wrong = 0;
    for (size_t i = 0; i < size / sizeof *values; i++)
        wrong += values[i] != offset / sizeof *values + i;
    CHECK_INT(wrong, 0);
}

TEST(fortran_order_is_read_whatever_the_shape_and_the_order_of_reads)
{
    /* The last three take more than one slab, cut on the first axis or on a later one. */
    static const int64_t shapes[][3] = {{2, 3, 4},      {3, 1, 200000},  {300000, 2, 1},
                                        {5003, 51, 53}, {7, 1901, 1009}, {1, 2, 6500000}};
    static uint32_t chunk[CKPT__CHUNK_BYTES / sizeof(uint32_t)];
    uint64_t seed = 3, offset, size;
    for (size_t i = 0; i < CKPT_COUNT(shapes); i++) {
        size_t whole_size;
        write_fortran(shapes[i]);
        ckpt__source *source = foreign_open("f.npy");
        uint32_t *whole = foreign_read(source, "f", &whole_size);
        check_counts_up(whole, 0, whole_size);
        free(whole);
        for (int n = 0; n < 6; n++) {
            CHECK_OK(foreign_read_chunk(source, "f", test_random(&seed), chunk, &offset, &size));
            check_counts_up(chunk, offset, size);
        }
        ckpt__source_release(source);
    }
}

TEST(no_flipped_bit_or_cut_goes_badly_in_an_npy_file)
{
    foreign_copy(SAMPLES "npy/fortran.npy", "a.npy");
    foreign_damage_sweep("a.npy", "a.npy", false);
}

#ifdef CKPT_WITH_NPZ
TEST(no_flipped_bit_or_cut_changes_a_value_in_an_npz_file)
{
    ckpt__source *source = foreign_memory();
    foreign_add(source, "first", CKPT_INT16, 2, SHAPE(5, 7));
    foreign_add(source, "second", CKPT_FLOAT32, 0, NULL);
    for (int level = 0; level < 2; level++) {
        CHECK_OK(foreign_export(
            source, (ckpt__export){.path = "a.npz", .overwrite = true, .compression = level}));
        foreign_damage_sweep("a.npz", "a.npz", true);
    }
    ckpt__source_release(source);
}

TEST(any_chunk_of_a_member_is_read_alone_but_only_if_the_whole_is_sound)
{
    static unsigned char chunk[CKPT__CHUNK_BYTES];
    ckpt__source *memory = foreign_memory();
    const char *bytes = foreign_add(memory, "w", CKPT_UINT8, 2, SHAPE(4500, 1000));
    uint64_t seed = 4, offset, size;
    for (int level = 0; level < 2; level++) {
        CHECK_OK(foreign_export(
            memory, (ckpt__export){.path = "a.npz", .overwrite = true, .compression = level}));
        ckpt__source *source = foreign_open("a.npz");
        for (int n = 0; n < 12; n++) {
            CHECK_OK(foreign_read_chunk(source, "w", test_random(&seed), chunk, &offset, &size));
            CHECK(memcmp(chunk, bytes + offset, size) == 0);
        }
        test_flip_bit("a.npz", source->catalog.files.items[0].size - 1000, 3);
        ckpt__source_release(source);
        source = foreign_open("a.npz");
        for (int n = 0; n < 2; n++)
            CHECK_FAILS(foreign_read_chunk(source, "w", 0, chunk, &offset, &size), CKPT_ERR_DAMAGED,
                        "a.npz is damaged");
        ckpt__source_release(source);
    }
    ckpt__source_release(memory);
}
#else
TEST(an_npz_file_names_the_option_that_reads_it)
{
    CHECK_FAILS(foreign_try_open(SAMPLES "npz/stored.npz"), CKPT_ERR_UNSUPPORTED, "CKPT_WITH_NPZ");
}
#endif
