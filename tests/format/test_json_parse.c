#include "format/json.h"
#include "support/harness.h"

#include <ckpt/types.h>

static const char document[] =
    "{\"text\": \"a\\\"\\\\\\/\\b\\f\\n\\r\\t\\u0041\\u00e9\\u20AC\\ud83d\\ude00 "
    "\xc3\xa9\xf0\x9f\x98\x80\",\n"
    "\t\"integers\": [0, -0, 7, -12, 9223372036854775807, -9223372036854775808],\r\n"
    " \"reals\": [0.5, -1.25e+2, 3E-2, 1e308, 4.9e-324, 0.1e1, 1e-99999999999999999999],\n"
    " \"a\": {\"a\": [[], {}, true, false, null], \"\": \"\"}, \"b\": 1}";

/* Returns whether it is valid. The copy lets a sanitizer see a read past the end. */
static bool check_against_jansson(const char *text, size_t size)
{
    char *copy = memcpy(malloc(CKPT_MAX(size, 1)), text, size);
    json_t *ours = NULL, *theirs = json_loadb(copy, size, JSON_REJECT_DUPLICATES, NULL);
    int status = ckpt__json_parse(copy, size, &ours);
    bool valid = json_is_object(theirs);
    bool agree = valid ? status == CKPT_OK && json_equal(ours, theirs) : status == CKPT_ERR_DAMAGED;
    json_decref(ours);
    json_decref(theirs);
    free(copy);
    if (!agree)
        test_stop(__FILE__, __LINE__, "%s for %.*s", ckpt_status_name(status), (int)size, text);
    return valid;
}

TEST(only_the_whole_of_a_document_is_valid)
{
    for (size_t size = 0; size < sizeof document; size++)
        CHECK_INT(check_against_jansson(document, size), size == sizeof document - 1);
}

TEST(changed_documents_are_read_or_refused_as_jansson_does)
{
    static const char bytes[] = "{}[],:\"\\ \n\x1f+-.0189eEuabcdf\x7f\x80\xc0\xed\xf4\xff";
    uint64_t seed = 1;
    size_t valid = 0;
    for (int trial = 0; trial < 30000; trial++) {
        char text[sizeof document];
        memcpy(text, document, sizeof text);
        for (int change = 0; change <= trial % 2; change++)
            text[test_random_below(&seed, sizeof text - 1)] =
                bytes[test_random_below(&seed, sizeof bytes - 1)];
        valid += check_against_jansson(text, sizeof text - 1);
    }
    CHECK(valid > 1000);
}

TEST(an_error_has_its_line_and_column)
{
    static const char text[] = "{\n \"\xc3\xa9\": x}";
    json_t *root;
    CHECK_FAILS(ckpt__json_parse(text, sizeof text - 1, &root), CKPT_ERR_DAMAGED,
                "line 2, column 7");
    CHECK_FAILS(ckpt__json_parse("{\"a\":1\0}", 8, &root), CKPT_ERR_DAMAGED, "line 1, column 7");
}

TEST(nesting_is_refused_just_past_its_limit)
{
    char text[5 + 2 * CKPT_MAX_JSON_DEPTH] = "{\"\":";
    for (size_t arrays = CKPT_MAX_JSON_DEPTH - 1; arrays <= CKPT_MAX_JSON_DEPTH; arrays++) {
        json_t *root = NULL;
        memset(text + 4, '[', arrays);
        memset(text + 4 + arrays, ']', arrays);
        text[4 + 2 * arrays] = '}';
        CHECK_INT(ckpt__json_parse(text, 5 + 2 * arrays, &root),
                  arrays < CKPT_MAX_JSON_DEPTH ? CKPT_OK : CKPT_ERR_LIMIT);
        json_decref(root);
    }
}
