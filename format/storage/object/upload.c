/* Writing a file to a store. Writes are gathered into parts of one size, and each part goes up on a
 * thread of its own as soon as it is full. The first part waits for the end, since a file's header
 * is known last. A file of one part is a single PUT. */
#include "base/watch.h"
#include "format/storage/http/tuning.h"
#include "format/storage/object/multipart.h"
#include "format/storage/object/operations.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#define LARGEST_PART (UINT64_C(5) << 30)

struct part {
    struct upload *upload;
    size_t number;
    ckpt__scratch memory;
    uint64_t size, filled;
    enum {
        FILLING,
        SENDING,
        SENT,
        JOINED
    } state;
    pthread_t sender;
    ckpt__part_tag tag;
};

struct upload {
    ckpt__new_object object;
    uint64_t part_size;
    size_t most_sending;

    pthread_mutex_t starting; /* over `started` and the start of the upload */
    bool started;

    pthread_mutex_t mutex; /* over the rest, and the parts but for their bytes and tags */
    pthread_cond_t changed;
    CKPT_VECTOR(struct part *) parts; /* NULL for one that nothing was written to */
    size_t sending;
    uint64_t size;
    ckpt__error error;
    atomic_bool stopped; /* by an error, or by closing */
};

int ckpt__upload_create(ckpt__file *file, const ckpt__new_file *plan)
{
    ckpt__tuning tuning;
    struct upload *upload;
    pthread_condattr_t steady;
    CKPT_TRY(ckpt__tuning_read(&tuning));
    uint64_t part_size = ckpt__choose_part_size(plan->size, tuning.part_mib << 20);
    if (part_size > LARGEST_PART)
        return ckpt__fail(CKPT_ERR_LIMIT, "%s would be too large for one object", file->path);
    CKPT_TRY(CKPT_ALLOC(upload, 1));
    upload->object = (ckpt__new_object){file->path, plan->replace, .mark = ckpt__new_save_id(),
                                        .in_doubt = plan->in_doubt};
    upload->part_size = part_size;
    upload->most_sending =
        CKPT_MIN(CKPT_MAX((tuning.memory_mib << 20) / part_size, 2), tuning.requests);
    pthread_mutex_init(&upload->starting, NULL);
    pthread_mutex_init(&upload->mutex, NULL);
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&upload->changed, &steady);
    pthread_condattr_destroy(&steady);
    file->state = upload;
    return CKPT_OK;
}

static int check_stopped(void *upload)
{
    return ((struct upload *)upload)->stopped ? ckpt__fail(CKPT_ERR_CANCELLED, "cancelled")
                                              : CKPT_OK;
}

/* Needs the lock. */
static void note_failure(struct upload *upload, int status)
{
    ckpt__error_keep(&upload->error, status);
    if (status != CKPT_OK)
        upload->stopped = true;
}

static int start_once(struct upload *upload)
{
    pthread_mutex_lock(&upload->starting);
    if (!upload->started && !upload->stopped) {
        int status = ckpt__multipart_start(&upload->object);
        upload->started = true;
        pthread_mutex_lock(&upload->mutex);
        note_failure(upload, status);
        pthread_mutex_unlock(&upload->mutex);
    }
    pthread_mutex_unlock(&upload->starting);
    return check_stopped(upload);
}

static void *send_part(void *context)
{
    struct part *part = context;
    struct upload *upload = part->upload;
    ckpt__watch watch = {.check = check_stopped, .context = upload};
    ckpt__watch_begin(&watch);
    int status = start_once(upload);
    if (status == CKPT_OK)
        status = ckpt__multipart_put(&upload->object, part->number, part->memory.bytes, part->size,
                                     &part->tag);
    ckpt__watch_end(&watch);
    ckpt__scratch_clear(&part->memory);
    pthread_mutex_lock(&upload->mutex);
    note_failure(upload, status);
    part->state = SENT;
    upload->sending--;
    pthread_cond_broadcast(&upload->changed);
    pthread_mutex_unlock(&upload->mutex);
    return NULL;
}

/* The functions from here to write_piece() are called with the lock. */

static int start_sending(struct upload *upload, struct part *part)
{
    for (size_t i = 0; i < upload->parts.count; i++) {
        struct part *sent = upload->parts.items[i];
        if (sent && sent->state == SENT && pthread_join(sent->sender, NULL) == 0)
            sent->state = JOINED;
    }
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&part->sender, NULL, send_part, part);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return ckpt__fail_errno(CKPT_ERR_MEMORY, error, "cannot start a thread");
    part->state = SENDING;
    upload->sending++;
    return CKPT_OK;
}

/* Gives up the lock until at most `most` parts are being sent. */
static int wait_for_senders(struct upload *upload, size_t most)
{
    while (!upload->stopped && upload->sending > most) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until = ckpt__watch_next(until);
        pthread_cond_timedwait(&upload->changed, &upload->mutex, &until);
        pthread_mutex_unlock(&upload->mutex);
        int status = ckpt__watch_check();
        pthread_mutex_lock(&upload->mutex);
        CKPT_TRY(status);
    }
    return ckpt__error_raise(&upload->error);
}

static int make_part(struct upload *upload, size_t number, struct part **slot)
{
    ckpt__scratch memory = {0};
    CKPT_TRY(ckpt__scratch_reserve(&memory, upload->part_size));
    if (CKPT_ALLOC(*slot, 1) != CKPT_OK) {
        ckpt__scratch_clear(&memory);
        return CKPT_ERR_MEMORY;
    }
    if (!memory.mapping)
        memset(memory.bytes, 0, upload->part_size);
    **slot = (struct part){upload, number, memory, .size = upload->part_size};
    return CKPT_OK;
}

/* A new part waits for room, which is what bounds the memory. */
static int find_part(struct upload *upload, size_t number, struct part **out)
{
    if (number >= CKPT__MOST_PARTS)
        return ckpt__fail(CKPT_ERR_LIMIT,
                          "%s needs more than %d parts; set CKPT_REMOTE_PART_MIB above %" PRIu64,
                          upload->object.path, CKPT__MOST_PARTS, upload->part_size >> 20);
    while (upload->parts.count <= number)
        CKPT_TRY(CKPT_PUSH(&upload->parts, NULL));
    CKPT_TRY(wait_for_senders(upload,
                              upload->parts.items[number] ? SIZE_MAX : upload->most_sending - 1));
    if (!upload->parts.items[number])
        CKPT_TRY(make_part(upload, number, &upload->parts.items[number]));
    *out = upload->parts.items[number];
    return CKPT_OK;
}

static int write_piece(struct upload *upload, const void *bytes, size_t size, uint64_t offset)
{
    struct part *part;
    CKPT_TRY(find_part(upload, offset / upload->part_size, &part));
    if (part->state != FILLING)
        return ckpt__fail(CKPT_ERR_STATE, "byte %" PRIu64 " of %s has already been sent", offset,
                          upload->object.path);
    pthread_mutex_unlock(&upload->mutex);
    memcpy(part->memory.bytes + offset % upload->part_size, bytes, size);
    pthread_mutex_lock(&upload->mutex);
    upload->size = CKPT_MAX(upload->size, offset + size);
    part->filled += size;
    if (part->number == 0 || part->filled != part->size)
        return CKPT_OK;
    CKPT_TRY(wait_for_senders(upload, upload->most_sending - 1));
    return start_sending(upload, part);
}

int ckpt__upload_write(const ckpt__file *file, const void *bytes, size_t size, uint64_t offset)
{
    struct upload *upload = file->state;
    int status = CKPT_OK;
    pthread_mutex_lock(&upload->mutex);
    for (size_t done = 0, piece; status == CKPT_OK && done < size; done += piece) {
        piece = CKPT_MIN(size - done, upload->part_size - (offset + done) % upload->part_size);
        status = write_piece(upload, (const char *)bytes + done, piece, offset + done);
    }
    note_failure(upload, status);
    pthread_mutex_unlock(&upload->mutex);
    return status;
}

/* Needs the lock. */
static int send_the_rest(struct upload *upload)
{
    for (size_t i = 0; i < upload->parts.count; i++) {
        struct part *part;
        CKPT_TRY(find_part(upload, i, &part));
        if (part->state != FILLING)
            continue;
        part->size = CKPT_MIN(part->size, upload->size - i * upload->part_size);
        CKPT_TRY(wait_for_senders(upload, upload->most_sending - 1));
        CKPT_TRY(start_sending(upload, part));
    }
    return wait_for_senders(upload, 0);
}

int ckpt__upload_finish(ckpt__file *file)
{
    struct upload *upload = file->state;
    ckpt__part_tag *tags;
    size_t count = upload->parts.count;
    if (count <= 1) {
        CKPT_TRY(ckpt__error_raise(&upload->error));
        return ckpt__put_whole(&upload->object, count ? upload->parts.items[0]->memory.bytes : NULL,
                               upload->size);
    }
    pthread_mutex_lock(&upload->mutex);
    int status = send_the_rest(upload);
    pthread_mutex_unlock(&upload->mutex);
    CKPT_TRY(status);
    CKPT_TRY(CKPT_ALLOC(tags, count));
    for (size_t i = 0; i < count; i++)
        tags[i] = upload->parts.items[i]->tag;
    status = ckpt__multipart_complete(&upload->object, tags, count);
    free(tags);
    return status;
}

void ckpt__upload_close(ckpt__file *file)
{
    struct upload *upload = file->state;
    upload->stopped = true;
    pthread_mutex_lock(&upload->mutex);
    while (upload->sending > 0)
        pthread_cond_wait(&upload->changed, &upload->mutex);
    pthread_mutex_unlock(&upload->mutex);
    for (size_t i = 0; i < upload->parts.count; i++) {
        struct part *part = upload->parts.items[i];
        if (part && part->state == SENT)
            pthread_join(part->sender, NULL);
        if (part)
            ckpt__scratch_clear(&part->memory);
        free(part);
    }
    ckpt__new_object_clear(&upload->object);
    CKPT_CLEAR(&upload->parts);
    pthread_cond_destroy(&upload->changed);
    pthread_mutex_destroy(&upload->mutex);
    pthread_mutex_destroy(&upload->starting);
    free(upload);
}
