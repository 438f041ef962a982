#include "libckpt/read/chunk_cache.h"

#include <sys/mman.h>

enum {
    PAGE = 4096,
    MOST_SLOTS = 8192,
    ROUND_BYTES = 2 << 20 /* what a thread sets out to read at once, leaving the rest to others */
};

struct slot {
    ckpt__part part;
    uint64_t offset, size, taken;
    enum {
        UNREAD,
        READING,
        READ,
        SPARE /* it has only its memory */
    } state;
    size_t users;
    uint64_t last_wanted;

    /* Mapped, since each thread's heap would keep what was freed into it. */
    unsigned char *bytes;
    size_t capacity;
};

struct ckpt__chunk_cache {
    pthread_mutex_t mutex; /* over all but the slots' bytes */
    pthread_cond_t changed;
    CKPT_VECTOR(struct slot *) slots;
    size_t last_found;
    uint64_t limit, held, in_use, clock;
};

/* A chunk that one call wants. */
struct want {
    uint64_t taken;
    struct slot *slot; /* in use until the chunk is delivered; NULL if it is not kept */
    bool claimed, delivered;
};

struct reading {
    ckpt__chunk_cache *cache;
    ckpt__stream *stream;
    const ckpt__chunk_ref *refs;
    size_t count, left;
    ckpt__sink_fn sink;
    void *context;
    struct want *wants;
    ckpt__chunk_refs round; /* tagged with their positions in `refs` */
};

int ckpt__chunk_cache_new(uint64_t limit, ckpt__chunk_cache **out)
{
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    **out = (ckpt__chunk_cache){
        .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .limit = limit};
    return CKPT_OK;
}

static void drop(ckpt__chunk_cache *cache, size_t index)
{
    struct slot *slot = cache->slots.items[index];
    cache->slots.items[index] = cache->slots.items[--cache->slots.count];
    cache->held -= slot->capacity;
    munmap(slot->bytes, slot->capacity);
    free(slot);
}

void ckpt__chunk_cache_free(ckpt__chunk_cache *cache)
{
    if (!cache)
        return;
    while (cache->slots.count > 0)
        drop(cache, 0);
    CKPT_CLEAR(&cache->slots);
    free(cache);
}

/* Chunks are mostly wanted in the order in which they came. */
static struct slot *find(ckpt__chunk_cache *cache, const ckpt__chunk_ref *ref)
{
    for (size_t i = 0, at = cache->last_found; i < cache->slots.count; i++) {
        at = at + 1 < cache->slots.count ? at + 1 : 0;
        struct slot *slot = cache->slots.items[at];
        if (slot->state != SPARE && slot->offset == ref->offset && slot->size == ref->size &&
            slot->part.component == ref->part.component && slot->part.entry == ref->part.entry &&
            slot->part.source == ref->part.source) {
            cache->last_found = at;
            return slot;
        }
    }
    return NULL;
}

/* The unused slot that is missed least, or CKPT__NONE. A spare one was last wanted at time 0. */
static size_t choose_victim(const ckpt__chunk_cache *cache)
{
    struct slot *const *slots = cache->slots.items;
    size_t best = CKPT__NONE;
    for (size_t i = 0; i < cache->slots.count; i++)
        if (!slots[i]->users &&
            (best == CKPT__NONE || slots[i]->last_wanted < slots[best]->last_wanted))
            best = i;
    return best;
}

static int map_slot(ckpt__chunk_cache *cache, size_t capacity, struct slot **out)
{
    struct slot *slot;
    CKPT_TRY(CKPT_RESERVE(&cache->slots, 1));
    CKPT_TRY(CKPT_ALLOC(slot, 1));
    slot->bytes = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slot->bytes == MAP_FAILED) {
        free(slot);
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory for a chunk of %zu bytes", capacity);
    }
    cache->held += slot->capacity = capacity;
    *out = cache->slots.items[cache->slots.count++] = slot;
    return CKPT_OK;
}

/* Gives NULL if the slots in use leave no room. */
static int take_slot(ckpt__chunk_cache *cache, uint64_t size, struct slot **out)
{
    size_t capacity = ckpt__round_up(size, PAGE);
    for (;;) {
        bool room = cache->held + capacity <= cache->limit && cache->slots.count < MOST_SLOTS;
        size_t index = choose_victim(cache);
        struct slot *victim = index == CKPT__NONE ? NULL : cache->slots.items[index];
        if (room && !(victim && victim->state == SPARE))
            return map_slot(cache, capacity, out);
        if (!victim || (victim->capacity >= capacity && victim->capacity <= capacity / 16 * 17)) {
            *out = victim;
            return CKPT_OK;
        }
        drop(cache, index);
    }
}

static void use(ckpt__chunk_cache *cache, struct slot *slot)
{
    cache->in_use += slot->users++ == 0 ? slot->capacity : 0;
    slot->last_wanted = ++cache->clock;
}

static void release(ckpt__chunk_cache *cache, struct want *want)
{
    struct slot *slot = want->slot;
    want->slot = NULL;
    if (--slot->users > 0)
        return;
    cache->in_use -= slot->capacity;
    if (slot->taken >= slot->size || slot->state == UNREAD) {
        slot->state = SPARE;
        slot->last_wanted = 0;
    }
}

static bool is_shared(const struct reading *reading, size_t index)
{
    return reading->wants[index].taken < reading->refs[index].size;
}

/* Whether the chunks fit beside those in use. Alone, a reader keeps as many as it can. */
static bool has_room(const struct reading *reading)
{
    ckpt__chunk_cache *cache = reading->cache;
    uint64_t wanted = cache->in_use;
    for (size_t i = 0; i < reading->count && cache->in_use > 0; i++) {
        if (!is_shared(reading, i))
            continue;
        const struct slot *slot = find(cache, &reading->refs[i]);
        wanted += slot && slot->users > 0 ? 0 : reading->refs[i].size;
    }
    return wanted == cache->in_use || wanted <= cache->limit;
}

static int keep(struct reading *reading, size_t index)
{
    const ckpt__chunk_ref *ref = &reading->refs[index];
    struct slot *slot = NULL;
    CKPT_TRY(take_slot(reading->cache, ref->size, &slot));
    if (!slot)
        return CKPT_OK;
    *slot = (struct slot){.part = ref->part,
                          .offset = ref->offset,
                          .size = ref->size,
                          .bytes = slot->bytes,
                          .capacity = slot->capacity};
    use(reading->cache, reading->wants[index].slot = slot);
    return CKPT_OK;
}

/* Takes all its slots at once, so that a thread never waits for room while it has some. */
static int take_slots(struct reading *reading)
{
    ckpt__chunk_cache *cache = reading->cache;
    while (!has_room(reading))
        ckpt__worker_wait(reading->stream->worker, &cache->changed, &cache->mutex);
    for (size_t i = 0; i < reading->count; i++)
        if (is_shared(reading, i) && (reading->wants[i].slot = find(cache, &reading->refs[i])))
            use(cache, reading->wants[i].slot);
    for (size_t i = 0; i < reading->count; i++)
        if (is_shared(reading, i) && !reading->wants[i].slot)
            CKPT_TRY(keep(reading, i));
    return CKPT_OK;
}

/* Entered and left with the lock, which the sink runs without. */
static int deliver(struct reading *reading, size_t index, const void *bytes)
{
    struct want *want = &reading->wants[index];
    pthread_mutex_unlock(&reading->cache->mutex);
    int status = reading->sink(reading->context, &reading->refs[index], bytes);
    pthread_mutex_lock(&reading->cache->mutex);
    want->delivered = true;
    reading->left--;
    if (want->slot) {
        want->slot->taken += want->taken;
        release(reading->cache, want);
    }
    return status;
}

static int take_chunk(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    struct reading *reading = context;
    struct want *want = &reading->wants[ref->tag];
    if (want->claimed && bytes != want->slot->bytes)
        memcpy(want->slot->bytes, bytes, ref->size);
    pthread_mutex_lock(&reading->cache->mutex);
    if (want->claimed) {
        want->claimed = false;
        want->slot->state = READ;
        pthread_cond_broadcast(&reading->cache->changed);
    }
    int status = deliver(reading, ref->tag, bytes);
    pthread_mutex_unlock(&reading->cache->mutex);
    return status;
}

/* Chooses the next chunks that no thread is reading, in order, as some sources need. */
static void claim_round(struct reading *reading)
{
    uint64_t claimed = 0;
    reading->round.count = 0;
    for (size_t i = 0; i < reading->count && claimed < ROUND_BYTES; i++) {
        struct want *want = &reading->wants[i];
        if (want->delivered || (want->slot && want->slot->state != UNREAD))
            continue;
        ckpt__chunk_ref *ref = &reading->round.items[reading->round.count++];
        *ref = reading->refs[i];
        ref->tag = i;
        if (!want->slot)
            continue;
        want->claimed = true;
        want->slot->state = READING;
        ref->target = want->slot->bytes;
        claimed += ref->size;
    }
}

static int read_round(struct reading *reading)
{
    pthread_mutex_unlock(&reading->cache->mutex);
    int status = ckpt__stream_read(reading->stream, reading->round.items, reading->round.count,
                                   take_chunk, reading);
    pthread_mutex_lock(&reading->cache->mutex);
    return status;
}

static int deliver_kept(struct reading *reading)
{
    for (size_t i = 0; i < reading->count; i++) {
        const struct slot *slot = reading->wants[i].slot;
        if (slot && slot->state == READ)
            CKPT_TRY(deliver(reading, i, slot->bytes));
    }
    return CKPT_OK;
}

static int read_locked(struct reading *reading)
{
    ckpt__chunk_cache *cache = reading->cache;
    CKPT_TRY(take_slots(reading));
    while (reading->left > 0) {
        size_t left = reading->left;
        CKPT_TRY(deliver_kept(reading));
        claim_round(reading);
        if (reading->round.count > 0)
            CKPT_TRY(read_round(reading));
        if (reading->left == left)
            ckpt__worker_wait(reading->stream->worker, &cache->changed, &cache->mutex);
    }
    return CKPT_OK;
}

/* After a failure, whoever waits for one of its chunks tries that chunk itself. */
static void release_rest(struct reading *reading)
{
    for (struct want *want = reading->wants; want < reading->wants + reading->count; want++) {
        if (want->claimed)
            want->slot->state = UNREAD;
        if (want->slot)
            release(reading->cache, want);
    }
    pthread_cond_broadcast(&reading->cache->changed);
}

static int read_through(struct reading *reading, ckpt__taken_fn taken)
{
    CKPT_TRY(CKPT_ALLOC(reading->wants, reading->count));
    CKPT_TRY(CKPT_RESERVE(&reading->round, reading->count));
    for (size_t i = 0; i < reading->count; i++)
        reading->wants[i].taken = taken(reading->context, &reading->refs[i]);
    pthread_mutex_lock(&reading->cache->mutex);
    int status = read_locked(reading);
    release_rest(reading);
    pthread_mutex_unlock(&reading->cache->mutex);
    return status;
}

int ckpt__chunk_cache_read(ckpt__chunk_cache *cache, ckpt__stream *stream,
                           const ckpt__chunk_ref *refs, size_t count, ckpt__taken_fn taken,
                           ckpt__sink_fn sink, void *context)
{
    struct reading reading = {.cache = cache,
                              .stream = stream,
                              .refs = refs,
                              .count = count,
                              .left = count,
                              .sink = sink,
                              .context = context};
    int status = count ? read_through(&reading, taken) : CKPT_OK;
    free(reading.wants);
    CKPT_CLEAR(&reading.round);
    return status;
}
