/* What ranks save together comes back on any other number of them. */
#include "support/job.h"
#include "support/state.h"

#include <string.h>

struct trip {
    uint32_t saved_ranks;
    bool creates_later;
};

static int save_or_restore(job *self, const struct trip *trip)
{
    if (!trip) {
        TRY(job_add_all_kinds(self, 0));
        job_set_step(self, 1);
        return ckpt_checkpoint_save(self->state, "saved",
                                    &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE));
    }
    if (!trip->creates_later)
        TRY(job_add_all_kinds(self, self->size % 2));
    TRY(ckpt_checkpoint_restore(self->state, "saved", NULL, NULL));
    if (trip->creates_later)
        TRY(job_add_all_kinds(self, self->size % 2));
    return job_expect_step(self, 1, job_replicas_of(trip->saved_ranks));
}

static int all_kinds(ckpt_group *group, void *trip)
{
    job self;
    int status = job_begin(&self, group, job_devices_of(ckpt_group_rank(group)));
    status = status == CKPT_OK ? save_or_restore(&self, trip) : status;
    job_end(&self);
    return ckpt_group_agree(group, status);
}

TEST(all_kinds_come_back_on_any_number_of_ranks)
{
    for (uint32_t saved = 1; saved <= 6; saved++) {
        CHECK_OK(test_run_ranks(&(test_ranks){.size = saved}, all_kinds, NULL));
        CHECK_INT(stored_variable("saved", "weights").component_count, 1);
        CHECK_INT(stored_variable("saved", "weights").replica_count, job_replicas_of(saved));
        CHECK_INT(stored_variable("saved", "served").kind, CKPT_PLAIN);
        CHECK_INT(stored_variable("saved", "counter").kind, saved > 1 ? CKPT_MIRRORED : CKPT_PLAIN);
        for (uint32_t size = 1; size <= 7; size++)
            for (int later = 0; later < 2; later++)
                CHECK_OK(test_run_ranks(&(test_ranks){.size = size, .minimal = later}, all_kinds,
                                        &(struct trip){saved, later}));
    }
}

static int save(job *self)
{
    return ckpt_checkpoint_save(self->state, "saved", NULL);
}

static int restore_strictly(job *self)
{
    ckpt_restore *report;
    TRY(ckpt_checkpoint_restore(self->state, "saved",
                                &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT), &report));
    int status = ckpt_restore_assert_consumed(report);
    ckpt_restore_free(report);
    return status;
}

/* Four stages are dealt out to the ranks. Each has state of its own on lists that span nothing. */
static int pipeline(job *self, void *saving)
{
    static const char *const stages[] = {"stage/0", "stage/1", "stage/2", "stage/3"};
    for (uint32_t i = self->rank; i < 4; i += self->size)
        TRY(job_add_number(self, stages[i], CKPT_PLAIN, NULL, saving ? 10 + (int32_t)i : 0));
    TRY(saving ? save(self) : restore_strictly(self));
    for (uint32_t i = self->rank; i < 4; i += self->size)
        EXPECT(*job_number(self, stages[i]) == 10 + (int32_t)i);
    return CKPT_OK;
}

TEST(variables_may_be_on_some_ranks_only)
{
    CHECK_OK(on_ranks(5, pipeline, "saving"));
    CHECK_INT(test_count_files("saved/*.h5"), 4);
    for (uint32_t size = 1; size <= 6; size++)
        CHECK_OK(on_ranks(size, pipeline, NULL));
}

/* The odd ranks share a list in reverse order, and only they track what is on it. */
static int on_a_subset(job *self, void *saving)
{
    ckpt_devices *odd;
    TRY(ckpt_devices_select(self->devices, (size_t[]){3, 1}, 2, &odd));
    int32_t own = (int32_t)self->rank;
    int status = own % 2 ? job_add_number(self, "x", CKPT_PER_REPLICA, odd, saving ? own : 0) : 0;
    ckpt_devices_free(odd);
    TRY(status);
    TRY(saving ? save(self) : restore_strictly(self));
    EXPECT(own % 2 == 0 || *job_number(self, "x") == own);
    return CKPT_OK;
}

TEST(a_list_of_some_ranks_numbers_their_replicas)
{
    int32_t first;
    CHECK_OK(on_ranks(4, on_a_subset, "saving"));
    read_stored("saved", "x@parallel_component_0", &first, sizeof first);
    CHECK_INT(first, 3);
    CHECK_OK(on_ranks(5, on_a_subset, NULL));
}

static int tie(job *self, const char *name, const char *to)
{
    return ckpt_checkpoint_track(self->state, name, ckpt_checkpoint_find(self->state, to));
}

/* Every rank has "in". The last one ties "out" to it, and the first two tie "also". */
static int tied_on_some(job *self, void *saving)
{
    TRY(job_add_number(self, "in", CKPT_PLAIN, NULL, saving ? 5 : 0));
    if (self->rank < 2)
        TRY(tie(self, "also", "in"));
    if (self->rank == self->size - 1)
        TRY(tie(self, "out", "in"));
    TRY(saving ? save(self) : restore_strictly(self));
    EXPECT(*job_number(self, "in") == 5);
    return CKPT_OK;
}

TEST(a_value_that_only_some_ranks_tie_is_stored_once)
{
    CHECK_OK(on_ranks(3, tied_on_some, "saving"));
    CHECK_INT(stored_variable("saved", "in").alias_count, 2);
    CHECK_INT(test_count_files("saved/*.h5"), 1);
    for (uint32_t size = 1; size <= 4; size++)
        CHECK_OK(on_ranks(size, tied_on_some, NULL));
}

/* Rank 0 ties the names, and the others have two variables with values of their own. */
static int tied_on_one(job *self, void *saving)
{
    int32_t own = (int32_t)self->rank;
    TRY(job_add_number(self, "a", CKPT_PER_REPLICA, NULL, saving ? 10 + own : 0));
    TRY(own == 0 ? tie(self, "b", "a")
                 : job_add_number(self, "b", CKPT_PER_REPLICA, NULL, saving ? 20 + own : 0));
    TRY(saving ? save(self) : restore_strictly(self));
    EXPECT(*job_number(self, "a") == 10 + own);
    EXPECT(*job_number(self, "b") == (own == 0 ? 10 : 20 + own));
    return CKPT_OK;
}

TEST(ties_that_differ_between_ranks_give_each_its_own_values_back)
{
    CHECK_OK(on_ranks(3, tied_on_one, "saving"));
    CHECK_INT(stored_variable("saved", "a").alias_count, 0);
    CHECK_OK(on_ranks(3, tied_on_one, NULL));
}

static int tied_everywhere(job *self, void *saving)
{
    int32_t own = (int32_t)self->rank;
    TRY(job_add_number(self, own % 2 ? "a" : "b", CKPT_PER_REPLICA, NULL, saving ? own : -1));
    TRY(own % 2 ? tie(self, "b", "a") : tie(self, "a", "b"));
    TRY(saving ? save(self) : restore_strictly(self));
    EXPECT(*job_number(self, "a") == own);
    return CKPT_OK;
}

TEST(names_that_all_ranks_tie_are_stored_once_in_any_order)
{
    CHECK_OK(on_ranks(3, tied_everywhere, "saving"));
    CHECK_INT(stored_variable("saved", "a").alias_count, 1);
    CHECK_OK(on_ranks(3, tied_everywhere, NULL));
}

static int add_text(job *self, const char *name, const char *text)
{
    ckpt_variable *variable;
    int64_t length = (int64_t)strlen(text);
    TRY(ckpt_checkpoint_create(self->state, name,
                               &CKPT_VARIABLE_SPEC(.dtype = CKPT_UINT8, .rank = 1, .shape = &length,
                                                   .flags = CKPT_VARIABLE_RESIZABLE),
                               &variable));
    if (length > 0)
        memcpy(ckpt_variable_data(variable, 0), text, (size_t)length);
    return CKPT_OK;
}

static bool has_text(job *self, const char *name, const char *text)
{
    const ckpt_variable *variable = ckpt_checkpoint_find(self->state, name);
    size_t length = strlen(text);
    return (size_t)*ckpt_variable_shape(variable) == length &&
           (length == 0 || memcmp(ckpt_variable_data(variable, 0), text, length) == 0);
}

static int resizable(job *self, void *saving)
{
    static const char *const texts[] = {"first", "", "the third"};
    TRY(add_text(self, "own", saving ? texts[self->rank] : "?"));
    TRY(add_text(self, "same", saving ? "shared" : texts[self->rank]));
    TRY(saving ? save(self) : ckpt_checkpoint_restore(self->state, "saved", NULL, NULL));
    EXPECT(has_text(self, "own", texts[self->size == 3 ? self->rank : 0]));
    EXPECT(has_text(self, "same", "shared"));
    return CKPT_OK;
}

TEST(resizable_values_may_differ_in_size_between_ranks)
{
    CHECK_OK(on_ranks(3, resizable, "saving"));
    CHECK(stored_variable("saved", "own").diverged);
    CHECK_INT(stored_variable("saved", "same").component_count, 1);
    CHECK_OK(on_ranks(3, resizable, NULL));
    CHECK_OK(on_ranks(2, resizable, NULL));
}

static int local_sums(job *self, void *saving)
{
    int32_t own = 1 << self->rank;
    TRY(job_add_number(self, "total", CKPT_SYNC_ON_READ, self->local, saving ? own : -1));
    TRY(saving ? save(self) : restore_strictly(self));
    EXPECT(*job_number(self, "total") == (self->size == 3 ? own : self->rank == 0 ? 7 : 0));
    return CKPT_OK;
}

TEST(a_sum_on_local_lists_is_counted_once_in_the_group)
{
    CHECK_OK(on_ranks(3, local_sums, "saving"));
    for (uint32_t size = 1; size <= 4; size++)
        CHECK_OK(on_ranks(size, local_sums, NULL));
}

static int notes(job *self, void *unused)
{
    static const char *const texts[] = {"zero", "one", "two"};
    (void)unused;
    TRY(ckpt_checkpoint_set_note(self->state, CKPT_METADATA, texts[self->rank], "here"));
    if (self->rank > 0)
        TRY(ckpt_checkpoint_set_note(self->state, CKPT_METADATA, "who", texts[self->rank]));
    return save(self);
}

TEST(the_notes_of_all_ranks_are_saved_even_without_variables)
{
    ckpt_reader *reader;
    CHECK_OK(on_ranks(3, notes, NULL));
    CHECK_OK(ckpt_reader_open("saved", 0, &reader));
    CHECK_TEXT(ckpt_reader_note(reader, CKPT_METADATA, "two"), "here");
    CHECK_TEXT(ckpt_reader_note(reader, CKPT_METADATA, "who"), "one");
    ckpt_reader_free(reader);
}
