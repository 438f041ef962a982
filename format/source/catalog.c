#include "format/source/catalog.h"

#include "base/bytes.h"
#include "base/decimal.h"
#include "base/text.h"
#include "base/types.h"

#include <stdarg.h>
#include <stdio.h>

/* The layouts that each kind can be stored in. */
static bool layout_fits_kind(const ckpt__entry *entry)
{
    const ckpt__layout *layout = &entry->layout;
    if (entry->diverged && entry->kind != CKPT_MIRRORED)
        return false;
    switch (entry->kind) {
    case CKPT_PLAIN:
        return !layout->tiled && layout->count == 1;
    case CKPT_MIRRORED:
        return entry->diverged ? !layout->tiled : layout->tiled || layout->count == 1;
    case CKPT_SYNC_ON_READ:
        return !layout->tiled && !layout->list;
    case CKPT_PER_REPLICA:
        return !layout->tiled;
    default:
        return layout->tiled;
    }
}

static int check_entry(const ckpt__entry *entry)
{
    const ckpt__layout *layout = &entry->layout;
    size_t element_size = ckpt_dtype_size(entry->dtype);
    CKPT_TRY(ckpt__check_types(entry->kind, entry->aggregation, entry->dtype));
    if (layout->count == 0 || !layout_fits_kind(entry))
        return ckpt__fail(CKPT_ERR_SHAPE, "its components do not fit the kind %s",
                          ckpt_kind_name(entry->kind));
    if (entry->replicas > CKPT_MAX_COMPONENTS)
        return ckpt__fail(CKPT_ERR_LIMIT, "%zu replicas; the limit is %d", entry->replicas,
                          CKPT_MAX_COMPONENTS);
    ckpt__region largest = {layout->rank, NULL, layout->shape};
    if (layout->list && !layout->tiled)
        largest = layout->list[layout->largest];
    return ckpt__shape_check(largest.rank, largest.shape, element_size, NULL);
}

/* Replaces `*name` by the catalog's copy. */
static int claim_name(ckpt__catalog *catalog, const char **name, size_t entry)
{
    if (ckpt__index_find(&catalog->names, *name) != CKPT__NONE)
        return ckpt__fail(CKPT_ERR_EXISTS, "two variables are named '%s'", *name);
    CKPT_TRY(ckpt__arena_text(&catalog->arena, *name, name));
    return ckpt__index_put(&catalog->names, *name, entry);
}

int ckpt__catalog_reserve(ckpt__catalog *catalog, size_t more)
{
    CKPT_TRY(CKPT_RESERVE(&catalog->entries, more));
    return ckpt__index_reserve(&catalog->names, more);
}

int ckpt__catalog_add(ckpt__catalog *catalog, const ckpt__entry *entry)
{
    size_t at = catalog->entries.count;
    if (at == CKPT_MAX_VARIABLES)
        return ckpt__fail(CKPT_ERR_LIMIT, "more variables than the limit of %d",
                          CKPT_MAX_VARIABLES);
    CKPT_TRY(ckpt__check_name(entry->name));
    CKPT_TRY(ckpt__prefix_error(check_entry(entry), "%s", entry->name));
    ckpt__entry copy = *entry;
    copy.aliases = NULL;
    copy.alias_count = 0;
    copy.replicas = entry->replicas ? entry->replicas : entry->layout.count;
    CKPT_TRY(CKPT_RESERVE(&catalog->entries, 1));
    CKPT_TRY(ckpt__arena_text(&catalog->arena, entry->dataset, &copy.dataset));
    CKPT_TRY(claim_name(catalog, &copy.name, at));
    catalog->entries.items[catalog->entries.count++] = copy;
    for (size_t i = 0; i < entry->alias_count; i++)
        CKPT_TRY(ckpt__catalog_add_alias(catalog, at, entry->aliases[i]));
    return CKPT_OK;
}

int ckpt__catalog_add_like(ckpt__catalog *catalog, const ckpt__entry *entry)
{
    ckpt__entry like = *entry;
    like.files = like.devices = NULL;
    like.dataset = like.detail = NULL;
    CKPT_TRY(ckpt__layout_copy(&catalog->arena, &entry->layout, &like.layout));
    return ckpt__catalog_add(catalog, &like);
}

int ckpt__catalog_add_tensor(ckpt__catalog *catalog, const char *name, ckpt_dtype dtype,
                             size_t rank, const int64_t *shape, uint32_t file, const void *detail)
{
    ckpt__entry entry = {.name = name, .dtype = dtype, .detail = detail};
    if (file != 0 && !(entry.files = ckpt__arena_copy(&catalog->arena, &file, sizeof file)))
        return CKPT_ERR_MEMORY;
    CKPT_TRY(ckpt__prefix_error(ckpt__layout_whole(&catalog->arena, rank, shape, 1, &entry.layout),
                                "%s", name));
    return ckpt__catalog_add(catalog, &entry);
}

int ckpt__catalog_add_alias(ckpt__catalog *catalog, size_t entry, const char *alias)
{
    CKPT_TRY(ckpt__check_name(alias));
    ckpt__entry *to = &catalog->entries.items[entry];
    size_t count = to->alias_count;
    /* The array is full whenever its length is zero or a power of two. */
    if ((count & (count - 1)) == 0) {
        const char **larger;
        CKPT_TRY(CKPT_ARENA_ALLOC(&catalog->arena, larger, CKPT_MAX(2 * count, 1)));
        for (size_t i = 0; i < count; i++)
            larger[i] = to->aliases[i];
        to->aliases = larger;
    }
    CKPT_TRY(claim_name(catalog, &alias, entry));
    to->aliases[to->alias_count++] = alias;
    return CKPT_OK;
}

int ckpt__catalog_add_file(ckpt__catalog *catalog, const char *name, uint64_t size)
{
    ckpt__catalog_file file = {.size = size};
    CKPT_TRY(ckpt__arena_text(&catalog->arena, name, &file.name));
    if (catalog->folder)
        CKPT_TRY(ckpt__arena_format(&catalog->arena, &file.path, "%s/%s", catalog->folder, name));
    return CKPT_PUSH(&catalog->files, file);
}

int ckpt__catalog_device(ckpt__catalog *catalog, const char *name, uint32_t *out)
{
    size_t at = ckpt__index_find(&catalog->device_names, name);
    if (at == CKPT__NONE) {
        at = catalog->devices.count;
        CKPT_TRY(ckpt__arena_text(&catalog->arena, name, &name));
        CKPT_TRY(CKPT_PUSH(&catalog->devices, name));
        CKPT_TRY(ckpt__index_put(&catalog->device_names, name, at));
    }
    *out = (uint32_t)at;
    return CKPT_OK;
}

int ckpt__catalog_attach(ckpt__catalog *catalog, const ckpt__attachment *attachment)
{
    ckpt__attachment copy = *attachment;
    if (copy.kind > CKPT__FUNCTION)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown kind of attachment %u", copy.kind);
    CKPT_TRY(ckpt__check_name(copy.name));
    CKPT_TRY(ckpt__arena_text(&catalog->arena, copy.name, &copy.name));
    CKPT_TRY(ckpt__arena_text(&catalog->arena, copy.path, &copy.path));
    if (!copy.path && !(copy.bytes = ckpt__arena_copy(&catalog->arena, copy.bytes, copy.size)))
        return CKPT_ERR_MEMORY;
    ckpt__index *names = &catalog->attachment_names[copy.kind];
    size_t at = ckpt__index_find(names, copy.name);
    if (at == CKPT__NONE) {
        CKPT_TRY(CKPT_RESERVE(&catalog->attachments, 1));
        CKPT_TRY(ckpt__index_put(names, copy.name, catalog->attachments.count));
        at = catalog->attachments.count++;
    }
    catalog->attachments.items[at] = copy;
    return CKPT_OK;
}

const ckpt__attachment *ckpt__catalog_attachment(const ckpt__catalog *catalog, unsigned kind,
                                                 const char *name)
{
    size_t at = ckpt__index_find(&catalog->attachment_names[kind], name);
    return at == CKPT__NONE ? NULL : &catalog->attachments.items[at];
}

int ckpt__catalog_copy_extras(ckpt__catalog *to, const ckpt__catalog *from)
{
    for (size_t i = 0; i < from->attachments.count; i++)
        CKPT_TRY(ckpt__catalog_attach(to, &from->attachments.items[i]));
    CKPT_TRY(ckpt__dictionary_merge(&to->metadata, &from->metadata));
    return ckpt__dictionary_merge(&to->annotations, &from->annotations);
}

/* A warning may quote a name that is left out for not being UTF-8. */
static void replace_stray_bytes(char *text)
{
    for (size_t size = 1; *text;) {
        if (ckpt__utf8_valid(text, size)) {
            text += size;
            size = 1;
        } else if (++size > 4) {
            *text = '?';
            size = 1;
        }
    }
}

int ckpt__catalog_warn(ckpt__catalog *catalog, const char *format, ...)
{
    char text[CKPT__MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text[ckpt__utf8_prefix(text, sizeof text - 5)] = '\0';
    replace_stray_bytes(text);
    const char *copy;
    CKPT_TRY(ckpt__arena_text(&catalog->arena, text, &copy));
    return CKPT_PUSH(&catalog->warnings, copy);
}

/* Reads the number after `mark`, spelled as a suffix spells it; CKPT__NONE if there is none. */
static size_t number_after(const char *text, const char *mark)
{
    if (!ckpt__starts_with(text, mark))
        return CKPT__NONE;
    text += strlen(mark);
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 9 || text[digits] != '\0' || (*text == '0' && digits > 1))
        return CKPT__NONE;
    return strtoul(text, NULL, 10);
}

bool ckpt__catalog_find(const ckpt__catalog *catalog, const char *name, size_t *entry,
                        size_t *component)
{
    *component = CKPT__VALUE;
    if ((*entry = ckpt__index_find(&catalog->names, name)) != CKPT__NONE)
        return true;
    const char *suffix = strrchr(name, '@');
    if (!suffix)
        return false;
    *entry = ckpt__index_find_bytes(&catalog->names, name, (size_t)(suffix - name));
    if (*entry == CKPT__NONE)
        return false;
    const ckpt__entry *found = &catalog->entries.items[*entry];
    size_t replica = number_after(suffix, CKPT_REPLICA_MARK);
    /* Each copy of a mirrored variable that did not diverge is its value. */
    if (found->kind == CKPT_MIRRORED && !found->diverged && replica < found->replicas)
        return true;
    *component = found->layout.tiled ? number_after(suffix, CKPT_SHARD_MARK) : replica;
    return *component < found->layout.count;
}

void ckpt__catalog_clear(ckpt__catalog *catalog)
{
    CKPT_CLEAR(&catalog->entries);
    CKPT_CLEAR(&catalog->files);
    CKPT_CLEAR(&catalog->devices);
    CKPT_CLEAR(&catalog->attachments);
    CKPT_CLEAR(&catalog->warnings);
    ckpt__dictionary_clear(&catalog->metadata);
    ckpt__dictionary_clear(&catalog->annotations);
    ckpt__index_clear(&catalog->names);
    ckpt__index_clear(&catalog->device_names);
    for (size_t i = 0; i < CKPT_COUNT(catalog->attachment_names); i++)
        ckpt__index_clear(&catalog->attachment_names[i]);
    ckpt__arena_clear(&catalog->arena);
    catalog->folder = NULL;
}

ckpt__suffix ckpt__component_suffix(bool tiled, size_t component)
{
    ckpt__suffix suffix = {""};
    if (component != CKPT__VALUE && (tiled || component > 0))
        ckpt__decimal(component, stpcpy(suffix.text, tiled ? CKPT_SHARD_MARK : CKPT_REPLICA_MARK));
    return suffix;
}

bool ckpt__entry_aggregates(const ckpt__entry *entry)
{
    return entry->kind == CKPT_SYNC_ON_READ && entry->layout.count > 1 &&
           (entry->aggregation == CKPT_AGGREGATE_SUM || entry->aggregation == CKPT_AGGREGATE_MEAN);
}

bool ckpt__entry_is_independent(const ckpt__entry *entry)
{
    return entry->kind == CKPT_PER_REPLICA || entry->diverged ||
           (entry->kind == CKPT_SYNC_ON_READ && entry->aggregation == CKPT_AGGREGATE_NONE);
}

void ckpt__entry_box(const ckpt__entry *entry, size_t component, ckpt__box *out)
{
    if (component == CKPT__VALUE)
        ckpt__box_set(out, entry->layout.rank, NULL, entry->layout.shape);
    else
        ckpt__layout_box(&entry->layout, component, out);
}

uint64_t ckpt__entry_bytes(const ckpt__entry *entry, size_t component)
{
    ckpt__box box;
    ckpt__entry_box(entry, component, &box);
    return ckpt__shape_elements(box.rank, box.shape) * ckpt_dtype_size(entry->dtype);
}

uint64_t ckpt__entry_total_bytes(const ckpt__entry *entry)
{
    const ckpt__layout *layout = &entry->layout;
    if (layout->tiled || !layout->list)
        return ckpt__entry_bytes(entry, CKPT__VALUE) * (layout->tiled ? 1 : layout->count);
    uint64_t bytes = 0;
    for (size_t i = 0; i < layout->count; i++)
        bytes += ckpt__entry_bytes(entry, i);
    return bytes;
}
