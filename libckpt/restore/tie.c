#include "libckpt/restore/tie.h"

#include "format/native/digest.h"
#include "format/native/native.h"
#include "libckpt/read/selection.h"

static bool is_one_value(const ckpt__entry *entry)
{
    return entry->layout.tiled || entry->layout.count == 1;
}

static bool have_same_boxes(const ckpt__entry *a, const ckpt__entry *b)
{
    if (!is_one_value(a) || !is_one_value(b) || a->dtype != b->dtype ||
        a->layout.count != b->layout.count || a->layout.rank != b->layout.rank)
        return false;
    for (size_t i = 0; i < a->layout.count; i++) {
        ckpt__box left, right;
        ckpt__entry_box(a, i, &left);
        ckpt__entry_box(b, i, &right);
        if (ckpt__region_compare(&(ckpt__region){left.rank, left.offset, left.shape},
                                 &(ckpt__region){right.rank, right.offset, right.shape}) != 0)
            return false;
    }
    return true;
}

static int get_digest(const ckpt_restore *restore, size_t entry, size_t component, ckpt__hash *out)
{
    ckpt__part part = ckpt__part_unselected((ckpt__part){restore->source, entry, component});
    if (ckpt__native_manifest(part.source))
        return ckpt__part_prefix_error(ckpt__native_digest(part, out, &(size_t){0}), part);
    return ckpt__digest_parts(&part, 1, &(ckpt__job){.threads = restore->threads}, out);
}

int ckpt__match_equal_value(const ckpt_restore *restore, ckpt__claim *claim)
{
    const ckpt__catalog *catalog = &restore->source->catalog;
    if (claim->entry != CKPT__NONE)
        return CKPT_OK;
    const ckpt__claim *filler = ckpt__restore_filler(restore, claim->variable);
    size_t entry = ckpt__index_find(&catalog->names, claim->name);
    if (!filler || filler->component != CKPT__VALUE || entry == CKPT__NONE ||
        !have_same_boxes(&catalog->entries.items[entry], &catalog->entries.items[filler->entry]))
        return CKPT_OK;
    for (size_t i = 0; i < catalog->entries.items[entry].layout.count; i++) {
        ckpt__hash taken, other;
        CKPT_TRY(get_digest(restore, filler->entry, i, &taken));
        CKPT_TRY(get_digest(restore, entry, i, &other));
        if (!ckpt__hash_equal(taken, other))
            return CKPT_OK;
    }
    claim->entry = entry;
    claim->component = CKPT__VALUE;
    return CKPT_OK;
}
