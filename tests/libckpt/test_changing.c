#include "support/state.h"

#include <signal.h>
#include <sys/time.h>

enum {
    COUNT = 1 << 20
};

static uint32_t first[COUNT], memory[COUNT], stored[COUNT];

/* A timer stands in for another thread, since it strikes inside a chunk on any number of cores. */
static void flip(int number)
{
    (void)number;
    for (size_t i = 0; i < COUNT; i += 4099)
        memory[i] = ~memory[i];
}

static void flip_every(int microseconds)
{
    struct timeval period = {0, microseconds};
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = flip, .sa_flags = SA_RESTART},
                    NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL) == 0);
}

static void save_while_changing(int compression, uint32_t mask)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT; i++)
        memory[i] = first[i] = (uint32_t)test_random(&seed) & mask;
    ckpt_checkpoint *state = new_state();
    CHECK_OK(ckpt_checkpoint_track_array(state, "w", CKPT_UINT32, 1, SHAPE(COUNT), memory,
                                         sizeof memory));
    flip_every(200);
    int status = ckpt_checkpoint_save(
        state, "saved",
        &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .threads = 1, .compression = compression));
    flip_every(0);
    ckpt_checkpoint_free(state);
    CHECK_OK(status);
    read_stored("saved", "w", stored, sizeof stored);
    size_t strays = 0;
    for (size_t i = 0; i < COUNT; i++)
        strays += stored[i] != first[i] && (i % 4099 != 0 || stored[i] != ~first[i]);
    CHECK_INT(strays, 0);
}

TEST(memory_that_changes_during_a_save_gives_old_or_new_values)
{
    static const uint32_t noise_weights_and_zeros[] = {UINT32_MAX, 0x030fffff, 0};
    for (int round = 0; round < 3; round++)
        for (int compression = CKPT_COMPRESS_NONE; compression <= 1; compression++)
            for (size_t i = 0; i < 3; i++)
                save_while_changing(compression, noise_weights_and_zeros[i]);
}
