#include "seam.h"

#include "disk.h"
#include "fault.h"
#include "format/storage/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_DESCRIPTORS = 1024,
    SECTOR = 512,
    FUSE_TYPE = 0x65735546
};

static unsigned refused;
static int refusal;
static atomic_uint asked;
static atomic_size_t syncs;
static atomic_ptrdiff_t handles;
static atomic_bool is_direct[MAX_DESCRIPTORS];

/* Held over each change of a file's size and its record. The real fallocate never shortens a file,
 * so nothing may lengthen one between our look at its size and our ftruncate. */
static pthread_mutex_t resizing = PTHREAD_MUTEX_INITIALIZER;

void seam_refuse(unsigned features, int error)
{
    refused = features;
    refusal = error;
    asked = 0;
    syncs = 0;
}

unsigned seam_features_asked(void)
{
    return asked;
}

size_t seam_syncs(void)
{
    return syncs;
}

ptrdiff_t seam_handles(void)
{
    return handles;
}

static bool lacks(enum feature feature)
{
    asked |= feature;
    if (refused & feature)
        errno = refusal;
    return refused & feature;
}

#define FAILS() (fault_strike(CALL_OTHER, __func__) != EFFECT_NONE)

int ckpt__sys_open(const char *path, int flags)
{
    if (FAILS() || ((flags & O_DIRECT) && lacks(FEATURE_DIRECT_OPEN)))
        return -1;
    int fd = open(path, flags & ~O_DIRECT, 0666);
    if (fd < 0)
        return -1;
    if (fd >= MAX_DESCRIPTORS)
        abort();
    handles++;
    is_direct[fd] = flags & O_DIRECT;
    if (flags & O_CREAT)
        disk_created(path);
    return fd;
}

/* As on Linux, the descriptor is gone whatever the result. */
int ckpt__sys_close(int fd)
{
    if (close(fd) != 0)
        abort();
    handles--;
    return FAILS() ? -1 : 0;
}

/* False if the transfer fails. It may shorten `*size`. */
static bool admit(enum feature direct, int fd, const void *bytes, size_t *size, off_t offset)
{
    enum effect effect =
        fault_strike(CALL_TRANSFER, direct == FEATURE_DIRECT_READ ? "pread" : "pwrite");
    if (effect == EFFECT_FAIL || (is_direct[fd] && lacks(direct)))
        return false;
    if (is_direct[fd] && ((uintptr_t)bytes | *size | (size_t)offset) % SECTOR != 0)
        abort();
    if (effect == EFFECT_SHORT && *size > SECTOR / 8)
        *size = *size / 3 * 2 + 1;
    return true;
}

ssize_t ckpt__sys_pread(int fd, void *bytes, size_t size, off_t offset)
{
    return admit(FEATURE_DIRECT_READ, fd, bytes, &size, offset) ? pread(fd, bytes, size, offset)
                                                                : -1;
}

/* Nothing is cached, as after a restart. */
ssize_t ckpt__sys_pread_cached(int fd, void *bytes, size_t size, off_t offset)
{
    (void)fd, (void)bytes, (void)size, (void)offset;
    if (!FAILS() && !lacks(FEATURE_READ_NOWAIT))
        errno = EAGAIN;
    return -1;
}

ssize_t ckpt__sys_pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    if (!admit(FEATURE_DIRECT_WRITE, fd, bytes, &size, offset))
        return -1;
    pthread_mutex_lock(&resizing);
    ssize_t written = pwrite(fd, bytes, size, offset);
    if (written > 0)
        disk_wrote(fd, bytes, (size_t)written, offset);
    pthread_mutex_unlock(&resizing);
    return written;
}

int ckpt__sys_fsync(int fd)
{
    bool failed = FAILS();
    int error = errno;
    syncs++;
    disk_synced(fd, !failed);
    errno = error;
    return failed ? -1 : 0;
}

static int lengthen(int fd, off_t size)
{
    struct stat about;
    if (fstat(fd, &about) != 0)
        return -1;
    if (about.st_size >= size)
        return 0;
    disk_resized(fd, size);
    return ftruncate(fd, size);
}

int ckpt__sys_fallocate(int fd, off_t offset, off_t size)
{
    if (FAILS() || lacks(FEATURE_FALLOCATE))
        return -1;
    pthread_mutex_lock(&resizing);
    int result = lengthen(fd, offset + size);
    pthread_mutex_unlock(&resizing);
    return result;
}

int ckpt__sys_ftruncate(int fd, off_t size)
{
    if (FAILS() || ftruncate(fd, size) != 0)
        return -1;
    disk_resized(fd, size);
    return 0;
}

int ckpt__sys_fstat(int fd, struct stat *out)
{
    return FAILS() ? -1 : fstat(fd, out);
}

int ckpt__sys_fstatfs(int fd, struct statfs *out)
{
    (void)fd;
    *out = (struct statfs){.f_type = lacks(FEATURE_LOCAL) ? FUSE_TYPE : EXT4_SUPER_MAGIC};
    return FAILS() ? -1 : 0;
}

int ckpt__sys_stat(const char *path, struct stat *out)
{
    return FAILS() ? -1 : stat(path, out);
}

int ckpt__sys_lstat(const char *path, struct stat *out)
{
    return FAILS() ? -1 : lstat(path, out);
}

ssize_t ckpt__sys_readlink(const char *path, char *out, size_t size)
{
    return FAILS() ? -1 : readlink(path, out, size);
}

char *ckpt__sys_realpath(const char *path, char *out)
{
    return FAILS() ? NULL : realpath(path, out);
}

int ckpt__sys_flock(int fd, int operation)
{
    return FAILS() ? -1 : flock(fd, operation);
}

int ckpt__sys_mkdir(const char *path)
{
    if (FAILS() || mkdir(path, 0777) != 0)
        return -1;
    disk_created(path);
    return 0;
}

int ckpt__sys_rmdir(const char *path)
{
    if (FAILS() || rmdir(path) != 0)
        return -1;
    disk_removed(path);
    return 0;
}

int ckpt__sys_unlink(const char *path)
{
    if (FAILS() || unlink(path) != 0)
        return -1;
    disk_removed(path);
    return 0;
}

static int give_name(int (*call)(const char *, const char *), const char *name, const char *from,
                     const char *to)
{
    enum effect effect = fault_strike(CALL_NAMING, name);
    int error = errno;
    if (effect == EFFECT_FAIL || call(from, to) != 0)
        return -1;
    disk_named(call == link ? NULL : from, to);
    errno = error;
    return effect == EFFECT_FAIL_LATE ? -1 : 0;
}

static int rename_noreplace(const char *from, const char *to)
{
    if (access(to, F_OK) != 0)
        return rename(from, to);
    errno = EEXIST;
    return -1;
}

int ckpt__sys_link(const char *from, const char *to)
{
    return lacks(FEATURE_LINK) ? -1 : give_name(link, __func__, from, to);
}

int ckpt__sys_rename(const char *from, const char *to)
{
    return give_name(rename, __func__, from, to);
}

int ckpt__sys_rename_noreplace(const char *from, const char *to)
{
    return lacks(FEATURE_NOREPLACE) ? -1 : give_name(rename_noreplace, __func__, from, to);
}

DIR *ckpt__sys_opendir(const char *path)
{
    DIR *folder = FAILS() ? NULL : opendir(path);
    handles += folder != NULL;
    return folder;
}

struct dirent *ckpt__sys_readdir(DIR *folder)
{
    return FAILS() ? NULL : readdir(folder);
}

int ckpt__sys_closedir(DIR *folder)
{
    closedir(folder);
    handles--;
    return FAILS() ? -1 : 0;
}

/* Checkpoints are mapped only to ask what is cached. Untouched memory answers that nothing is, as
 * after a restart, and so leads large reads to direct I/O. */
void *ckpt__sys_mmap(int fd, off_t offset, size_t size)
{
    (void)fd, (void)offset;
    if (FAILS() || lacks(FEATURE_MMAP))
        return MAP_FAILED;
    int resident = lacks(FEATURE_RESIDENCE) ? MAP_POPULATE : 0;
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | resident, -1, 0);
}
