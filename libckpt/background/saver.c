#include "libckpt/background/saver.h"

#include "base/clock.h"
#include "libckpt/background/pinned_snapshot.h"
#include "libckpt/background/saver_queue.h"
#include "libckpt/background/snapshot.h"
#include "variables/group/group.h"

#include <signal.h>
#include <unistd.h>

enum phase {
    READING, /* the program's memory */
    TAKEN,
    DONE
};

struct ckpt_saver {
    ckpt__save_mode mode;
    ckpt__snapshot snapshot;
    ckpt__pinned_snapshot pinned;
    ckpt_save_stats stats;

    /* Any thread may use these. */
    pthread_mutex_t lock;
    pthread_cond_t advanced;
    enum phase phase;
    double start, taken_seconds;
    _Atomic pid_t process; /* that began the save; a forked child lacks its thread */
    atomic_bool cancelled;

    /* The caller's, from the beginning of a save until it has been waited for. */
    bool begun, threaded;
    pthread_t thread;
    double pause_seconds;

    /* The thread's, while it runs. */
    ckpt__save_request request; /* only its mode, its group, which is retained, and its function */
    ckpt__save save;
    ckpt_save_options options; /* as they were given */
    ckpt__saver_queue_entry turn;
    ckpt__error error;
};

int ckpt_saver_new(const ckpt_saver_options *options, ckpt_saver **out)
{
    CKPT_REQUIRE(out);
    ckpt_saver_options ours;
    ckpt_saver *saver;
    CKPT_TRY(CKPT_IMPORT(ckpt_saver_options, &ours, options));
    CKPT_TRY(ckpt__check_reserved(ours.reserved, "ckpt_saver_options"));
    CKPT_TRY(ckpt__check_flags(ours.flags, CKPT_SAVER_LIVE, "ckpt_saver_options"));
    CKPT_TRY(CKPT_ALLOC(saver, 1));
    saver->mode = ours.flags & CKPT_SAVER_LIVE ? CKPT__LIVE : CKPT__SNAPSHOT;
    saver->snapshot.budget = saver->pinned.budget = ours.snapshot_bytes;
    saver->phase = DONE;
    pthread_mutex_init(&saver->lock, NULL);
    pthread_cond_init(&saver->advanced, NULL);
    *out = saver;
    return CKPT_OK;
}

static bool is_inherited(const ckpt_saver *saver)
{
    return saver->process != 0 && saver->process != getpid();
}

int ckpt__saver_check_process(const ckpt_saver *saver)
{
    if (is_inherited(saver))
        return ckpt__fail(CKPT_ERR_STATE, "the running save belongs to this process's parent");
    return CKPT_OK;
}

int ckpt_saver_close(ckpt_saver *saver)
{
    if (!saver)
        return CKPT_OK;
    int status = ckpt_saver_wait(saver);
    if (saver->begun)
        return status; /* in a forked child, where the save's state may be half changed */
    ckpt__snapshot_clear(&saver->snapshot);
    ckpt__pinned_snapshot_clear(&saver->pinned);
    pthread_mutex_destroy(&saver->lock);
    pthread_cond_destroy(&saver->advanced);
    free(saver);
    return status;
}

static void advance(ckpt_saver *saver, enum phase phase)
{
    pthread_mutex_lock(&saver->lock);
    if (saver->phase == READING)
        saver->taken_seconds = ckpt__seconds() - saver->start;
    saver->phase = CKPT_MAX(saver->phase, phase);
    pthread_cond_broadcast(&saver->advanced);
    pthread_mutex_unlock(&saver->lock);
}

static void on_taken(void *saver)
{
    advance(saver, TAKEN);
}

static int is_cancelled(void *context, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return ((ckpt_saver *)context)->cancelled;
}

static int on_progress(void *context, uint64_t done, uint64_t total)
{
    ckpt_saver *saver = context;
    const ckpt_save_options *options = &saver->options;
    return (options->progress && options->progress(options->progress_context, done, total)) ||
           saver->cancelled;
}

static int on_orders(void *context, const ckpt__writing *writing)
{
    ckpt_saver *saver = context;
    ckpt__save *save = &saver->save;
    CKPT_TRY(ckpt__pinned_snapshot_add_shares(&saver->pinned, save->inventory,
                                              ckpt_group_size(save->group), writing, &save->stats));
    for (size_t i = 0; i < writing->orders.count; i++)
        if (writing->orders.items[i].exposed)
            return CKPT_OK;
    advance(saver, TAKEN);
    return CKPT_OK;
}

/* The host's variables are copied while the devices' copies are on their way. `host` gets their
 * figures. */
static int take_snapshots(ckpt_saver *saver, ckpt_save_stats *host)
{
    ckpt__save *save = &saver->save;
    ckpt__job job = {
        .threads = save->options.threads, .progress = is_cancelled, .progress_context = saver};
    bool has_shares;
    int status = ckpt__pinned_snapshot_start(
        &saver->pinned, save->inventory, ckpt_group_size(save->group), &save->stats, &has_shares);
    saver->snapshot.pinned = saver->pinned.whole.size + saver->pinned.shares.size;
    if (status == CKPT_OK)
        status = ckpt__snapshot_take(&saver->snapshot, save->inventory, &job, host);
    CKPT_TRY(ckpt__copies_finish(&saver->pinned.copies, NULL, status));
    if (has_shares)
        save->on_orders = on_orders;
    else if (save->stats.excess_bytes == 0 && host->excess_bytes == 0)
        advance(saver, TAKEN);
    return CKPT_OK;
}

/* A live save holds device memory only until it is in pinned memory. The small state that such a
 * job has on the host is copied too, or the job would wait for the storage all the same. */
static int take_live_devices(ckpt_saver *saver)
{
    enum {
        SMALL_STATE_BYTES = 64 << 20
    };
    saver->snapshot.budget = SMALL_STATE_BYTES;
    int status = take_snapshots(saver, &CKPT_SAVE_STATS());
    if (status != CKPT_OK)
        advance(saver, TAKEN);
    return status;
}

static void *run(void *context)
{
    ckpt_saver *saver = context;
    const ckpt__save_request *request = &saver->request;
    int status = ckpt__error_raise(&saver->error);
    saver->error.status = CKPT_OK;
    if (status == CKPT_OK && request->mode == CKPT__LIVE && saver->save.inventory->bus)
        status = take_live_devices(saver);
    ckpt__saver_queue_wait(&saver->turn);
    status = request->run ? request->run(request->context, &saver->save, status)
                          : ckpt__save_run(&saver->save, status);
    ckpt__error_keep(&saver->error, status);
    ckpt__saver_queue_leave(&saver->turn);
    saver->save.stats.seconds = ckpt__seconds() - saver->start;
    advance(saver, DONE);
    return NULL;
}

/* The thread is deaf to the application's signals. */
static bool start_thread(ckpt_saver *saver)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&saver->thread, NULL, run, saver);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error == 0;
}

static int prepare(ckpt_saver *saver, const ckpt__save_request *request)
{
    ckpt__save *save = &saver->save;
    CKPT_TRY(ckpt__save_prepare(save, request->checkpoint, request->path, request->options));
    saver->options = save->options;
    save->options.progress = on_progress;
    save->options.progress_context = save->context = saver;
    save->on_taken = request->mode == CKPT__BLOCKING ? NULL : on_taken;
    return request->mode == CKPT__SNAPSHOT ? take_snapshots(saver, &save->stats) : CKPT_OK;
}

static void reset(ckpt_saver *saver, ckpt_group *group)
{
    saver->save = (ckpt__save){.group = group};
    saver->error.status = CKPT_OK;
    saver->cancelled = false;
    saver->process = getpid();
    pthread_mutex_lock(&saver->lock);
    saver->phase = READING;
    saver->start = ckpt__seconds();
    pthread_mutex_unlock(&saver->lock);
}

int ckpt__saver_begin(ckpt_saver *saver, const ckpt__save_request *request, int status)
{
    bool blocking = request->mode == CKPT__BLOCKING;
    ckpt_group *group = request->group;
    ckpt__error before = {0};
    ckpt__error_keep(&before, status);
    if (!blocking)
        CKPT_TRY(ckpt__group_background(request->group, &group));
    reset(saver, group);
    status = status == CKPT_OK ? prepare(saver, request) : ckpt__error_raise(&before);
    if (status != CKPT_OK && ckpt_group_size(group) == 1) {
        ckpt__save_conclude(&saver->save);
        advance(saver, DONE);
        return status;
    }
    /* The other ranks hear of a failure from the save, so that they need not meet here. */
    ckpt__error_keep(&saver->error, status);
    if (status != CKPT_OK)
        advance(saver, TAKEN);
    saver->request = (ckpt__save_request){.mode = request->mode,
                                          .group = ckpt__group_retain(request->group),
                                          .run = request->run,
                                          .context = request->context};
    saver->begun = true;
    ckpt__saver_queue_join(&saver->turn, blocking ? NULL : group);
    saver->threaded = !blocking && start_thread(saver);
    if (!saver->threaded)
        run(saver);
    if (request->mode == CKPT__SNAPSHOT)
        ckpt_saver_wait_taken(saver);
    saver->pause_seconds = ckpt__seconds() - saver->start;
    return CKPT_OK;
}

int ckpt_saver_start(ckpt_saver *saver, ckpt_checkpoint *checkpoint, const char *path,
                     const ckpt_save_options *options)
{
    CKPT_REQUIRE(saver);
    CKPT_REQUIRE(checkpoint);
    CKPT_TRY(ckpt_saver_wait(saver));
    ckpt__save_request request = {.mode = saver->mode,
                                  .group = checkpoint->group,
                                  .checkpoint = checkpoint,
                                  .path = path,
                                  .options = options};
    return ckpt__saver_begin(saver, &request, CKPT_OK);
}

void ckpt_saver_wait_taken(ckpt_saver *saver)
{
    if (!saver || is_inherited(saver))
        return;
    pthread_mutex_lock(&saver->lock);
    while (saver->phase == READING)
        pthread_cond_wait(&saver->advanced, &saver->lock);
    pthread_mutex_unlock(&saver->lock);
}

bool ckpt_saver_done(ckpt_saver *saver)
{
    if (!saver || is_inherited(saver))
        return true;
    pthread_mutex_lock(&saver->lock);
    bool done = saver->phase == DONE;
    pthread_mutex_unlock(&saver->lock);
    return done;
}

void ckpt_saver_cancel(ckpt_saver *saver)
{
    if (saver)
        saver->cancelled = true;
}

int ckpt_saver_wait(ckpt_saver *saver)
{
    CKPT_REQUIRE(saver);
    if (!saver->begun)
        return CKPT_OK;
    CKPT_TRY(ckpt__saver_check_process(saver));
    if (saver->threaded)
        pthread_join(saver->thread, NULL);
    ckpt__save *save = &saver->save;
    save->stats.pause_seconds = saver->pause_seconds;
    save->stats.taken_seconds = saver->taken_seconds;
    if (save->committed)
        saver->stats = save->stats;
    ckpt__save_conclude(save);
    ckpt_group_free(saver->request.group);
    saver->begun = false;
    return ckpt__error_raise(&saver->error);
}

bool ckpt__saver_committed(const ckpt_saver *saver)
{
    return saver->save.committed;
}

int ckpt_saver_stats(const ckpt_saver *saver, ckpt_save_stats *out)
{
    CKPT_REQUIRE(saver);
    CKPT_REQUIRE(out);
    return CKPT_EXPORT(ckpt_save_stats, out, &saver->stats);
}
