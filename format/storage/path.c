#include "format/storage/path.h"

#include "base/text.h"
#include "format/storage/backend.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Colons inside it cover chains, such as "simplecache::s3://". */
size_t ckpt__scheme_length(const char *path)
{
    size_t length = strspn(path, LETTERS "0123456789+-._:");
    bool found = strspn(path, LETTERS) > 0 && path[length - 1] == ':' && path[length] == '/';
    return found ? length - 1 : 0;
}

/* Of "s3://bucket" in a URL, and of "/" in an absolute path. */
static size_t root_length(const char *path)
{
    size_t length = ckpt__scheme_length(path);
    if (length == 0)
        return *path == '/';
    length += 1 + strspn(path + length + 1, "/");
    return length + strcspn(path + length, "/");
}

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

const char *ckpt__path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

size_t ckpt__path_parent_length(const char *path, size_t length)
{
    for (length = without_slashes(path, length); length > 0 && path[length - 1] != '/';)
        length--;
    return CKPT_MAX(without_slashes(path, length), root_length(path));
}

int ckpt__path_parent(const char *path, char **out)
{
    size_t length = ckpt__path_parent_length(path, strlen(path));
    return length ? ckpt__format(out, "%.*s", (int)length, path) : ckpt__format(out, ".");
}

static int decode_percents(const char *url, char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++, to++) {
        *to = *from;
        if (*from != '%' || !isxdigit((unsigned char)from[1]) || !isxdigit((unsigned char)from[2]))
            continue;
        *to = (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
        from += 2;
        if (*to == '\0' || *to == '/')
            return ckpt__fail(CKPT_ERR_ARGUMENT, "%s encodes a character that no name can hold",
                              url);
    }
    *to = '\0';
    return CKPT_OK;
}

/* RFC 8089 allows file:/path, file:///path and file://localhost/path. */
static int path_of_file_url(const char *url, char **out)
{
    static const char local[] = "//localhost/";
    const char *path = strchr(url, '/');
    if (strncasecmp(path, local, strlen(local)) == 0)
        path += strlen(local) - 1;
    else if (ckpt__starts_with(path, "///"))
        path += 2;
    else if (ckpt__starts_with(path, "//"))
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "%s names no path on this machine: write file:///absolute/path, with "
                          "three slashes",
                          url);
    CKPT_TRY(ckpt__copy_text(out, path));
    int status = decode_percents(url, *out);
    if (status != CKPT_OK) {
        free(*out);
        *out = NULL;
    }
    return status;
}

int ckpt__path_accept(const char *path, char **out)
{
    const ckpt__backend *backend;
    if (strncasecmp(path, "file:/", strlen("file:/")) == 0)
        return path_of_file_url(path, out);
    CKPT_TRY(ckpt__backend_of(path, &backend));
    CKPT_TRY(ckpt__copy_text(out, path));
    for (size_t i = 0, length = ckpt__scheme_length(path); i < length; i++)
        (*out)[i] = (char)tolower((unsigned char)path[i]);
    int status = backend->accept ? backend->accept(*out) : CKPT_OK;
    if (status != CKPT_OK) {
        free(*out);
        *out = NULL;
    }
    return status;
}

/* `path` is empty, or starts with a slash. Returns its new end. */
static char *drop_empty_segments(char *path)
{
    char *to = path;
    for (const char *from = path; *from;) {
        size_t length = strcspn(from + 1, "/");
        if (length > 1 || (length == 1 && from[1] != '.'))
            to = (char *)memmove(to, from, length + 1) + length + 1;
        from += length + 1;
    }
    return to;
}

static int make_absolute(const char *path, char **out)
{
    char current[PATH_MAX] = "";
    if (*path != '/' && !getcwd(current, sizeof current))
        return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot find the current folder");
    CKPT_TRY(ckpt__format(out, "%s/%s", current, path));
    char *end = drop_empty_segments(*out);
    end[end == *out] = '\0';
    return CKPT_OK;
}

int ckpt__path_absolute(const char *path, char **out)
{
    char *accepted;
    CKPT_TRY(ckpt__path_accept(path, &accepted));
    if (ckpt__scheme_length(accepted) > 0) {
        *drop_empty_segments(accepted + root_length(accepted)) = '\0';
        *out = accepted;
        return CKPT_OK;
    }
    int status = make_absolute(accepted, out);
    free(accepted);
    return status;
}

bool ckpt__is_file_name(const char *name)
{
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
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
