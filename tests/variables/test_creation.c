#include "helpers.h"
#include "variables/variable/access.h"

#include <stdio.h>

/* What each replica asks for, in order. "%zu" at the end of a name is the replica's number. */
struct requests {
    const char *first[5], *others[5];
    ckpt_variable_spec spec, other_spec;
    ckpt_variable *got[MOST_REPLICAS][5];
};

static int create_requested(void *context, size_t replica)
{
    struct requests *requests = context;
    const char *const *names =
        replica > 0 && *requests->others ? requests->others : requests->first;
    ckpt_variable_spec spec =
        replica > 0 && requests->other_spec.dtype ? requests->other_spec : requests->spec;
    for (size_t i = 0; names[i]; i++) {
        char name[64];
        snprintf(name, sizeof name, "%.*s%zu", (int)strcspn(names[i], "%"), names[i], replica);
        spec.name = strchr(names[i], '%') ? name : *names[i] ? names[i] : NULL;
        CKPT_TRY(ckpt_variable_new(&spec, &requests->got[replica][i]));
        ckpt_variable_free(requests->got[replica][i]);
    }
    return CKPT_OK;
}

/* The scope keeps what was made. */
static int create_on(size_t replicas, struct requests *requests, ckpt_scope **scope)
{
    DEVICES devices = cpus(replicas);
    if (!requests->spec.dtype)
        requests->spec = *SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_FLOAT32);
    ckpt_scope_free(*scope);
    CHECK_OK(ckpt_scope_new(NULL, scope));
    CHECK_OK(ckpt_scope_enter(*scope, NULL));
    int status = ckpt_replicas_run(devices, create_requested, requests, NULL);
    CHECK_OK(ckpt_scope_leave());
    return status;
}

static const char *listed(ckpt_scope *scope, ckpt_listing listing)
{
    static char text[256];
    size_t length = 0;
    *text = '\0';
    for (size_t i = 0; i < ckpt_scope_count(scope, listing); i++)
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%s", i ? " " : "",
                                   ckpt_variable_name(ckpt_scope_variable(scope, listing, i)));
    return text;
}

static void check_shared(struct requests requests, const char *names)
{
    SCOPE scope = NULL;
    FOR_EACH_COUNT (n) {
        CHECK_OK(create_on(n, &requests, &scope));
        CHECK_TEXT(listed(scope, CKPT_LIST_ALL), names);
        for (size_t i = 0; requests.first[i] && !*requests.others; i++)
            for (size_t r = 0; r < n; r++)
                CHECK(requests.got[r][i] == ckpt_scope_variable(scope, CKPT_LIST_ALL, i));
    }
}

static int count_calls(void *calls, const ckpt_tensor *value, const int64_t *offset, size_t replica)
{
    (void)offset, (void)replica;
    *(float *)value->data = (float)++*(int *)calls;
    return CKPT_OK;
}

TEST(replicas_that_create_one_name_share_one_variable)
{
    SCOPE scope = NULL;
    check_shared((struct requests){.first = {"foo"}}, "foo");
    FOR_EACH_COUNT (n) {
        int calls = 0;
        struct requests requests = {
            .first = {"foo"},
            .spec = *SPEC(.synchronization = CKPT_SYNCHRONIZE_ON_WRITE, .dtype = CKPT_FLOAT32,
                          .initializer = &CKPT_FILLED_BY(count_calls, &calls))};
        CHECK_OK(create_on(n, &requests, &scope));
        ckpt_variable *foo = ckpt_scope_find(scope, "foo");
        CHECK(calls == 1 && ckpt_variable_kind(foo) == CKPT_MIRRORED);
        CHECK_INT(ckpt_devices_count(ckpt_variable_devices(foo)), n);
        for (size_t r = 0; r < n; r++) {
            VARIABLE part = NULL;
            char name[40];
            snprintf(name, sizeof name, "foo/replica_%zu", r);
            CHECK_OK(ckpt_variable_bind(foo, r, &part));
            CHECK_TEXT(ckpt_variable_name(part), r ? name : "foo");
            CHECK_INT(value_of(part), 1);
        }
    }
}

static int create_two_unnamed(void *context, size_t replica)
{
    (void)context, (void)replica;
    VARIABLE a = scalar(NULL, CKPT_MIRRORED, CKPT_AGGREGATE_NONE, 0);
    VARIABLE b = scalar(NULL, CKPT_MIRRORED, CKPT_AGGREGATE_NONE, 0);
    EXPECT(strcmp(ckpt_variable_name(a), "Variable") == 0 &&
           strcmp(ckpt_variable_name(b), "Variable_1") == 0);
    return CKPT_OK;
}

TEST(names_are_made_unique)
{
    DEVICES devices = cpus(2);
    check_shared((struct requests){.first = {"", ""}}, "Variable Variable_1");
    check_shared((struct requests){.first = {"foo", "foo", "foo_1", "foo"}},
                 "foo foo_1 foo_1_1 foo_2");
    check_shared((struct requests){.first = {"bar_1", "bar", "bar", "BAR"}}, "bar_1 bar bar_2 BAR");
    for (int run = 0; run < 2; run++)
        CHECK_OK(ckpt_replicas_run(devices, create_two_unnamed, NULL, NULL));
}

TEST(names_that_differ_only_in_numbers_are_separate_variables)
{
    check_shared((struct requests){.first = {"foo/bar", "foo_1/bar", "foo_1/bar_1", "foo/bar_1"}},
                 "foo/bar foo_1/bar foo_1/bar_1 foo/bar_1");
}

TEST(a_replicas_number_in_a_name_is_ignored)
{
    check_shared((struct requests){.first = {"foo_%zu"}}, "foo_0");
    check_shared((struct requests){.first = {"a_1/w"}, .others = {"a_2/w_3"}}, "a_1/w");
}

TEST(requests_are_matched_by_name_before_order)
{
    SCOPE scope = NULL;
    struct requests crossed = {.first = {"a", "b"}, .others = {"b", "a"}};
    CHECK_OK(create_on(2, &crossed, &scope));
    CHECK(crossed.got[0][0] == crossed.got[1][1] && crossed.got[0][1] == crossed.got[1][0]);
    check_shared((struct requests){.first = {"a", "b"}, .others = {"a"}}, "a b");
}

TEST(replicas_that_disagree_on_a_variable_get_an_error_that_names_both)
{
    SCOPE scope = NULL;
    FOR_EACH_COUNT (n) {
        struct requests names = {.first = {"foo"}, .others = {"bar"}};
        struct requests shapes = {.first = {"v"},
                                  .other_spec = *SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_FLOAT32,
                                                      .rank = 1, .shape = SHAPE(3))};
        struct requests dtypes = {.first = {"v"},
                                  .other_spec = *SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_INT8)};
        struct requests extra = {.first = {"a"}, .others = {"a", "a"}};
        struct requests swapped = {.first = {"a_1", "a_2"}, .others = {"a_2", "a_1"}};
        CHECK_FAILS(create_on(CKPT_MAX(n, 2), &names, &scope), CKPT_ERR_CONFLICT,
                    "'bar', but the first replica made 'foo'");
        CHECK_FAILS(create_on(2, &shapes, &scope), CKPT_ERR_CONFLICT,
                    "float32 [3] (aggregation none), but 'v' was made as mirrored float32 []");
        CHECK_FAILS(create_on(2, &dtypes, &scope), CKPT_ERR_CONFLICT,
                    "int8 [] (aggregation none), but 'v' was made as mirrored float32");
        CHECK_FAILS(create_on(2, &extra, &scope), CKPT_ERR_CONFLICT, "none to match");
        CHECK_FAILS(create_on(2, &swapped, &scope), CKPT_ERR_CONFLICT, "another order");
    }
}

static int create_in_common(void *found, size_t replica)
{
    VARIABLE variable = NULL;
    CKPT_TRY(ckpt_scope_enter(NULL, "common"));
    CKPT_TRY(ckpt_merge_call(NULL, NULL, NULL));
    CKPT_TRY(ckpt_variable_new(SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_FLOAT32, .name = "var1",
                                    .flags = CKPT_VARIABLE_REUSE),
                               &variable));
    ((ckpt_variable **)found)[replica] = variable;
    CKPT_TRY(replica % 2 ? CKPT_OK : ckpt_scope_leave());
    EXPECT(replica % 2 || ckpt_scope_leave() == CKPT_ERR_STATE);
    return CKPT_OK;
}

TEST(scopes_nest_across_a_run_and_a_merge_call)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        SCOPE scope = NULL;
        VARIABLE again = NULL;
        ckpt_variable *found[MOST_REPLICAS], *other;
        CHECK_OK(ckpt_scope_new(NULL, &scope));
        CHECK_OK(ckpt_scope_enter(scope, "main"));
        for (int run = 0; run < 2; run++)
            CHECK_OK(ckpt_replicas_run(devices, create_in_common, found, NULL));
        ckpt_variable_spec spec = *SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_FLOAT32,
                                        .name = "common/var1", .flags = CKPT_VARIABLE_REUSE);
        CHECK_OK(ckpt_variable_new(&spec, &again));
        spec.dtype = CKPT_FLOAT64;
        CHECK_FAILS(ckpt_variable_new(&spec, &other), CKPT_ERR_CONFLICT, "float64");
        CHECK_OK(ckpt_scope_leave());
        CHECK_TEXT(listed(scope, CKPT_LIST_ALL), "main/common/var1");
        CHECK(again == found[n - 1] && again == ckpt_scope_find(scope, "main/common/var1"));
        CHECK_FAILS(ckpt_variable_new(&spec, &other), CKPT_ERR_STATE, "no scope");
        CHECK_FAILS(ckpt_scope_leave(), CKPT_ERR_STATE, "no scope");
    }
}

TEST(impossible_synchronizations_and_aggregations_are_refused_by_name)
{
    ckpt_variable *v;
#define NEW(...) ckpt_variable_new(SPEC(.name = "w", __VA_ARGS__), &v)
    CHECK_FAILS(NEW(.dtype = CKPT_FLOAT32, .synchronization = CKPT_SYNCHRONIZE_NONE),
                CKPT_ERR_ARGUMENT, "w: the synchronization none");
    CHECK_FAILS(NEW(.dtype = CKPT_FLOAT32, .synchronization = 9), CKPT_ERR_ARGUMENT,
                "w: unknown synchronization 9");
    CHECK_FAILS(NEW(.dtype = CKPT_FLOAT32, .aggregation = 7), CKPT_ERR_ARGUMENT,
                "w: unknown aggregation 7");
    CHECK_FAILS(NEW(.dtype = CKPT_INT32, .aggregation = CKPT_AGGREGATE_MEAN), CKPT_ERR_DTYPE,
                "w: the aggregation mean is not defined for int32");
    CHECK_FAILS(NEW(.dtype = CKPT_FLOAT32, .kind = CKPT_SHARDED,
                    .synchronization = CKPT_SYNCHRONIZE_ON_READ),
                CKPT_ERR_ARGUMENT, "w: the synchronization means sync_on_read");
#undef NEW
}

TEST(a_scope_lists_its_trainable_variables)
{
    SCOPE scope = NULL;
    const ckpt_variable_spec specs[] = {
        *SPEC(.name = "kernel", .dtype = CKPT_FLOAT32, .kind = CKPT_MIRRORED),
        *SPEC(.name = "metric", .dtype = CKPT_FLOAT32, .synchronization = CKPT_SYNCHRONIZE_ON_READ),
        *SPEC(.name = "chosen", .dtype = CKPT_FLOAT32, .kind = CKPT_SYNC_ON_READ,
              .flags = CKPT_VARIABLE_TRAINABLE),
        *SPEC(.name = "frozen", .dtype = CKPT_FLOAT32, .flags = CKPT_VARIABLE_NOT_TRAINABLE),
        *SPEC(.name = "step", .dtype = CKPT_INT64)};
    CHECK_OK(ckpt_scope_new(NULL, &scope));
    CHECK_OK(ckpt_scope_enter(scope, NULL));
    for (size_t i = 0; i < CKPT_COUNT(specs); i++)
        ckpt_variable_free(made(&specs[i]));
    CHECK_OK(ckpt_scope_leave());
    CHECK_TEXT(listed(scope, CKPT_LIST_TRAINABLE), "kernel chosen");
    CHECK(ckpt_variable_is_trainable(ckpt_scope_find(scope, "chosen")) &&
          !ckpt_variable_is_trainable(ckpt_scope_find(scope, "frozen")));
    CHECK_TEXT(listed(scope, CKPT_LIST_ALL), "kernel metric chosen frozen step");
    CHECK(!ckpt_scope_variable(scope, CKPT_LIST_TRAINABLE, 2) && !ckpt_scope_find(scope, "bias"));
}

static int make_one(void *context, const ckpt_tensor *value, const int64_t *offset, size_t replica)
{
    (void)context, (void)offset, (void)replica;
    return ckpt_tensor_copy(value, FLOAT(1));
}

static int constrain(void *variable, size_t replica)
{
    (void)replica;
    return ckpt_variable_constrain(variable);
}

TEST(a_constraint_is_applied_on_request)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        for (int i = 0; i < 4; i++) {
            VARIABLE v = made(SPEC(.kind = i / 2 ? CKPT_MIRRORED : CKPT_PLAIN,
                                   .aggregation = CKPT_AGGREGATE_MEAN, .dtype = CKPT_FLOAT32,
                                   .devices = devices, .initializer = &CKPT_CONSTANT(2),
                                   .constraint = make_one));
            CHECK_OK(ckpt_variable_add(v, FLOAT(1)));
            CHECK_INT(value_of(v), 3);
            CHECK_OK(i % 2 ? ckpt_replicas_run(devices, constrain, v, NULL)
                           : ckpt_variable_constrain(v));
            for (size_t r = 0; r < ckpt_variable_component_count(v); r++)
                CHECK_INT(component(v, r), 1);
        }
    }
}

TEST(plain_variables_go_to_the_parameter_servers_in_turn)
{
    DEVICES workers = cpus(3);
    DEVICES servers = NULL;
    SCOPE scope = NULL;
    CHECK_OK(ckpt_devices_new((const char *[]){"/job:ps/task:0/CPU:0", "/job:ps/task:1/CPU:0"}, 2,
                              &servers));
    CHECK_OK(ckpt_scope_new(&CKPT_SCOPE_OPTIONS(.devices = workers, .servers = servers), &scope));
    CHECK_OK(ckpt_scope_enter(scope, NULL));
    struct requests requests = {.first = {"a", "b", "c"}, .spec = *SPEC(.dtype = CKPT_FLOAT32)};
    CHECK_OK(ckpt_replicas_run(workers, create_requested, &requests, NULL));
    VARIABLE mirrored = scalar(NULL, CKPT_MIRRORED, CKPT_AGGREGATE_NONE, 0);
    CHECK_OK(ckpt_scope_leave());
    CHECK(ckpt_variable_devices(mirrored) == workers);
    for (size_t i = 0; i < 3; i++)
        CHECK_TEXT(ckpt_devices_name(ckpt_variable_devices(requests.got[2][i]), 0),
                   ckpt_devices_name(servers, i % 2));
}

static int fill_first(void *calls, ckpt_variable *variable, bool *filled)
{
    *(float *)ckpt_variable_data(variable, 0) = 9;
    filled[0] = true;
    return ++*(int *)calls > 1 ? ckpt_set_error(CKPT_ERR_IO, "filled twice") : CKPT_OK;
}

static int create_filled(void *calls, size_t replica)
{
    VARIABLE v = NULL;
    CKPT_TRY(ckpt__variable_create(
        SPEC(.kind = CKPT_PER_REPLICA, .dtype = CKPT_FLOAT32, .initializer = &CKPT_CONSTANT(4)),
        "v", fill_first, NULL, calls, &v));
    EXPECT(value_of(v) == (replica ? 4 : 9) && strcmp(ckpt_variable_name(v), "v") == 0);
    return CKPT_OK;
}

TEST(the_fill_hook_runs_once_and_the_initializer_does_the_rest)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        int calls = 0;
        CHECK_OK(ckpt_replicas_run(devices, create_filled, &calls, NULL));
        CHECK_INT(calls, 1);
        CHECK_FAILS(ckpt_replicas_run(devices, create_filled, &calls, NULL), CKPT_ERR_IO,
                    "filled twice");
    }
}
