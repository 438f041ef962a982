#include "variables/replica/threads.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

/* A waiting thread spins, then yields, and only then sleeps. It must stay awake for longer than a
 * wake takes, or two threads would keep each other falling asleep. */
enum {
    SPINS = 100,
    RESPITE = 50
};
static const double yield_seconds = 0.0002, slow_yield_seconds = 0.001;

/* A count that threads wait to see change. */
struct bell {
    atomic_uint rings, sleepers;
    pthread_mutex_t mutex;
    pthread_cond_t rung;
};

struct member {
    ckpt__replica_threads *threads;
    pthread_t thread;
};

struct ckpt__replica_threads {
    size_t size; /* of the members that exist */
    pid_t process;
    unsigned spins;
    _Atomic double yields_from; /* the time before which waiting threads sleep at once */
    struct bell started, released, quiet;
    unsigned quiet_rings; /* how often that bell will have rung once the others are quiet */
    atomic_size_t busy, returned;
    ckpt__replica_threads_fn function, task; /* a start with no function ends the threads */
    void *context, *task_context;
    struct member members[];
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* On a busy machine a yield gives away a whole time slice, whereas a sleeper is woken at once. So a
 * slow yield rules out others for many times as long as it took. */
static void yield_awhile(ckpt__replica_threads *threads, const struct bell *bell, unsigned rings)
{
    double start = ckpt__seconds(), waited = 0;
    if (start < threads->yields_from)
        return;
    for (; bell->rings != rings && waited < yield_seconds; waited = ckpt__seconds() - start)
        sched_yield();
    if (waited > slow_yield_seconds)
        threads->yields_from = start + RESPITE * waited;
}

static void await(ckpt__replica_threads *threads, struct bell *bell, unsigned rings)
{
    for (unsigned i = 0; i < threads->spins && bell->rings != rings; i++)
        relax();
    if (bell->rings != rings)
        yield_awhile(threads, bell, rings);
    if (bell->rings == rings)
        return;
    pthread_mutex_lock(&bell->mutex);
    bell->sleepers++;
    while (bell->rings != rings)
        pthread_cond_wait(&bell->rung, &bell->mutex);
    bell->sleepers--;
    pthread_mutex_unlock(&bell->mutex);
}

static void ring(struct bell *bell)
{
    bell->rings++;
    if (bell->sleepers == 0)
        return;
    /* A thread that has counted itself holds the mutex until it really sleeps. */
    pthread_mutex_lock(&bell->mutex);
    pthread_mutex_unlock(&bell->mutex);
    pthread_cond_broadcast(&bell->rung);
}

static void fall_quiet(ckpt__replica_threads *threads)
{
    if (--threads->busy == 0)
        ring(&threads->quiet);
}

static void wake(ckpt__replica_threads *threads, struct bell *bell)
{
    size_t count = threads->size - 1 - threads->returned;
    if (count == 0)
        return;
    threads->busy = count;
    threads->quiet_rings++;
    ring(bell);
}

static void *serve(void *argument)
{
    struct member *member = argument;
    ckpt__replica_threads *threads = member->threads;
    for (unsigned starts = 1;; starts++) {
        await(threads, &threads->started, starts);
        if (!threads->function)
            return NULL;
        threads->function(threads->context, (size_t)(member - threads->members));
        threads->returned++;
        fall_quiet(threads);
    }
}

void ckpt__replica_threads_start(ckpt__replica_threads *threads, ckpt__replica_threads_fn function,
                                 void *context)
{
    threads->function = function;
    threads->context = context;
    threads->returned = 0;
    wake(threads, &threads->started);
}

void ckpt__replica_threads_collect(ckpt__replica_threads *threads)
{
    await(threads, &threads->quiet, threads->quiet_rings);
}

void ckpt__replica_threads_share(ckpt__replica_threads *threads, ckpt__replica_threads_fn task,
                                 void *context)
{
    threads->task = task;
    threads->task_context = context;
    wake(threads, &threads->released);
    task(context, 0);
    ckpt__replica_threads_collect(threads);
    threads->task = NULL;
}

void ckpt__replica_threads_release(ckpt__replica_threads *threads)
{
    wake(threads, &threads->released);
}

void ckpt__replica_threads_pause(ckpt__replica_threads *threads, size_t member)
{
    for (;;) {
        unsigned next = threads->released.rings + 1;
        fall_quiet(threads);
        await(threads, &threads->released, next);
        if (!threads->task)
            return;
        threads->task(threads->task_context, member);
    }
}

int ckpt__replica_threads_new(size_t size, ckpt__replica_threads **out)
{
    ckpt__replica_threads *threads =
        ckpt__calloc(1, sizeof *threads + size * sizeof(struct member));
    if (!threads)
        return CKPT_ERR_MEMORY;
    threads->process = getpid();
    /* With more threads than cores, one that spins only holds up the one that it waits for. */
    threads->spins = size <= ckpt__job_threads(&(ckpt__job){0}) ? SPINS : 0;
    threads->started = threads->released = threads->quiet =
        (struct bell){.mutex = PTHREAD_MUTEX_INITIALIZER, .rung = PTHREAD_COND_INITIALIZER};
    for (threads->size = 1; threads->size < size; threads->size++) {
        struct member *member = &threads->members[threads->size];
        member->threads = threads;
        int error = pthread_create(&member->thread, NULL, serve, member);
        if (error) {
            ckpt__replica_threads_free(threads);
            return ckpt__fail_errno(CKPT_ERR_MEMORY, error, "cannot start threads for %zu replicas",
                                    size);
        }
    }
    *out = threads;
    return CKPT_OK;
}

bool ckpt__replica_threads_is_alive(const ckpt__replica_threads *threads)
{
    return threads->size == 1 || threads->process == getpid();
}

void ckpt__replica_threads_free(ckpt__replica_threads *threads)
{
    if (threads && ckpt__replica_threads_is_alive(threads)) {
        ckpt__replica_threads_start(threads, NULL, NULL);
        for (size_t i = 1; i < threads->size; i++)
            pthread_join(threads->members[i].thread, NULL);
    }
    free(threads);
}
