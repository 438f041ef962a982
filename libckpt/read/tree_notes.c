#include "libckpt/read/tree_notes.h"

#include "base/text.h"

#include <string.h>

#define PREFIX "python/"

bool ckpt__is_tree_note(const char *key)
{
    return ckpt__starts_with(key, PREFIX);
}

static int set_under(ckpt__dictionary *to, const char *prefix, const char *rest, const char *value)
{
    char *key;
    CKPT_TRY(ckpt__format(&key, "%s%s", prefix, rest));
    int status = ckpt__dictionary_set(to, key, value);
    free(key);
    return status;
}

int ckpt__tree_notes_carry(ckpt__dictionary *to, const ckpt__dictionary *from,
                           const ckpt__dictionary *old_names)
{
    const char *prefix = old_names->pairs.count ? PREFIX "source/" : PREFIX;
    bool described = false;
    for (size_t i = 0; i < from->pairs.count; i++) {
        const ckpt__pair *note = &from->pairs.items[i];
        if (!ckpt__is_tree_note(note->key))
            continue;
        CKPT_TRY(set_under(to, prefix, note->key + strlen(PREFIX), note->value));
        described = true;
    }
    for (size_t i = 0; described && i < old_names->pairs.count; i++) {
        const ckpt__pair *move = &old_names->pairs.items[i];
        CKPT_TRY(set_under(to, PREFIX "from/", move->key, move->value));
    }
    return CKPT_OK;
}
