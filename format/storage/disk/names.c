#include "format/storage/disk/disk.h"

#include "base/text.h"
#include "format/storage/sys.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static int status_of(int error)
{
    return error == ENOENT || error == ENOTDIR ? CKPT_ERR_NOT_FOUND : CKPT_ERR_IO;
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

void ckpt__disk_describe(const struct stat *about, ckpt__facts *out)
{
    /* A new hard link to an old file changes only its ctime. */
    bool linked = S_ISREG(about->st_mode) && about->st_nlink > 1;
    *out = (ckpt__facts){
        .kind = S_ISREG(about->st_mode)   ? CKPT__IS_FILE
                : S_ISDIR(about->st_mode) ? CKPT__IS_FOLDER
                : S_ISLNK(about->st_mode) ? CKPT__IS_LINK
                                          : CKPT__IS_SPECIAL,
        .size = (uint64_t)about->st_size,
        .modified = linked ? CKPT_MAX(about->st_mtime, about->st_ctime) : about->st_mtime,
        .volume = about->st_dev,
        .number = about->st_ino,
        .changed = nanoseconds(about->st_ctim),
    };
    snprintf(out->version.text, sizeof out->version.text, "%" PRIx64, nanoseconds(about->st_mtim));
}

/* The system follows a link that has "/" or "/." after it. */
static int examine_last_name(const char *path, struct stat *out)
{
    char name[PATH_MAX];
    size_t length = strlen(path);
    while (length > 1 && (path[length - 1] == '/' || memcmp(path + length - 2, "/.", 2) == 0))
        length--;
    if (length >= sizeof name)
        return errno = ENAMETOOLONG, -1;
    snprintf(name, sizeof name, "%.*s", (int)length, path);
    return ckpt__sys_lstat(name, out);
}

int ckpt__disk_examine(const char *path, bool follow_link, ckpt__facts *out)
{
    struct stat about = {0};
    int error;
    CKPT_RETRY(error, follow_link ? ckpt__sys_stat(path, &about) : examine_last_name(path, &about));
    if (error)
        return ckpt__fail_errno(status_of(error), error, "cannot open %s", path);
    ckpt__disk_describe(&about, out);
    return CKPT_OK;
}

int ckpt__disk_resolve(const char *path, char **out)
{
    char resolved[PATH_MAX];
    int error;
    CKPT_RETRY(error, ckpt__sys_realpath(path, resolved) ? 0 : -1);
    if (error)
        return ckpt__fail_errno(status_of(error), error, "cannot examine %s", path);
    return ckpt__copy_text(out, resolved);
}

int ckpt__disk_sync_folder(const char *path)
{
    int fd, error;
    CKPT_RETRY(error, fd = ckpt__sys_open(path, O_RDONLY | O_DIRECTORY));
    if (!error) {
        error = ckpt__sys_fsync(fd) != 0 ? errno : 0;
        ckpt__sys_close(fd);
    }
    /* Some network file systems have no sync for folders, and say so in these ways. */
    if (error && error != EINVAL && error != ENOTSUP)
        return ckpt__fail_errno(CKPT_ERR_IO, error, "cannot sync the folder %s", path);
    return CKPT_OK;
}

int ckpt__disk_sync_above(const char *path, size_t levels)
{
    char upward[PATH_MAX];
    ckpt__facts below, above;
    CKPT_TRY(ckpt__examine(path, &below));
    size_t length = (size_t)snprintf(upward, sizeof upward, "%s", path);
    for (; levels > 0 && length + sizeof "/.." <= sizeof upward; levels--, below = above) {
        length = (size_t)(stpcpy(upward + length, "/..") - upward);
        int status = ckpt__examine(upward, &above);
        if (status == CKPT_OK && (above.volume != below.volume || above.number == below.number))
            break;
        if (status == CKPT_OK)
            status = ckpt__disk_sync_folder(upward);
        /* A folder that the user may not read was not made for this job. */
        if (status != CKPT_OK)
            return ckpt_last_errno() == EACCES ? CKPT_OK : status;
    }
    return CKPT_OK;
}

static int refuse_dangling_link(const char *path)
{
    char name[PATH_MAX], target[PATH_MAX];
    ckpt__facts about;
    snprintf(name, sizeof name, "%.*s", (int)ckpt__path_length(path), path);
    ssize_t length;
    int error;
    CKPT_RETRY(error, length = ckpt__sys_readlink(name, target, sizeof target));
    if (error || ckpt__examine(name, &about) != CKPT_ERR_NOT_FOUND)
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_NOT_FOUND, "%s is a symbolic link to %.*s, which does not exist",
                      name, (int)length, target);
}

static int make_under(const char *parent, const char *path, size_t *made)
{
    int error;
    CKPT_RETRY(error, ckpt__sys_mkdir(path));
    if (error == ENOENT && strcmp(parent, path) != 0) {
        CKPT_TRY(ckpt__disk_make_folder(parent, made));
        CKPT_RETRY(error, ckpt__sys_mkdir(path));
    }
    if (error == EEXIST)
        return refuse_dangling_link(path);
    if (error)
        return ckpt__fail_errno(CKPT_ERR_IO, error, "cannot make the folder %s", path);
    ++*made;
    return ckpt__disk_sync_folder(parent);
}

int ckpt__disk_make_folder(const char *path, size_t *made)
{
    char *parent;
    *made = 0;
    CKPT_TRY(ckpt__path_parent(path, &parent));
    int status = make_under(parent, path, made);
    free(parent);
    return status;
}

void ckpt__disk_unmake_folder(const char *path, size_t made)
{
    char folder[PATH_MAX];
    size_t length = strlen(path);
    for (int error; made > 0 && length > 0 && length < sizeof folder;) {
        snprintf(folder, sizeof folder, "%.*s", (int)length, path);
        CKPT_RETRY(error, ckpt__sys_rmdir(folder));
        if (error && error != ENOENT)
            return;
        made -= !error;
        length = length > 1 ? ckpt__path_parent_length(path, length) : 0;
    }
}

static int read_names(DIR *folder, const char *path, ckpt__listing *out)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = ckpt__sys_readdir(folder);
        if (!entry && errno == 0)
            return CKPT_OK;
        if (!entry && errno != EINTR)
            return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot list %s", path);
        if (entry)
            CKPT_TRY(ckpt__listing_add(out, entry->d_name, NULL));
    }
}

int ckpt__disk_list(const char *path, ckpt__listing *out)
{
    DIR *folder;
    int error;
    CKPT_RETRY(error, (folder = ckpt__sys_opendir(path)) ? 0 : -1);
    if (!folder)
        return ckpt__fail_errno(status_of(error), error, "cannot list %s", path);
    int status = read_names(folder, path, out);
    ckpt__sys_closedir(folder);
    return status;
}

static bool is_unsupported(int error)
{
    return error == EINVAL || error == ENOSYS || error == ENOTSUP || error == EPERM;
}

static int rename_exclusive(const char *from, const char *to)
{
    int error, ignored;
    CKPT_RETRY(error, ckpt__sys_rename_noreplace(from, to));
    if (!is_unsupported(error))
        return error;
    CKPT_RETRY(error, ckpt__sys_link(from, to));
    if (!error)
        CKPT_RETRY(ignored, ckpt__sys_unlink(from));
    if (!is_unsupported(error))
        return error;
    struct stat about;
    CKPT_RETRY(error, ckpt__sys_stat(to, &about));
    if (error != ENOENT)
        return error ? error : EEXIST;
    CKPT_RETRY(error, ckpt__sys_rename(from, to));
    return error;
}

int ckpt__disk_rename(const char *from, const char *to, bool replace)
{
    int error;
    if (replace)
        CKPT_RETRY(error, ckpt__sys_rename(from, to));
    else
        error = rename_exclusive(from, to);
    if (error == EEXIST)
        return ckpt__fail(CKPT_ERR_EXISTS, "%s already exists", to);
    return error ? ckpt__fail_errno(CKPT_ERR_IO, error, "cannot rename %s to %s", from, to)
                 : CKPT_OK;
}

int ckpt__disk_link(const char *from, const char *to)
{
    int error;
    CKPT_RETRY(error, ckpt__sys_link(from, to));
    return error ? ckpt__fail_errno(CKPT_ERR_IO, error, "cannot link %s to %s", from, to) : CKPT_OK;
}

int ckpt__disk_remove(const char *path)
{
    int error;
    CKPT_RETRY(error, ckpt__sys_unlink(path));
    if (error && error != ENOENT)
        return ckpt__fail_errno(CKPT_ERR_IO, error, "cannot remove %s", path);
    return CKPT_OK;
}

bool ckpt__was_closed(void)
{
    int error = ckpt_last_errno();
    return error == EACCES || error == EPERM || error == EROFS || error == ENOTDIR ||
           error == ELOOP || error == EISDIR;
}
