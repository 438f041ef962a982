/* A list that only grows, at its head, so that it needs no lock and survives a fork. */
#include "format/storage/object/call.h"

#include <stdatomic.h>
#include <string.h>

struct memo {
    const struct memo *older;
    ckpt__topic topic;
    size_t length;
    char texts[]; /* the place, and what is known of it */
};

static _Atomic(const struct memo *) newest;

const char *ckpt__memo_get(ckpt__topic topic, const char *place, size_t length)
{
    for (const struct memo *memo = newest; memo; memo = memo->older)
        if (memo->topic == topic && memo->length == length &&
            memcmp(memo->texts, place, length) == 0)
            return memo->texts + length + 1;
    return NULL;
}

int ckpt__memo_set(ckpt__topic topic, const char *place, const char *text)
{
    size_t length = strlen(place), size = strlen(text) + 1;
    const char *known = ckpt__memo_get(topic, place, length);
    if (known && strcmp(known, text) == 0)
        return CKPT_OK;
    struct memo *memo = ckpt__calloc(1, sizeof *memo + length + 1 + size);
    if (!memo)
        return CKPT_ERR_MEMORY;
    *memo = (struct memo){newest, topic, length};
    memcpy(memo->texts, place, length + 1);
    memcpy(memo->texts + length + 1, text, size);
    while (!atomic_compare_exchange_weak(&newest, &memo->older, memo))
        continue;
    return CKPT_OK;
}
