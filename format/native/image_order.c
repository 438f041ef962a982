#include "format/native/image_order.h"

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word << bits | word >> (32 - bits);
}

uint32_t ckpt__link_hash(const char *name)
{
    static const unsigned mixing[] = {4, 6, 8, 16, 19, 4}, ending[] = {14, 11, 25, 16, 4, 14, 24};
    size_t left = strlen(name);
    uint32_t start = 0xdeadbeef + (uint32_t)left, state[3] = {start, start, start};
    for (;; name += sizeof state, left -= sizeof state) {
        uint32_t words[3] = {0};
        memcpy(words, name, CKPT_MIN(left, sizeof words));
        for (size_t i = 0; i < 3; i++)
            state[i] += words[i];
        if (left <= sizeof words)
            break;
        for (size_t i = 0; i < CKPT_COUNT(mixing); i++) {
            uint32_t *last = &state[(i + 2) % 3];
            state[i % 3] = (state[i % 3] - *last) ^ rotate(*last, mixing[i]);
            *last += state[(i + 1) % 3];
        }
    }
    for (size_t i = 0; i < CKPT_COUNT(ending); i++) {
        uint32_t other = state[(i + 1) % 3];
        state[(i + 2) % 3] = (state[(i + 2) % 3] ^ other) - rotate(other, ending[i]);
    }
    return state[2];
}

static int compare_turns(const void *left, const void *right)
{
    const ckpt__image_turn *a = left, *b = right;
    size_t shared = CKPT_MIN(a->group_length, b->group_length);
    /* Every path starts with a slash, so those in the root group need no look at the text. */
    int order = shared > 1 ? memcmp(a->dataset->path, b->dataset->path, shared) : 0;
    if (order != 0)
        return order;
    if (a->group_length != b->group_length)
        return CKPT_COMPARE(a->group_length, b->group_length);
    return a->hash != b->hash ? CKPT_COMPARE(a->hash, b->hash)
                              : CKPT_COMPARE(a->dataset, b->dataset);
}

int ckpt__image_order(const ckpt__table *table, ckpt__image_turn **out)
{
    CKPT_TRY(CKPT_ALLOC(*out, table->datasets.count));
    for (size_t i = 0; i < table->datasets.count; i++) {
        const ckpt__dataset *dataset = &table->datasets.items[i];
        const char *name = strrchr(dataset->path, '/') + 1;
        (*out)[i] =
            (ckpt__image_turn){dataset, (uint32_t)(name - dataset->path), ckpt__link_hash(name)};
    }
    ckpt__sort(*out, table->datasets.count, sizeof **out, compare_turns);
    return CKPT_OK;
}
