#include "format/storage/folder.h"

#include "base/text.h"
#include "format/storage/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

/* Yields 0, or the errno of a call that failed for another reason than a signal. */
#define RETRY(error, call)                                                                         \
    do                                                                                             \
        (error) = (call) < 0 ? errno : 0;                                                          \
    while ((error) == EINTR)

int ckpt__path_join(const char *folder, const char *name, char **out)
{
    return ckpt__format(out, "%s%s%s", folder, ckpt__ends_with(folder, "/") ? "" : "/", name);
}

static size_t without_slashes(const char *path, size_t length)
{
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length;
}

size_t ckpt__path_length(const char *path)
{
    return without_slashes(path, strlen(path));
}

/* The length of the parent of the first `length` bytes of `path`; 0 if they name none. */
static size_t parent_length(const char *path, size_t length)
{
    for (length = without_slashes(path, length); length > 0 && path[length - 1] != '/';)
        length--;
    return without_slashes(path, length);
}

int ckpt__path_parent(const char *path, char **out)
{
    size_t length = parent_length(path, strlen(path));
    return length ? ckpt__format(out, "%.*s", (int)length, path) : ckpt__format(out, ".");
}

int ckpt__path_absolute(const char *path, char **out)
{
    char current[PATH_MAX] = "";
    if (*path != '/' && !getcwd(current, sizeof current))
        return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot find the current folder");
    CKPT_TRY(ckpt__format(out, "%s/%s", current, path));
    char *to = *out;
    for (const char *from = *out; *from;) {
        size_t length = strcspn(from + 1, "/");
        if (length > 1 || (length == 1 && from[1] != '.'))
            to = (char *)memmove(to, from, length + 1) + length + 1;
        from += length + 1;
    }
    to[to == *out] = '\0';
    return CKPT_OK;
}

bool ckpt__is_file_name(const char *name)
{
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static int status_of(int error)
{
    return error == ENOENT || error == ENOTDIR ? CKPT_ERR_NOT_FOUND : CKPT_ERR_IO;
}

int ckpt__path_examine(const char *path, struct stat *out)
{
    int error;
    RETRY(error, ckpt__sys_stat(path, out));
    return error ? ckpt__fail_errno(status_of(error), error, "cannot open %s", path) : CKPT_OK;
}

bool ckpt__is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

bool ckpt__path_has_changed(const char *path, const struct stat *before)
{
    struct stat now;
    int error;
    RETRY(error, ckpt__sys_stat(path, &now));
    return error ? status_of(error) == CKPT_ERR_NOT_FOUND : !ckpt__is_same_file(&now, before);
}

int ckpt__path_expect_size(const char *path, uint64_t size)
{
    struct stat about;
    int status = ckpt__path_examine(path, &about);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s is missing", path);
    if (status == CKPT_OK && (uint64_t)about.st_size != size)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s has %" PRIu64 " bytes, but should have %" PRIu64,
                          path, (uint64_t)about.st_size, size);
    return status;
}

int ckpt__folder_sync(const char *path)
{
    int fd, error;
    RETRY(error, fd = ckpt__sys_open(path, O_RDONLY | O_DIRECTORY));
    if (!error) {
        error = ckpt__sys_fsync(fd) != 0 ? errno : 0;
        ckpt__sys_close(fd);
    }
    /* Some network file systems have no sync for folders, and say so in these ways. */
    if (error && error != EINVAL && error != ENOTSUP)
        return ckpt__fail_errno(CKPT_ERR_IO, error, "cannot sync the folder %s", path);
    return CKPT_OK;
}

int ckpt__folder_sync_above(const char *path, size_t levels)
{
    char upward[PATH_MAX];
    struct stat below, above;
    CKPT_TRY(ckpt__path_examine(path, &below));
    size_t length = (size_t)snprintf(upward, sizeof upward, "%s", path);
    for (; levels > 0 && length + sizeof "/.." <= sizeof upward; levels--, below = above) {
        length = (size_t)(stpcpy(upward + length, "/..") - upward);
        int status = ckpt__path_examine(upward, &above);
        if (status == CKPT_OK && (above.st_dev != below.st_dev || above.st_ino == below.st_ino))
            break;
        if (status == CKPT_OK)
            status = ckpt__folder_sync(upward);
        /* A folder that the user may not read was not made for this job. */
        if (status != CKPT_OK)
            return ckpt_last_errno() == EACCES ? CKPT_OK : status;
    }
    return CKPT_OK;
}

static int refuse_dangling_link(const char *path)
{
    char name[PATH_MAX], target[PATH_MAX];
    struct stat about;
    snprintf(name, sizeof name, "%.*s", (int)ckpt__path_length(path), path);
    ssize_t length = readlink(name, target, sizeof target);
    if (length < 0 || ckpt__path_examine(name, &about) != CKPT_ERR_NOT_FOUND)
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_NOT_FOUND, "%s is a symbolic link to %.*s, which does not exist",
                      name, (int)length, target);
}

static int make_under(const char *parent, const char *path, size_t *made)
{
    int error;
    RETRY(error, ckpt__sys_mkdir(path));
    if (error == ENOENT && strcmp(parent, path) != 0) {
        CKPT_TRY(ckpt__folder_make(parent, made));
        RETRY(error, ckpt__sys_mkdir(path));
    }
    if (error == EEXIST)
        return refuse_dangling_link(path);
    if (error)
        return ckpt__fail_errno(CKPT_ERR_IO, error, "cannot make the folder %s", path);
    ++*made;
    return ckpt__folder_sync(parent);
}

int ckpt__folder_make(const char *path, size_t *made)
{
    char *parent;
    *made = 0;
    CKPT_TRY(ckpt__path_parent(path, &parent));
    int status = make_under(parent, path, made);
    free(parent);
    return status;
}

void ckpt__folder_unmake(const char *path, size_t made)
{
    char folder[PATH_MAX];
    size_t length = strlen(path);
    for (int error; made > 0 && length > 0 && length < sizeof folder;) {
        snprintf(folder, sizeof folder, "%.*s", (int)length, path);
        RETRY(error, ckpt__sys_rmdir(folder));
        if (error && error != ENOENT)
            return;
        made -= !error;
        length = length > 1 ? parent_length(path, length) : 0;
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
        if (!entry || !ckpt__is_file_name(entry->d_name))
            continue;
        const char *name;
        CKPT_TRY(ckpt__arena_text(&out->arena, entry->d_name, &name));
        CKPT_TRY(CKPT_PUSH(&out->names, name));
    }
}

int ckpt__folder_list(const char *path, ckpt__listing *out)
{
    DIR *folder;
    int error;
    RETRY(error, (folder = ckpt__sys_opendir(path)) ? 0 : -1);
    if (!folder)
        return ckpt__fail_errno(status_of(error), error, "cannot list %s", path);
    int status = read_names(folder, path, out);
    ckpt__sys_closedir(folder);
    ckpt__sort(out->names.items, out->names.count, sizeof *out->names.items, ckpt__compare_texts);
    return status;
}

void ckpt__listing_clear(ckpt__listing *listing)
{
    CKPT_CLEAR(&listing->names);
    ckpt__arena_clear(&listing->arena);
}

static bool is_unsupported(int error)
{
    return error == EINVAL || error == ENOSYS || error == ENOTSUP || error == EPERM;
}

static int rename_exclusive(const char *from, const char *to)
{
    int error, ignored;
    RETRY(error, ckpt__sys_rename_noreplace(from, to));
    if (!is_unsupported(error))
        return error;
    RETRY(error, ckpt__sys_link(from, to));
    if (!error)
        RETRY(ignored, ckpt__sys_unlink(from));
    if (!is_unsupported(error))
        return error;
    struct stat about;
    RETRY(error, ckpt__sys_stat(to, &about));
    if (error != ENOENT)
        return error ? error : EEXIST;
    RETRY(error, ckpt__sys_rename(from, to));
    return error;
}

int ckpt__rename(const char *from, const char *to, bool replace)
{
    int error;
    if (replace)
        RETRY(error, ckpt__sys_rename(from, to));
    else
        error = rename_exclusive(from, to);
    if (error == EEXIST)
        return ckpt__fail(CKPT_ERR_EXISTS, "%s already exists", to);
    return error ? ckpt__fail_errno(CKPT_ERR_IO, error, "cannot rename %s to %s", from, to)
                 : CKPT_OK;
}

int ckpt__remove_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    int error;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return ENAMETOOLONG;
    RETRY(error, ckpt__sys_unlink(path));
    return error == ENOENT ? 0 : error;
}

ckpt__save_id ckpt__new_save_id(void)
{
    static atomic_uint saves;
    uint64_t bits;
    if (getentropy(&bits, sizeof bits) != 0) {
        struct timespec time;
        clock_gettime(CLOCK_REALTIME, &time);
        bits = ((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec + saves++) ^
               (uint64_t)getpid() << 40;
    }
    ckpt__save_id id;
    snprintf(id.text, sizeof id.text, "%016" PRIx64, bits);
    return id;
}
