#include "format/storage/file.h"

#include "base/text.h"
#include "format/storage/backend.h"

#include <inttypes.h>
#include <string.h>

static int start(ckpt__file *file, const ckpt__backend *backend, const char *path)
{
    *file = (ckpt__file){.backend = backend, .alignment = 1};
    return ckpt__copy_text(&file->path, path);
}

static int close_on_failure(ckpt__file *file, int status)
{
    if (status != CKPT_OK)
        ckpt__file_close(file);
    return status;
}

int ckpt__file_open(ckpt__file *file, const char *path)
{
    const ckpt__backend *backend;
    CKPT_TRY(ckpt__backend_of(path, &backend));
    CKPT_TRY(start(file, backend, path));
    return close_on_failure(file, backend->open(file));
}

int ckpt__file_check(const char *path, const ckpt__facts *found, uint64_t size, const char *version)
{
    if (!found)
        return ckpt__fail(CKPT_ERR_DAMAGED, "the file %s is missing", path);
    if (found->size != size)
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "%s is %s: it has %" PRIu64 " bytes instead of %" PRIu64, path,
                          found->size < size ? "cut short" : "too long", found->size, size);
    if (version && *version && strcmp(found->version.text, version) != 0)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s has changed since it was opened", path);
    return CKPT_OK;
}

static int open_and_check(ckpt__file *file, const char *path, uint64_t size, const char *version)
{
    int status = ckpt__file_open(file, path);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__file_check(path, NULL, size, version);
    if (status != CKPT_OK)
        return status == CKPT_ERR_FORMAT ? CKPT_ERR_DAMAGED : status;
    ckpt__facts found = {.size = file->size, .version = file->version};
    return close_on_failure(file, ckpt__file_check(path, &found, size, version));
}

int ckpt__file_open_known(ckpt__file *file, const char *path, uint64_t size, const char *version)
{
    const ckpt__backend *backend;
    CKPT_TRY(ckpt__backend_of(path, &backend));
    if (!backend->open_known)
        return open_and_check(file, path, size, version);
    CKPT_TRY(start(file, backend, path));
    file->size = size;
    if (version)
        memcpy(file->version.text, version, strnlen(version, sizeof file->version.text - 1));
    return close_on_failure(file, backend->open_known(file));
}

/* Opening, unlike asking for the size, makes NFS look at the server. */
int ckpt__file_confirm(const char *path, uint64_t size)
{
    ckpt__file file = {0};
    int status = open_and_check(&file, path, size, NULL);
    ckpt__file_close(&file);
    return status;
}

int ckpt__file_read(const ckpt__file *file, void *bytes, size_t size, uint64_t offset)
{
    return size ? file->backend->read(file, bytes, size, offset) : CKPT_OK;
}

int ckpt__file_preload(const ckpt__file *file, ckpt__byte_range *ranges, size_t count)
{
    return file->backend->preload ? file->backend->preload(file, ranges, count) : CKPT_OK;
}

bool ckpt__file_is_cold(const ckpt__file *file, uint64_t offset, uint64_t size)
{
    return !file->backend->is_cold || file->backend->is_cold(file, offset, size);
}

int ckpt__file_read_batch(const ckpt__file *file, ckpt__worker *worker, void *bytes, size_t size,
                          uint64_t offset)
{
    ckpt__worker_yield(worker);
    int status = file->backend->read_batch && size
                     ? file->backend->read_batch(file, worker, bytes, size, offset)
                     : ckpt__file_read(file, bytes, size, offset);
    ckpt__worker_resume(worker);
    return status;
}

int ckpt__file_exclude_writers(const ckpt__file *file)
{
    return file->backend->exclude_writers ? file->backend->exclude_writers(file) : CKPT_OK;
}

void ckpt__file_withhold_from_forks(const ckpt__file *file)
{
    if (file->backend->withhold_from_forks)
        file->backend->withhold_from_forks(file);
}

static int load(const ckpt__file *file, uint64_t limit, ckpt__buffer *out)
{
    if (file->size > limit)
        return ckpt__fail(CKPT_ERR_LIMIT, "%s has %" PRIu64 " bytes; the limit is %" PRIu64,
                          file->path, file->size, limit);
    out->count = 0;
    CKPT_TRY(CKPT_RESERVE(out, file->size + 1));
    CKPT_TRY(ckpt__file_read(file, out->items, file->size, 0));
    out->count = file->size;
    out->items[out->count] = 0;
    return CKPT_OK;
}

int ckpt__file_load_examined(const char *path, uint64_t limit, ckpt__buffer *out,
                             ckpt__facts *facts)
{
    const ckpt__backend *backend;
    ckpt__file file = {0};
    CKPT_TRY(ckpt__backend_of(path, &backend));
    if (backend->load)
        return backend->load(path, limit, out, facts ? facts : &(ckpt__facts){0});
    if (facts)
        CKPT_TRY(ckpt__examine(path, facts));
    CKPT_TRY(ckpt__file_open(&file, path));
    int status = load(&file, limit, out);
    ckpt__file_close(&file);
    return status;
}

int ckpt__file_load(const char *path, uint64_t limit, ckpt__buffer *out)
{
    return ckpt__file_load_examined(path, limit, out, NULL);
}

int ckpt__file_create_as(ckpt__file *file, const ckpt__new_file *plan)
{
    const ckpt__backend *backend;
    CKPT_TRY(ckpt__backend_to_write(plan->path, &backend));
    CKPT_TRY(start(file, backend, plan->path));
    file->writable = true;
    return close_on_failure(file, backend->create(file, plan));
}

int ckpt__file_create(ckpt__file *file, const char *path)
{
    return ckpt__file_create_as(file, &(ckpt__new_file){.path = path});
}

int ckpt__file_create_unnamed_in(ckpt__file *file, const char *folder)
{
    CKPT_TRY(start(file, &ckpt__disk, folder));
    return close_on_failure(file, ckpt__disk_create_unnamed(file));
}

int ckpt__file_create_unnamed(ckpt__file *file)
{
    const char *folder = getenv("TMPDIR");
    return ckpt__file_create_unnamed_in(file, folder && *folder ? folder : "/var/tmp");
}

int ckpt__file_write(const ckpt__file *file, const void *bytes, size_t size, uint64_t offset)
{
    return size ? file->backend->write(file, bytes, size, offset) : CKPT_OK;
}

int ckpt__file_write_batch(const ckpt__file *file, ckpt__worker *worker, ckpt__batch batch)
{
    if (file->backend->write_batch)
        return file->backend->write_batch(file, worker, batch);
    ckpt__worker_yield(worker);
    int status = ckpt__file_write(file, batch.bytes, batch.size, batch.offset);
    ckpt__worker_resume(worker);
    return status;
}

int ckpt__file_end_batches(const ckpt__file *file, uint64_t end)
{
    return file->backend->end_batches ? file->backend->end_batches(file, end) : CKPT_OK;
}

int ckpt__file_finish(ckpt__file *file)
{
    int status = file->backend->finish(file);
    ckpt__file_close(file);
    return status;
}

void ckpt__file_close(ckpt__file *file)
{
    if (file->state)
        file->backend->close(file);
    free(file->path);
    *file = (ckpt__file){0};
}

int ckpt__file_store_as(ckpt__new_file plan, const void *bytes, size_t size)
{
    ckpt__file file = {0};
    plan.size = size;
    CKPT_TRY(ckpt__file_create_as(&file, &plan));
    CKPT_TRY(close_on_failure(&file, ckpt__file_write(&file, bytes, size, 0)));
    return ckpt__file_finish(&file);
}

int ckpt__file_store(const char *path, const void *bytes, size_t size)
{
    return ckpt__file_store_as((ckpt__new_file){.path = path}, bytes, size);
}
