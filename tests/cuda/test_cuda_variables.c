/* Making variables in device memory, and what they refuse. */
#include "gpu_state.h"
#include "variables/variable/dlpack_abi.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int make(ckpt_component part, ckpt_devices *devices, ckpt_variable **out)
{
    return ckpt_variable_new(&CKPT_VARIABLE_SPEC(.dtype = CKPT_INT32, .rank = 1, .shape = SHAPE(2),
                                                 .devices = devices, .components = &part,
                                                 .component_count = 1),
                             out);
}

static int save_alone(ckpt_variable *variable, const char *path)
{
    ckpt_checkpoint *state;
    CHECK_OK(ckpt_checkpoint_new(&state));
    CHECK_OK(ckpt_checkpoint_track(state, "w", variable));
    int status = ckpt_checkpoint_save(state, path, NULL);
    ckpt_checkpoint_free(state);
    ckpt_variable_free(variable);
    return status;
}

static void check_pair(const char *path, int32_t first, int32_t second)
{
    ckpt_checkpoint *state;
    int32_t pair[2] = {0};
    CHECK_OK(ckpt_checkpoint_new(&state));
    CHECK_OK(ckpt_checkpoint_track_array(state, "w", CKPT_INT32, 1, SHAPE(2), pair, sizeof pair));
    CHECK_OK(ckpt_checkpoint_restore(state, path, NULL, NULL));
    CHECK(pair[0] == first && pair[1] == second);
    ckpt_checkpoint_free(state);
}

TEST(the_name_of_a_cuda_device_is_enough_and_host_memory_may_still_carry_it)
{
    gpu_begin();
    ckpt_devices *devices;
    ckpt_variable *variable;
    int32_t host[] = {5, 6};
    void *data = sim_allocate(2, sizeof host);
    CHECK_OK(ckpt_devices_new((const char *[]){"cuda:2"}, 1, &devices));
    CHECK_TEXT(ckpt_devices_name(devices, 0), "/job:localhost/replica:0/task:0/device:CUDA:2");
    sim_write(NULL, data, (int32_t[]){3, 4}, sizeof host);
    CHECK_OK(make(CKPT_COMPONENT(.data = data), devices, &variable));
    CHECK_OK(save_alone(variable, "device"));
    check_pair("device", 3, 4);
    CHECK_OK(make(CKPT_COMPONENT(.data = host), devices, &variable));
    CHECK_OK(save_alone(variable, "host"));
    check_pair("host", 5, 6);
    ckpt_devices_free(devices);
    gpu_end();
}

TEST(a_dlpack_tensor_is_saved_after_its_stream)
{
    gpu_begin();
    void *data = sim_allocate(1, 16), *stream = sim_stream(1);
    struct DLManagedTensorVersioned managed = {
        .major = 1,
        .tensor = {data, .device_type = 2, .device_id = 1, .ndim = 1, .bits = 32, .lanes = 1,
                   .shape = (int64_t[]){2}, .strides = (int64_t[]){2}, .byte_offset = 4}};
    struct DLManagedTensorVersioned *tensor = &managed;
    ckpt_variable *variable;
    sim_write(NULL, data, (int32_t[]){1, 2, 3, 4}, 16);
    CHECK_OK(ckpt_variable_from_dlpack(NULL, &tensor, 1, &variable));
    CHECK_OK(save_alone(variable, "default"));
    check_pair("default", 2, 4);
    sim_write(stream, data, (int32_t[]){5, 6, 7, 8}, 16);
    CHECK_OK(ckpt_variable_from_dlpack(
        &CKPT_VARIABLE_SPEC(.components = &CKPT_COMPONENT(.stream = stream), .component_count = 1),
        &tensor, 1, &variable));
    CHECK_OK(save_alone(variable, "own"));
    check_pair("own", 6, 8);
    gpu_end();
}

TEST(arithmetic_is_refused)
{
    gpu_begin();
    ckpt_variable *variable;
    int32_t host[2] = {0};
    ckpt_tensor tensor =
        CKPT_TENSOR(.dtype = CKPT_INT32, .rank = 1, .shape = SHAPE(2), .data = host);
    ckpt_component part = CKPT_COMPONENT(.data = sim_allocate(0, 8), .accelerator = ckpt_cuda());
    struct DLManagedTensorVersioned *exported;
    CHECK_OK(make(part, NULL, &variable));
    CHECK_FAILS(ckpt_variable_add(variable, &tensor), CKPT_ERR_UNSUPPORTED, "in device memory");
    CHECK_FAILS(ckpt_variable_assign(variable, &tensor), CKPT_ERR_UNSUPPORTED, "in device memory");
    CHECK_FAILS(ckpt_variable_read(variable, &tensor), CKPT_ERR_UNSUPPORTED, "in device memory");
    CHECK_FAILS(ckpt_variable_tensor(variable, 0, &tensor), CKPT_ERR_UNSUPPORTED, "not in host");
    CHECK_FAILS(ckpt_variable_to_dlpack(variable, 0, &exported), CKPT_ERR_UNSUPPORTED,
                "not in host");
    CHECK(!ckpt_variable_data(variable, 0));
    ckpt_variable_free(variable);
    const ckpt_initializer initializers[] = {CKPT_CONSTANT(0), CKPT_CONSTANT(1)};
    for (size_t i = 0; i < 2; i++)
        CHECK_FAILS(ckpt_variable_new(&CKPT_VARIABLE_SPEC(.dtype = CKPT_INT32, .components = &part,
                                                          .component_count = 1,
                                                          .initializer = &initializers[i]),
                                      &variable),
                    CKPT_ERR_UNSUPPORTED, "in device memory");
    gpu_end();
}

TEST(wrong_components_are_refused)
{
    gpu_begin();
    ckpt_variable *v;
    int32_t host[2];
    const ckpt_accelerator *cuda = ckpt_cuda();
    ckpt_accelerator partial = *cuda;
    partial.wait = NULL;
    void *data = sim_allocate(0, 8), *foreign = sim_allocate_in_other_context(8);
    CHECK_FAILS(make(CKPT_COMPONENT(.data = host, .accelerator = cuda), NULL, &v),
                CKPT_ERR_ARGUMENT, "not in the memory of a CUDA device");
    CHECK_FAILS(make(CKPT_COMPONENT(.accelerator = cuda), NULL, &v), CKPT_ERR_ARGUMENT, "no data");
    CHECK_FAILS(make(CKPT_COMPONENT(.data = data, .stream = sim_stream(0)), NULL, &v),
                CKPT_ERR_ARGUMENT, "no accelerator");
    CHECK_FAILS(make(CKPT_COMPONENT(.data = data, .accelerator = &partial), NULL, &v),
                CKPT_ERR_ARGUMENT, "lacks one of the functions");
    CHECK_FAILS(make(CKPT_COMPONENT(.data = foreign, .accelerator = cuda), NULL, &v),
                CKPT_ERR_UNSUPPORTED, "primary context");
    gpu_end();
}

TEST(a_stream_of_another_device_or_in_a_capture_is_refused)
{
    gpu_begin();
    ckpt_variable *variable;
    ckpt_component part = CKPT_COMPONENT(.data = sim_allocate(0, 8), .accelerator = ckpt_cuda(),
                                         .stream = sim_stream(1));
    CHECK_OK(make(part, NULL, &variable));
    CHECK_FAILS(save_alone(variable, "c"), CKPT_ERR_IO, "which must be this device's");
    sim_capture(part.stream = sim_stream(0), true);
    CHECK_OK(make(part, NULL, &variable));
    CHECK_FAILS(save_alone(variable, "c"), CKPT_ERR_STATE,
                "w: cuda:0: the stream is being captured");
    CHECK_INT(test_count_files("*"), 0);
    gpu_end();
}

TEST(a_forked_child_is_refused)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(1, {"w", CKPT_PLAIN, 1});
    int outcome;
    pid_t child = fork();
    if (child == 0)
        _exit(!fails_with(ckpt_checkpoint_save(gpu.state, "c", NULL), CKPT_ERR_STATE, "forked"));
    CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
    gpu_job_free(gpu);
    gpu_end();
}

/* The simulator does not mind whose table calls it. */
TEST(two_tables_serve_one_save)
{
    gpu_begin();
    static ckpt_accelerator second;
    gpu_job gpu = GPU_JOB(1, {"a", CKPT_PLAIN, 5});
    ckpt_variable *variable;
    ckpt_saver *saver;
    void *data = sim_allocate(0, 8);
    second = *ckpt_cuda();
    CHECK_OK(make(CKPT_COMPONENT(.data = data, .accelerator = &second), NULL, &variable));
    CHECK_OK(gpu_add(gpu.state, gpu.devices, (gpu_variable){"z", CKPT_PLAIN, 5}));
    gpu_train(gpu.state, 1);
    sim_write(NULL, data, (int32_t[]){7, 8}, 8);
    CHECK_OK(ckpt_checkpoint_track(gpu.state, "w", variable));
    CHECK_OK(ckpt_checkpoint_save(gpu.state, "blocking", NULL));
    CHECK_OK(ckpt_saver_new(NULL, &saver));
    CHECK_OK(ckpt_saver_start(saver, gpu.state, "snapshot", NULL));
    memset(sim_peek(data), 0, 8);
    CHECK_OK(ckpt_saver_close(saver));
    check_pair("blocking", 7, 8);
    CHECK(is_stored("blocking", "z", 5, 1) && is_stored("snapshot", "z", 5, 1));
    CHECK_OK(ckpt_checkpoint_restore(gpu.state, "snapshot", NULL, NULL));
    CHECK(memcmp(sim_peek(data), (int32_t[]){7, 8}, 8) == 0);
    ckpt_variable_free(variable);
    gpu_job_free(gpu);
    gpu_end();
}
