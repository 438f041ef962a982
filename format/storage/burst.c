#include "format/storage/burst.h"

#include "format/storage/file.h"

#include <sys/resource.h>

enum {
    ROUND_TRIPS = 2,
    MOST_TEAMS = 16,
    FILES_PER_REQUEST = 10 /* it may hold five, and half of the limit is left to the program */
};

/* A team of workers has a fixed largest size, so a wide burst has several. */
struct burst {
    int (*request)(void *context, size_t number);
    void *context;
    size_t count, width;
    atomic_size_t next;
};

size_t ckpt__burst_width(const char *path)
{
    return (size_t)ckpt__traits_of(path).in_flight * CKPT__SMALL_FACTOR;
}

static int make_request(void *context, ckpt__worker *worker, size_t task)
{
    struct burst *burst = context;
    size_t number = burst->next++;
    (void)task;
    if (number >= burst->count)
        return CKPT_OK;
    ckpt__worker_yield(worker);
    int status = burst->request(burst->context, number);
    ckpt__worker_resume(worker);
    return status;
}

static int run_team(void *context, ckpt__worker *worker, size_t team)
{
    struct burst *burst = context;
    (void)team;
    ckpt__worker_yield(worker);
    int status = ckpt__parallel_waiting(&(ckpt__job){.threads = 1}, burst->width, burst->count,
                                        make_request, burst);
    ckpt__worker_resume(worker);
    return status;
}

static size_t count_teams(size_t count, size_t width)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    uint64_t allowed = CKPT_MIN(files.rlim_cur / (FILES_PER_REQUEST * width), MOST_TEAMS);
    return CKPT_MIN((count + ROUND_TRIPS * width - 1) / (ROUND_TRIPS * width),
                    CKPT_MAX(allowed, 1));
}

int ckpt__burst(const char *path, size_t count, int (*request)(void *context, size_t number),
                void *context)
{
    struct burst burst = {request, context, count, .width = ckpt__burst_width(path)};
    size_t teams = count_teams(count, burst.width);
    return ckpt__parallel_waiting(&(ckpt__job){.threads = 1}, teams, teams, run_team, &burst);
}
