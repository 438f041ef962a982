/* Our JSON parser accepts what jansson's does, with the same values. */
#include "format/json/json_parse.h"
#include "fuzz.h"

#include <ckpt/types.h>
#include <jansson.h>

static size_t depth_of(json_t *value)
{
    size_t deepest = 0;
    for (size_t i = 0; i < json_array_size(value); i++) {
        size_t depth = depth_of(json_array_get(value, i));
        deepest = CKPT_MAX(deepest, depth);
    }
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        size_t depth = depth_of(json_object_iter_value(at));
        deepest = CKPT_MAX(deepest, depth);
    }
    return deepest + (json_is_array(value) || json_is_object(value));
}

static void compare(ckpt__json ours, json_t *theirs, ckpt__arena *arena);

static void compare_members(ckpt__json ours, json_t *theirs, ckpt__arena *arena)
{
    ckpt__json_keys keys;
    size_t count = 0;
    ckpt__json_list_keys(ours, &keys);
    for (ckpt__json at = ckpt__json_first_key(ours); at; at = ckpt__json_next(at), count++) {
        const char *key;
        MUST(ckpt__json_text(at, arena, &key));
        EXPECT(ckpt__json_get(&keys, key) == ckpt__json_value_of(at));
        compare(ckpt__json_value_of(at), json_object_get(theirs, key), arena);
    }
    EXPECT(count == json_object_size(theirs));
    EXPECT(!ckpt__json_get(&keys, "a") == !json_object_get(theirs, "a"));
}

static void compare(ckpt__json ours, json_t *theirs, ckpt__arena *arena)
{
    const char *text;
    int64_t number;
    size_t position = 0;
    EXPECT(theirs && ckpt__json_is(ours, CKPT__JSON_OBJECT) == json_is_object(theirs));
    EXPECT(ckpt__json_is(ours, CKPT__JSON_ARRAY) == json_is_array(theirs));
    EXPECT(ckpt__json_is(ours, CKPT__JSON_TRUE) == json_is_true(theirs));
    EXPECT(ckpt__json_is(ours, CKPT__JSON_FALSE) == json_is_false(theirs));
    EXPECT(ckpt__json_is(ours, CKPT__JSON_NULL) == json_is_null(theirs));
    EXPECT(ckpt__json_integer(ours, &number) == json_is_integer(theirs));
    EXPECT(!json_is_integer(theirs) || number == json_integer_value(theirs));
    MUST(ckpt__json_text(ours, arena, &text));
    EXPECT(!text == !json_is_string(theirs));
    EXPECT(!text ||
           (strcmp(text, json_string_value(theirs)) == 0 && ckpt__json_equals(ours, text)));
    EXPECT(ckpt__json_count(ours) == json_array_size(theirs));
    for (ckpt__json at = ckpt__json_first(ours); at; at = ckpt__json_next(at))
        compare(at, json_array_get(theirs, position++), arena);
    compare_members(ours, theirs, arena);
}

void fuzz(const unsigned char *bytes, size_t size)
{
    const char *text = (const char *)bytes;
    size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    ckpt__json ours;
    ckpt__arena arena = {0};
    json_error_t error;
    bool accepted = ACCEPTS(ckpt__json_parse(text, size, &ours));
    json_t *theirs = json_loadb(text + mark, size - mark, JSON_REJECT_DUPLICATES, &error);
    /* jansson refuses a number that it cannot hold, and overlooks a zero byte after one. */
    if (theirs || json_error_code(&error) != json_error_numeric_overflow)
        EXPECT(accepted == (json_is_object(theirs) && depth_of(theirs) <= CKPT_MAX_JSON_DEPTH &&
                            !memchr(text, 0, size)));
    if (accepted && theirs)
        compare(ours, theirs, &arena);
    json_decref(theirs);
    ckpt__arena_clear(&arena);
}
