/* How long a background save pauses the program, in rounds that alternate with a memcpy of the same
 * state, and how much is written when most of the state is frozen. */
#include "measure.h"

#include <ckpt/ckpt.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MEMCPY,
    SNAPSHOT,
    SNAPSHOT_ON_ONE_THREAD,
    LIVE,
    METHODS,

    FROZEN_SAVES = 5
};

static const char *const method_names[] = {"memcpy", "snapshot", "snapshot, one thread", "live"};

struct bench {
    char folder[PATH_MAX];
    size_t bytes, tensors;
    unsigned char *weights, *copy;
    ckpt_checkpoint *state;
    ckpt_manager *managers[METHODS];
    series pause[METHODS], taken[METHODS], whole[METHODS];
    int64_t step;
};

static ckpt_manager *new_manager(const struct bench *bench, uint32_t flags, uint32_t threads)
{
    ckpt_manager *manager;
    must(ckpt_manager_new(bench->folder,
                          &CKPT_MANAGER_OPTIONS(.flags = flags, .keep_last = 1,
                                                .save = &CKPT_SAVE_OPTIONS(.threads = threads)),
                          &manager));
    return manager;
}

/* Returns the seconds of the pause. */
static double run_round(struct bench *bench, int method, bool counts)
{
    ckpt_manager *manager = bench->managers[method];
    double start = now();
    if (method == MEMCPY)
        memcpy(bench->copy, bench->weights, bench->bytes);
    else
        must(ckpt_manager_save(manager, bench->state, ++bench->step, NULL, 0));
    double pause = now() - start;
    ckpt_manager_wait_taken(manager);
    double taken = now() - start;
    if (manager)
        must(ckpt_manager_wait(manager));
    if (counts) {
        series_add(&bench->pause[method], pause * 1e3);
        series_add(&bench->taken[method], taken * 1e3);
        series_add(&bench->whole[method], (now() - start) * 1e3);
    }
    sync();
    return pause;
}

static void measure_pauses(struct bench *bench, size_t rounds)
{
    double first[METHODS];
    bench->managers[SNAPSHOT] = new_manager(bench, CKPT_MANAGER_BACKGROUND, 0);
    bench->managers[SNAPSHOT_ON_ONE_THREAD] = new_manager(bench, CKPT_MANAGER_BACKGROUND, 1);
    bench->managers[LIVE] = new_manager(bench, CKPT_MANAGER_LIVE, 0);
    for (int method = 0; method < METHODS; method++)
        first[method] = run_round(bench, method, false);
    for (size_t i = 0; i < rounds * METHODS; i++)
        run_round(bench, (int)((i + i / METHODS) % METHODS), true);
    series_print("memcpy into resident memory", &bench->pause[MEMCPY], "ms");
    for (int method = SNAPSHOT; method < METHODS; method++) {
        series ratio = series_ratio(&bench->pause[method], &bench->pause[MEMCPY]);
        printf("\n%s (the first call, which is not counted: %.2f ms)\n", method_names[method],
               first[method] * 1e3);
        series_print("  the call returns", &bench->pause[method], "ms");
        series_print("    as a multiple of memcpy", &ratio, "");
        series_print("  the values are taken", &bench->taken[method], "ms");
        series_print("  committed and pruned", &bench->whole[method], "ms");
        must(ckpt_manager_close(bench->managers[method]));
    }
}

/* The last twentieth of the tensors change at every step. */
static void measure_frozen(struct bench *bench)
{
    size_t changing = bench->bytes / bench->tensors * (bench->tensors / 20);
    ckpt_manager *manager = new_manager(bench, CKPT_MANAGER_LINK_UNCHANGED, 0);
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    double first = 0;
    must(ckpt_manager_delete(manager, bench->step));
    printf("\n%.1f%% of the bytes frozen\n", 100 - 100.0 * (double)changing / (double)bench->bytes);
    for (int save = 1; save <= FROZEN_SAVES; save++) {
        fill_weights((uint16_t *)(bench->weights + bench->bytes - changing), changing / 2,
                     1 + save);
        must(ckpt_manager_save(manager, bench->state, save, NULL, 0));
        must(ckpt_manager_stats(manager, &stats));
        first = save == 1 ? (double)stats.stored_bytes : first;
        printf("  save %d wrote %6.2f%% of the first one's bytes, in %.0f ms\n", save,
               100 * (double)stats.stored_bytes / first, stats.seconds * 1e3);
    }
    memcpy(bench->copy, bench->weights, bench->bytes);
    memset(bench->weights, 0, bench->bytes);
    must(ckpt_manager_restore_latest(manager, bench->state, NULL, NULL, NULL));
    if (memcmp(bench->copy, bench->weights, bench->bytes) != 0)
        must(ckpt_set_error(CKPT_ERR_DAMAGED, "the restored bytes differ"));
    must(ckpt_manager_delete(manager, FROZEN_SAVES));
    must(ckpt_manager_close(manager));
}

int main(int argc, char **argv)
{
    size_t mib = argc > 2 ? strtoul(argv[2], NULL, 10) : 1024;
    size_t rounds = argc > 3 ? strtoul(argv[3], NULL, 10) : 7;
    static struct bench bench;
    bench.tensors = argc > 4 ? strtoul(argv[4], NULL, 10) : 160;
    if (argc < 2 || argc > 5 || rounds == 0 || bench.tensors < 20 || mib * 512 < bench.tensors) {
        fprintf(stderr, "usage: bench-background FOLDER [MIB=1024 [ROUNDS=7 [TENSORS=160]]]\n");
        return 2;
    }
    snprintf(bench.folder, sizeof bench.folder, "%s/bench-XXXXXX", argv[1]);
    if (!mkdtemp(bench.folder))
        must(ckpt_set_error(CKPT_ERR_IO, "%s: %s", argv[1], strerror(errno)));
    bench.bytes = mib * 512 / bench.tensors * 2048 * bench.tensors;
    bench.weights = must_allocate(bench.bytes);
    bench.copy = must_allocate(bench.bytes);
    fill_weights((uint16_t *)bench.weights, bench.bytes / 2, 1);
    bench.state = borrow_weights(bench.weights, bench.bytes, bench.tensors);
    printf("%zu bytes of bfloat16 in %zu tensors; median of %zu rounds (lowest to highest)\n\n",
           bench.bytes, bench.tensors, rounds);
    measure_pauses(&bench, rounds);
    measure_frozen(&bench);
    ckpt_checkpoint_free(bench.state);
    free(bench.weights);
    free(bench.copy);
    return rmdir(bench.folder) != 0;
}
