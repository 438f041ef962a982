#include "format/json/json.h"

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
