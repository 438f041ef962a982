/* The input is a header, or else an index and the headers of its shards "a" and "b". Each header
 * gets its size in front, and the data that it asks for. What is no JSON is taken as a whole file.
 */
#include "format/json/json_parse.h"
#include "fuzz.h"
#include "reading.h"

static uint64_t data_size(ckpt__cursor header)
{
    ckpt__json root;
    uint64_t size = 0;
    if (ckpt__json_parse((const char *)header.at, header.left, &root) != CKPT_OK)
        return 0;
    for (ckpt__json at = ckpt__json_first_key(root); at; at = ckpt__json_next(at)) {
        ckpt__json_keys tensor;
        int64_t end;
        ckpt__json_list_keys(ckpt__json_value_of(at), &tensor);
        ckpt__json begin = ckpt__json_first(ckpt__json_get(&tensor, "data_offsets"));
        if (ckpt__json_integer(ckpt__json_next(begin), &end))
            size = CKPT_MAX(size, (uint64_t)end);
    }
    return CKPT_MIN(size, 4096);
}

static const char *write_file(const char *name, ckpt__cursor header)
{
    if (header.left == 0 || *header.at != '{')
        return fuzz_write(name, header.at, header.left);
    ckpt__buffer file = {0};
    ckpt__put_u64(&file, header.left);
    ckpt__put(&file, header.at, header.left);
    fuzz_put_pattern(&file, data_size(header));
    const char *path = fuzz_write(name, file.items, file.count);
    ckpt__buffer_clear(&file);
    return path;
}

void fuzz(const unsigned char *bytes, size_t size)
{
    ckpt__cursor input = ckpt__cursor_over(bytes, size), first = fuzz_take_part(&input);
    const char *path;
    if (input.left == 0) {
        path = write_file("model.safetensors", first);
    } else {
        write_file("a", fuzz_take_part(&input));
        write_file("b", input);
        path = fuzz_write("model.safetensors.index.json", first.at, first.left);
    }
    /* The format has no checksums, so what opens must be readable. */
    EXPECT(fuzz_read(path, 0) != FUZZ_DAMAGED);
}
