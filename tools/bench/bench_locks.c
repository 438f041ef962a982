/* What would not get faster with more cores: the share of a save or a restore during which any
 * mutex is held, and the share during which no worker runs. It stands in for libc's functions, so
 * it sees the locks of HDF5 too. */
#include "measure.h"

#include <ckpt/ckpt.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STAND_IN __attribute__((visibility("default")))

/* Finds libc's function of the name, once. */
#define DECLARE_REAL(name)                                                                         \
    static __typeof__(name) *_Atomic real;                                                         \
    if (!real)                                                                                     \
    real = __extension__(__typeof__(name) *) dlsym(RTLD_NEXT, #name)

/* Adds up the time for which at least one entry has not been left. */
struct watch {
    atomic_flag busy;
    long depth;
    double since, total;
};

static struct watch locked, parallel, syncing, any_of_them;
static atomic_bool seen_lock;

static void change_one(struct watch *watch, long change)
{
    while (atomic_flag_test_and_set(&watch->busy))
        continue;
    if (watch->depth == 0)
        watch->since = now();
    watch->depth += change;
    if (watch->depth == 0)
        watch->total += now() - watch->since;
    atomic_flag_clear(&watch->busy);
}

static void change_depth(struct watch *watch, long change)
{
    change_one(watch, change);
    change_one(&any_of_them, change);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names. */
STAND_IN int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    DECLARE_REAL(pthread_mutex_lock);
    seen_lock = true;
    change_depth(&locked, 1);
    return real(mutex);
}

STAND_IN int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    DECLARE_REAL(pthread_mutex_unlock);
    change_depth(&locked, -1);
    return real(mutex);
}

STAND_IN int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*run)(void *), void *argument)
{
    DECLARE_REAL(pthread_create);
    change_depth(&parallel, 1);
    return real(thread, attributes, run, argument);
}

STAND_IN int pthread_join(pthread_t thread, void **result)
{
    DECLARE_REAL(pthread_join);
    int status = real(thread, result);
    change_depth(&parallel, -1);
    return status;
}

STAND_IN int fsync(int fd)
{
    DECLARE_REAL(fsync);
    change_depth(&syncing, 1);
    int status = real(fd);
    change_depth(&syncing, -1);
    return status;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

struct figures {
    series time, locked, alone, syncing;
};

static double start_watches(void)
{
    locked.total = parallel.total = syncing.total = any_of_them.total = 0;
    return now();
}

static void read_watches(struct figures *figures, double start)
{
    double seconds = now() - start;
    if (!seen_lock || locked.depth != 0 || parallel.total == 0 || parallel.depth != 0)
        must(ckpt_set_error(CKPT_ERR_UNSUPPORTED, "the library's locks and threads were not seen"));
    series_add(&figures->time, 1e3 * seconds);
    series_add(&figures->locked, 100 * locked.total / seconds);
    series_add(&figures->alone, 100 * (seconds - any_of_them.total) / seconds);
    series_add(&figures->syncing, 100 * syncing.total / seconds);
}

static void print_figures(const char *title, const struct figures *figures)
{
    series_print(title, &figures->time, "ms");
    series_print("  under any lock", &figures->locked, "%");
    series_print("  on one thread, without a lock", &figures->alone, "%");
    series_print("  in fsync", &figures->syncing, "%");
}

int main(int argc, char **argv)
{
    size_t tensors = argc > 2 ? strtoul(argv[2], NULL, 10) : 128;
    size_t kib = argc > 3 ? strtoul(argv[3], NULL, 10) : 8192;
    size_t rounds = argc > 4 ? strtoul(argv[4], NULL, 10) : 7;
    if (argc < 2 || argc > 5 || tensors == 0 || kib == 0 || kib % 2 || rounds == 0) {
        fprintf(stderr,
                "usage: bench-locks FOLDER [TENSORS=128 [EVEN_KIB_EACH=8192 [ROUNDS=7]]]\n");
        return 2;
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/bench-locks-%ld", argv[1], (long)getpid());
    size_t bytes = tensors * kib * 1024;
    unsigned char *weights = must_allocate(bytes);
    fill_weights((uint16_t *)weights, bytes / 2, 1);
    ckpt_checkpoint *state = borrow_weights(weights, bytes, tensors);
    struct figures save = {0}, restore = {0};
    for (size_t i = 0; i < rounds; i++) {
        double start = start_watches();
        must(ckpt_checkpoint_save(state, path, NULL));
        read_watches(&save, start);
        start = start_watches();
        must(ckpt_checkpoint_restore(state, path, NULL, NULL));
        read_watches(&restore, start);
        must(ckpt_delete(path));
        sync();
    }
    printf("%zu tensors of %zu KiB; median of %zu rounds (lowest to highest)\n", tensors, kib,
           rounds);
    print_figures("save", &save);
    print_figures("restore", &restore);
    ckpt_checkpoint_free(state);
    free(weights);
    return 0;
}
