#include "support/thread_group.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* What a rank brings to a collective. The last to arrive moves the bytes for all. */
struct visit {
    void (*move)(const struct visit *visits, uint32_t rank, uint32_t ranks);
    const char *sent;
    char *received;
    uint64_t size;
    const uint64_t *sizes;
    uint32_t root;
};

struct hub {
    pthread_mutex_t mutex;
    pthread_cond_t done;
    uint32_t size, arrived, references;
    uint64_t round;
    const char *failure;
    struct visit visits[TEST_MAX_RANKS];
};

struct link {
    struct hub *hub;
    uint32_t rank;
    test_ranks *counts; /* NULL but on rank 0 of the first group */
};

static struct hub *new_hub(uint32_t size)
{
    struct hub *hub = malloc(sizeof *hub);
    if (!hub)
        abort();
    *hub = (struct hub){.mutex = PTHREAD_MUTEX_INITIALIZER,
                        .done = PTHREAD_COND_INITIALIZER,
                        .size = size,
                        .references = size};
    return hub;
}

static struct link *new_link(struct link link)
{
    struct link *copy = malloc(sizeof *copy);
    if (!copy)
        abort();
    *copy = link;
    return copy;
}

static void copy(char *to, uint64_t to_offset, const char *from, uint64_t from_offset,
                 uint64_t size)
{
    if (size > 0)
        memmove(to + to_offset, from + from_offset, size);
}

static uint64_t part_start(const struct visit *visits, uint32_t rank)
{
    uint64_t start = 0;
    for (uint32_t i = 0; i < rank; i++)
        start += visits[i].size;
    return start;
}

static void move_all_gather(const struct visit *visits, uint32_t rank, uint32_t ranks)
{
    for (uint32_t from = 0; from < ranks; from++)
        copy(visits[rank].received, from * visits->size, visits[from].sent, 0, visits->size);
}

static void move_all_to_all(const struct visit *visits, uint32_t rank, uint32_t ranks)
{
    for (uint32_t from = 0; from < ranks; from++)
        copy(visits[rank].received, from * visits->size, visits[from].sent, rank * visits->size,
             visits->size);
}

static void move_gather(const struct visit *visits, uint32_t rank, uint32_t ranks)
{
    (void)ranks;
    copy(visits->received, part_start(visits, rank), visits[rank].sent, 0, visits[rank].size);
}

static void move_scatter(const struct visit *visits, uint32_t rank, uint32_t ranks)
{
    (void)ranks;
    copy(visits[rank].received, 0, visits->sent, part_start(visits, rank), visits[rank].size);
}

static void move_broadcast(const struct visit *visits, uint32_t rank, uint32_t ranks)
{
    (void)ranks;
    copy(visits[rank].received, 0, visits[visits->root].received, 0, visits->size);
}

static void complete(struct hub *hub)
{
    const struct visit *visits = hub->visits;
    for (uint32_t rank = 0; rank < hub->size; rank++)
        if (visits[rank].move != visits->move || visits[rank].root != visits->root ||
            visits[rank].size != (visits->sizes ? visits->sizes[rank] : visits->size))
            hub->failure = "the ranks made different collectives";
    for (uint32_t rank = 0; rank < hub->size && !hub->failure; rank++)
        visits->move(visits, rank, hub->size);
    hub->arrived = 0;
    hub->round += !hub->failure;
}

static int attend(const struct link *link, struct visit visit, double timeout)
{
    struct hub *hub = link->hub;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    long nanoseconds = deadline.tv_nsec + (long)(timeout * 1e9);
    deadline =
        (struct timespec){deadline.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    pthread_mutex_lock(&hub->mutex);
    uint64_t round = hub->round;
    hub->visits[link->rank] = visit;
    if (!hub->failure && ++hub->arrived == hub->size)
        complete(hub);
    while (hub->round == round && !hub->failure)
        if (pthread_cond_timedwait(&hub->done, &hub->mutex, &deadline) != 0 && hub->round == round)
            hub->failure = "timed out waiting for the other ranks";
    const char *failure = hub->round == round ? hub->failure : NULL;
    pthread_cond_broadcast(&hub->done);
    pthread_mutex_unlock(&hub->mutex);
    return failure ? ckpt_set_error(CKPT_ERR_IO, "%s", failure) : CKPT_OK;
}

static int all_gather(void *context, const void *part, void *parts, uint64_t size, double timeout)
{
    return attend(context, (struct visit){move_all_gather, part, parts, size, NULL, 0}, timeout);
}

static int gather(void *context, const void *part, uint64_t size, void *parts,
                  const uint64_t *sizes, double timeout)
{
    return attend(context, (struct visit){move_gather, part, parts, size, sizes, 0}, timeout);
}

static int scatter(void *context, const void *parts, const uint64_t *sizes, void *part,
                   uint64_t size, double timeout)
{
    return attend(context, (struct visit){move_scatter, parts, part, size, sizes, 0}, timeout);
}

static int broadcast(void *context, void *bytes, uint64_t size, uint32_t root, double timeout)
{
    const struct link *link = context;
    if (link->counts)
        link->counts->broadcasts++;
    return attend(link, (struct visit){move_broadcast, NULL, bytes, size, NULL, root}, timeout);
}

static int all_to_all(void *context, const void *sent, void *received, uint64_t size,
                      double timeout)
{
    const struct link *link = context;
    if (link->counts)
        link->counts->all_to_alls++;
    return attend(link, (struct visit){move_all_to_all, sent, received, size, NULL, 0}, timeout);
}

static int duplicate(void *context, void **out, double timeout)
{
    const struct link *link = context;
    struct hub *twin = link->rank == 0 ? new_hub(link->hub->size) : NULL;
    int status = attend(
        link, (struct visit){move_broadcast, NULL, (char *)&twin, sizeof twin, NULL, 0}, timeout);
    if (status == CKPT_OK)
        *out = new_link((struct link){twin, link->rank, NULL});
    else
        free(twin);
    return status;
}

static void release(void *context, bool broken)
{
    struct hub *hub = ((struct link *)context)->hub;
    (void)broken;
    free(context);
    pthread_mutex_lock(&hub->mutex);
    bool is_last = --hub->references == 0;
    pthread_mutex_unlock(&hub->mutex);
    if (is_last)
        free(hub);
}

struct rank {
    test_ranks *ranks;
    uint32_t number;
    ckpt_group *group;
    test_rank_fn function;
    void *context;
    pthread_t thread;
};

static void *act_as_rank(void *argument)
{
    struct rank *rank = argument;
    int status = rank->ranks->statuses[rank->number] = rank->function(rank->group, rank->context);
    snprintf(rank->ranks->messages[rank->number], sizeof *rank->ranks->messages, "%s",
             status == CKPT_OK ? "" : ckpt_last_error());
    ckpt_group_free(rank->group);
    return NULL;
}

int test_run_ranks(test_ranks *ranks, test_rank_fn function, void *context)
{
    if (ranks->size == 0 || ranks->size > TEST_MAX_RANKS)
        abort();
    struct hub *hub = new_hub(ranks->size);
    struct rank all[TEST_MAX_RANKS];
    uint32_t size = ranks->size;
    for (uint32_t i = 0; i < size; i++) {
        ckpt_group_spec spec =
            CKPT_GROUP_SPEC(.rank = i, .size = size,
                            .timeout = ranks->timeout > 0 ? ranks->timeout : 300,
                            .context = new_link((struct link){hub, i, i == 0 ? ranks : NULL}),
                            .all_gather = all_gather, .gather = gather, .scatter = scatter,
                            .duplicate = duplicate, .release = release,
                            .broadcast = ranks->minimal ? NULL : broadcast,
                            .all_to_all = ranks->minimal ? NULL : all_to_all);
        all[i] =
            (struct rank){.ranks = ranks, .number = i, .function = function, .context = context};
        if (ckpt_group_new(&spec, &all[i].group) != CKPT_OK ||
            pthread_create(&all[i].thread, NULL, act_as_rank, &all[i]) != 0)
            abort();
    }
    for (uint32_t i = 0; i < size; i++)
        pthread_join(all[i].thread, NULL);
    for (uint32_t i = 0; i < size; i++)
        if (ranks->statuses[i] != CKPT_OK)
            return ckpt_set_error(ranks->statuses[i], "%s", ranks->messages[i]);
    return CKPT_OK;
}
