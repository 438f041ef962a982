#include "libckpt/manager/pins.h"

#include "libckpt/restore/pending.h"

int ckpt__pins_add(ckpt__pins *pins, ckpt_restore *restore)
{
    if (!restore || restore->unused_count == 0)
        return CKPT_OK;
    for (size_t i = 0; i < pins->count; i++)
        if (pins->items[i] == restore)
            return CKPT_OK;
    CKPT_TRY(CKPT_PUSH(pins, restore));
    restore->references++;
    return CKPT_OK;
}

int ckpt__pins_add_all(ckpt__pins *pins, const ckpt_checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->restores.count; i++)
        CKPT_TRY(ckpt__pins_add(pins, checkpoint->restores.items[i]));
    return CKPT_OK;
}

/* Returns whether there were any. */
static bool put_folders(const ckpt_restore *restore, ckpt__buffer *out)
{
    const ckpt__catalog *catalog = &restore->source->catalog;
    const char *last = NULL;
    for (size_t i = 0; restore->unused_count > 0 && i < catalog->entries.count; i++) {
        const ckpt__carried_location *carried = restore->entries[i].carried;
        const char *folder = carried ? carried->path : catalog->folder;
        if (folder && folder != last && ckpt__is_pending(restore, i))
            ckpt__put_text(out, last = folder);
    }
    return last != NULL;
}

void ckpt__pins_put(ckpt__pins *pins, ckpt__buffer *out)
{
    size_t kept = 0;
    ckpt__buffer_clear(out);
    for (size_t i = 0; i < pins->count; i++) {
        ckpt_restore *restore = pins->items[i];
        if (restore->references > 1 && put_folders(restore, out))
            pins->items[kept++] = restore;
        else
            ckpt_restore_free(restore);
    }
    pins->count = kept;
}

static bool may_be_same_folder(const char *a, const char *b)
{
    bool same;
    int status = ckpt__is_same_place(a, b, &same);
    return status == CKPT_OK ? same : status != CKPT_ERR_NOT_FOUND;
}

bool ckpt__is_pinned(const ckpt__rank_messages *lists, const char *folder)
{
    const char *last = ""; /* most ranks have the same list */
    for (ckpt__cursor all = ckpt__cursor_over(lists->bytes.items, lists->bytes.count);
         all.left > 0 && !all.overrun;) {
        const char *pinned = ckpt__take_text(&all);
        if (strcmp(pinned, last) != 0 && may_be_same_folder(pinned, folder))
            return true;
        last = pinned;
    }
    return false;
}

void ckpt__pins_clear(ckpt__pins *pins)
{
    for (size_t i = 0; i < pins->count; i++)
        ckpt_restore_free(pins->items[i]);
    CKPT_CLEAR(pins);
}
