/* A mutator for the targets whose input is a protobuf message. It changes one field at some depth,
 * and repairs the lengths of those around it. */
#include "format/foreign/tensorflow/messages.h"
#include "fuzz.h"

/* libFuzzer calls this in place of its own. */
size_t LLVMFuzzerCustomMutator(unsigned char *bytes, size_t size, size_t limit, unsigned seed);

/* Only libFuzzer has this, and only it calls the mutator. */
__attribute__((weak)) size_t LLVMFuzzerMutate(unsigned char *bytes, size_t size, size_t limit);

static void put_field(ckpt__buffer *out, uint64_t number, const void *bytes, size_t size)
{
    ckpt__put_varint(out, number << 3 | 2);
    ckpt__put_varint(out, size);
    ckpt__put(out, bytes, size);
}

static void mutate_bytes(ckpt__cursor bytes, ckpt__buffer *out)
{
    MUST(CKPT_RESERVE(out, bytes.left + 32));
    ckpt__put(out, bytes.at, bytes.left);
    out->count = LLVMFuzzerMutate(out->items, bytes.left, bytes.left + 32);
}

/* Appends the message to an empty buffer, with one field dropped, repeated or changed. */
static void mutate(ckpt__cursor message, unsigned *seed, ckpt__buffer *out)
{
    ckpt__tf_field field, chosen = {0};
    ckpt__cursor rest = message, after = message;
    size_t count = 0, start = 0;
    for (size_t at = 0; ckpt__next_tf_field(&rest, &field); at = message.left - rest.left) {
        if ((size_t)rand_r(seed) % ++count == 0) {
            chosen = field;
            start = at;
            after = rest;
        }
    }
    int choice = rand_r(seed) % 24;
    if (rest.overrun || count == 0 || choice < 2) {
        mutate_bytes(message, out);
        return;
    }
    ckpt__buffer inner = {0};
    ckpt__put(out, message.at, choice == 2 ? message.left - after.left : start);
    if (choice == 2) {
        ckpt__put(out, message.at + start, message.left - after.left - start);
    } else if (choice > 3 && chosen.bytes.at) {
        mutate(chosen.bytes, seed, &inner);
        put_field(out, chosen.number, inner.items, inner.count);
    } else if (choice > 3) {
        uint64_t value = (uint64_t)(rand_r(seed) % 36 - 3);
        ckpt__put_varint(out, chosen.number << 3);
        ckpt__put_varint(out, choice < 20 ? value : value << rand_r(seed) % 64);
    }
    ckpt__put(out, after.at, after.left);
    ckpt__buffer_clear(&inner);
}

size_t LLVMFuzzerCustomMutator(unsigned char *bytes, size_t size, size_t limit, unsigned seed)
{
    ckpt__buffer changed = {0};
    mutate(ckpt__cursor_over(bytes, size), &seed, &changed);
    if (changed.count > 0 && changed.count <= limit)
        memcpy(bytes, changed.items, size = changed.count);
    ckpt__buffer_clear(&changed);
    return size;
}
