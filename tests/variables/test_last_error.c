#include "helpers.h"

#define OLD "an earlier failure"
#define BARE "returned 3 (CKPT_ERR_IO) without calling ckpt_set_error()"

#define CHECK_BARE(call)                                                                           \
    do {                                                                                           \
        ckpt_set_error(CKPT_ERR_STATE, OLD);                                                       \
        CHECK_FAILS(call, CKPT_ERR_IO, BARE);                                                      \
        CHECK(!test_error_has(OLD));                                                               \
    } while (0)

static int bare_component(void *context, const ckpt_tensor *value, const int64_t *at,
                          size_t replica)
{
    (void)context, (void)value, (void)at, (void)replica;
    return CKPT_ERR_IO;
}

static int bare_read(void *context, const int64_t *offset, const int64_t *shape, void *host)
{
    (void)context, (void)offset, (void)shape, (void)host;
    return CKPT_ERR_IO;
}

static int bare_write(void *context, const int64_t *offset, const int64_t *shape, const void *host)
{
    return bare_read(context, offset, shape, (void *)host);
}

static int bare_merge(void *const *arguments, size_t count, void **result)
{
    (void)arguments, (void)count, (void)result;
    return CKPT_ERR_IO;
}

static int bare_in_last_replica(void *context, size_t replica)
{
    (void)context;
    return replica + 1 == ckpt_replica_count() ? CKPT_ERR_IO : CKPT_OK;
}

static int merge_barely(void *context, size_t replica)
{
    (void)context, (void)replica;
    return ckpt_merge_call(bare_merge, NULL, NULL);
}

static int leave_a_message(void *context, size_t replica)
{
    (void)context, (void)replica;
    ckpt_set_error(CKPT_ERR_STATE, OLD);
    return CKPT_OK;
}

static int fail_then_clean_up(void *context, size_t replica)
{
    (void)context, (void)replica;
    int status = ckpt_scope_leave();
    ckpt_variable_free(scalar(NULL, CKPT_PLAIN, CKPT_AGGREGATE_NONE, 1));
    return status;
}

TEST(a_callbacks_bare_code_does_not_get_an_old_message)
{
    ckpt_variable *refused;
    VARIABLE plain = made(SPEC(.dtype = CKPT_FLOAT32, .constraint = bare_component));
    VARIABLE remote =
        made(SPEC(.dtype = CKPT_FLOAT32, .component_count = 1,
                  .components = &CKPT_COMPONENT(.read = bare_read, .write = bare_write)));
    CHECK_BARE(ckpt_variable_new(
        SPEC(.dtype = CKPT_FLOAT32, .initializer = &CKPT_FILLED_BY(bare_component, NULL)),
        &refused));
    CHECK_BARE(ckpt_variable_update(plain, bare_component, NULL));
    CHECK_BARE(ckpt_variable_constrain(plain));
    CHECK_BARE(ckpt_variable_read(remote, FLOAT(0)));
    CHECK_BARE(ckpt_variable_assign(remote, FLOAT(0)));
    CHECK_BARE(ckpt_merge_call(bare_merge, NULL, NULL));
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        CHECK_OK(ckpt_replicas_run(devices, leave_a_message, NULL, NULL));
        CHECK_BARE(ckpt_replicas_run(devices, bare_in_last_replica, NULL, NULL));
        CHECK_BARE(ckpt_replicas_run(devices, merge_barely, NULL, NULL));
    }
}

TEST(a_callback_may_pass_on_the_failure_of_a_call)
{
    DEVICES devices = cpus(2);
    CHECK_FAILS(ckpt_replicas_run(devices, fail_then_clean_up, NULL, NULL), CKPT_ERR_STATE,
                "there is no scope to leave");
}

TEST(calls_that_return_no_status_leave_the_message_alone)
{
    VARIABLE plain = made(SPEC(.dtype = CKPT_FLOAT32));
    CHECK_FAILS(ckpt_variable_new(NULL, NULL), CKPT_ERR_ARGUMENT, "");
    CHECK(!ckpt_variable_data(plain, 5));
    CHECK_INT(ckpt_tensor_count(NULL), 0);
    CHECK_TEXT(ckpt_last_error(), "ckpt_variable_new: `spec` is NULL");
}

TEST(a_bare_code_that_ranks_agree_on_does_not_get_an_old_message)
{
    const char *bare = "the program reported 3 (CKPT_ERR_IO) without calling ckpt_set_error()";
    int status = ckpt_scope_leave();
    CHECK_FAILS(ckpt_group_agree(NULL, status), CKPT_ERR_STATE, "there is no scope to leave");
    CHECK_FAILS(ckpt_group_agree(NULL, CKPT_ERR_IO), CKPT_ERR_IO, bare);
    ckpt_set_error(CKPT_ERR_STATE, OLD);
    CHECK_FAILS(ckpt_group_agree_on(NULL, CKPT_ERR_IO, "sum"), CKPT_ERR_IO, bare);
    CHECK_FAILS(ckpt_group_agree(NULL, ckpt_set_error(CKPT_ERR_IO, "mine")), CKPT_ERR_IO, "mine");
}
