/* Adds an arranged variable to the view: as it is, or for an export as plain entries. */
#include "libckpt/convert/conversion.h"

static int learn_cpus(ckpt__draft *draft, size_t count)
{
    ckpt_devices *cpus = NULL;
    int status = count > draft->cpus.count ? ckpt_devices_cpu(count, &cpus) : CKPT_OK;
    for (uint32_t position; status == CKPT_OK && draft->cpus.count < count;) {
        status = ckpt__catalog_device(&draft->view->catalog,
                                      ckpt_devices_name(cpus, draft->cpus.count), &position);
        if (status == CKPT_OK)
            status = CKPT_PUSH(&draft->cpus, position);
    }
    ckpt_devices_free(cpus);
    return status;
}

/* A variable that is not laid out anew keeps its devices, where its format has any. */
static int place_on_devices(ckpt__draft *draft, const ckpt__passage *passage, ckpt__entry *entry)
{
    ckpt__catalog *catalog = &draft->view->catalog;
    const uint32_t *from = passage->result.devices;
    size_t count = entry->layout.count;
    if (from != draft->devices.from || count > draft->devices.count) {
        uint32_t *to;
        CKPT_TRY(CKPT_ARENA_ALLOC(&catalog->arena, to, count));
        CKPT_TRY(learn_cpus(draft, from ? 0 : count));
        for (size_t i = 0; i < count; i++)
            if (from)
                CKPT_TRY(ckpt__catalog_device(
                    catalog, passage->origin.source->catalog.devices.items[from[i]], &to[i]));
            else
                to[i] = draft->cpus.items[i];
        draft->devices.from = from;
        draft->devices.to = to;
        draft->devices.count = count;
    }
    entry->devices = draft->devices.to;
    return CKPT_OK;
}

/* Adds an entry under the passage's names, each followed by `suffix`. */
static int add_entry(ckpt__draft *draft, ckpt__passage *passage, ckpt__entry *entry,
                     const char *suffix)
{
    ckpt__catalog *catalog = &draft->view->catalog;
    size_t at = catalog->entries.count;
    for (size_t i = 0; i < passage->name_count; i++) {
        CKPT_TRY(
            ckpt__arena_format(&passage->arena, &entry->name, "%s%s", passage->names[i], suffix));
        size_t owner = ckpt__index_find(&catalog->names, entry->name);
        if (owner == at)
            continue;
        if (owner != CKPT__NONE)
            return ckpt__fail(CKPT_ERR_CONFLICT, "two values would be named '%s'; rename one",
                              entry->name);
        CKPT_TRY(i == 0 ? ckpt__catalog_add(catalog, entry)
                        : ckpt__catalog_add_alias(catalog, at, entry->name));
    }
    return CKPT_OK;
}

/* The feeds of one component of the view, which is the box `wanted` of something joined. */
struct feeding {
    ckpt__draft *draft;
    ckpt__passage *passage;
    ckpt__box wanted;
};

static int add_feed(struct feeding *feeding, ckpt__part part, const int64_t *offset)
{
    int64_t *shift;
    CKPT_TRY(CKPT_ARENA_ALLOC(&feeding->passage->arena, shift, feeding->wanted.rank));
    for (size_t axis = 0; axis < feeding->wanted.rank; axis++)
        shift[axis] = (offset ? offset[axis] : 0) - feeding->wanted.offset[axis];
    return CKPT_PUSH(&feeding->draft->feeds, (ckpt__feed){part, shift});
}

static int add_tile(void *context, size_t component, const ckpt__box *tile)
{
    struct feeding *feeding = context;
    return add_feed(feeding, feeding->passage->values[component], tile->offset);
}

static int add_feeds(struct feeding *feeding, size_t component)
{
    const ckpt__passage *passage = feeding->passage;
    if (!passage->values)
        return add_feed(
            feeding, (ckpt__part){passage->origin.source, passage->origin.entry, component}, NULL);
    if (component == CKPT__VALUE && passage->joined.layout.tiled)
        return ckpt__layout_overlaps(&passage->joined.layout, &feeding->wanted, add_tile, feeding);
    return add_feed(feeding, passage->values[component == CKPT__VALUE ? 0 : component], NULL);
}

/* Fills a component of the view's last entry. */
static int feed(ckpt__draft *draft, ckpt__passage *passage, size_t component, ckpt__route route)
{
    ckpt__part to = {draft->view, draft->view->catalog.entries.count - 1, component};
    struct feeding feeding = {.draft = draft, .passage = passage};
    ckpt__entry_box(ckpt__part_entry(to), component, &feeding.wanted);
    if (!passage->cut)
        memset(feeding.wanted.offset, 0, sizeof feeding.wanted.offset);
    draft->feeds.count = 0;
    if (route.action == CKPT__FILL)
        CKPT_TRY(add_feeds(&feeding, route.component));
    return ckpt__view_feed(to, draft->feeds.items, draft->feeds.count);
}

static ckpt__route route_of(const ckpt__passage *passage, size_t component)
{
    if (!passage->routes)
        return (ckpt__route){CKPT__FILL, component};
    return passage->routes[passage->cut ? 0 : component];
}

static int add_whole(ckpt__draft *draft, ckpt__passage *passage)
{
    const ckpt__entry *result = &passage->result;
    ckpt__entry entry = {.kind = result->kind,
                         .aggregation = result->aggregation,
                         .dtype = result->dtype,
                         .diverged = result->diverged,
                         .replicas = result->replicas};
    CKPT_TRY(ckpt__layout_copy(&draft->view->catalog.arena, &result->layout, &entry.layout));
    CKPT_TRY(place_on_devices(draft, passage, &entry));
    CKPT_TRY(add_entry(draft, passage, &entry, ""));
    for (size_t i = 0; i < entry.layout.count; i++)
        CKPT_TRY(feed(draft, passage, i, route_of(passage, i)));
    return CKPT_OK;
}

static int add_plain(ckpt__draft *draft, ckpt__passage *passage, size_t component,
                     ckpt__route route)
{
    ckpt__entry entry = {.dtype = passage->result.dtype};
    ckpt__box box;
    ckpt__entry_box(&passage->result, component, &box);
    CKPT_TRY(
        ckpt__layout_whole(&draft->view->catalog.arena, box.rank, box.shape, 1, &entry.layout));
    CKPT_TRY(add_entry(draft, passage, &entry, ckpt__component_suffix(false, component).text));
    return feed(draft, passage, 0, route);
}

int ckpt__passage_add(ckpt__draft *draft, ckpt__passage *passage)
{
    CKPT_TRY(ckpt__view_read_once(draft->view));
    if (!draft->exporting)
        return add_whole(draft, passage);
    if (!ckpt__entry_is_independent(&passage->result))
        return add_plain(draft, passage, CKPT__VALUE,
                         route_of(passage, passage->routes ? 0 : CKPT__VALUE));
    for (size_t i = 0; i < passage->result.layout.count; i++)
        CKPT_TRY(add_plain(draft, passage, i, route_of(passage, i)));
    return CKPT_OK;
}
