#include "support/job.h"

#include <stdio.h>
#include <string.h>

enum {
    ROWS = 7, /* fewer than some jobs have replicas, so some shards are empty */
    COLUMNS = 11,
    UNSET = -1
};

bool fails_with(int actual, int status, const char *words)
{
    return actual == status && strstr(ckpt_last_error(), words);
}

int job_begin(job *self, ckpt_group *group, size_t devices)
{
    *self = (job){.group = group, .rank = ckpt_group_rank(group), .size = ckpt_group_size(group)};
    TRY(ckpt_devices_cpu(devices, &self->local));
    TRY(ckpt_devices_span(group, self->local, &self->devices));
    TRY(ckpt_checkpoint_new(&self->state));
    return ckpt_checkpoint_set_group(self->state, group);
}

void job_end(job *self)
{
    ckpt_checkpoint_free(self->state);
    ckpt_devices_free(self->devices);
    ckpt_devices_free(self->local);
    *self = (job){0};
}

int with_job(ckpt_group *group, job_fn function, void *context)
{
    job self;
    int status = job_begin(&self, group, 1);
    if (status == CKPT_OK)
        status = function(&self, context);
    job_end(&self);
    return status;
}

struct request {
    job_fn function;
    void *context;
};

/* A rank whose expectation failed tells the others, which would wait for it. */
static int run_request(ckpt_group *group, void *context)
{
    const struct request *request = context;
    return ckpt_group_agree(group, with_job(group, request->function, request->context));
}

int on_ranks(uint32_t size, job_fn function, void *context)
{
    return test_run_ranks(&(test_ranks){.size = size}, run_request,
                          &(struct request){function, context});
}

int job_add_number(job *self, const char *name, ckpt_kind kind, ckpt_devices *devices,
                   int32_t value)
{
    ckpt_aggregation aggregation =
        kind == CKPT_SYNC_ON_READ ? CKPT_AGGREGATE_SUM : CKPT_AGGREGATE_NONE;
    return ckpt_checkpoint_create(self->state, name,
                                  &CKPT_VARIABLE_SPEC(.kind = kind, .aggregation = aggregation,
                                                      .dtype = CKPT_INT32, .devices = devices,
                                                      .initializer = &CKPT_CONSTANT(value)),
                                  NULL);
}

int32_t *job_number(const job *self, const char *name)
{
    return ckpt_variable_data(ckpt_checkpoint_find(self->state, name), 0);
}

int join_finding(ckpt_restore *restore, ckpt_finding which, char *text, size_t size)
{
    const char *const *names;
    size_t count;
    TRY(ckpt_restore_names(restore, which, &names, &count));
    *text = '\0';
    for (size_t i = 0, length = 0; i < count && length < size; i++)
        length += (size_t)snprintf(text + length, size - length, "%s%s", i ? " " : "", names[i]);
    return CKPT_OK;
}

bool reports(ckpt_restore *restore, ckpt_finding which, const char *names)
{
    char text[1024];
    if (join_finding(restore, which, text, sizeof text) != CKPT_OK)
        return false;
    ckpt_set_error(CKPT_OK, "the report has \"%s\"", text);
    return strcmp(text, names) == 0;
}

size_t job_devices_of(uint32_t rank)
{
    return 1 + rank % 2;
}

size_t job_replicas_of(uint32_t ranks)
{
    return ranks + ranks / 2;
}

enum {
    SERVED,  /* plain, on the first device of the whole job */
    COUNTER, /* plain, on every rank */
    WEIGHTS,
    TABLE,
    SEEN,
    STREAM,
    VARIABLES
};

static const struct {
    const char *name;
    ckpt_kind kind;
} variables[] = {{"served", CKPT_PLAIN},      {"counter", CKPT_PLAIN},
                 {"weights", CKPT_MIRRORED},  {"table", CKPT_SHARDED},
                 {"seen", CKPT_SYNC_ON_READ}, {"stream", CKPT_PER_REPLICA}};

int job_add_all_kinds(job *self, uint32_t shard_axis)
{
    for (int i = 0; i < VARIABLES; i++)
        TRY(ckpt_checkpoint_create(
            self->state, variables[i].name,
            &CKPT_VARIABLE_SPEC(.kind = variables[i].kind,
                                .aggregation = i == SEEN ? CKPT_AGGREGATE_SUM : CKPT_AGGREGATE_NONE,
                                .dtype = CKPT_INT32, .rank = 2,
                                .shape = (const int64_t[]){ROWS, COLUMNS},
                                .shard_axis = i == TABLE ? shard_axis : 0,
                                .devices = i == COUNTER ? self->local : self->devices,
                                .initializer = &CKPT_CONSTANT(UNSET)),
            NULL));
    return CKPT_OK;
}

static int32_t saved_value(int variable, int32_t step, size_t replica, int64_t place)
{
    int64_t own = variable == SEEN || variable == STREAM ? (int64_t)replica : 0;
    return (int32_t)(step * 100000 + variable * 10000 + own * 100 + place);
}

static int32_t saved_sum(int32_t step, size_t replicas, int64_t place)
{
    int32_t sum = 0;
    for (size_t replica = 0; replica < replicas; replica++)
        sum += saved_value(SEEN, step, replica, place);
    return sum;
}

static int32_t restored_value(const job *self, int variable, int32_t step, size_t saved_replicas,
                              size_t replica, int64_t place)
{
    if (variable == STREAM && replica >= saved_replicas)
        return UNSET;
    if (variable == SEEN && saved_replicas != ckpt_devices_count(self->devices))
        return replica == 0 ? saved_sum(step, saved_replicas, place) : 0;
    return saved_value(variable, step, replica, place);
}

/* Writes a step's values, or with `saved_replicas` counts the elements that differ from them. */
static size_t walk(job *self, int which, int32_t step, size_t saved_replicas)
{
    const ckpt_variable *variable = ckpt_checkpoint_find(self->state, variables[which].name);
    ckpt_component part = CKPT_COMPONENT();
    size_t wrong = 0;
    for (size_t k = 0; k < ckpt_variable_component_count(variable); k++) {
        ckpt_variable_component(variable, k, &part);
        int32_t *values = part.data;
        for (int64_t i = 0; i < part.shape[0] * part.shape[1]; i++) {
            int64_t place =
                (part.offset[0] + i / part.shape[1]) * COLUMNS + part.offset[1] + i % part.shape[1];
            if (saved_replicas == 0)
                values[i] = saved_value(which, step, part.replica, place);
            else
                wrong += values[i] !=
                         restored_value(self, which, step, saved_replicas, part.replica, place);
        }
    }
    return wrong;
}

void job_set_step(job *self, int32_t step)
{
    for (int i = 0; i < VARIABLES; i++)
        walk(self, i, step, 0);
}

int job_expect_step(job *self, int32_t step, size_t saved_replicas)
{
    int32_t whole[ROWS * COLUMNS];
    for (int i = SERVED; i <= SEEN; i++) {
        ckpt_variable *variable = ckpt_checkpoint_find(self->state, variables[i].name);
        TRY(ckpt_variable_read(variable, &CKPT_LIKE(variable, whole)));
        for (int64_t place = 0; place < ROWS * COLUMNS; place++)
            EXPECT(whole[place] == (i == SEEN ? saved_sum(step, saved_replicas, place)
                                              : saved_value(i, step, 0, place)));
    }
    for (int i = 0; i < VARIABLES; i++)
        if (walk(self, i, step, saved_replicas) > 0)
            return ckpt_set_error(CKPT_ERR_STATE, "%s is wrong on rank %u of %u", variables[i].name,
                                  self->rank, self->size);
    return CKPT_OK;
}
