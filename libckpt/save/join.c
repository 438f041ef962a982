/* Finding, across the ranks' declarations, which names there are and who has each. */
#include "libckpt/save/assignment.h"
#include "libckpt/save/declaration.h"

struct name {
    const char *text;
    bool tied; /* to another name, on some rank */
    CKPT_VECTOR(ckpt__mention) mentions;
};

struct joining {
    ckpt__assignment *assignment;
    CKPT_VECTOR(struct name) names;
    ckpt__index by_text, by_mentions;
    CKPT_VECTOR(uint32_t) devices;
    CKPT_VECTOR(size_t) device_starts;
    CKPT_VECTOR(uint32_t) carriers; /* the ranks with rank 0's pending values */
    size_t next_name, next_carrier;
    ckpt__merger merger;
};

static int add_mention(struct joining *joining, const char *text, bool tied, ckpt__mention mention)
{
    /* Ranks mostly have their names in the same order. */
    size_t at = joining->next_name;
    if (at == joining->names.count || strcmp(joining->names.items[at].text, text) != 0)
        at = ckpt__index_find(&joining->by_text, text);
    if (at == CKPT__NONE) {
        at = joining->names.count;
        CKPT_TRY(CKPT_PUSH(&joining->names, (struct name){.text = text}));
        CKPT_TRY(ckpt__index_put(&joining->by_text, text, at));
    }
    joining->next_name = at + 1;
    joining->names.items[at].tied |= tied;
    return CKPT_PUSH(&joining->names.items[at].mentions, mention);
}

static int take_variable(struct joining *joining, ckpt__cursor *cursor, ckpt__mention mention)
{
    uint64_t count = ckpt__take_varint(cursor);
    ckpt__cursor names = *cursor;
    for (uint64_t i = 0; i < count && !cursor->overrun; i++)
        ckpt__take_text(cursor);
    mention.body = ckpt__take(cursor, ckpt__take_u32(cursor));
    CKPT_TRY(ckpt__check_message(cursor));
    for (uint64_t i = 0; i < count; i++)
        CKPT_TRY(add_mention(joining, ckpt__take_text(&names), count > 1, mention));
    return CKPT_OK;
}

static int take_devices(struct joining *joining, ckpt__cursor *cursor)
{
    CKPT_TRY(CKPT_PUSH(&joining->device_starts, joining->devices.count));
    for (uint64_t left = ckpt__take_varint(cursor); left > 0 && !cursor->overrun; left--) {
        uint32_t device;
        CKPT_TRY(
            ckpt__catalog_device(&joining->assignment->catalog, ckpt__take_text(cursor), &device));
        CKPT_TRY(CKPT_PUSH(&joining->devices, device));
    }
    return CKPT_OK;
}

/* One warning is enough for a save, however many ranks differ. */
static int take_metadata(struct joining *joining, ckpt__cursor *cursor, const char *path,
                         uint32_t rank)
{
    ckpt__assignment *assignment = joining->assignment;
    const char *key = NULL;
    CKPT_TRY(ckpt__take_notes(cursor, &assignment->catalog.metadata, &key));
    if (!key || assignment->doubt)
        return CKPT_OK;
    return ckpt__arena_format(
        &assignment->catalog.arena, &assignment->doubt,
        "%s: the metadata \"%s\" differs between the ranks, first on rank %u, and only "
        "the lowest rank's value is stored; give each rank its own key, or save the "
        "value as per-replica state",
        path, key, rank);
}

static int take_rank(struct joining *joining, const ckpt__rank_messages *declarations,
                     uint32_t rank)
{
    ckpt__catalog *catalog = &joining->assignment->catalog;
    ckpt__cursor cursor = ckpt__rank_messages_at(declarations, rank),
                 first = ckpt__rank_messages_at(declarations, 0);
    ckpt__preamble preamble = ckpt__take_preamble(&cursor), expected = ckpt__take_preamble(&first);
    CKPT_TRY(ckpt__check_message(&cursor));
    if (strcmp(preamble.path, expected.path) != 0)
        return ckpt__fail(CKPT_ERR_CONFLICT,
                          "the ranks disagree on the path: %s on rank 0, but %s on rank %u",
                          expected.path, preamble.path, rank);
    if (ckpt__hash_equal(preamble.pending, expected.pending))
        CKPT_TRY(CKPT_PUSH(&joining->carriers, rank));
    CKPT_TRY(take_metadata(joining, &cursor, preamble.path, rank));
    CKPT_TRY(ckpt__take_notes(&cursor, &catalog->annotations, &(const char *){NULL}));
    CKPT_TRY(take_devices(joining, &cursor));
    for (uint32_t variable = 0; cursor.left > 0; variable++)
        CKPT_TRY(take_variable(joining, &cursor, (ckpt__mention){rank, variable, NULL}));
    return ckpt__check_message(&cursor);
}

/* Two names are one stored variable if every rank that has either has both on one variable. */
static int add_name(struct joining *joining, const struct name *name)
{
    ckpt__catalog *catalog = &joining->assignment->catalog;
    const ckpt__mention *mentions = name->mentions.items;
    size_t size = name->mentions.count * sizeof *mentions;
    if (name->tied) {
        size_t entry = ckpt__index_find_bytes(&joining->by_mentions, mentions, size);
        if (entry != CKPT__NONE)
            return ckpt__catalog_add_alias(catalog, entry, name->text);
    }
    CKPT_TRY(ckpt__merge_variable(&joining->merger, joining->assignment, name->text, name->tied,
                                  mentions, name->mentions.count));
    if (!name->tied)
        return CKPT_OK;
    return ckpt__index_put_bytes(&joining->by_mentions, mentions, size,
                                 ckpt__index_find(&catalog->names, name->text));
}

static int add_carried_task(struct joining *joining, ckpt__part part)
{
    ckpt__assignment *assignment = joining->assignment;
    const ckpt__entry *stored = ckpt__part_entry(part);
    uint32_t rank = joining->carriers.items[joining->next_carrier++ % joining->carriers.count];
    ckpt__holder holder = {rank, CKPT__CARRIED, (uint32_t)part.component, CKPT__NO_DEVICE};
    if (stored->devices)
        CKPT_TRY(ckpt__catalog_device(
            &assignment->catalog,
            part.source->catalog.devices.items[stored->devices[part.component]], &holder.device));
    ckpt__task task = {.entry = (uint32_t)assignment->catalog.entries.count - 1,
                       .component = holder.component,
                       .bytes = ckpt__entry_bytes(stored, part.component),
                       .first_holder = assignment->holders.count,
                       .holder_count = 1};
    CKPT_TRY(CKPT_PUSH(&assignment->holders, holder));
    return CKPT_PUSH(&assignment->tasks, task);
}

/* Adds an entry whose values are stored already, with their layout. */
static int add_stored(struct joining *joining, const ckpt__entry *entry, ckpt__part part)
{
    CKPT_TRY(ckpt__catalog_add_like(&joining->assignment->catalog, entry));
    for (part.component = 0; part.component < entry->layout.count; part.component++)
        CKPT_TRY(add_carried_task(joining, part));
    return CKPT_OK;
}

static int add_source(struct joining *joining, ckpt__source *source)
{
    for (ckpt__part part = {source, 0, 0}; part.entry < source->catalog.entries.count;
         part.entry++) {
        CKPT_TRY(add_stored(joining, ckpt__part_entry(part), part));
        joining->assignment->diverged += ckpt__part_entry(part)->diverged;
    }
    return CKPT_OK;
}

static int add_carried(struct joining *joining, const ckpt__carried *carried)
{
    for (size_t i = 0; i < carried->name_count; i++)
        if (ckpt__index_find(&joining->by_text, carried->names[i]) != CKPT__NONE)
            return CKPT_OK;
    ckpt__part part = carried->part;
    ckpt__entry entry = *ckpt__part_entry(part);
    entry.name = carried->names[0];
    entry.aliases = carried->names + 1;
    entry.alias_count = carried->name_count - 1;
    CKPT_TRY(add_stored(joining, &entry, part));
    joining->assignment->carried++;
    return CKPT_OK;
}

static int reserve(struct joining *joining, size_t variables)
{
    ckpt__assignment *assignment = joining->assignment;
    CKPT_TRY(ckpt__catalog_reserve(&assignment->catalog, variables));
    CKPT_TRY(CKPT_RESERVE(&assignment->holders, variables));
    CKPT_TRY(CKPT_RESERVE(&assignment->tasks, variables));
    CKPT_TRY(CKPT_RESERVE(&joining->names, variables));
    return ckpt__index_reserve(&joining->by_text, variables);
}

static int join(struct joining *joining, const ckpt__rank_messages *declarations,
                const ckpt__inventory *own)
{
    ckpt__assignment *assignment = joining->assignment;
    assignment->ranks = declarations->ends.count;
    CKPT_TRY(ckpt__catalog_copy_extras(&assignment->catalog, &own->source.catalog));
    CKPT_TRY(reserve(joining, own->variables.count));
    for (uint32_t rank = 0; rank < assignment->ranks; rank++)
        CKPT_TRY(take_rank(joining, declarations, rank));
    CKPT_TRY(CKPT_PUSH(&joining->device_starts, joining->devices.count));
    joining->merger.devices = joining->devices.items;
    joining->merger.device_starts = joining->device_starts.items;
    for (size_t i = 0; i < joining->names.count; i++)
        CKPT_TRY(add_name(joining, &joining->names.items[i]));
    for (size_t i = 0; i < own->carried.count; i++)
        CKPT_TRY(add_carried(joining, &own->carried.items[i]));
    return own->stored ? add_source(joining, own->stored) : CKPT_OK;
}

int ckpt__assignment_join(ckpt__assignment *assignment, const ckpt__rank_messages *declarations,
                          const ckpt__inventory *own)
{
    struct joining joining = {.assignment = assignment};
    int status = join(&joining, declarations, own);
    for (size_t i = 0; i < joining.names.count; i++)
        CKPT_CLEAR(&joining.names.items[i].mentions);
    CKPT_CLEAR(&joining.names);
    ckpt__index_clear(&joining.by_text);
    ckpt__index_clear(&joining.by_mentions);
    CKPT_CLEAR(&joining.devices);
    CKPT_CLEAR(&joining.device_starts);
    CKPT_CLEAR(&joining.carriers);
    ckpt__merger_clear(&joining.merger);
    return status;
}

void ckpt__assignment_clear(ckpt__assignment *assignment)
{
    ckpt__catalog_clear(&assignment->catalog);
    ckpt__manifest_clear(&assignment->manifest);
    CKPT_CLEAR(&assignment->holders);
    CKPT_CLEAR(&assignment->tasks);
    CKPT_CLEAR(&assignment->shard_copies);
}
