/* The HDF5 library reads and changes the metadata that we write. */
#include "foreign.h"

#include "format/codec/codec.h"
#include "format/foreign/hdf5/library.h"
#include "format/native/data_file_meta.h"

#include <stdio.h>

#define PATH "out.h5"

static hid_t export_and_open(ckpt__source *source, unsigned access)
{
    CHECK_OK(foreign_export(source, (ckpt__export){.path = PATH, .overwrite = true}));
    hid_t file = H5Fopen(PATH, access, H5P_DEFAULT);
    CHECK(file >= 0);
    return file;
}

static const char *numbered(const char *prefix, size_t number)
{
    static char name[CKPT_MAX_NAME_BYTES + 1];
    snprintf(name, sizeof name, "%s%zu", prefix, number);
    return name;
}

/* One tensor under `count` names, PREFIX0 and on. */
static ckpt__source *many_names(const char *prefix, size_t count)
{
    ckpt__source *source = foreign_memory();
    foreign_add(source, numbered(prefix, 0), CKPT_INT8, 0, NULL);
    for (size_t i = 1; i < count; i++)
        CHECK_OK(ckpt__catalog_add_alias(&source->catalog, 0, numbered(prefix, i)));
    return source;
}

static size_t count_links(hid_t file, const char *group)
{
    H5G_info_t about;
    CHECK(H5Gget_info_by_name(file, group, &about, H5P_DEFAULT) >= 0);
    return about.nlinks;
}

static void check_names(hid_t file, const char *prefix, size_t first, size_t end)
{
    size_t found = 0;
    for (size_t i = first; i < end; i++)
        found += H5Lexists(file, numbered(prefix, i), H5P_DEFAULT) > 0;
    CHECK_INT(found, end - first);
    CHECK_INT(H5Lexists(file, numbered(prefix, end), H5P_DEFAULT), 0);
}

TEST(the_checksum_is_lookup3)
{
    /* The value that its author gives. */
    CHECK_INT(ckpt__lookup3("Four score and seven years ago", 30), 0x17770551);
}

TEST(each_dtype_is_the_type_that_hdf5_makes)
{
    for (ckpt_dtype dtype = CKPT_BOOL; ckpt_dtype_size(dtype) > 0; dtype++) {
        ckpt__source *source = foreign_memory();
        foreign_add(source, "w", dtype, 1, SHAPE(3));
        hid_t file = export_and_open(source, H5F_ACC_RDONLY);
        hid_t dataset = H5Dopen2(file, "w", H5P_DEFAULT);
        hid_t ours = H5Dget_type(dataset), theirs = ckpt__hdf5_type(dtype);
        CHECK(H5Tequal(ours, theirs) > 0);
        CHECK(H5Tclose(ours) >= 0 && H5Tclose(theirs) >= 0);
        CHECK(H5Dclose(dataset) >= 0 && H5Fclose(file) >= 0);
        ckpt__source_release(source);
    }
}

TEST(every_link_is_found_at_each_depth_of_the_tree)
{
    /* The most that fit in the header, a leaf, two levels and three; and one more. */
    static const size_t counts[] = {1, 8, 9, 45, 46, 1149, 1150, 26449, 26450};
    for (size_t i = 0; i < CKPT_COUNT(counts); i++) {
        ckpt__source *source = many_names("group/", counts[i]);
        hid_t file = export_and_open(source, H5F_ACC_RDONLY);
        CHECK_INT(count_links(file, "group"), counts[i]);
        check_names(file, "group/", 0, counts[i]);
        CHECK(H5Fclose(file) >= 0);
        ckpt__source_release(source);
    }
}

TEST(hdf5_adds_to_a_group_and_empties_it)
{
    static const size_t counts[] = {3, 9, 100, 116, 117, 1500};
    for (size_t i = 0; i < CKPT_COUNT(counts); i++) {
        size_t count = counts[i], more = 3 * count + 100;
        ckpt__source *source = many_names("", count);
        hid_t file = export_and_open(source, H5F_ACC_RDWR);
        for (size_t k = count; k < more; k++)
            CHECK(H5Lcreate_hard(file, "0", file, numbered("", k), H5P_DEFAULT, H5P_DEFAULT) >= 0);
        CHECK(H5Fclose(file) >= 0 && (file = H5Fopen(PATH, H5F_ACC_RDWR, H5P_DEFAULT)) >= 0);
        check_names(file, "", 0, more);
        for (size_t k = 1; k < more; k++)
            CHECK(H5Ldelete(file, numbered("", k), H5P_DEFAULT) >= 0);
        CHECK_INT(count_links(file, "/"), 1);
        CHECK(H5Fclose(file) >= 0);
        /* The dataset outlives its other names only if they were all counted. */
        size_t size;
        void *bytes = foreign_read(source, "0", &size);
        ckpt__source *copy = foreign_open(PATH);
        foreign_check_bytes(copy, "0", bytes, size);
        free(bytes);
        ckpt__source_release(copy);
        ckpt__source_release(source);
    }
}

TEST(names_of_equal_hashes_are_told_apart)
{
    static const char *const pairs[][2] = {
        {"n104308", "n159644"}, {"n85629", "n36468"}, {"n98961", "n191704"}};
    ckpt__source *source = many_names("", 20);
    for (size_t i = 0; i < CKPT_COUNT(pairs); i++) {
        CHECK_INT(ckpt__lookup3(pairs[i][0], strlen(pairs[i][0])),
                  ckpt__lookup3(pairs[i][1], strlen(pairs[i][1])));
        CHECK_OK(ckpt__catalog_add_alias(&source->catalog, 0, pairs[i][0]));
        CHECK_OK(ckpt__catalog_add_alias(&source->catalog, 0, pairs[i][1]));
    }
    hid_t file = export_and_open(source, H5F_ACC_RDONLY);
    for (size_t i = 0; i < 2 * CKPT_COUNT(pairs); i++)
        CHECK(H5Lexists(file, pairs[i / 2][i % 2], H5P_DEFAULT) > 0);
    CHECK(H5Fclose(file) >= 0);
    ckpt__source_release(source);
}

TEST(names_may_be_as_long_and_as_deep_as_the_limit)
{
    char wide[CKPT_MAX_NAME_BYTES - 1] = "", deep[sizeof wide] = "";
    for (size_t i = 0; i < sizeof wide - 1; i++) {
        wide[i] = 'w';
        deep[i] = i % 2 ? '/' : 'd';
    }
    const char *prefixes[] = {wide, deep};
    for (size_t i = 0; i < 4; i++) {
        size_t count = i < 2 ? 8 : 30;
        ckpt__source *source = many_names(prefixes[i % 2], count);
        hid_t file = export_and_open(source, H5F_ACC_RDONLY);
        check_names(file, prefixes[i % 2], 0, count);
        CHECK(H5Fclose(file) >= 0);
        ckpt__source_release(source);
    }
}

TEST(attributes_of_any_number_and_length_come_back)
{
    static const size_t counts[] = {1, 7, 8, 29, 700};
    static char text[65001];
    memset(text, 't', sizeof text - 1);
    for (size_t i = 0; i < CKPT_COUNT(counts); i++) {
        ckpt__source *source = many_names("", 1);
        ckpt__dictionary *metadata = &source->catalog.metadata;
        CHECK_OK(ckpt__dictionary_set(metadata, text, text));
        /* Some leave a collection of texts with no room, or too little for its free space. */
        for (size_t k = 0; k < counts[i]; k++)
            CHECK_OK(ckpt__dictionary_set(metadata, numbered("\xc3\xa9", k),
                                          text + sizeof text - 1 - (k % 3 ? 4040 + k % 30 : k)));
        hid_t file = export_and_open(source, H5F_ACC_RDWR);
        CHECK(H5Adelete(file, numbered("\xc3\xa9", counts[i] - 1)) >= 0 && H5Fclose(file) >= 0);
        ckpt__source *copy = foreign_open(PATH);
        CHECK_INT(copy->catalog.metadata.pairs.count, counts[i]);
        for (const ckpt__pair *pair = metadata->pairs.items;
             pair < metadata->pairs.items + counts[i]; pair++)
            CHECK_TEXT(ckpt__dictionary_get(&copy->catalog.metadata, pair->key), pair->value);
        ckpt__source_release(copy);
        ckpt__source_release(source);
    }
}

/* Writes "w", which has a row in each chunk. Real chunks would be too large to have so many. */
static int write_rows(ckpt__source *source, const void *bytes, size_t rows, size_t row_bytes,
                      ckpt__piece piece)
{
    ckpt__table table = {0};
    ckpt__data_file_meta image = {.tail.offset = CKPT__HEAD_BYTES + rows * row_bytes};
    ckpt__buffer all = {0};
    CHECK_OK(CKPT_PUSH(&table.datasets, (ckpt__dataset){"/w", rows * row_bytes, .rows = 1,
                                                        .filtered = true, .chunk_count = rows}));
    for (size_t i = 0; i < rows; i++)
        CHECK_OK(CKPT_PUSH(&table.chunks,
                           (ckpt__chunk){CKPT__HEAD_BYTES + i * row_bytes, (uint32_t)row_bytes,
                                         .filter_mask = CKPT__SKIP_FILTERS}));
    piece.part = (ckpt__part){source, 0, 0};
    piece.dataset = "/w";
    ckpt__data_file file = {PATH, &piece, 1, .without_table = true};
    int status = ckpt__data_file_meta_build(&file, &table, &image);
    ckpt__put(&all, image.head, sizeof image.head);
    ckpt__put(&all, bytes, rows * row_bytes);
    ckpt__put(&all, image.tail.bytes.items, image.tail.bytes.count);
    test_write_file(PATH, all.items, all.count);
    ckpt__buffer_clear(&all);
    ckpt__buffer_clear(&image.tail.bytes);
    ckpt__table_clear(&table);
    return status;
}

TEST(every_chunk_is_found_on_each_page_of_the_index)
{
    /* A page has 1,024 chunks. The widths of the fields change at 256 and 65,536 bytes. */
    static const int64_t shapes[][2] = {{1, 3},   {1024, 3}, {1025, 3},  {8192, 3}, {8193, 3},
                                        {2, 255}, {2, 256},  {2, 65535}, {2, 65536}};
    for (size_t i = 0; i < CKPT_COUNT(shapes); i++) {
        ckpt__source *source = foreign_memory();
        const void *bytes = foreign_add(source, "w", CKPT_UINT8, 2, shapes[i]);
        CHECK_OK(write_rows(source, bytes, (size_t)shapes[i][0], (size_t)shapes[i][1],
                            (ckpt__piece){0}));
        foreign_check_copy(source, PATH);
        ckpt__source_release(source);
    }
}

TEST(a_path_that_is_taken_is_refused)
{
    const char *aliases[] = {"/w", "/w/below"};
    ckpt__source *source = foreign_memory();
    const void *bytes = foreign_add(source, "w", CKPT_UINT8, 2, SHAPE(1, 1));
    for (size_t i = 0; i < CKPT_COUNT(aliases); i++)
        CHECK_FAILS(write_rows(source, bytes, 1, 1,
                               (ckpt__piece){.aliases = &aliases[i], .alias_count = 1}),
                    CKPT_ERR_EXISTS, "named 'w'");
    ckpt__source_release(source);
}
