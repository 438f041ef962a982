#include "format/json.h"

#include <ckpt/types.h>
#include <errno.h>
#include <string.h>

size_t ckpt__json_string_end(const char *text, size_t size, size_t at)
{
    for (at++; at < size && text[at] != '"'; at++)
        at += text[at] == '\\';
    return CKPT_MIN(at + 1, size);
}

static int check_depth(const char *text, size_t size)
{
    ptrdiff_t depth = 0;
    for (size_t at = 0; at < size;) {
        char c = text[at];
        at = c == '"' ? ckpt__json_string_end(text, size, at) : at + 1;
        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (depth > CKPT_MAX_JSON_DEPTH)
            return ckpt__fail(CKPT_ERR_LIMIT, "the JSON is nested deeper than the limit of %d",
                              CKPT_MAX_JSON_DEPTH);
    }
    return CKPT_OK;
}

int ckpt__json_parse(const char *text, size_t size, json_t **out)
{
    if (size > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "the JSON has %zu bytes; the limit is %d", size,
                          CKPT_MAX_HEADER_BYTES);
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3, size -= 3;
    CKPT_TRY(check_depth(text, size));
    json_error_t error;
    errno = 0;
    json_t *root = json_loadb(size ? text : "", size, JSON_REJECT_DUPLICATES, &error);
    /* jansson reports most failed allocations as syntax errors, or not at all. Taking one for
     * damage would make a manager roll a job back. */
    if (errno == ENOMEM || (!root && json_error_code(&error) == json_error_out_of_memory)) {
        json_decref(root);
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory while reading JSON");
    }
    if (!root)
        return ckpt__fail(CKPT_ERR_DAMAGED, "invalid JSON at line %d, column %d: %s", error.line,
                          error.column, error.text);
    if (!json_is_object(root)) {
        json_decref(root);
        return ckpt__fail(CKPT_ERR_DAMAGED, "the JSON is not an object");
    }
    *out = root;
    return CKPT_OK;
}

static int append(const char *text, size_t size, void *buffer)
{
    ckpt__put(buffer, text, size);
    return ((ckpt__buffer *)buffer)->status == CKPT_OK ? 0 : -1;
}

void ckpt__put_json(ckpt__buffer *buffer, json_t *value)
{
    if (!value || json_dump_callback(value, append, buffer, JSON_COMPACT | JSON_ENCODE_ANY) != 0)
        buffer->status = ckpt__fail(CKPT_ERR_MEMORY, "out of memory while writing JSON");
    json_decref(value);
}

int ckpt__json_shape(const json_t *array, size_t *rank, int64_t *shape)
{
    if (!json_is_array(array))
        return ckpt__fail(CKPT_ERR_DAMAGED, "a shape is not an array");
    if ((*rank = json_array_size(array)) > CKPT_MAX_RANK)
        return ckpt__fail(CKPT_ERR_LIMIT, "%zu axes; the limit is %d", *rank, CKPT_MAX_RANK);
    for (size_t i = 0; i < *rank; i++) {
        const json_t *extent = json_array_get(array, i);
        if (!json_is_integer(extent) || (shape[i] = json_integer_value(extent)) < 0)
            return ckpt__fail(CKPT_ERR_DAMAGED, "a shape holds something that is not a count");
    }
    return CKPT_OK;
}

json_t *ckpt__json_integers(const int64_t *numbers, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        array = ckpt__json_append(array, json_integer(numbers[i]));
    return array;
}

static json_t *keep_unless(int failed, json_t *container)
{
    if (!failed)
        return container;
    json_decref(container);
    return NULL;
}

json_t *ckpt__json_set(json_t *object, const char *key, json_t *value)
{
    return keep_unless(json_object_set_new(object, key, value), object);
}

json_t *ckpt__json_append(json_t *array, json_t *value)
{
    return keep_unless(json_array_append_new(array, value), array);
}
