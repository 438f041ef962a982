#include "format/native/hdf5_meta/texts.h"

#include <string.h>

enum {
    SMALLEST_COLLECTION = 4096,
    COLLECTION_OVERHEAD = 16,
    ALIGNMENT = 8
};

/* As it lies in the file. Number 0 is the free space, whose size includes this. */
struct object {
    uint16_t number, references;
    uint32_t reserved;
    uint64_t size;
};

static void begin_collection(ckpt__texts *texts, ckpt__tail *tail, uint64_t room)
{
    *texts = (ckpt__texts){.address = ckpt__block_begin(tail, "GCOL", 1),
                           .size = CKPT_MAX(COLLECTION_OVERHEAD + room, SMALLEST_COLLECTION),
                           .used = COLLECTION_OVERHEAD};
    ckpt__put_uint(&tail->bytes, 0, 3);
    ckpt__put_u64(&tail->bytes, texts->size);
    ckpt__tail_pad(tail, texts->address + texts->size);
}

void ckpt__texts_add(ckpt__texts *texts, ckpt__tail *tail, const char *text, ckpt__buffer *out)
{
    struct object object = {.size = strlen(text)};
    uint64_t room = sizeof object + ckpt__round_up(object.size, ALIGNMENT);
    if (room > texts->size - texts->used)
        begin_collection(texts, tail, room);
    uint64_t at = texts->address + texts->used;
    object.number = ++texts->count;
    ckpt__tail_patch(tail, at, &object, sizeof object);
    ckpt__tail_patch(tail, at + sizeof object, text, object.size);
    texts->used += room;
    struct object rest = {.size = texts->size - texts->used};
    if (rest.size >= sizeof rest)
        ckpt__tail_patch(tail, at + room, &rest, sizeof rest);
    ckpt__put_uint(out, object.size, 4);
    ckpt__put_u64(out, texts->address);
    ckpt__put_u32(out, object.number);
}
