#include "format/storage/disk/disk.h"

#include "format/storage/sys.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#ifndef O_TMPFILE
#define O_TMPFILE O_DIRECTORY /* with which opening to write fails */
#endif

static int open_with(ckpt__file *file, int flags, const char *verb)
{
    ckpt__disk_file *disk;
    int error;
    CKPT_TRY(CKPT_ALLOC(disk, 1));
    *disk = (ckpt__disk_file){.direct_fd = -1, .blocks = CKPT_BLOCK_WRITER};
    file->state = disk;
    bool writing = (flags & O_ACCMODE) == O_WRONLY;
    CKPT_RETRY(error, disk->fd = ckpt__descriptor_open(file->path, flags, writing));
    if (!error)
        return CKPT_OK;
    bool absent = (flags & O_ACCMODE) == O_RDONLY && (error == ENOENT || error == ENOTDIR);
    int status = absent ? CKPT_ERR_NOT_FOUND : error == EEXIST ? CKPT_ERR_EXISTS : CKPT_ERR_IO;
    return ckpt__fail_errno(status, error, "cannot %s %s", verb, file->path);
}

static int descriptor_of(const ckpt__file *file)
{
    return ((const ckpt__disk_file *)file->state)->fd;
}

static int open_file(ckpt__file *file)
{
    struct stat about;
    ckpt__facts facts;
    int error;
    CKPT_TRY(open_with(file, O_RDONLY | O_NONBLOCK, "open"));
    CKPT_RETRY(error, ckpt__sys_fstat(descriptor_of(file), &about));
    if (error)
        return ckpt__fail_errno(CKPT_ERR_IO, error, "cannot examine %s", file->path);
    ckpt__disk_describe(&about, &facts);
    if (facts.kind != CKPT__IS_FILE)
        return ckpt__fail(CKPT_ERR_FORMAT, "%s is not a regular file", file->path);
    file->size = facts.size;
    file->version = facts.version;
    file->alignment = ckpt__direct_unit();
    return CKPT_OK;
}

static int create_file(ckpt__file *file, const ckpt__new_file *plan)
{
    CKPT_TRY(open_with(file, O_WRONLY | O_CREAT | O_EXCL, "create"));
    ckpt__disk_plan_batches(file, plan);
    return CKPT_OK;
}

int ckpt__disk_create_unnamed(ckpt__file *file)
{
    return open_with(file, O_RDWR | O_TMPFILE | O_EXCL, "create a file in");
}

static int exclude_writers(const ckpt__file *file)
{
    int error;
    CKPT_RETRY(error, ckpt__sys_flock(descriptor_of(file), LOCK_SH | LOCK_NB));
    return error == EWOULDBLOCK
               ? ckpt__fail_errno(CKPT_ERR_IO, error, "another program is writing it")
               : CKPT_OK;
}

static void withhold_from_forks(const ckpt__file *file)
{
    ckpt__descriptor_withhold(descriptor_of(file));
}

static int read_file(const ckpt__file *file, void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = ckpt__sys_pread(descriptor_of(file), (char *)bytes + done, size - done,
                                      (off_t)(offset + done));
        if (got == 0)
            return ckpt__fail(CKPT_ERR_DAMAGED, "%s is cut short: it ends before byte %" PRIu64,
                              file->path, offset + size);
        if (got < 0 && errno != EINTR)
            return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot read %s", file->path);
        done += (size_t)CKPT_MAX(got, 0);
    }
    return CKPT_OK;
}

static int write_file(const ckpt__file *file, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = ckpt__sys_pwrite(descriptor_of(file), (const char *)bytes + done, size - done,
                                       (off_t)(offset + done));
        if (put == 0 || (put < 0 && errno != EINTR))
            return ckpt__fail_errno(CKPT_ERR_IO, put ? errno : ENOSPC, "cannot write %s",
                                    file->path);
        done += (size_t)CKPT_MAX(put, 0);
    }
    return CKPT_OK;
}

/* Returns the errno of a failed close. A descriptor is gone even after EINTR. */
static int close_descriptors(ckpt__disk_file *disk)
{
    int error = 0;
    int *descriptors[] = {&disk->direct_fd, &disk->fd};
    for (size_t i = 0; i < CKPT_COUNT(descriptors); i++) {
        if (*descriptors[i] >= 0 && ckpt__descriptor_close(*descriptors[i]) != 0 && errno != EINTR)
            error = errno;
        *descriptors[i] = -1;
    }
    return error;
}

int ckpt__disk_sync(const ckpt__file *file)
{
    if (ckpt__sys_fsync(descriptor_of(file)) != 0)
        return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot sync %s", file->path);
    return CKPT_OK;
}

static int finish_file(ckpt__file *file)
{
    int status = ckpt__disk_sync(file);
    int error = close_descriptors(file->state);
    if (status == CKPT_OK && error)
        status = ckpt__fail_errno(CKPT_ERR_IO, error, "cannot close %s", file->path);
    return status;
}

static void close_file(ckpt__file *file)
{
    ckpt__disk_file *disk = file->state;
    close_descriptors(disk);
    ckpt__block_writer_clear(&disk->blocks);
    free(disk);
}

const ckpt__backend ckpt__disk = {
    .traits = {.write_unit = CKPT__BLOCK, .read_gap = 8 << 10, .in_flight = CKPT__IO_WORKERS},
    .examine = ckpt__disk_examine,
    .open = open_file,
    .read = read_file,
    .close = close_file,
    .is_cold = ckpt__disk_is_cold,
    .read_batch = ckpt__disk_read_batch,
    .list = ckpt__disk_list,
    .create = create_file,
    .write = write_file,
    .finish = finish_file,
    .remove = ckpt__disk_remove,
    .rename = ckpt__disk_rename,
    .write_batch = ckpt__disk_write_batch,
    .end_batches = ckpt__disk_end_batches,
    .clone = ckpt__disk_link,
    .resolve = ckpt__disk_resolve,
    .exclude_writers = exclude_writers,
    .withhold_from_forks = withhold_from_forks,
    .make_folder = ckpt__disk_make_folder,
    .unmake_folder = ckpt__disk_unmake_folder,
    .sync_folder = ckpt__disk_sync_folder,
    .sync_above = ckpt__disk_sync_above,
};
