#include "foreign.h"

#include "base/bytes.h"

#include <stdio.h>

#define TENSOR(name, dtype, shape, offsets)                                                        \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

/* The data's bytes count up from 0. */
static void write_file(const char *path, const char *header, size_t data_size)
{
    ckpt__buffer file = {0};
    ckpt__put_u64(&file, strlen(header));
    ckpt__put(&file, header, strlen(header));
    for (size_t i = 0; i < data_size; i++)
        ckpt__put(&file, &(unsigned char){(unsigned char)i}, 1);
    test_write_file(path, file.items, file.count);
    ckpt__buffer_clear(&file);
}

static void write_index(const char *text)
{
    test_write_file("index.json", text, strlen(text));
}

TEST(tensors_are_listed_in_the_order_of_their_bytes)
{
    write_file("w",
               "{" TENSOR("b", "U8", "[2]", "[4,6]") ",\"__metadata__\":{\"k\":\"v\"}," TENSOR(
                   "c", "I16", "[1,2]", "[0,4]") "," TENSOR("a", "F32", "[0,3]", "[6,6]") "}  ",
               6);
    ckpt__source *source = foreign_open("w");
    CHECK_INT(source->catalog.entries.count, 3);
    CHECK_TEXT(source->catalog.entries.items[0].name, "c");
    CHECK_TEXT(ckpt__dictionary_get(&source->catalog.metadata, "k"), "v");
    foreign_check_bytes(source, "b", "\4\5", 2);
    ckpt__source_release(source);
}

TEST(a_header_whose_size_starts_as_a_pickle_does_is_still_read)
{
    char header[0x281];
    snprintf(header, sizeof header, "%-640s", "{\"__metadata__\":null}");
    write_file("w", header, 0);
    CHECK_OK(foreign_try_open("w"));
}

TEST(every_invalid_header_is_refused_with_its_reason)
{
    static const struct {
        const char *header;
        int status;
        const char *words;
    } cases[] = {
        {"{" TENSOR("a", "U8", "[3]", "[0,3]") "}", CKPT_ERR_DAMAGED, "too long"},
        {"{" TENSOR("a", "U8", "[5]", "[0,5]") "}", CKPT_ERR_DAMAGED, "cut short"},
        {"{" TENSOR("a", "U8", "[3]", "[1,4]") "}", CKPT_ERR_DAMAGED, "a: its bytes follow a gap"},
        {"{" TENSOR("a", "U8", "[4]", "[0,4]") "," TENSOR("b", "U8", "[2]", "[2,4]") "}",
         CKPT_ERR_DAMAGED, "b: its bytes overlap"},
        {"{" TENSOR("a", "U8", "[2]", "[0,2]") "," TENSOR("a", "U8", "[2]", "[2,4]") "}",
         CKPT_ERR_DAMAGED, "duplicate"},
        {"{" TENSOR("a", "F32", "[2]", "[0,4]") "}", CKPT_ERR_DAMAGED, "do not fit F32 [2]"},
        {"{" TENSOR("a", "U8", "[-4]", "[0,4]") "}", CKPT_ERR_DAMAGED, "not a count"},
        {"{" TENSOR("a", "U8", "[4.0]", "[0,4]") "}", CKPT_ERR_DAMAGED, "not a count"},
        {"{" TENSOR("a", "U8", "[4]", "[4,0]") "}", CKPT_ERR_DAMAGED, "data_offsets"},
        {"{" TENSOR("a", "U8", "[4]", "[0,4,4]") "}", CKPT_ERR_DAMAGED, "data_offsets"},
        {"{" TENSOR("a", "U8", "[4611686018427387905,4]", "[0,4]") "}", CKPT_ERR_DAMAGED, "a: "},
        {"{" TENSOR("a", "F6_E2M3", "[5]", "[0,4]") "}", CKPT_ERR_DAMAGED, "do not fit"},
        {"{" TENSOR("a", "Q3", "[4]", "[0,4]") "}", CKPT_ERR_UNSUPPORTED, "unknown dtype 'Q3'"},
        {"{\"a\":7}", CKPT_ERR_DAMAGED, "no dtype"},
        {"{\"__metadata__\":{\"step\":7}}", CKPT_ERR_DAMAGED, "'step' is not a string"},
        {"{\"\xff\":1}", CKPT_ERR_DAMAGED, "invalid JSON"},
        {"{} x", CKPT_ERR_DAMAGED, "invalid JSON"},
    };
    for (size_t i = 0; i < CKPT_COUNT(cases); i++) {
        write_file("w", cases[i].header, 4);
        CHECK_FAILS(foreign_try_open("w"), cases[i].status, cases[i].words);
    }
}

TEST(the_size_of_a_header_is_checked_before_it_is_allocated)
{
    test_write_file("w.safetensors", "\xff\xff\xff\xff\xff\xff\xff\x7f{}", 10);
    CHECK_FAILS(foreign_try_open("w.safetensors"), CKPT_ERR_DAMAGED, "header claims");
    test_write_file("w", "\0\0\1\0\0\0\0\0{}", 10);
    CHECK_FAILS(foreign_try_open("w"), CKPT_ERR_DAMAGED, "cut short");
}

TEST(a_tensor_of_a_packed_dtype_is_named_and_the_rest_is_read)
{
    write_file("w", "{" TENSOR("q", "F4", "[6]", "[0,3]") "," TENSOR("a", "U8", "[]", "[3,4]") "}",
               4);
    write_index("{\"weight_map\":{\"q\":\"w\",\"a\":\"w\"}}");
    ckpt__source *source = foreign_open("index.json");
    CHECK(foreign_warns(&source->catalog, "'q' is left out: libckpt has no dtype F4"));
    foreign_check_bytes(source, "a", "\3", 1);
    ckpt__source_release(source);
}

TEST(an_index_and_its_shards_must_agree)
{
    write_file("1", "{" TENSOR("a", "U8", "[]", "[0,1]") "," TENSOR("b", "U8", "[]", "[1,2]") "}",
               2);
    write_file("2", "{" TENSOR("c", "U8", "[]", "[0,1]") "}", 1);
    write_index("\xef\xbb\xbf{\r\n\"weight_map\":{\"a\":\"1\",\"c\":\"./2\"}\r\n}\r\n");
    ckpt__source *source = foreign_open("index.json");
    CHECK(foreign_warns(&source->catalog, "'b' is in the shard 1, but not in the index"));
    foreign_check_bytes(source, "b", "\1", 1);
    ckpt__source_release(source);
    write_index("{\"weight_map\":{\"a\":\"2\",\"b\":\"1\"}}");
    CHECK_FAILS(foreign_try_open("index.json"), CKPT_ERR_DAMAGED, "shard 2 lacks the tensor 'a'");
    write_index("{\"weight_map\":{\"a\":\"1\",\"d\":\"3\"}}");
    CHECK_FAILS(foreign_try_open("index.json"), CKPT_ERR_DAMAGED, "the shard 3 is missing");
    foreign_copy("1", "3");
    CHECK_FAILS(foreign_try_open("index.json"), CKPT_ERR_DAMAGED, "two variables are named 'a'");
    test_write_file("3", "version https://git-lfs.github.com/spec/v1\n", 43);
    CHECK_FAILS(foreign_try_open("index.json"), CKPT_ERR_FORMAT, "3 is a Git LFS pointer");
}

TEST(an_index_that_does_not_start_as_json_gets_the_place_of_its_error)
{
    test_write_file("m.safetensors.index.json", "// shards\n{}", 12);
    CHECK_FAILS(foreign_try_open("."), CKPT_ERR_DAMAGED, "invalid JSON at line 1");
}

TEST(an_index_cannot_lead_out_of_its_folder)
{
    static const char *const indexes[] = {"{\"weight_map\":{\"a\":\"../w\"}}",
                                          "{\"weight_map\":{\"a\":\"x/../../w\"}}",
                                          "{\"weight_map\":{\"a\":\"/w\"}}"};
    for (size_t i = 0; i < CKPT_COUNT(indexes); i++) {
        write_index(indexes[i]);
        CHECK_FAILS(foreign_try_open("index.json"), CKPT_ERR_DAMAGED, "outside the index's folder");
    }
}

TEST(no_flipped_bit_or_cut_goes_badly_in_safetensors)
{
    foreign_copy(SAMPLES "safetensors/newer_dtypes.safetensors", "w");
    foreign_damage_sweep("w", "w", false);
}

TEST(a_zero_character_in_the_metadata_is_replaced_with_a_warning)
{
    static const char file[] = "\0\0\0\0\0\0\0\0"
                               "{\"__metadata__\":{\"a\":\"x\\u0000\",\"b\":\"\\\\u0000\"}}";
    char bytes[sizeof file];
    memcpy(bytes, file, sizeof file);
    bytes[0] = sizeof file - 9;
    test_write_file("zero.safetensors", bytes, sizeof file - 1);
    ckpt__source *source = foreign_open("zero.safetensors");
    CHECK_TEXT(ckpt__dictionary_get(&source->catalog.metadata, "a"), "x\xef\xbf\xbd");
    CHECK_TEXT(ckpt__dictionary_get(&source->catalog.metadata, "b"), "\\u0000");
    CHECK(foreign_warns(&source->catalog, "U+FFFD"));
    ckpt__source_release(source);
}
