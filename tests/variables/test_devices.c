#include "helpers.h"
#include "variables/variable/access.h"

#include <pthread.h>
#include <stdlib.h>

TEST(short_and_long_names_are_one_device)
{
    const char *forms[] = {"CPU:1", "/cpu:1", "/job:localhost/device:CPU:1", "/device:cpu:1",
                           (CPU(1))};
    for (size_t i = 0; i < CKPT_COUNT(forms); i++) {
        DEVICES devices = NULL;
        CHECK_OK(ckpt_devices_new(&forms[i], 1, &devices));
        CHECK_TEXT(ckpt_devices_name(devices, 0), CPU(1));
        CHECK(ckpt_devices_name(devices, 1) == NULL);
    }
    DEVICES far = NULL;
    size_t replica;
    CHECK_OK(ckpt_devices_new((const char *[]){"gpu:0", "/job:ps/task:3/device:XPU:2"}, 2, &far));
    CHECK_TEXT(ckpt_devices_name(far, 1), "/job:ps/replica:0/task:3/device:XPU:2");
    CHECK_OK(ckpt_devices_find(far, "/job:ps/replica:0/task:3/device:xpu:2", &replica));
    CHECK_INT(replica, 1);
    CHECK_FAILS(ckpt_devices_find(far, "CPU:0", &replica), CKPT_ERR_NOT_FOUND, CPU(0));
}

TEST(malformed_names_and_repeated_devices_are_refused)
{
    const char *bad[] = {"",
                         "CPU",
                         "CPU:",
                         "CPU:-1",
                         "CPU:1x",
                         "CPU:1/",
                         "//CPU:1",
                         "/job:/CPU:0",
                         "/job:worker",
                         "/tusk:1",
                         "/task:x/CPU:0",
                         "/task:1/job:a/CPU:0",
                         "CPU:99999999999999999999",
                         "/job:a b/CPU:0"};
    ckpt_devices *devices;
    for (size_t i = 0; i < CKPT_COUNT(bad); i++)
        CHECK_FAILS(ckpt_devices_new(&bad[i], 1, &devices), CKPT_ERR_ARGUMENT, "not a device name");
    CHECK_FAILS(ckpt_devices_new((const char *[]){"CPU:1", "/cpu:1"}, 2, &devices),
                CKPT_ERR_ARGUMENT, CPU(1) " is in the device list twice");
    CHECK_FAILS(ckpt_devices_cpu(0, &devices), CKPT_ERR_ARGUMENT, "empty");
    CHECK_FAILS(ckpt_devices_cpu(CKPT_MAX_COMPONENTS + 1, &devices), CKPT_ERR_LIMIT, "65536");
    DEVICES two = cpus(2);
    CHECK_FAILS(ckpt_devices_select(two, (size_t[]){2}, 1, &devices), CKPT_ERR_ARGUMENT,
                "no replica 2");
    CHECK_FAILS(ckpt_devices_select(two, (size_t[]){1, 1}, 2, &devices), CKPT_ERR_ARGUMENT,
                "twice");
}

TEST(only_a_default_name_takes_its_rank_as_the_task)
{
    const char *cases[][2] = {
        {CPU(1), "/job:localhost/replica:0/task:2/device:CPU:1"},
        {"/job:ps/replica:0/task:0/device:CPU:0", "/job:ps/replica:0/task:0/device:CPU:0"}};
    for (size_t i = 0; i < CKPT_COUNT(cases); i++) {
        char *name;
        CHECK_OK(ckpt__device_of_rank(cases[i][0], 2, 3, &name));
        CHECK_TEXT(name, cases[i][1]);
        free(name);
    }
}

/* Two hosts, each with two chips of two cores, at (host, chip, core). */
static ckpt_topology *small_pod(void)
{
    static const int32_t coordinates[] = {0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 1, 1,
                                          1, 0, 0, 1, 0, 1, 1, 1, 0, 1, 1, 1};
    ckpt_topology *topology;
    CHECK_OK(
        ckpt_topology_new(&CKPT_TOPOLOGY_SPEC(.type = "TPU", .host_count = 2, .cores_per_host = 4,
                                              .rank = 3, .coordinates = coordinates),
                          &topology));
    return topology;
}

TEST(an_assignment_gives_counts_devices_and_hosts)
{
    ckpt_topology *topology = small_pod();
    ckpt_assignment *assignment;
    const int32_t chips[] = {1, 1, 0, 1, 1, 1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 1, 0, 1};
    CHECK_INT(ckpt_devices_count(ckpt_topology_devices(topology)), 8);
    CHECK_OK(ckpt_assignment_new(topology, chips, 3, 2, &assignment));
    ckpt_topology_free(topology);
    CHECK_INT(ckpt_assignment_replica_count(assignment), 3);
    CHECK_INT(ckpt_assignment_cores_per_replica(assignment), 2);
    CHECK_INT(ckpt_assignment_host_count(assignment), 2);
    CHECK_INT(ckpt_assignment_replicas_per_host(assignment), 2);
    CHECK_TEXT(ckpt_devices_name(ckpt_assignment_devices(assignment, 0), 0),
               "/job:worker/replica:0/task:1/device:TPU:2");
    CHECK_TEXT(ckpt_devices_name(ckpt_assignment_devices(assignment, 1), 1),
               "/job:worker/replica:0/task:0/device:TPU:0");
    CHECK_TEXT(ckpt_assignment_host_device(assignment, 2),
               "/job:worker/replica:0/task:1/device:CPU:0");
    CHECK(!ckpt_assignment_devices(assignment, 2) && !ckpt_assignment_host_device(assignment, 3));
    ckpt_assignment_free(assignment);
}

TEST(an_assignment_takes_the_first_cores_by_default)
{
    ckpt_topology *topology;
    ckpt_assignment *assignment;
    CHECK_OK(
        ckpt_topology_new(&CKPT_TOPOLOGY_SPEC(.host_count = 3, .cores_per_host = 2), &topology));
    CHECK_OK(ckpt_assignment_new(topology, NULL, 2, 1, &assignment));
    CHECK_INT(ckpt_assignment_host_count(assignment), 1);
    CHECK_TEXT(ckpt_devices_name(ckpt_assignment_devices(assignment, 0), 1),
               "/job:worker/replica:0/task:0/device:CPU:1");
    ckpt_assignment_free(assignment);
    ckpt_topology_free(topology);
}

TEST(impossible_topologies_and_assignments_are_refused)
{
    ckpt_topology *topology = small_pod(), *bad;
    ckpt_assignment *assignment;
    CHECK_FAILS(ckpt_assignment_new(topology, (int32_t[]){2, 0, 0}, 1, 1, &assignment),
                CKPT_ERR_ARGUMENT, "nothing at the coordinates");
    CHECK_FAILS(ckpt_assignment_new(topology, (int32_t[6]){0}, 2, 1, &assignment),
                CKPT_ERR_ARGUMENT, "assigned twice");
    CHECK_FAILS(ckpt_assignment_new(topology, NULL, 3, 3, &assignment), CKPT_ERR_ARGUMENT,
                "8 cores cannot make");
    CHECK_FAILS(ckpt_topology_new(&CKPT_TOPOLOGY_SPEC(.host_count = 2, .cores_per_host = 1,
                                                      .rank = 1, .coordinates = (int32_t[]){4, 4}),
                                  &bad),
                CKPT_ERR_ARGUMENT, "same coordinates");
    CHECK_FAILS(ckpt_topology_new(&CKPT_TOPOLOGY_SPEC(.host_count = 2), &bad), CKPT_ERR_ARGUMENT,
                "empty");
    ckpt_topology_free(topology);
}

static int return_value(void *variable, size_t replica)
{
    (void)replica;
    return ckpt_replica_return(FLOAT(value_of(variable)));
}

TEST(a_component_belongs_to_its_device)
{
    DEVICES devices = cpus(2);
    DEVICES reversed = some_of(devices, 2, (size_t[]){1, 0});
    for (ckpt_kind kind = CKPT_MIRRORED; kind <= CKPT_PER_REPLICA; kind++) {
        VARIABLE variable = scalar(devices, kind, CKPT_AGGREGATE_NONE, 0);
        VARIABLE read = NULL;
        set_components(variable, (double[]){1, 42});
        CHECK_OK(ckpt_replicas_run(reversed, return_value, variable, &read));
        CHECK_TEXT(components(read), "42; 1");
    }
}

static int return_one_more(void *variable, size_t replica)
{
    (void)replica;
    return ckpt_replica_return(FLOAT(value_of(variable) + 1));
}

TEST(a_subset_of_the_devices_reads_its_own_components)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE variable = scalar(devices, CKPT_MIRRORED, CKPT_AGGREGATE_NONE, 0);
        for (size_t i = 0; i < n; i++) {
            DEVICES one = some_of(devices, 1, &i);
            VARIABLE result = NULL;
            CHECK_OK(ckpt_replicas_run(one, return_one_more, variable, &result));
            CHECK_TEXT(components(result), "1");
            CHECK_TEXT(ckpt_devices_name(ckpt_variable_devices(result), 0),
                       ckpt_devices_name(devices, i));
        }
    }
}

TEST(replica_ids_are_a_packed_value)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE ids = NULL;
        CHECK_OK(ckpt_variable_pack_replica_ids(devices, &ids));
        CHECK_INT(ckpt_variable_component_count(ids), n);
        for (size_t i = 0; i < n; i++) {
            VARIABLE id = NULL;
            CHECK_OK(ckpt_variable_unpack(ids, i, &id));
            CHECK_INT(value_of(id), i);
            CHECK_TEXT(ckpt_devices_name(ckpt_variable_devices(id), 0),
                       ckpt_devices_name(devices, i));
        }
    }
}

static void *look_at_device(void *had_none)
{
    *(bool *)had_none = !ckpt_current_device() && ckpt_set_current_device("CPU:5") == CKPT_OK;
    return NULL;
}

TEST(each_thread_has_its_own_current_device)
{
    pthread_t thread;
    bool had_none = false;
    CHECK_OK(ckpt_set_current_device("/cpu:1"));
    CHECK(pthread_create(&thread, NULL, look_at_device, &had_none) == 0 &&
          pthread_join(thread, NULL) == 0);
    CHECK(had_none);
    CHECK_FAILS(ckpt_set_current_device("nonsense"), CKPT_ERR_ARGUMENT, "nonsense");
    CHECK_TEXT(ckpt_current_device(), CPU(1));
    CHECK_OK(ckpt_set_current_device(NULL));
    CHECK(ckpt_current_device() == NULL);
}
