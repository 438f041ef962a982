/* The linker sends the library's allocations here, to be counted or refused. */
#include "helpers.h"

#include <errno.h>
#include <stdatomic.h>

void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_realloc(void *memory, size_t size), *__wrap_realloc(void *memory, size_t size);
int __real_posix_memalign(void **out, size_t alignment, size_t size);
int __wrap_posix_memalign(void **out, size_t alignment, size_t size);

static atomic_size_t allocations, refused; /* the second is an allocation's number, or 0 */

static bool is_allowed(void)
{
    return ++allocations != refused;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return is_allowed() ? __real_calloc(count, size) : NULL;
}

void *__wrap_malloc(size_t size)
{
    return is_allowed() ? __real_malloc(size) : NULL;
}

void *__wrap_realloc(void *memory, size_t size)
{
    return is_allowed() ? __real_realloc(memory, size) : NULL;
}

int __wrap_posix_memalign(void **out, size_t alignment, size_t size)
{
    return is_allowed() ? __real_posix_memalign(out, alignment, size) : ENOMEM;
}

enum {
    LENGTH = 40000
};

static int use_everything(void *context, size_t replica)
{
    uint16_t values[LENGTH] = {0};
    (void)replica;
    ckpt_scope *scope = context;
    ckpt_tensor value = CKPT_ARRAY(CKPT_BFLOAT16, values, LENGTH);
    for (size_t i = 0; i < ckpt_scope_count(scope, CKPT_LIST_ALL); i++) {
        ckpt_variable *variable = ckpt_scope_variable(scope, CKPT_LIST_ALL, i);
        CKPT_TRY(ckpt_variable_add(variable, &value));
        CKPT_TRY(ckpt_variable_assign(variable, &value));
        CKPT_TRY(ckpt_variable_read(variable, &value));
    }
    CKPT_TRY(ckpt_all_reduce(CKPT_AGGREGATE_SUM, &value, &value));
    CKPT_TRY(ckpt_broadcast(0, &value));
    return ckpt_merge_call(NULL, NULL, NULL);
}

static int make_every_kind(void *context, size_t replica)
{
    (void)context, (void)replica;
    for (ckpt_kind kind = CKPT_PLAIN; kind <= CKPT_SHARDED; kind++) {
        VARIABLE variable = NULL;
        CKPT_TRY(ckpt_variable_new(SPEC(.kind = kind, .aggregation = CKPT_AGGREGATE_MEAN,
                                        .dtype = CKPT_BFLOAT16, .rank = 1, .shape = SHAPE(LENGTH)),
                                   &variable));
    }
    return ckpt_replica_return(FLOAT(1));
}

static int set_up(ckpt_group *group, size_t count, ckpt_devices **devices, ckpt_scope **scope)
{
    DEVICES local = NULL;
    VARIABLE result = NULL;
    CKPT_TRY(ckpt_group_agree(group, ckpt_devices_cpu(count, &local)));
    CKPT_TRY(ckpt_devices_span(group, local, devices));
    int status = ckpt_scope_new(&CKPT_SCOPE_OPTIONS(.servers = *devices), scope);
    status = status == CKPT_OK ? ckpt_scope_enter(*scope, "layer") : status;
    int agreed = ckpt_group_agree(group, status);
    agreed =
        agreed == CKPT_OK ? ckpt_replicas_run(*devices, make_every_kind, NULL, &result) : agreed;
    if (status == CKPT_OK)
        ckpt_scope_leave();
    CKPT_TRY(agreed);
    return ckpt_replicas_run(*devices, use_everything, *scope, NULL);
}

TEST(the_steady_state_allocates_nothing)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = NULL;
        SCOPE scope = NULL;
        size_t at_first = allocations;
        CHECK_OK(set_up(NULL, n, &devices, &scope));
        size_t warm = allocations;
        CHECK_OK(ckpt_replicas_run(devices, use_everything, scope, NULL));
        ckpt_variable *sum = ckpt_scope_find(scope, "layer/Variable_2");
        ckpt_variable *spare = ckpt_scope_find(scope, "layer/Variable");
        CHECK_OK(ckpt_variable_read(sum, &CKPT_LIKE(sum, ckpt_variable_data(spare, 0))));
        CHECK(warm > at_first && allocations == warm);
    }
}

static int set_up_rank(ckpt_group *group, void *refusal)
{
    DEVICES devices = NULL;
    SCOPE scope = NULL;
    CKPT_TRY(ckpt_group_agree(group, CKPT_OK));
    if (ckpt_group_rank(group) == 0)
        refused = allocations + *(size_t *)refusal;
    CKPT_TRY(ckpt_group_agree(group, CKPT_OK));
    return set_up(group, 2, &devices, &scope);
}

TEST(any_allocation_may_fail_and_every_rank_hears_of_it)
{
    for (uint32_t size = 1; size <= 2; size++) {
        size_t number = 0;
        for (bool fired = true; fired;) {
            test_ranks ranks = {.size = size};
            number++;
            test_run_ranks(&ranks, set_up_rank, &number);
            fired = allocations >= refused;
            refused = 0;
            for (uint32_t rank = 0; rank < size; rank++)
                CHECK_INT(ranks.statuses[rank], fired ? CKPT_ERR_MEMORY : CKPT_OK);
        }
        CHECK(number > 50);
    }
}
