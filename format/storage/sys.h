/* What the file system's backend asks of the system. Each function is one libc call, and sets errno
 * as that does. The fault tests link their own sys.c; retries and messages belong in disk/. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/types.h>

int ckpt__sys_open(const char *path, int flags); /* new files get 0666, less the umask */
int ckpt__sys_close(int fd);
ssize_t ckpt__sys_pread(int fd, void *bytes, size_t size, off_t offset);
ssize_t ckpt__sys_pread_cached(int fd, void *bytes, size_t size, off_t offset); /* never waits */
ssize_t ckpt__sys_pwrite(int fd, const void *bytes, size_t size, off_t offset);
int ckpt__sys_fsync(int fd);
int ckpt__sys_fallocate(int fd, off_t offset, off_t size);
int ckpt__sys_ftruncate(int fd, off_t size);
int ckpt__sys_fstat(int fd, struct stat *out);
int ckpt__sys_fstatfs(int fd, struct statfs *out);
int ckpt__sys_stat(const char *path, struct stat *out);
int ckpt__sys_lstat(const char *path, struct stat *out);
ssize_t ckpt__sys_readlink(const char *path, char *out, size_t size);
char *ckpt__sys_realpath(const char *path, char *out);
int ckpt__sys_flock(int fd, int operation);
int ckpt__sys_mkdir(const char *path);
int ckpt__sys_rmdir(const char *path);
int ckpt__sys_unlink(const char *path);
int ckpt__sys_link(const char *from, const char *to);
int ckpt__sys_rename(const char *from, const char *to);
int ckpt__sys_rename_noreplace(const char *from, const char *to);
DIR *ckpt__sys_opendir(const char *path);
struct dirent *ckpt__sys_readdir(DIR *folder);
int ckpt__sys_closedir(DIR *folder);
void *ckpt__sys_mmap(int fd, off_t offset, size_t size); /* shared, and for reading */
