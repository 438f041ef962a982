#include "libckpt/read/base.h"

#include "base/text.h"
#include "format/foreign/formats.h"
#include "format/native/base_place.h"
#include "format/storage/folder.h"
#include "libckpt/read/reader.h"
#include "libckpt/read/selection.h"
#include "libckpt/read/view.h"

#include <ckpt/delta.h>
#include <pthread.h>

static bool find_values(ckpt__source *base, const ckpt__base_query *query, ckpt__part *out)
{
    char name[CKPT_MAX_NAME_BYTES + sizeof(ckpt__suffix)];
    ckpt__suffix suffix = ckpt__component_suffix(false, query->component);
    size_t length = strlen(query->name);
    memcpy(name, query->name, length + 1);
    memcpy(name + length, suffix.text, strlen(suffix.text) + 1);
    out->source = base;
    if (!ckpt__catalog_find(&base->catalog, name, &out->entry, &out->component))
        return false;
    const ckpt__entry *entry = ckpt__part_entry(*out);
    if (out->component == CKPT__VALUE && !entry->layout.tiled)
        out->component = 0;
    ckpt__box whole;
    ckpt__entry_box(entry, out->component, &whole);
    bool fits = entry->dtype == query->dtype && whole.rank == query->box.rank;
    for (size_t i = 0; fits && i < whole.rank; i++)
        fits = query->box.offset[i] + query->box.shape[i] <= whole.shape[i];
    return fits;
}

int ckpt__base_feed(ckpt__part to, ckpt__source *base, const ckpt__base_query *query, bool *found)
{
    int64_t shift[CKPT_MAX_RANK];
    ckpt__feed feed = {.shift = query->box.rank ? shift : NULL};
    for (size_t i = 0; i < query->box.rank; i++)
        shift[i] = -query->box.offset[i];
    *found = find_values(base, query, &feed.part);
    return *found ? ckpt__view_feed(to, &feed, 1) : CKPT_OK;
}

struct base {
    ckpt__base interface;
    char *path;
    bool given; /* by the caller, and not by the manifest */

    pthread_mutex_t lock; /* for opening */
    ckpt__source *stored;
    ckpt__source *view; /* the base's values, with the delta's entries and components */
    bool same;
};

static void describe(ckpt__part part, ckpt__base_query *query)
{
    const ckpt__entry *entry = ckpt__part_entry(part);
    query->name = entry->name;
    query->component = entry->layout.tiled ? 0 : part.component;
    query->dtype = entry->dtype;
    ckpt__entry_box(entry, part.component, &query->box);
}

static int fill_view(struct base *base, ckpt__source *delta)
{
    CKPT_TRY(ckpt__view_new(&base->view));
    for (size_t i = 0; i < delta->catalog.entries.count; i++) {
        const ckpt__entry *entry = &delta->catalog.entries.items[i];
        CKPT_TRY(ckpt__catalog_add_like(&base->view->catalog, entry));
        for (size_t k = 0; k < entry->layout.count; k++) {
            ckpt__base_query query;
            bool found;
            describe((ckpt__part){delta, i, k}, &query);
            CKPT_TRY(ckpt__base_feed((ckpt__part){base->view, i, k}, base->stored, &query, &found));
        }
    }
    return CKPT_OK;
}

/* A file must not be able to send a request, with the user's token, to a host of its choice. */
static bool names_other_host(const struct base *base, const ckpt__base_record *record)
{
    return !base->given && ckpt__scheme_length(record->path) &&
           (*record->path == 'h' || *record->path == 'H');
}

static int open_stored(struct base *base, ckpt__source *delta)
{
    const ckpt__base_record *record = ckpt__base_record_of(delta);
    ckpt__hash id;
    if (names_other_host(base, record))
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "it is on another host, so it is read only if you give it as the base");
    CKPT_TRY(ckpt__source_open(base->path, false, &base->stored));
    if (ckpt__base_record_of(base->stored))
        return ckpt__fail(CKPT_ERR_DAMAGED, "that is a delta too, and so not the right base");
    CKPT_TRY(ckpt__checkpoint_id(base->stored, &id));
    base->same = ckpt__native_manifest(base->stored) && ckpt__hash_equal(id, record->id);
    return fill_view(base, delta);
}

static void close_stored(struct base *base)
{
    ckpt__source_release(base->view);
    ckpt__source_release(base->stored);
    base->view = base->stored = NULL;
}

int ckpt__base_open(ckpt__source *delta, bool *same)
{
    struct base *base = (struct base *)delta->base;
    pthread_mutex_lock(&base->lock);
    int status = base->view ? CKPT_OK : open_stored(base, delta);
    if (status != CKPT_OK)
        close_stored(base);
    *same = base->same;
    pthread_mutex_unlock(&base->lock);
    return ckpt__base_failure(status, delta);
}

static int find(ckpt__base *interface, ckpt__part part, ckpt__part *out)
{
    const struct base *base = (const struct base *)interface;
    ckpt__base_query query;
    bool same;
    CKPT_TRY(ckpt__base_open(part.source, &same));
    describe(part, &query);
    if (!find_values(base->stored, &query, out))
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "%s is a delta, and %s is not the base that it was saved against: it "
                          "has no %s of that dtype and shape",
                          part.source->catalog.folder, base->path, query.name);
    *out = (ckpt__part){base->view, part.entry, part.component};
    return CKPT_OK;
}

static void free_base(ckpt__base *interface)
{
    struct base *base = (struct base *)interface;
    close_stored(base);
    pthread_mutex_destroy(&base->lock);
    free(base->path);
    free(base);
}

int ckpt__base_attach(ckpt__source *source, const char *path)
{
    struct base *base;
    if (!ckpt__base_record_of(source))
        return CKPT_OK;
    CKPT_TRY(CKPT_ALLOC(base, 1));
    *base = (struct base){.given = path, .lock = PTHREAD_MUTEX_INITIALIZER};
    int status =
        path ? ckpt__path_absolute(path, &base->path) : ckpt__base_place(source, &base->path);
    if (status != CKPT_OK) {
        free(base);
        return status;
    }
    base->interface = (ckpt__base){base->path, find, free_base};
    if (source->base)
        source->base->free(source->base);
    source->base = &base->interface;
    return CKPT_OK;
}

int ckpt__base_offer(ckpt__source *source, const char *path)
{
    const struct base *base = (const struct base *)source->base;
    ckpt__facts facts;
    if (!base)
        return CKPT_OK;
    bool found = !names_other_host(base, ckpt__base_record_of(source)) &&
                 ckpt__examine(base->path, &facts) != CKPT_ERR_NOT_FOUND;
    return found ? CKPT_OK : ckpt__base_attach(source, path);
}

static int attach_or_release(ckpt__source **source)
{
    int status = ckpt__base_attach(*source, NULL);
    if (status != CKPT_OK) {
        ckpt__source_release(*source);
        *source = NULL;
    }
    return status;
}

int ckpt__open_for_reading(const char *path, bool raw_names, ckpt__source **out)
{
    CKPT_TRY(ckpt__source_open(path, raw_names, out));
    return attach_or_release(out);
}

int ckpt__open_checkpoint_for_reading(const char *folder, ckpt__source **out)
{
    CKPT_TRY(ckpt__native_open(folder, out));
    return attach_or_release(out);
}

const char *ckpt_reader_base(const ckpt_reader *reader)
{
    const ckpt__base *base =
        reader ? ckpt__source_unselected(ckpt__reader_source(reader))->base : NULL;
    return base ? base->path : NULL;
}

int ckpt_reader_set_base(ckpt_reader *reader, const char *path)
{
    CKPT_REQUIRE(reader);
    if (!path || !*path)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the path of the base is empty");
    return ckpt__base_attach((ckpt__source *)ckpt__source_unselected(ckpt__reader_source(reader)),
                             path);
}
