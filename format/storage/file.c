#include "format/storage/file.h"

#include "base/text.h"
#include "format/storage/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#ifndef O_DIRECT
#define O_DIRECT 0
#endif
#ifndef O_TMPFILE
#define O_TMPFILE O_DIRECTORY /* with which opening to write fails */
#endif

enum {
    LONGEST_ALIGNED_EXTENT = 32 << 20,
    VERY_LONG_EXTENT = 256 << 20
};

static int open_retrying(const char *path, int flags)
{
    int fd;
    while ((fd = ckpt__sys_open(path, flags)) < 0 && errno == EINTR)
        continue;
    return fd;
}

static int open_file(ckpt__file *file, const char *path, int flags, const char *verb)
{
    char *copy;
    CKPT_TRY(ckpt__copy_text(&copy, path));
    int fd = open_retrying(path, flags), error = errno;
    if (fd >= 0) {
        *file = (ckpt__file){.path = copy, .fd = fd, .direct_fd = -1, .writable = flags & O_CREAT};
        return CKPT_OK;
    }
    free(copy);
    bool absent = !(flags & O_CREAT) && (error == ENOENT || error == ENOTDIR);
    int status = absent ? CKPT_ERR_NOT_FOUND : error == EEXIST ? CKPT_ERR_EXISTS : CKPT_ERR_IO;
    return ckpt__fail_errno(status, error, "cannot %s %s", verb, path);
}

static int measure(ckpt__file *file)
{
    struct stat about;
    while (ckpt__sys_fstat(file->fd, &about) != 0)
        if (errno != EINTR)
            return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot examine %s", file->path);
    if (!S_ISREG(about.st_mode))
        return ckpt__fail(CKPT_ERR_FORMAT, "%s is not a regular file", file->path);
    file->size = (uint64_t)about.st_size;
    file->modified = (uint64_t)about.st_mtim.tv_sec * 1000000000 + (uint64_t)about.st_mtim.tv_nsec;
    return CKPT_OK;
}

int ckpt__file_open(ckpt__file *file, const char *path)
{
    CKPT_TRY(open_file(file, path, O_RDONLY | O_NONBLOCK, "open"));
    int status = measure(file);
    if (status != CKPT_OK)
        ckpt__file_close(file);
    return status;
}

int ckpt__file_create(ckpt__file *file, const char *path)
{
    return open_file(file, path, O_WRONLY | O_CREAT | O_EXCL, "create");
}

int ckpt__file_create_unnamed(ckpt__file *file)
{
    const char *folder = getenv("TMPDIR");
    int status = open_file(file, folder && *folder ? folder : "/var/tmp",
                           O_RDWR | O_TMPFILE | O_EXCL, "create a file in");
    return status == CKPT_ERR_NOT_FOUND ? CKPT_ERR_IO : status;
}

int ckpt__file_read(const ckpt__file *file, void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got =
            ckpt__sys_pread(file->fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return ckpt__fail(CKPT_ERR_DAMAGED, "%s is cut short: it ends before byte %" PRIu64,
                              file->path, offset + size);
        if (got < 0 && errno != EINTR)
            return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot read %s", file->path);
        done += (size_t)CKPT_MAX(got, 0);
    }
    return CKPT_OK;
}

int ckpt__file_write(const ckpt__file *file, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = ckpt__sys_pwrite(file->fd, (const char *)bytes + done, size - done,
                                       (off_t)(offset + done));
        if (put == 0 || (put < 0 && errno != EINTR))
            return ckpt__fail_errno(CKPT_ERR_IO, put ? errno : ENOSPC, "cannot write %s",
                                    file->path);
        done += (size_t)CKPT_MAX(put, 0);
    }
    return CKPT_OK;
}

/* Returns the errno of a failed close. A descriptor is gone even after EINTR. */
static int close_descriptors(ckpt__file *file)
{
    int error = 0;
    int *descriptors[] = {&file->direct_fd, &file->fd};
    for (size_t i = 0; i < CKPT_COUNT(descriptors); i++) {
        if (*descriptors[i] >= 0 && ckpt__sys_close(*descriptors[i]) != 0 && errno != EINTR)
            error = errno;
        *descriptors[i] = -1;
    }
    return error;
}

int ckpt__file_sync(const ckpt__file *file)
{
    if (ckpt__sys_fsync(file->fd) != 0)
        return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot sync %s", file->path);
    return CKPT_OK;
}

int ckpt__file_finish(ckpt__file *file)
{
    int status = ckpt__file_sync(file);
    int error = close_descriptors(file);
    if (status == CKPT_OK && error)
        status = ckpt__fail_errno(CKPT_ERR_IO, error, "cannot close %s", file->path);
    ckpt__file_close(file);
    return status;
}

void ckpt__file_close(ckpt__file *file)
{
    if (file->path)
        close_descriptors(file);
    free(file->path);
    *file = (ckpt__file){0};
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

int ckpt__file_load(const char *path, uint64_t limit, ckpt__buffer *out)
{
    ckpt__file file = {0};
    CKPT_TRY(ckpt__file_open(&file, path));
    int status = load(&file, limit, out);
    ckpt__file_close(&file);
    return status;
}

int ckpt__file_store(const char *path, const void *bytes, size_t size)
{
    ckpt__file file = {0};
    CKPT_TRY(ckpt__file_create(&file, path));
    int status = ckpt__file_write(&file, bytes, size, 0);
    if (status == CKPT_OK)
        return ckpt__file_finish(&file);
    ckpt__file_close(&file);
    return status;
}

size_t ckpt__direct_unit(void)
{
    /* A whole page, so that direct and cached writes never share one. */
    return (size_t)CKPT_MAX(sysconf(_SC_PAGESIZE), 4096);
}

void ckpt__file_allow_direct(ckpt__file *file)
{
    if (file->direct_fd >= 0 || file->direct_refused)
        return;
    file->direct_fd = open_retrying(file->path, (file->writable ? O_WRONLY : O_RDONLY) | O_DIRECT);
    file->direct_refused = file->direct_fd < 0;
}

/* Ext4 starts an extent on a multiple of its size if that is a power of two, up to 32 MiB; and very
 * long ones have groups of blocks to themselves. Others start anywhere, which would keep the file's
 * blocks from matching the disk's. */
static uint64_t next_extent(uint64_t left)
{
    if (left >= VERY_LONG_EXTENT)
        return left / LONGEST_ALIGNED_EXTENT * LONGEST_ALIGNED_EXTENT;
    return CKPT_MIN(UINT64_C(1) << (63 - __builtin_clzll(left)), LONGEST_ALIGNED_EXTENT);
}

void ckpt__file_reserve(ckpt__file *file, uint64_t end, uint64_t ahead)
{
    uint64_t start = file->reserved;
    struct rlimit largest;
    if (start >= end || getrlimit(RLIMIT_FSIZE, &largest) != 0)
        return;
    /* Each call waits for the writes under way, so a few short extents are not worth having early.
     */
    uint64_t odd = (end + ahead - start) % LONGEST_ALIGNED_EXTENT;
    if (odd <= ahead)
        ahead -= odd;
    /* Asking for more than `ulimit -f` allows raises SIGXFSZ, even if the file never needs it. */
    end = CKPT_MIN(ckpt__round_up(end + ahead, CKPT__BLOCK), largest.rlim_cur);
    if (start >= end || !atomic_compare_exchange_strong(&file->reserved, &start, end))
        return;
    for (uint64_t size; start < end; start += size)
        if (ckpt__sys_fallocate(file->fd, (off_t)start, (off_t)(size = next_extent(end - start))))
            return;
}

int ckpt__file_trim(ckpt__file *file, uint64_t size)
{
    while (file->reserved > size && ckpt__sys_ftruncate(file->fd, (off_t)size) != 0)
        if (errno != EINTR)
            return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot set the size of %s", file->path);
    return CKPT_OK;
}

/* Transfers whole units for as long as that works, and leaves the rest to a plain transfer. */
static int transfer_direct(ckpt__file *file, char *bytes, size_t size, uint64_t offset,
                           size_t *done)
{
    size_t unit = ckpt__direct_unit();
    for (*done = 0; *done < size && *done % unit == 0;) {
        if (file->direct_fd < 0 || file->direct_refused)
            break;
        off_t at = (off_t)(offset + *done);
        ssize_t moved = file->writable
                            ? ckpt__sys_pwrite(file->direct_fd, bytes + *done, size - *done, at)
                            : ckpt__sys_pread(file->direct_fd, bytes + *done, size - *done, at);
        if (moved == 0)
            break;
        if (moved > 0)
            *done += (size_t)moved;
        else if (errno == EINVAL || errno == EOPNOTSUPP)
            file->direct_refused = true;
        else if (errno != EINTR)
            return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot %s %s",
                                    file->writable ? "write" : "read", file->path);
    }
    return CKPT_OK;
}

int ckpt__file_write_direct(ckpt__file *file, const void *bytes, size_t size, uint64_t offset)
{
    size_t unit = ckpt__direct_unit(), done;
    size_t head = CKPT_MIN(ckpt__round_up(offset, unit) - offset, size);
    char *middle = (char *)bytes + head;
    CKPT_TRY(transfer_direct(file, middle, (size - head) / unit * unit, offset + head, &done));
    CKPT_TRY(ckpt__file_write(file, bytes, head, offset));
    return ckpt__file_write(file, middle + done, size - head - done, offset + head + done);
}

int ckpt__file_read_direct(ckpt__file *file, void *bytes, size_t size, uint64_t offset)
{
    size_t done;
    CKPT_TRY(
        transfer_direct(file, bytes, ckpt__round_up(size, ckpt__direct_unit()), offset, &done));
    done = CKPT_MIN(done, size);
    return ckpt__file_read(file, (char *)bytes + done, size - done, offset + done);
}

bool ckpt__file_is_cached(const ckpt__file *file, uint64_t offset, uint64_t size)
{
    unsigned char resident[256] = {0};
    size_t page = ckpt__direct_unit(), cached = 0;
    size_t pages = CKPT_MIN(size / page + 1, sizeof resident);
    /* The end of the range, which the read-ahead of an earlier range is least likely to reach. */
    uint64_t last = (offset + size) / page;
    void *map = ckpt__sys_mmap(file->fd, (off_t)((last + 1 - pages) * page), pages * page);
    if (map == MAP_FAILED)
        return true;
    bool known = mincore(map, pages * page, resident) == 0;
    munmap(map, pages * page);
    for (size_t i = 0; i < pages; i++)
        cached += resident[i] & 1;
    return !known || 2 * cached > pages;
}
