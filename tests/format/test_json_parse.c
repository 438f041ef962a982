#include "format/json/json_parse.h"
#include "support/harness.h"

#include <ckpt/types.h>
#include <stdio.h>

static const char document[] =
    "{\"text\": \"a\\\"\\\\\\/\\b\\f\\n\\r\\t\\u0041\\u00e9\\u20AC\\ud83d\\ude00 "
    "\xc3\xa9\xf0\x9f\x98\x80\",\n"
    "\t\"integers\": [0, -0, 7, -12, 9223372036854775807, -9223372036854775808,"
    " 9223372036854775808],\r\n"
    " \"reals\": [0.5, -1.25e+2, 3E-2, 1e308, 4.9e-324, 0.1e1, 1e-99999999999999999999],\n"
    " \"a\": {\"a\": [[], {}, true, false, null], \"\": \"\"}, \"b\": 1}";

/* The comparison with jansson's parser is in tests/fuzz. */

static ckpt__json member_of(ckpt__json object, const char *key)
{
    ckpt__json_keys keys;
    ckpt__json_list_keys(object, &keys);
    return ckpt__json_get(&keys, key);
}

/* The copy lets a sanitizer see a read past the end. */
TEST(only_the_whole_of_a_document_is_valid)
{
    for (size_t size = 0; size < sizeof document; size++) {
        char *copy = memcpy(malloc(CKPT_MAX(size, 1)), document, size);
        ckpt__json root;
        int status = ckpt__json_parse(copy, size, &root);
        free(copy);
        CHECK_INT(status, size == sizeof document - 1 ? CKPT_OK : CKPT_ERR_DAMAGED);
    }
}

TEST(strings_lose_their_escapes_and_integers_keep_all_their_bits)
{
    static const int64_t integers[] = {0, 0, 7, -12, INT64_MAX, INT64_MIN};
    ckpt__arena arena = {0};
    ckpt__json root;
    const char *text;
    int64_t number;
    CHECK_OK(ckpt__json_parse(document, sizeof document - 1, &root));
    CHECK_OK(ckpt__json_text(member_of(root, "text"), &arena, &text));
    CHECK_TEXT(text, "a\"\\/\b\f\n\r\tA\u00e9\u20ac\U0001f600 \u00e9\U0001f600");
    ckpt__arena_clear(&arena);
    ckpt__json at = ckpt__json_first(member_of(root, "integers"));
    for (size_t i = 0; i < CKPT_COUNT(integers); i++, at = ckpt__json_next(at))
        CHECK(ckpt__json_integer(at, &number) && number == integers[i]);
    CHECK(at && !ckpt__json_integer(at, &number) && !ckpt__json_next(at));
    CHECK_INT(ckpt__json_count(member_of(root, "reals")), 7);
    for (at = ckpt__json_first(member_of(root, "reals")); at; at = ckpt__json_next(at))
        CHECK(!ckpt__json_integer(at, &number));
}

TEST(a_key_is_found_or_repeated_however_it_is_spelled_and_however_far_in)
{
    char text[512] = "{";
    ckpt__json root;
    for (int key = 0; key < 30; key++)
        snprintf(text + strlen(text), 24, "\"k%d\":{\"z\":0},", key);
    size_t length = strlen(text);
    strncat(text, "\"\\u007a\":true}", 20);
    CHECK_OK(ckpt__json_parse(text, strlen(text), &root));
    CHECK(ckpt__json_is(member_of(root, "z"), CKPT__JSON_TRUE));
    CHECK(member_of(root, "k15") && member_of(root, "k16") && !member_of(root, "k"));
    snprintf(text + length, 20, "\"\\u006b7\":1}");
    CHECK_FAILS(ckpt__json_parse(text, strlen(text), &root), CKPT_ERR_DAMAGED, "duplicate key");
}

TEST(an_error_has_its_line_and_column)
{
    static const char text[] = "{\n \"\xc3\xa9\": x}";
    ckpt__json root;
    CHECK_FAILS(ckpt__json_parse(text, sizeof text - 1, &root), CKPT_ERR_DAMAGED,
                "line 2, column 7");
    CHECK_FAILS(ckpt__json_parse("{\"a\":1\0}", 8, &root), CKPT_ERR_DAMAGED, "line 1, column 7");
}

TEST(nesting_is_refused_just_past_its_limit)
{
    char text[5 + 2 * CKPT_MAX_JSON_DEPTH] = "{\"\":";
    for (size_t arrays = CKPT_MAX_JSON_DEPTH - 1; arrays <= CKPT_MAX_JSON_DEPTH; arrays++) {
        ckpt__json root;
        memset(text + 4, '[', arrays);
        memset(text + 4 + arrays, ']', arrays);
        text[4 + 2 * arrays] = '}';
        CHECK_INT(ckpt__json_parse(text, 5 + 2 * arrays, &root),
                  arrays < CKPT_MAX_JSON_DEPTH ? CKPT_OK : CKPT_ERR_LIMIT);
    }
}
