/* Random variables on random ranks are saved, and restored on others. Every rank draws the same
 * plan from the seed, and takes its own part of it. */
#include "support/job.h"
#include "support/state.h"

#include <string.h>

enum {
    VARIABLES = 8,
    BOXES = 16,
    UNSET = -1
};

/* What a save and its restore have in common. */
struct truth {
    enum {
        ONE_VALUE,
        EACH_ITS_OWN,
        SUM
    } nature;
    int64_t shape[2];
    size_t saved_replicas;
};

struct round {
    uint64_t seed;
    bool restores;
    struct truth truths[VARIABLES];
};

/* How one job lays a variable out. */
struct layout {
    ckpt_kind kind;
    bool spans, holds;
    size_t replicas, first_replica; /* of the ranks that hold it, and of this one */
    size_t box_count;
    int64_t boxes[BOXES][2][2]; /* offsets, and then shapes */
    uint32_t owners[BOXES];
};

static int64_t below(uint64_t *seed, int64_t bound)
{
    return (int64_t)test_random_below(seed, (uint64_t)bound);
}

static void cut_up(uint64_t *seed, const struct truth *truth, struct layout *layout)
{
    int64_t(*boxes)[2][2] = layout->boxes;
    boxes[0][1][0] = truth->shape[0];
    boxes[0][1][1] = truth->shape[1];
    layout->box_count = 1;
    for (int64_t cuts = below(seed, 10), copies = below(seed, 5); cuts + copies > 0; cuts--) {
        int64_t old = below(seed, (int64_t)layout->box_count), axis = below(seed, 2);
        int64_t at = below(seed, boxes[old][1][axis] + 1);
        int64_t(*made)[2] = memcpy(boxes[layout->box_count++], boxes[old], sizeof *boxes);
        if (cuts <= 0)
            continue;
        boxes[old][1][axis] = at;
        made[0][axis] += at;
        made[1][axis] -= at;
    }
}

static void draw_layout(uint64_t *seed, const job *self, const struct truth *truth,
                        struct layout *layout)
{
    static const ckpt_kind kinds[][4] = {
        {CKPT_PLAIN, CKPT_MIRRORED, CKPT_SHARDED, CKPT_SHARDED},
        {CKPT_PER_REPLICA, CKPT_PER_REPLICA, CKPT_PER_REPLICA, CKPT_PER_REPLICA},
        {CKPT_SYNC_ON_READ, CKPT_SYNC_ON_READ, CKPT_SYNC_ON_READ, CKPT_SYNC_ON_READ}};
    *layout = (struct layout){.kind = kinds[truth->nature][below(seed, 4)]};
    layout->spans = below(seed, 2);
    uint32_t holders[TEST_MAX_RANKS], count = 0, surely = (uint32_t)below(seed, self->size);
    for (uint32_t rank = 0; rank < self->size; rank++) {
        if (!layout->spans && below(seed, 3) == 0 && rank != surely)
            continue;
        layout->holds |= rank == self->rank;
        layout->first_replica += rank < self->rank ? job_devices_of(rank) : 0;
        layout->replicas += job_devices_of(rank);
        holders[count++] = rank;
    }
    if (layout->kind == CKPT_SHARDED)
        cut_up(seed, truth, layout);
    for (size_t i = 0; i < layout->box_count; i++)
        layout->owners[i] = holders[below(seed, count)];
}

static int create(job *self, const char *name, const struct truth *truth,
                  const struct layout *layout)
{
    ckpt_component shards[BOXES];
    size_t count = 0;
    for (size_t i = 0; i < layout->box_count; i++)
        if (layout->owners[i] == self->rank)
            shards[count++] =
                CKPT_COMPONENT(.replica = (layout->spans ? layout->first_replica : 0) +
                                          i % job_devices_of(self->rank),
                               .rank = 2, .offset = layout->boxes[i][0],
                               .shape = layout->boxes[i][1]);
    return ckpt_checkpoint_create(
        self->state, name,
        &CKPT_VARIABLE_SPEC(.kind = layout->kind, .dtype = CKPT_INT32, .rank = 2,
                            .aggregation =
                                truth->nature == SUM ? CKPT_AGGREGATE_SUM : CKPT_AGGREGATE_NONE,
                            .shape = truth->shape,
                            .devices = layout->spans ? self->devices : self->local,
                            .components = layout->box_count ? shards : NULL,
                            .component_count = count, .initializer = &CKPT_CONSTANT(UNSET)),
        NULL);
}

static int32_t value_at(const struct truth *truth, size_t replicas, size_t replica, int32_t place)
{
    int32_t saved = (int32_t)truth->saved_replicas;
    if (truth->nature == ONE_VALUE)
        return place;
    if (truth->nature == SUM && replicas != truth->saved_replicas)
        return replica == 0 ? saved * place + 100000 * saved * (saved - 1) / 2 : 0;
    return replica < truth->saved_replicas ? place + 100000 * (int32_t)replica : UNSET;
}

static int walk(job *self, const char *name, const struct truth *truth, const struct layout *layout,
                bool checks)
{
    const ckpt_variable *variable = ckpt_checkpoint_find(self->state, name);
    ckpt_component part = CKPT_COMPONENT();
    for (size_t k = 0; k < ckpt_variable_component_count(variable); k++) {
        TRY(ckpt_variable_component(variable, k, &part));
        size_t replica = part.replica + (layout->spans ? 0 : layout->first_replica);
        int32_t *at = part.data;
        for (int64_t i = 0; i < part.shape[0] * part.shape[1]; i++) {
            int64_t place = *name * 400 + (part.offset[0] + i / part.shape[1]) * truth->shape[1] +
                            part.offset[1] + i % part.shape[1];
            int32_t value = value_at(truth, layout->replicas, replica, (int32_t)place);
            EXPECT(!checks || at[i] == value);
            at[i] = value;
        }
    }
    return CKPT_OK;
}

static int play(job *self, struct round *round)
{
    static const char *const names[VARIABLES] = {"a", "b/c", "b", "d", "e/f/g", "h", "i", "j"};
    struct layout layouts[VARIABLES];
    struct round mine = *round;
    for (size_t i = 0; i < VARIABLES; i++) {
        draw_layout(&mine.seed, self, &mine.truths[i], &layouts[i]);
        if (!mine.restores)
            mine.truths[i].saved_replicas = layouts[i].replicas;
    }
    for (size_t k = 0, i = self->rank; k < VARIABLES; k++, i = (i + 3) % VARIABLES)
        if (layouts[i].holds)
            TRY(create(self, names[i], &mine.truths[i], &layouts[i]));
    if (mine.restores)
        TRY(ckpt_checkpoint_restore(self->state, "saved",
                                    &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT), NULL));
    for (size_t i = 0; i < VARIABLES; i++)
        TRY(walk(self, names[i], &mine.truths[i], &layouts[i], mine.restores));
    if (!mine.restores)
        TRY(ckpt_checkpoint_save(self->state, "saved",
                                 &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
    if (self->rank == 0)
        *round = mine;
    return CKPT_OK;
}

static int play_rank(ckpt_group *group, void *round)
{
    job self;
    int status = job_begin(&self, group, job_devices_of(ckpt_group_rank(group)));
    status = status == CKPT_OK ? play(&self, round) : status;
    job_end(&self);
    return ckpt_group_agree(group, status);
}

TEST(any_layout_on_any_ranks_comes_back_in_any_other)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct round round = {.seed = seed};
        for (struct truth *truth = round.truths; truth < round.truths + VARIABLES; truth++) {
            truth->nature = below(&round.seed, 2) ? ONE_VALUE : 1 + below(&round.seed, 2);
            truth->shape[0] = below(&round.seed, 20);
            truth->shape[1] = 1 + below(&round.seed, 20);
        }
        for (int pass = 0; pass < 3; pass++, round.restores = true) {
            test_ranks ranks = {.size = 1 + (uint32_t)below(&round.seed, 6)};
            CHECK_OK(test_run_ranks(&ranks, play_rank, &round));
        }
    }
}
