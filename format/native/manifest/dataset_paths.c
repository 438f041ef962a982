#include "format/native/manifest/dataset_paths.h"

#include "base/text.h"

#include <stdio.h>

#define ESCAPED "@escaped"

/* Without '@', a name cannot meet a component's suffix or one of the format's own paths. */
static bool is_plain_path(const char *name, bool with_suffixes)
{
    if (strcmp(name, ESCAPED) == 0 || ckpt__starts_with(name, ESCAPED "/"))
        return false;
    for (const char *segment = name;; segment++) {
        size_t length = strcspn(segment, with_suffixes ? "/@" : "/");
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
    return ckpt__arena_format(&catalog->arena, &entry->dataset, "/" ESCAPED "/%s", escaped);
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

static int name_datasets(ckpt__catalog *catalog, bool with_suffixes)
{
    ckpt__entry *entries = catalog->entries.items;
    for (size_t i = 0; i < catalog->entries.count; i++)
        entries[i].dataset = NULL;
    for (size_t i = 0; i < catalog->entries.count; i++)
        CKPT_TRY(is_plain_path(entries[i].name, with_suffixes)
                     ? escape_parents(catalog, entries[i].name)
                     : escape(catalog, &entries[i]));
    for (size_t i = 0; i < catalog->entries.count; i++)
        if (!entries[i].dataset)
            CKPT_TRY(ckpt__arena_join(&catalog->arena, "/", entries[i].name, &entries[i].dataset));
    return CKPT_OK;
}

int ckpt__name_datasets(ckpt__catalog *catalog)
{
    return name_datasets(catalog, true);
}

int ckpt__name_whole_datasets(ckpt__catalog *catalog)
{
    return name_datasets(catalog, false);
}

int ckpt__name_of_dataset(ckpt__arena *arena, const char *path, const char **out)
{
    char *to;
    *out = path;
    if (!ckpt__starts_with(path, ESCAPED "/"))
        return CKPT_OK;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, to, strlen(path)));
    *out = to;
    for (const char *from = path + sizeof ESCAPED; *from; from++) {
        bool escape = *from == '%' && strspn(from + 1, "0123456789ABCDEF") >= 2;
        *to++ = (char)(escape ? strtol((const char[]){from[1], from[2], '\0'}, NULL, 16) : *from);
        from += escape ? 2 : 0;
    }
    return CKPT_OK;
}

const char *ckpt__usual_dataset(const char *name, char out[CKPT_MAX_NAME_BYTES + 2])
{
    size_t length = strnlen(name, CKPT_MAX_NAME_BYTES);
    out[0] = '/';
    memcpy(out + 1, name, length);
    out[length + 1] = '\0';
    return out;
}

void ckpt__dataset_path(const ckpt__entry *entry, size_t component,
                        char out[CKPT__DATASET_PATH_BYTES])
{
    size_t length = strnlen(entry->dataset, CKPT__LONGEST_DATASET);
    ckpt__suffix suffix = ckpt__component_suffix(entry->layout.tiled, component);
    memcpy(out, entry->dataset, length);
    memcpy(out + length, suffix.text, sizeof suffix.text);
}
