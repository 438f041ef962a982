/* Trains on a GPU while saves run in the background, and resumes from the last of them.
 *
 *     nvcc -std=c++20 cuda.cu -o cuda-example $(pkg-config --cflags --libs ckpt)
 *     ./cuda-example run 100
 */
#include <ckpt/ckpt.h>
#include <cstdio>
#include <cstdlib>

static void check(int status)
{
    if (status != CKPT_OK)
        fprintf(stderr, "%s\n", ckpt_last_error()), exit(1);
}

static void check(cudaError_t error)
{
    if (error != cudaSuccess)
        fprintf(stderr, "%s\n", cudaGetErrorString(error)), exit(1);
}

__global__ void update(float *weights)
{
    weights[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return fprintf(stderr, "usage: %s FOLDER STEPS\n", argv[0]), 2;
    const int64_t count = 16 << 20, steps = atoll(argv[2]);
    float *weights, last;
    cudaStream_t stream;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMalloc(&weights, count * sizeof(float)));
    check(cudaMemsetAsync(weights, 0, count * sizeof(float), stream));

    /* Saves and restores come after the work that is in this stream. */
    ckpt_component component =
        CKPT_COMPONENT(.data = weights, .accelerator = ckpt_cuda(), .stream = stream);
    ckpt_variable_spec spec = CKPT_VARIABLE_SPEC(.dtype = CKPT_FLOAT32, .rank = 1, .shape = &count,
                                                 .components = &component, .component_count = 1);
    ckpt_checkpoint *state;
    int64_t step = 0;
    check(ckpt_checkpoint_new(&state));
    check(ckpt_checkpoint_create(state, "weights", &spec, NULL));
    check(ckpt_checkpoint_track_array(state, "step", CKPT_INT64, 0, NULL, &step, sizeof step));

    ckpt_manager_options options = CKPT_MANAGER_OPTIONS(.flags = CKPT_MANAGER_BACKGROUND);
    ckpt_manager *manager;
    check(ckpt_manager_new(argv[1], &options, &manager));
    check(ckpt_manager_restore_latest(manager, state, NULL, NULL, NULL));
    printf("starting at step %lld\n", (long long)step);
    while (step < steps) {
        update<<<count / 256, 256, 0, stream>>>(weights);
        if (++step % 50 == 0)
            check(ckpt_manager_save(manager, state, step, NULL, 0));
    }
    check(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);

    check(cudaMemcpyAsync(&last, weights + count - 1, sizeof last, cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    printf("the weights are %g\n", last);
}
