/* Give every coordinate of every axis a pseudo-random number modulo a prime, and let a box weigh
 * the product, over the axes, of the difference between the numbers at its ends. Boxes that tile a
 * shape weigh as much as it does; others do so with a chance of about 2^-56. The same holds for
 * each cross-section, so a sweep along one axis after another leads to a faulty element. */
#include "base/tiling.h"

#define PRIME (((uint64_t)1 << 61) - 1)

__extension__ typedef unsigned __int128 uint128;

struct event {
    int64_t at;
    uint64_t weight;
};

struct search {
    size_t rank, count;
    const int64_t *shape;
    ckpt__region *boxes; /* those that hold `place` on the axes searched so far */
    struct event *events;
    int64_t place[CKPT_MAX_RANK];
};

static uint64_t number_at(size_t axis, int64_t coordinate)
{
    uint64_t z = (uint64_t)coordinate + (axis + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return (z ^ z >> 31) % PRIME;
}

static uint64_t weigh(const ckpt__region *box, size_t first_axis)
{
    uint64_t weight = 1;
    for (size_t axis = first_axis; axis < box->rank; axis++) {
        int64_t start = ckpt__region_start(box, axis);
        uint64_t side = PRIME + number_at(axis, start + box->shape[axis]) - number_at(axis, start);
        weight = (uint64_t)((uint128)weight * side % PRIME);
    }
    return weight;
}

static int compare_events(const void *a, const void *b)
{
    return CKPT_COMPARE(((const struct event *)a)->at, ((const struct event *)b)->at);
}

/* Finds the first coordinate on `axis` whose cross-section is not tiled. */
static bool find_faulty_section(struct search *search, size_t axis)
{
    struct event *events = search->events;
    size_t count = 2 * search->count;
    for (size_t i = 0; i < search->count; i++) {
        const ckpt__region *box = &search->boxes[i];
        uint64_t weight = weigh(box, axis + 1);
        events[2 * i] = (struct event){ckpt__region_start(box, axis), weight};
        events[2 * i + 1] =
            (struct event){ckpt__region_start(box, axis) + box->shape[axis], PRIME - weight};
    }
    ckpt__sort(events, count, sizeof *events, compare_events);
    uint64_t whole = weigh(&(ckpt__region){search->rank, NULL, search->shape}, axis + 1), sum = 0;
    size_t next = 0;
    for (int64_t at = 0; at < search->shape[axis];) {
        for (; next < count && events[next].at == at; next++)
            sum = (sum + events[next].weight) % PRIME;
        search->place[axis] = at;
        if (sum != whole)
            return true;
        at = next < count ? events[next].at : search->shape[axis];
    }
    return false;
}

static void keep_boxes_at_place(struct search *search, size_t axis)
{
    size_t kept = 0;
    for (size_t i = 0; i < search->count; i++) {
        int64_t within = search->place[axis] - ckpt__region_start(&search->boxes[i], axis);
        if (within >= 0 && within < search->boxes[i].shape[axis])
            search->boxes[kept++] = search->boxes[i];
    }
    search->count = kept;
}

static int find_fault(struct search *search, const ckpt__region *boxes)
{
    CKPT_TRY(CKPT_ALLOC(search->boxes, search->count));
    CKPT_TRY(CKPT_ALLOC(search->events, 2 * search->count));
    for (size_t i = 0; i < search->count; i++)
        search->boxes[i] = boxes[i];
    for (size_t axis = 0; axis < search->rank; axis++) {
        if (!find_faulty_section(search, axis))
            return CKPT_OK;
        keep_boxes_at_place(search, axis);
    }
    if (search->count == 1)
        return CKPT_OK;
    ckpt__shape_string place = ckpt__shape_text(search->rank, search->place);
    if (search->count == 0)
        return ckpt__fail(CKPT_ERR_SHAPE, "the shards leave a gap: none holds element %s of %s",
                          place.text, ckpt__shape_text(search->rank, search->shape).text);
    return ckpt__fail(CKPT_ERR_SHAPE, "the shards overlap: %zu of them hold element %s",
                      search->count, place.text);
}

int ckpt__check_tiling(size_t rank, const int64_t *shape, const ckpt__region *boxes, size_t count)
{
    struct search search = {.rank = rank, .count = count, .shape = shape};
    int status = find_fault(&search, boxes);
    free(search.boxes);
    free(search.events);
    return status;
}
