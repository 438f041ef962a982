#include "format/storage/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

int ckpt__sys_open(const char *path, int flags)
{
    return open(path, flags | O_CLOEXEC, 0666);
}

int ckpt__sys_close(int fd)
{
    return close(fd);
}

ssize_t ckpt__sys_pread(int fd, void *bytes, size_t size, off_t offset)
{
    return pread(fd, bytes, size, offset);
}

ssize_t ckpt__sys_pread_cached(int fd, void *bytes, size_t size, off_t offset)
{
    return preadv2(fd, &(struct iovec){bytes, size}, 1, offset, RWF_NOWAIT);
}

ssize_t ckpt__sys_pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    return pwrite(fd, bytes, size, offset);
}

int ckpt__sys_fsync(int fd)
{
    return fsync(fd);
}

/* Not posix_fallocate, which falls back to writing every block. */
int ckpt__sys_fallocate(int fd, off_t offset, off_t size)
{
#ifdef __linux__
    return fallocate(fd, 0, offset, size);
#else
    return (void)fd, (void)offset, (void)size, errno = ENOSYS, -1;
#endif
}

int ckpt__sys_ftruncate(int fd, off_t size)
{
    return ftruncate(fd, size);
}

int ckpt__sys_fstat(int fd, struct stat *out)
{
    return fstat(fd, out);
}

int ckpt__sys_fstatfs(int fd, struct statfs *out)
{
    return fstatfs(fd, out);
}

int ckpt__sys_stat(const char *path, struct stat *out)
{
    return stat(path, out);
}

int ckpt__sys_lstat(const char *path, struct stat *out)
{
    return lstat(path, out);
}

ssize_t ckpt__sys_readlink(const char *path, char *out, size_t size)
{
    return readlink(path, out, size);
}

char *ckpt__sys_realpath(const char *path, char *out)
{
    return realpath(path, out);
}

int ckpt__sys_flock(int fd, int operation)
{
    return flock(fd, operation);
}

int ckpt__sys_mkdir(const char *path)
{
    return mkdir(path, 0777);
}

int ckpt__sys_rmdir(const char *path)
{
    return rmdir(path);
}

int ckpt__sys_unlink(const char *path)
{
    return unlink(path);
}

int ckpt__sys_link(const char *from, const char *to)
{
    return link(from, to);
}

int ckpt__sys_rename(const char *from, const char *to)
{
    return rename(from, to);
}

int ckpt__sys_rename_noreplace(const char *from, const char *to)
{
#ifdef RENAME_NOREPLACE
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
#else
    return (void)from, (void)to, errno = ENOSYS, -1;
#endif
}

DIR *ckpt__sys_opendir(const char *path)
{
    return opendir(path);
}

struct dirent *ckpt__sys_readdir(DIR *folder)
{
    return readdir(folder);
}

int ckpt__sys_closedir(DIR *folder)
{
    return closedir(folder);
}

void *ckpt__sys_mmap(int fd, off_t offset, size_t size)
{
    return mmap(NULL, size, PROT_READ, MAP_SHARED, fd, offset);
}
