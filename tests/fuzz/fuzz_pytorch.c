/* The input is a pickle. It becomes the value of a legacy file, with the storages that it asks for,
 * and the metadata of a DCP folder, whose one data file is the rest of the input after "\n--\n".
 * An input that starts as a zip archive does is taken as a whole file. */
#include "format/foreign/pytorch/saved.h"
#include "fuzz.h"
#include "reading.h"

#define START "\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\2M\xe9\3.\x80\2}."

static void put_storages(ckpt__pickles *pickles, ckpt__buffer *file)
{
    ckpt__index seen = {0};
    uint64_t size = 0;
    ckpt__put(file, "\x80\2](", 4);
    for (size_t i = 0; i < pickles->persistent.count; i++) {
        ckpt__torch_storage_id id;
        if (!ACCEPTS(ckpt__torch_storage_id_parse(pickles, pickles->persistent.items[i], &id)) ||
            !id.key || ckpt__index_find(&seen, id.key) != CKPT__NONE)
            continue;
        MUST(ckpt__index_put(&seen, id.key, i));
        ckpt__put(file, "X", 1);
        ckpt__put_u32(file, (uint32_t)strlen(id.key));
        ckpt__put(file, id.key, strlen(id.key));
        size += sizeof(int64_t) + CKPT_MIN(id.size, 8192);
    }
    ckpt__put(file, "e.", 2);
    fuzz_put_pattern(file, size);
    ckpt__index_clear(&seen);
}

void fuzz(const unsigned char *bytes, size_t size)
{
    if (size > 1 && memcmp(bytes, "PK", 2) == 0) {
        fuzz_read(fuzz_write("model.pt", bytes, size), 0);
        return;
    }
    ckpt__cursor input = ckpt__cursor_over(bytes, size), pickle = fuzz_take_part(&input);
    ckpt__pickles pickles = {0};
    ckpt__buffer file = {0};
    ckpt__pickled *root;
    if (ACCEPTS(ckpt__pickle_read(&pickles, &pickle, &root))) {
        size = (size_t)(pickle.at - bytes);
        ckpt__put(&file, START, sizeof START - 1);
        ckpt__put(&file, bytes, size);
        put_storages(&pickles, &file);
        fuzz_read(fuzz_write("model.pt", file.items, file.count), 0);
        fuzz_write("__0_0.distcp", input.at, input.left);
        fuzz_read(fuzz_write(".metadata", bytes, size), 0);
    }
    ckpt__buffer_clear(&file);
    ckpt__pickles_clear(&pickles);
}
