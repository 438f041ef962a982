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
    ckpt__crew *crew;
    pthread_t thread;
};

struct ckpt__crew {
    size_t size; /* of the members that exist */
    pid_t process;
    unsigned spins;
    _Atomic double yields_from; /* the time before which waiting threads sleep at once */
    struct bell started, released, quiet;
    unsigned quiet_rings; /* how often that bell will have rung once the others are quiet */
    atomic_size_t busy, returned;
    ckpt__crew_fn function, task; /* a start with no function ends the threads */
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
static void yield_awhile(ckpt__crew *crew, const struct bell *bell, unsigned rings)
{
    double start = ckpt__seconds(), waited = 0;
    if (start < crew->yields_from)
        return;
    for (; bell->rings != rings && waited < yield_seconds; waited = ckpt__seconds() - start)
        sched_yield();
    if (waited > slow_yield_seconds)
        crew->yields_from = start + RESPITE * waited;
}

static void await(ckpt__crew *crew, struct bell *bell, unsigned rings)
{
    for (unsigned i = 0; i < crew->spins && bell->rings != rings; i++)
        relax();
    if (bell->rings != rings)
        yield_awhile(crew, bell, rings);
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

static void fall_quiet(ckpt__crew *crew)
{
    if (--crew->busy == 0)
        ring(&crew->quiet);
}

static void wake(ckpt__crew *crew, struct bell *bell)
{
    size_t count = crew->size - 1 - crew->returned;
    if (count == 0)
        return;
    crew->busy = count;
    crew->quiet_rings++;
    ring(bell);
}

static void *serve(void *argument)
{
    struct member *member = argument;
    ckpt__crew *crew = member->crew;
    for (unsigned starts = 1;; starts++) {
        await(crew, &crew->started, starts);
        if (!crew->function)
            return NULL;
        crew->function(crew->context, (size_t)(member - crew->members));
        crew->returned++;
        fall_quiet(crew);
    }
}

void ckpt__crew_start(ckpt__crew *crew, ckpt__crew_fn function, void *context)
{
    crew->function = function;
    crew->context = context;
    crew->returned = 0;
    wake(crew, &crew->started);
}

void ckpt__crew_collect(ckpt__crew *crew)
{
    await(crew, &crew->quiet, crew->quiet_rings);
}

void ckpt__crew_share(ckpt__crew *crew, ckpt__crew_fn task, void *context)
{
    crew->task = task;
    crew->task_context = context;
    wake(crew, &crew->released);
    task(context, 0);
    ckpt__crew_collect(crew);
    crew->task = NULL;
}

void ckpt__crew_release(ckpt__crew *crew)
{
    wake(crew, &crew->released);
}

void ckpt__crew_pause(ckpt__crew *crew, size_t member)
{
    for (;;) {
        unsigned next = crew->released.rings + 1;
        fall_quiet(crew);
        await(crew, &crew->released, next);
        if (!crew->task)
            return;
        crew->task(crew->task_context, member);
    }
}

int ckpt__crew_new(size_t size, ckpt__crew **out)
{
    ckpt__crew *crew = ckpt__calloc(1, sizeof *crew + size * sizeof(struct member));
    if (!crew)
        return CKPT_ERR_MEMORY;
    crew->process = getpid();
    /* With more threads than cores, one that spins only holds up the one that it waits for. */
    crew->spins = size <= ckpt__job_threads(&(ckpt__job){0}) ? SPINS : 0;
    crew->started = crew->released = crew->quiet =
        (struct bell){.mutex = PTHREAD_MUTEX_INITIALIZER, .rung = PTHREAD_COND_INITIALIZER};
    for (crew->size = 1; crew->size < size; crew->size++) {
        struct member *member = &crew->members[crew->size];
        member->crew = crew;
        int error = pthread_create(&member->thread, NULL, serve, member);
        if (error) {
            ckpt__crew_free(crew);
            return ckpt__fail_errno(CKPT_ERR_MEMORY, error, "cannot start threads for %zu replicas",
                                    size);
        }
    }
    *out = crew;
    return CKPT_OK;
}

bool ckpt__crew_is_alive(const ckpt__crew *crew)
{
    return crew->size == 1 || crew->process == getpid();
}

void ckpt__crew_free(ckpt__crew *crew)
{
    if (crew && ckpt__crew_is_alive(crew)) {
        ckpt__crew_start(crew, NULL, NULL);
        for (size_t i = 1; i < crew->size; i++)
            pthread_join(crew->members[i].thread, NULL);
    }
    free(crew);
}
