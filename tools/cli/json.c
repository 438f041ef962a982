#include "cli/json.h"

#include "cli/memory.h"
#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The outermost object, and the arrays that are open within it. */
static struct {
    bool one_line, has_items;
} levels[CKPT_MAX_RANK + 2];
static size_t depth;

/* In ASCII, so that no name can steer a terminal. */
static void dump(json_t *value)
{
    if (!value || json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) != 0) {
        check_output();
        depth = 0;
        fail("out of memory");
    }
    json_decref(value);
}

static void start_item(const char *key)
{
    progress_erase();
    bool first = !levels[depth - 1].has_items;
    levels[depth - 1].has_items = true;
    if (levels[depth - 1].one_line)
        fputs(first ? "" : ", ", stdout);
    else
        printf("%s\n%*s", first ? "" : ",", 2 * (int)depth, "");
    if (key) {
        dump(text_json(key));
        fputs(": ", stdout);
    }
}

static void open_level(char bracket, bool one_line)
{
    putchar(bracket);
    levels[depth].one_line = one_line;
    levels[depth++].has_items = false;
}

void report_begin(void)
{
    open_level('{', false);
}

void report_put(const char *key, json_t *value)
{
    start_item(key);
    dump(value);
    check_output();
}

void report_open_array(const char *key, bool one_line)
{
    start_item(key);
    open_level('[', one_line);
}

void report_close(void)
{
    progress_erase();
    depth--;
    if (levels[depth].has_items && !levels[depth].one_line)
        printf("\n%*s", 2 * (int)depth, "");
    fputs(depth > 0 ? "]" : "}\n", stdout);
}

void report_end(const char *error)
{
    if (depth == 0)
        return;
    while (depth > 1)
        report_close();
    if (error)
        report_put("error", text_json(error));
    report_close();
}

json_t *text_json(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    char *repaired = string || !text ? NULL : malloc(3 * strlen(text) + 1), *to = repaired;
    if (!repaired)
        return string;
    for (uint32_t code; *text;) {
        size_t length = decode_character(text, &code);
        to = length ? mempcpy(to, text, length) : stpcpy(to, "\ufffd");
        text += length ? length : 1;
    }
    string = json_stringn(repaired, (size_t)(to - repaired));
    free(repaired);
    return string;
}

json_t *real_json(double value)
{
    if (isfinite(value))
        return json_real(value);
    return json_string(isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

json_t *unsigned_json(uint64_t value)
{
    return value <= INT64_MAX ? json_integer((json_int_t)value) : json_sprintf("%" PRIu64, value);
}

json_t *shape_json(size_t rank, const int64_t *shape)
{
    json_t *array = json_array();
    for (size_t i = 0; i < rank; i++)
        add_item(array, json_integer(shape[i]));
    return array;
}

void set_member(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        fail("out of memory");
}

void add_item(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) != 0)
        fail("out of memory");
}
