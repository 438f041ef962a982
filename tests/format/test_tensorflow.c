#include "foreign.h"

#include "format/foreign/common/crc.h"
#include "format/foreign/tensorflow/messages.h"
#include "format/foreign/tensorflow/names.h"
#include "format/foreign/tensorflow/table.h"

#include <stdio.h>
#include <unistd.h>

#define DATA ".data-00000-of-00001"
#define LITERAL(text) (text), sizeof(text) - 1

static void copy_checkpoint(const char *prefix)
{
    static const char *const endings[] = {".index", DATA};
    for (size_t i = 0; i < CKPT_COUNT(endings); i++) {
        char from[4096], to[64];
        snprintf(from, sizeof from, SAMPLES "tf/%s%s", prefix, endings[i]);
        snprintf(to, sizeof to, "c%s", endings[i]);
        foreign_copy(from, to);
    }
}

TEST(a_checkpoint_opens_by_its_prefix_its_folder_and_any_of_its_files)
{
    static const char *const paths[] = {SAMPLES "tf/v1_names/model.ckpt-1",
                                        SAMPLES "tf/v1_names/model.ckpt-1.index",
                                        SAMPLES "tf/v1_names/model.ckpt-1" DATA,
                                        SAMPLES "tf/v1_names/model.ckpt-1.meta",
                                        SAMPLES "tf/v1_names/",
                                        SAMPLES "tf/saved_model",
                                        SAMPLES "tf/saved_model/variables",
                                        SAMPLES "tf/saved_model/saved_model.pb"};
    for (size_t i = 0; i < CKPT_COUNT(paths); i++) {
        ckpt__source *source = foreign_open(paths[i]);
        CHECK_INT(foreign_entry(source, i < 5 ? "dense/kernel" : "kernel")->layout.rank, 2);
        ckpt__source_release(source);
    }
}

TEST(a_folder_of_several_follows_its_state_file_even_from_another_machine)
{
    copy_checkpoint("object/ckpt-1");
    CHECK(rename("c.index", "\xc3\xa9-2.index") == 0 && rename("c" DATA, "\xc3\xa9-2" DATA) == 0);
    copy_checkpoint("dtypes/ckpt");
    CHECK_FAILS(foreign_try_open("."), CKPT_ERR_FORMAT, "several");
    test_write_file("checkpoint", LITERAL("model_checkpoint_path: \"/far/away/\\303\\251-2\"\n"));
    ckpt__source *source = foreign_open(".");
    CHECK_TEXT(foreign_entry(source, "tied")->name, "tied");
    ckpt__source_release(source);
    test_write_file("checkpoint", LITERAL("model_checkpoint_path: \"gone\"\n"));
    CHECK_FAILS(foreign_try_open("."), CKPT_ERR_NOT_FOUND, "gone.index is missing");
}

TEST(names_lose_their_suffix_and_escapes_unless_they_are_raw)
{
    ckpt__source *source = foreign_open(SAMPLES "tf/object/ckpt-1");
    CHECK_TEXT(foreign_entry(source, "table/a/b")->name, "table/a/b");
    CHECK_TEXT(foreign_entry(source, "table/c.d")->name, "table/c.d");
    CHECK_INT(foreign_entry(source, "tied/.OPTIMIZER_SLOT/adam/m")->dtype, CKPT_FLOAT32);
    CHECK_TEXT(foreign_entry(source, "net/kernel")->name, "tied");
    CHECK_INT(source->catalog.warnings.count, 0);
    ckpt__source_release(source);
    CHECK_OK(ckpt__source_open(SAMPLES "tf/object/ckpt-1", true, &source));
    CHECK_INT(foreign_entry(source, "table/a.Sb" CKPT__VARIABLE_SUFFIX)->dtype, CKPT_FLOAT32);
    CHECK_INT(source->catalog.names.keys.count, source->catalog.entries.count);
    ckpt__source_release(source);
}

TEST(a_string_tensor_is_its_bytes_and_its_lengths)
{
    ckpt__source *source = foreign_open(SAMPLES "tf/object/ckpt-1");
    foreign_check_bytes(source, "note/bytes", LITERAL("one string"));
    foreign_check_bytes(source, "vocab/lengths", SHAPE(1, 0, 6, 200, 5, 3), 6 * sizeof(int64_t));
    foreign_check_bytes(source, "no_strings/lengths", "", 0);
    CHECK_INT(foreign_entry(source, "vocab/lengths")->layout.rank, 2);
    ckpt__source_release(source);
}

TEST(a_missing_data_file_is_named)
{
    copy_checkpoint("v1_names/model.ckpt-1");
    CHECK(unlink("c" DATA) == 0);
    CHECK_FAILS(foreign_try_open("c"), CKPT_ERR_DAMAGED, "c" DATA " is missing");
}

TEST(a_damaged_object_graph_does_not_hide_the_variables)
{
    for (uint64_t at = 0; at < 2; at++) {
        copy_checkpoint("saved_model/variables/variables");
        ckpt__source *source = foreign_open("c");
        uint64_t graph =
            ckpt__entry_bytes(foreign_entry(source, "_CHECKPOINTABLE_OBJECT_GRAPH/bytes"), 0);
        size_t size;
        void *kernel = foreign_read(source, "kernel", &size);
        /* The first of its bytes, and the last of the checksum of its length. */
        test_flip_bit("c" DATA, source->catalog.files.items[1].size - graph - at, 0);
        ckpt__source_release(source);
        source = foreign_open("c");
        CHECK(foreign_warns(&source->catalog, "other names are lost"));
        foreign_check_bytes(source, "kernel", kernel, size);
        CHECK_FAILS(foreign_try_read("c"), CKPT_ERR_DAMAGED, "_CHECKPOINTABLE_OBJECT_GRAPH/bytes");
        ckpt__source_release(source);
        free(kernel);
    }
}

TEST(no_flipped_bit_or_cut_changes_a_value_in_a_tensorflow_checkpoint)
{
    static const char *const prefixes[] = {"v1_partitioned/model.ckpt",
                                           "saved_model/variables/variables"};
    for (size_t i = 0; i < CKPT_COUNT(prefixes); i++) {
        copy_checkpoint(prefixes[i]);
        foreign_damage_sweep("c", "c.index", true);
        foreign_damage_sweep("c", "c" DATA, true);
    }
}

/* What follows writes indexes whose checksums are right, whatever they hold. */

static uint32_t masked_crc(const void *bytes, size_t size)
{
    uint32_t crc = ckpt__crc32c(0, bytes, size);
    return (crc >> 15 | crc << 17) + 0xa282ead8u;
}

static void put_record(ckpt__buffer *block, const void *key, size_t key_size, const void *value,
                       size_t size)
{
    ckpt__put_varint(block, 0);
    ckpt__put_varint(block, key_size);
    ckpt__put_varint(block, size);
    ckpt__put(block, key, key_size);
    ckpt__put(block, value, size);
}

/* Ends the block that began at `start`. */
static void end_block(ckpt__buffer *file, size_t start, ckpt__buffer *handles)
{
    ckpt__put(file, "\0\0\0\0\1\0\0\0\0", 9);
    ckpt__put_varint(handles, start);
    ckpt__put_varint(handles, file->count - 1 - start);
    ckpt__put_u32(file, masked_crc(file->items + start, file->count - start));
}

/* Finishes and clears a buffer of records. */
static void write_index(ckpt__buffer *file)
{
    ckpt__buffer data = {0}, footer = {0};
    end_block(file, 0, &data);
    end_block(file, file->count, &footer);
    size_t start = file->count;
    put_record(file, "~", 1, data.items, data.count);
    end_block(file, start, &footer);
    ckpt__put(&footer, (char[40]){0}, 40 - footer.count);
    ckpt__put_u64(&footer, 0xdb4775248b80fb57);
    ckpt__put(file, footer.items, footer.count);
    test_write_file("c.index", file->items, file->count);
    ckpt__buffer_clear(&data);
    ckpt__buffer_clear(&footer);
    ckpt__buffer_clear(file);
}

#define HEADER "\x08\1"
#define PAIR "\x08\x05\x12\4\x12\2\x08\2" /* int16 of shape [2] */

/* An entry with the checksum of `data`. */
static void put_entry(ckpt__buffer *block, const char *key, const char *fields, size_t size,
                      const void *data, size_t data_size)
{
    ckpt__buffer entry = {0};
    ckpt__put(&entry, "\x28", 1);
    ckpt__put_varint(&entry, data_size);
    ckpt__put(&entry, "\x35", 1);
    ckpt__put_u32(&entry, masked_crc(data, data_size));
    ckpt__put(&entry, fields, size);
    put_record(block, key, strlen(key), entry.items, entry.count);
    ckpt__buffer_clear(&entry);
}

static void write_one(const char *header, const char *fields, size_t size, const void *data,
                      size_t data_size)
{
    ckpt__buffer file = {0};
    put_record(&file, "", 0, header, strlen(header));
    put_entry(&file, "w", fields, size, data, data_size);
    write_index(&file);
    test_write_file("c" DATA, data, data_size);
}

TEST(a_big_endian_checkpoint_is_checked_and_then_swapped)
{
    write_one(HEADER "\x10\1", LITERAL(PAIR), "\1\2\3\4", 4);
    ckpt__source *source = foreign_open("c");
    foreign_check_bytes(source, "w", "\2\1\4\3", 4);
    ckpt__source_release(source);
}

TEST(a_data_file_that_looks_like_another_format_still_leads_to_its_index)
{
    write_one(HEADER, LITERAL(PAIR), "GGUF", 4);
    CHECK_OK(foreign_try_read("c" DATA));
}

TEST(a_variant_is_named_and_left_out)
{
    write_one(HEADER, LITERAL("\x08\x15"), "????", 4);
    ckpt__source *source = foreign_open("c");
    CHECK(foreign_warns(&source->catalog, "'w' is left out: its TensorFlow type is variant"));
    ckpt__source_release(source);
}

TEST(every_invalid_entry_is_refused_with_its_reason)
{
    static const struct {
        const char *fields;
        size_t size;
        const char *words;
    } cases[] = {
        {LITERAL(PAIR "\x18\1"), "no data file number 1"},
        {LITERAL(PAIR "\x20\1"), "cut short"},
        {LITERAL(PAIR "\x20\xff\xff\xff\xff\xff\xff\xff\xff\xff\1"), "cut short"},
        {LITERAL(PAIR "\x28\2"), "do not fit int16 [2]"},
        {LITERAL(PAIR "\x12\x7f"), "malformed"},
        {LITERAL(PAIR "\x12\2\x18\1"), "rank is unknown"},
        {LITERAL("\x12\15\x12\13\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\1"), "-1"},
        {LITERAL(PAIR "\x3a\0"), "a slice has 0 axes"},
        {LITERAL(PAIR "\x3a\4\x0a\2\x10\1"), "the slice at [0] is missing"},
        {LITERAL(PAIR "\x3a\4\x0a\2\x10\3"), "w: "},
        {LITERAL("\x08\7\x12\10\x12\6\x08\x80\x80\x80\x80\x7f"), "lengths of the strings"},
    };
    for (size_t i = 0; i < CKPT_COUNT(cases); i++) {
        write_one(HEADER, cases[i].fields, cases[i].size, "1234", 4);
        CHECK_FAILS(foreign_try_open("c"), CKPT_ERR_DAMAGED, cases[i].words);
    }
    write_one(HEADER "\x1a\2\x10\2", LITERAL(PAIR), "1234", 4);
    CHECK_FAILS(foreign_try_open("c"), CKPT_ERR_UNSUPPORTED, "newer reader");
}

TEST(slices_that_leave_a_gap_are_refused)
{
    ckpt__buffer file = {0};
    put_record(&file, "", 0, LITERAL(HEADER));
    put_record(&file, LITERAL("\0w\0\1\1\1\x80\x81"), LITERAL("\x08\5\x12\4\x12\2\x08\1\x28\2"));
    put_record(&file, "w", 1, LITERAL(PAIR "\x3a\4\x0a\2\x10\1"));
    write_index(&file);
    test_write_file("c" DATA, "12", 2);
    CHECK_FAILS(foreign_try_open("c"), CKPT_ERR_DAMAGED, "[1]");
}

TEST(strings_or_slices_that_share_their_bytes_cannot_make_opening_quadratic)
{
    static const char data[1000];
    ckpt__buffer file = {0}, whole = {0};
    put_record(&file, "", 0, LITERAL(HEADER));
    put_entry(&file, "a", LITERAL("\x08\7"), data, sizeof data);
    put_entry(&file, "b", LITERAL("\x08\7"), data, sizeof data);
    write_index(&file);
    test_write_file("c" DATA, data, sizeof data);
    CHECK_FAILS(foreign_try_open("c"), CKPT_ERR_DAMAGED, "b: its bytes overlap");
    ckpt__put(&whole, LITERAL(PAIR));
    for (int i = 0; i < 1000; i++)
        ckpt__put(&whole, LITERAL("\x3a\4\x0a\2\x10\1"));
    put_record(&file, "", 0, LITERAL(HEADER));
    put_record(&file, LITERAL("\0w\0\1\1\1\x80\x81"), LITERAL("\x08\5\x12\4\x12\2\x08\1\x28\2"));
    put_record(&file, "w", 1, whole.items, whole.count);
    ckpt__buffer_clear(&whole);
    write_index(&file);
    CHECK_FAILS(foreign_try_open("c"), CKPT_ERR_DAMAGED, "w: its bytes overlap");
}

TEST(the_key_of_a_slice_codes_numbers_of_every_size)
{
    /* A slice from 8192, of length 2^58, and then one of a whole axis. */
    static const char slices[] =
        "\x3a\21\x0a\15\x08\x80\x40\x10\x80\x80\x80\x80\x80\x80\x80\x80\4\x0a\0";
    static const char expected[] = "\0w\0\1\1\2\xe0\x20\0\xff\x84\0\0\0\0\0\0\0\x80\x7f";
    ckpt__bundle_entry whole = {.box = {.rank = 2, .shape = {INT64_C(1) << 59, 3}}};
    ckpt__cursor message = ckpt__cursor_over(LITERAL(slices));
    ckpt__buffer key = {0};
    ckpt__box box;
    CHECK_OK(ckpt__next_slice(&message, &whole, "w", &box, &key));
    CHECK(key.count == sizeof expected - 1 && memcmp(key.items, expected, key.count) == 0);
    CHECK(box.offset[0] == 8192 && box.shape[1] == 3);
    ckpt__buffer_clear(&key);
}

TEST(keys_that_are_alike_without_their_escapes_both_stay)
{
    ckpt__buffer file = {0};
    put_record(&file, "", 0, LITERAL(HEADER));
    put_entry(&file, "a.Sb" CKPT__VARIABLE_SUFFIX, LITERAL(PAIR), "1234", 4);
    put_entry(&file, "a/b" CKPT__VARIABLE_SUFFIX, LITERAL(PAIR "\x20\4"), "5678", 4);
    write_index(&file);
    test_write_file("c" DATA, "12345678", 8);
    ckpt__source *source = foreign_open("c");
    foreign_check_bytes(source, "a.Sb" CKPT__VARIABLE_SUFFIX, "1234", 4);
    foreign_check_bytes(source, "a/b", "5678", 4);
    CHECK(foreign_warns(&source->catalog, "keeps its key"));
    ckpt__source_release(source);
}

TEST(no_part_of_a_large_tensor_is_given_out_if_another_is_damaged)
{
    static unsigned char data[3 << 20], chunk[CKPT__CHUNK_BYTES];
    uint64_t offset, size;
    test_random_bytes(&(uint64_t){5}, data, sizeof data);
    write_one(HEADER, LITERAL("\x08\4\x12\7\x12\5\x08\x80\x80\xc0\1"), data, sizeof data);
    ckpt__source *source = foreign_open("c");
    foreign_check_bytes(source, "w", data, sizeof data);
    ckpt__source_release(source);
    test_flip_bit("c" DATA, sizeof data - 1, 0);
    source = foreign_open("c");
    CHECK_FAILS(foreign_read_chunk(source, "w", 0, chunk, &offset, &size), CKPT_ERR_DAMAGED,
                "checksum does not match");
    ckpt__source_release(source);
}

static int count_path(void *count, const void *key, size_t key_size, const char *path)
{
    CHECK(key_size == 1 && *(const char *)key == 'k' && strlen(path) == 2 * 100 - 1);
    ++*(size_t *)count;
    return CKPT_OK;
}

TEST(a_graph_with_cycles_and_countless_paths_gives_a_few_names)
{
    ckpt__buffer graph = {0};
    size_t count = 0;
    /* Each node refers twice to the next, and once to the root. */
    for (char next = 1; next <= 100; next++) {
        const char node[] = {10,   21, 10, 5,   8,  next, 18, 1, 'a', 10, 5,  8,
                             next, 18, 1,  'b', 10, 5,    8,  0, 18,  1,  'r'};
        ckpt__put(&graph, node, sizeof node);
    }
    CHECK_FAILS(ckpt__object_paths(graph.items, graph.count, count_path, &count), CKPT_ERR_DAMAGED,
                "malformed");
    ckpt__put(&graph, LITERAL("\x0a\25\x12\23\x0a\16VARIABLE_VALUE\x1a\1k"));
    CHECK_OK(ckpt__object_paths(graph.items, graph.count, count_path, &count));
    CHECK_INT(count, 4);
    ckpt__buffer_clear(&graph);
}

static void put_block(ckpt__buffer *file, ckpt__buffer *handles, const void *bytes, size_t size,
                      unsigned char type)
{
    size_t start = file->count;
    ckpt__put(file, bytes, size);
    ckpt__put(file, &type, 1);
    uint32_t crc = ckpt__crc32c(0, file->items + start, size + 1);
    ckpt__put_u32(file, (crc >> 15 | crc << 17) + 0xa282ead8u);
    ckpt__put_varint(handles, start);
    ckpt__put_varint(handles, size);
}

/* A table whose one block of data is in Snappy's format. */
static int parse_snappy(const char *block, size_t size, ckpt__tf_table *table)
{
    ckpt__buffer file = {0}, data = {0}, footer = {0};
    put_block(&file, &data, block, size, 1);
    put_block(&file, &footer, LITERAL("\0\0\0\0"), 0);
    put_block(&file, &footer, (char[]){0, 1, 2, 'z', 0, (char)size, 0, 0, 0, 0}, 10, 0);
    ckpt__put(&file, footer.items, footer.count);
    ckpt__put(&file, (char[40]){0}, 40 - footer.count);
    ckpt__put(&file, LITERAL(CKPT__TF_TABLE_MAGIC));
    int status = ckpt__tf_table_parse(file.items, file.count, table);
    ckpt__buffer_clear(&file);
    ckpt__buffer_clear(&data);
    ckpt__buffer_clear(&footer);
    return status;
}

TEST(an_index_may_have_snappy_blocks)
{
    /* 14 bytes: the literal 0 1 6 "kab", four bytes copied from two back, and four zeros. */
    ckpt__tf_table table = {0}, bad = {0};
    CHECK_OK(parse_snappy(LITERAL("\16\24\0\1\6kab\1\2\14\0\0\0\0"), &table));
    const ckpt__record *record = ckpt__tf_table_find(&table, "k", 1);
    CHECK(record && record->value.left == 6 && memcmp(record->value.at, "ababab", 6) == 0);
    CHECK_FAILS(parse_snappy(LITERAL("\16\24\0\1\6kab\1\77\14\0\0\0\0"), &bad), CKPT_ERR_DAMAGED,
                "cannot be decompressed");
    CHECK_FAILS(parse_snappy(LITERAL("\377\377\377\177\0"), &bad), CKPT_ERR_DAMAGED,
                "impossible size");
    ckpt__tf_table_clear(&table);
    ckpt__tf_table_clear(&bad);
}

TEST(a_saved_model_is_empty_only_if_its_graph_has_no_variables)
{
    test_write_file("saved_model.pb", LITERAL("\10\1\22\14\22\12\12\10\12\1x\22\3Add"));
    ckpt__source *source = foreign_open(".");
    CHECK_INT(source->catalog.entries.count, 0);
    ckpt__source_release(source);
    foreign_copy(SAMPLES "tf/saved_model/saved_model.pb", "saved_model.pb");
    CHECK_FAILS(foreign_try_open("."), CKPT_ERR_NOT_FOUND, "variables.index is missing");
}
