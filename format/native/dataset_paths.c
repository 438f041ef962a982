#include "format/native/dataset_paths.h"

#include <stdio.h>

/* Without '@', a name cannot meet a component's suffix or one of the format's own paths. */
static bool is_plain_path(const char *name)
{
    for (const char *segment = name;; segment++) {
        size_t length = strcspn(segment, "/@");
        if (length <= 2 && strspn(segment, ".") >= length)
            return false;
        if (*(segment += length) != '/')
            return *segment == '\0';
    }
}

static int escape(ckpt__catalog *catalog, ckpt__entry *entry)
{
    char escaped[3 * CKPT_MAX_NAME_BYTES + 1];
    char *to = escaped;
    for (const char *from = entry->name; *from; from++) {
        if (strchr("%/@", *from) || (*from == '.' && from == entry->name))
            to += snprintf(to, 4, "%%%02X", (unsigned)*from);
        else
            *to++ = *from;
    }
    *to = '\0';
    return ckpt__arena_format(&catalog->arena, &entry->dataset, "/@escaped/%s", escaped);
}

/* A path cannot be both a dataset and a group, so the dataset gives way. */
static int escape_parents(ckpt__catalog *catalog, const char *name)
{
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
        size_t length = (size_t)(slash - name);
        size_t at = ckpt__index_find_bytes(&catalog->names, name, length);
        ckpt__entry *parent = at == CKPT__NONE ? NULL : &catalog->entries.items[at];
        if (parent && !parent->dataset && strncmp(parent->name, name, length) == 0 &&
            parent->name[length] == '\0')
            CKPT_TRY(escape(catalog, parent));
    }
    return CKPT_OK;
}

int ckpt__name_datasets(ckpt__catalog *catalog)
{
    ckpt__entry *entries = catalog->entries.items;
    for (size_t i = 0; i < catalog->entries.count; i++)
        entries[i].dataset = NULL;
    for (size_t i = 0; i < catalog->entries.count; i++)
        CKPT_TRY(is_plain_path(entries[i].name) ? escape_parents(catalog, entries[i].name)
                                                : escape(catalog, &entries[i]));
    for (size_t i = 0; i < catalog->entries.count; i++)
        if (!entries[i].dataset)
            CKPT_TRY(
                ckpt__arena_format(&catalog->arena, &entries[i].dataset, "/%s", entries[i].name));
    return CKPT_OK;
}

void ckpt__dataset_path(const ckpt__entry *entry, size_t component,
                        char out[CKPT__DATASET_PATH_BYTES])
{
    size_t length = strnlen(entry->dataset, CKPT__LONGEST_DATASET);
    ckpt__suffix suffix = ckpt__component_suffix(entry->layout.tiled, component);
    memcpy(out, entry->dataset, length);
    memcpy(out + length, suffix.text, sizeof suffix.text);
}
