/* Each task that several ranks could write goes, largest first, to the one with least to write.
 * That leaves no rank more than one task above its share, so where that is too much, the large
 * mirrored variables are cut into boxes, and it is done again. */
#include "libckpt/save/assignment.h"
#include "libckpt/save/cuts.h"

enum {
    /* Small values change size from one save to the next. If they counted, they would move the
     * large ones between ranks, and files of unchanged variables could not be linked. */
    NEGLIGIBLE_BYTES = 4096,
    SMALLEST_BOX = 64 << 10,
    BOXES_IN_SHARE = 8
};

struct balance {
    ckpt__assignment *assignment;
    uint64_t *loads;
    CKPT_VECTOR(ckpt__task *) open;
    CKPT_VECTOR(ckpt__task) cut;
};

static int compare_sizes(const void *left, const void *right)
{
    const ckpt__task *a = *(ckpt__task *const *)left, *b = *(ckpt__task *const *)right;
    return a->bytes != b->bytes ? CKPT_COMPARE(b->bytes, a->bytes) : CKPT_COMPARE(a, b);
}

static uint64_t *load_of(const struct balance *balance, size_t holder)
{
    return &balance->loads[balance->assignment->holders.items[holder].rank];
}

static int choose_writers(struct balance *balance)
{
    ckpt__assignment *assignment = balance->assignment;
    memset(balance->loads, 0, assignment->ranks * sizeof *balance->loads);
    balance->open.count = 0;
    for (size_t i = 0; i < assignment->tasks.count; i++) {
        ckpt__task *task = &assignment->tasks.items[i];
        task->writer = task->first_holder;
        if (task->holder_count > 1)
            CKPT_TRY(CKPT_PUSH(&balance->open, task));
        else if (task->bytes >= NEGLIGIBLE_BYTES)
            *load_of(balance, task->writer) += task->bytes;
    }
    ckpt__sort(balance->open.items, balance->open.count, sizeof(ckpt__task *), compare_sizes);
    for (size_t i = 0; i < balance->open.count; i++) {
        ckpt__task *task = balance->open.items[i];
        for (size_t k = task->first_holder; k < task->first_holder + task->holder_count; k++)
            if (*load_of(balance, k) < *load_of(balance, task->writer))
                task->writer = k;
        *load_of(balance, task->writer) += task->bytes;
    }
    return CKPT_OK;
}

static bool can_be_cut(const ckpt__assignment *assignment, const ckpt__task *task, uint64_t limit)
{
    return task->holder_count > 1 && task->bytes > limit &&
           assignment->catalog.entries.items[task->entry].kind == CKPT_MIRRORED;
}

static bool is_worth_cutting(const struct balance *balance, uint64_t share, uint64_t limit)
{
    for (size_t i = 0; i < balance->open.count; i++) {
        const ckpt__task *task = balance->open.items[i];
        if (can_be_cut(balance->assignment, task, limit) &&
            *load_of(balance, task->writer) > share + share / BOXES_IN_SHARE)
            return true;
    }
    return false;
}

/* Goes on to an axis only once the one before is cut into single rows, so each box is a run in C
 * order. There may be up to twice as many boxes as were asked for. */
static int cut_layout(ckpt__arena *arena, int64_t boxes, ckpt__layout *layout)
{
    int64_t cells[CKPT_MAX_RANK], made = 1;
    for (size_t i = 0; i < layout->rank; i++) {
        cells[i] = CKPT_MIN(layout->shape[i], (boxes + made - 1) / made);
        made *= cells[i];
    }
    return ckpt__cut_grid(arena, layout->rank, layout->shape, cells, layout);
}

static int cut_task(struct balance *balance, ckpt__task task, uint64_t limit)
{
    ckpt__catalog *catalog = &balance->assignment->catalog;
    ckpt__entry *entry = &catalog->entries.items[task.entry];
    uint64_t boxes = CKPT_MIN((task.bytes + limit - 1) / limit, CKPT_MAX_COMPONENTS / 2);
    CKPT_TRY(cut_layout(&catalog->arena, (int64_t)boxes, &entry->layout));
    for (; task.component < entry->layout.count; task.component++) {
        task.bytes = ckpt__entry_bytes(entry, task.component);
        CKPT_TRY(CKPT_PUSH(&balance->cut, task));
    }
    return CKPT_OK;
}

static int cut_large_tasks(struct balance *balance, uint64_t limit)
{
    ckpt__assignment *assignment = balance->assignment;
    for (size_t i = 0; i < assignment->tasks.count; i++) {
        ckpt__task task = assignment->tasks.items[i];
        CKPT_TRY(can_be_cut(assignment, &task, limit) ? cut_task(balance, task, limit)
                                                      : CKPT_PUSH(&balance->cut, task));
    }
    assignment->tasks.count = 0;
    for (size_t i = 0; i < balance->cut.count; i++)
        CKPT_TRY(CKPT_PUSH(&assignment->tasks, balance->cut.items[i]));
    return CKPT_OK;
}

static int spread(struct balance *balance)
{
    size_t ranks = balance->assignment->ranks;
    CKPT_TRY(CKPT_ALLOC(balance->loads, ranks));
    CKPT_TRY(choose_writers(balance));
    uint64_t share = 0;
    for (size_t i = 0; i < ranks; i++)
        share += balance->loads[i] / ranks;
    /* A power of two, so that the boxes stay the same while the total drifts. */
    uint64_t limit = SMALLEST_BOX;
    while (2 * limit <= share / BOXES_IN_SHARE)
        limit *= 2;
    if (!is_worth_cutting(balance, share, limit))
        return CKPT_OK;
    CKPT_TRY(cut_large_tasks(balance, limit));
    return choose_writers(balance);
}

int ckpt__assignment_balance(ckpt__assignment *assignment)
{
    struct balance balance = {.assignment = assignment};
    int status = spread(&balance);
    free(balance.loads);
    CKPT_CLEAR(&balance.open);
    CKPT_CLEAR(&balance.cut);
    return status;
}
