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

static int nest_note(ckpt__dictionary *to, const ckpt__pair *note, const char *key,
                     ckpt__arena *arena)
{
    static const char tree[] = "{\"at\":[],\"tree\":", name[] = "{\"tuple\":[";
    const char *new_key, *text;
    if (ckpt__starts_with(note->value, tree)) {
        CKPT_TRY(ckpt__arena_format(arena, &new_key, "%s-%s", note->key, key));
        CKPT_TRY(ckpt__arena_format(
            arena, &text, "%s{\"type\":\"dict\",\"keys\":[\"%s\"],\"items\":[%.*s]}}", tree, key,
            (int)(strlen(note->value) - sizeof tree), note->value + strlen(tree)));
    } else {
        CKPT_TRY(ckpt__arena_format(arena, &new_key, PREFIX "name/%s/%s", key,
                                    note->key + strlen(PREFIX "name/")));
        CKPT_TRY(
            ckpt__arena_format(arena, &text, "%s\"%s\",%s", name, key, note->value + strlen(name)));
    }
    return ckpt__dictionary_set(to, new_key, text);
}

int ckpt__tree_notes_nest(ckpt__dictionary *to, const ckpt__dictionary *from, const char *key)
{
    ckpt__arena arena = {0};
    int status = CKPT_OK;
    for (size_t i = 0; i < from->pairs.count && status == CKPT_OK; i++)
        status = nest_note(to, &from->pairs.items[i], key, &arena);
    ckpt__arena_clear(&arena);
    return status;
}
