#include "base/parallel.h"

#include "base/control_group.h"
#include "base/error.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

struct ckpt__team {
    ckpt__task_fn run;
    void *context;
    size_t tasks;
    atomic_size_t next;
    atomic_bool failed;
    sem_t cores;
    ckpt__error error; /* written by the worker that sets `failed` */
};

static size_t visible_cores(void)
{
#ifdef CPU_COUNT
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        return (size_t)CPU_COUNT(&cores);
#endif
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (size_t)online : 1;
}

/* A container sees all the machine's cores, whatever its share of their time. Finding that share
 * takes several files, so it is done once. */
static size_t usable_cores(void)
{
    static _Atomic uint64_t quota;
    if (quota == 0)
        quota = ckpt__cpu_quota("");
    uint64_t visible = visible_cores(), allowed = quota;
    return (size_t)CKPT_MIN(visible, allowed);
}

size_t ckpt__job_threads(const ckpt__job *job)
{
    size_t threads = job->threads ? job->threads : usable_cores();
    return CKPT_MIN(threads, CKPT__MAX_THREADS);
}

int ckpt__job_report(ckpt__job *job)
{
    uint64_t done = job->done;
    if (job->progress && job->progress(job->progress_context, done, CKPT_MAX(job->total, done)))
        return ckpt__fail(CKPT_ERR_CANCELLED, "cancelled");
    return CKPT_OK;
}

void ckpt__worker_yield(ckpt__worker *worker)
{
    if (worker->team)
        sem_post(&worker->team->cores);
}

void ckpt__worker_resume(ckpt__worker *worker)
{
    while (worker->team && sem_wait(&worker->team->cores) != 0)
        continue;
}

void ckpt__worker_wait(ckpt__worker *worker, pthread_cond_t *changed, pthread_mutex_t *mutex)
{
    ckpt__worker_yield(worker);
    pthread_cond_wait(changed, mutex);
    pthread_mutex_unlock(mutex);
    ckpt__worker_resume(worker);
    pthread_mutex_lock(mutex);
}

static int report(void *job)
{
    return ckpt__job_report(job);
}

ckpt__watch ckpt__job_watch(ckpt__job *job)
{
    return (ckpt__watch){.check = report, .context = job};
}

static void note_status(struct ckpt__team *team, int status)
{
    if (status != CKPT_OK && !atomic_exchange(&team->failed, true))
        ckpt__error_keep(&team->error, status);
}

/* One worker's failure ends the others' waits. */
static int check_worker(void *context)
{
    const ckpt__worker *worker = context;
    if (worker->team->failed)
        return ckpt__fail(CKPT_ERR_CANCELLED, "cancelled");
    return worker->index == 0 ? ckpt__job_report(worker->job) : CKPT_OK;
}

/* Entered with a core, which it gives up at the end. */
static void take_tasks(ckpt__worker *worker)
{
    struct ckpt__team *team = worker->team;
    ckpt__watch watch = {.check = check_worker, .context = worker};
    ckpt__watch_begin(&watch);
    for (size_t task; !team->failed && (task = team->next++) < team->tasks;) {
        int status = team->run(team->context, worker, task);
        if (status == CKPT_OK && worker->index == 0)
            status = ckpt__job_report(worker->job);
        note_status(team, status);
    }
    ckpt__watch_end(&watch);
    ckpt__worker_yield(worker);
}

static void *work(void *worker)
{
    ckpt__worker_resume(worker);
    take_tasks(worker);
    return NULL;
}

/* Starts workers 1 and up, deaf to the application's signals. Where the system refuses a thread,
 * the others do its share. Returns how many workers there are. */
static size_t start_workers(ckpt__worker *workers, pthread_t *threads, size_t count)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    size_t started = 1;
    for (; started < count; started++) {
        workers[started] = (ckpt__worker){started, workers->job, workers->team};
        if (pthread_create(&threads[started], NULL, work, &workers[started]) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static void join_watchfully(pthread_t thread, ckpt__worker *caller)
{
    for (struct timespec until;;) {
        clock_gettime(CLOCK_REALTIME, &until);
        until = ckpt__watch_next(until);
        if (pthread_timedjoin_np(thread, NULL, &until) != ETIMEDOUT)
            return;
        note_status(caller->team, check_worker(caller));
        note_status(caller->team, ckpt__watch_check());
    }
}

int ckpt__parallel(ckpt__job *job, size_t tasks, ckpt__task_fn run, void *context)
{
    return ckpt__parallel_waiting(job, 0, tasks, run, context);
}

int ckpt__parallel_waiting(ckpt__job *job, size_t waiting, size_t tasks, ckpt__task_fn run,
                           void *context)
{
    struct ckpt__team team = {.run = run, .context = context, .tasks = tasks};
    ckpt__worker workers[CKPT__MAX_WORKERS] = {{0, job, &team}};
    pthread_t threads[CKPT__MAX_WORKERS];
    size_t cores = ckpt__job_threads(job);
    size_t wanted = cores + (waiting ? waiting : CKPT_MIN(2 * cores, CKPT__IO_WORKERS));
    size_t count = CKPT_MIN(tasks, CKPT_MIN(wanted, CKPT__MAX_WORKERS));
    /* The calling thread starts with a core of its own, so that it always gets to report. */
    sem_init(&team.cores, 0, (unsigned)cores - 1);
    count = start_workers(workers, threads, count);
    take_tasks(workers);
    for (size_t i = 1; i < count; i++) {
        if (waiting)
            join_watchfully(threads[i], workers);
        else
            pthread_join(threads[i], NULL);
    }
    sem_destroy(&team.cores);
    return ckpt__error_raise(&team.error);
}
