#include "format/foreign/zip/archive.h"

#include <string.h>

enum {
    PENDING_BYTES = 1 << 20,
    BEST_DEFLATE_RATIO = 1032,
    FEW_MEMBERS = 10,      /* an archive of one PyTorch tensor has no more */
    HEADER_BYTES = 1 << 10 /* for a member's name, and a NumPy header after it */
};

zip_int64_t ckpt__archive_answer(ckpt__archive *archive, int status, zip_int64_t result)
{
    if (status == CKPT_OK)
        return result;
    ckpt__error_keep(&archive->error, status);
    zip_error_set(&archive->zip_error, ZIP_ER_INTERNAL, 0);
    return -1;
}

static int flush(ckpt__archive *archive)
{
    size_t size = archive->pending.count;
    if (size == 0)
        return CKPT_OK;
    archive->pending.count = 0;
    return ckpt__file_write(archive->file, archive->pending.items, size, archive->position - size);
}

static int write_bytes(ckpt__archive *archive, const void *bytes, size_t size)
{
    ckpt__put(&archive->pending, bytes, size);
    CKPT_TRY(archive->pending.status);
    archive->position += size;
    archive->size = CKPT_MAX(archive->size, archive->position);
    return archive->pending.count < PENDING_BYTES ? CKPT_OK : flush(archive);
}

static zip_int64_t read_bytes(ckpt__archive *archive, void *out, uint64_t size)
{
    size = CKPT_MIN(size, archive->size - archive->position);
    uint64_t offset = archive->start + archive->position;
    int status = CKPT_OK;
    if (archive->bytes)
        memcpy(out, archive->bytes + archive->position, size);
    else if (archive->noted || (archive->locating && size == 1))
        memset(out, 0, size);
    else
        status = ckpt__file_read(archive->file, out, size, offset);
    if (archive->noted)
        status = CKPT_PUSH(archive->noted, (ckpt__byte_range){offset, HEADER_BYTES});
    archive->position += size;
    return ckpt__archive_answer(archive, status, (zip_int64_t)size);
}

static zip_int64_t seek(ckpt__archive *archive, void *arguments, uint64_t size)
{
    zip_int64_t position = zip_source_seek_compute_offset(archive->position, archive->size,
                                                          arguments, size, &archive->zip_error);
    if (position < 0 || ckpt__archive_answer(archive, flush(archive), 0) < 0)
        return -1;
    archive->position = (uint64_t)position;
    return 0;
}

static zip_int64_t describe(ckpt__archive *archive, zip_stat_t *out)
{
    zip_stat_init(out);
    out->valid = ZIP_STAT_SIZE;
    out->size = archive->size;
    return sizeof *out;
}

static zip_int64_t serve(void *context, void *data, zip_uint64_t size, zip_source_cmd_t command)
{
    ckpt__archive *archive = context;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return archive->writing ? ZIP_SOURCE_SUPPORTS_WRITABLE : ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_STAT:
        return describe(archive, data);
    case ZIP_SOURCE_READ:
        return read_bytes(archive, data, size);
    case ZIP_SOURCE_WRITE:
        return ckpt__archive_answer(archive, write_bytes(archive, data, size), (zip_int64_t)size);
    case ZIP_SOURCE_SEEK:
    case ZIP_SOURCE_SEEK_WRITE:
        return seek(archive, data, size);
    case ZIP_SOURCE_TELL:
    case ZIP_SOURCE_TELL_WRITE:
        return (zip_int64_t)archive->position;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&archive->zip_error, data, size);
    default:
        return 0;
    }
}

int ckpt__archive_fail(ckpt__archive *archive, zip_error_t *error)
{
    CKPT_TRY(ckpt__error_raise(&archive->error));
    error = error ? error : zip_get_error(archive->zip);
    int code = zip_error_code_zip(error);
    if (code == ZIP_ER_MEMORY)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory in libzip");
    if (archive->writing)
        return ckpt__fail(CKPT_ERR_IO, "cannot write the archive: %s", zip_error_strerror(error));
    return ckpt__fail(CKPT_ERR_DAMAGED, "the zip archive is damaged: %s",
                      code == ZIP_ER_NOZIP ? "it has no valid directory, so it may be cut short"
                                           : zip_error_strerror(error));
}

static int open_source(ckpt__archive *archive)
{
    zip_error_t error;
    zip_error_init(&archive->zip_error);
    zip_error_init(&error);
    zip_source_t *source = zip_source_function_create(serve, archive, &error);
    if (source)
        archive->zip =
            zip_open_from_source(source, archive->writing ? ZIP_TRUNCATE : ZIP_RDONLY, &error);
    int status = archive->zip ? CKPT_OK : ckpt__archive_fail(archive, &error);
    if (!archive->zip)
        zip_source_free(source);
    zip_error_fini(&error);
    return status;
}

int ckpt__archive_open_within(ckpt__archive *archive, const ckpt__file *file, uint64_t start,
                              uint64_t size)
{
    archive->file = file;
    archive->start = start;
    archive->size = size;
    return open_source(archive);
}

int ckpt__archive_open(ckpt__archive *archive, const ckpt__file *file)
{
    archive->writing = file->writable;
    /* One file may be opened as an archive several times. */
    uint64_t tail = CKPT_MIN(file->size, 2 * (uint64_t)CKPT__ARCHIVE_TAIL);
    if (!archive->writing)
        CKPT_TRY(ckpt__file_preload(file, &(ckpt__byte_range){file->size - tail, tail}, 1));
    return ckpt__archive_open_within(archive, file, 0, file->size);
}

int ckpt__archive_open_memory(ckpt__archive *archive, const void *bytes, size_t size)
{
    archive->bytes = bytes;
    return ckpt__archive_open_within(archive, NULL, 0, size);
}

/* libzip does not tell where the headers are, but we see where it looks for them. It is given
 * zeros there, so `scout` is good for nothing else. */
static int preload_headers(const ckpt__archive *archive, ckpt__archive *scout,
                           ckpt__byte_ranges *headers)
{
    CKPT_TRY(ckpt__archive_open_within(scout, archive->file, archive->start, archive->size));
    scout->noted = headers;
    for (zip_int64_t i = 0; i < zip_get_num_entries(scout->zip, 0); i++) {
        zip_file_t *member = zip_fopen_index(scout->zip, (uint64_t)i, ZIP_FL_COMPRESSED);
        if (member)
            zip_fclose(member);
    }
    CKPT_TRY(ckpt__error_raise(&scout->error));
    return ckpt__file_preload(archive->file, headers->items, headers->count);
}

int ckpt__archive_preload_headers(const ckpt__archive *archive)
{
    if (!archive->file || !ckpt__is_remote(archive->file->path) ||
        zip_get_num_entries(archive->zip, 0) <= FEW_MEMBERS)
        return CKPT_OK;
    ckpt__archive scout = {0};
    ckpt__byte_ranges headers = {0};
    int status = preload_headers(archive, &scout, &headers);
    ckpt__archive_clear(&scout);
    CKPT_CLEAR(&headers);
    return status;
}

int ckpt__archive_describe(ckpt__archive *archive, uint64_t index, zip_stat_t *member)
{
    if (zip_stat_index(archive->zip, index, 0, member) != 0)
        return ckpt__archive_fail(archive, NULL);
    return CKPT_OK;
}

static int read_start(ckpt__archive *archive, uint64_t member, zip_flags_t flags, void *out,
                      size_t size)
{
    zip_file_t *file = zip_fopen_index(archive->zip, member, flags);
    if (!file)
        return ckpt__archive_fail(archive, NULL);
    zip_int64_t got = zip_fread(file, out, size);
    int status = CKPT_OK;
    if (got < 0)
        status = ckpt__archive_fail(archive, zip_file_get_error(file));
    else if ((size_t)got < size)
        status = ckpt__fail(CKPT_ERR_DAMAGED, "it is cut short");
    zip_fclose(file);
    return status;
}

int ckpt__archive_peek(ckpt__archive *archive, uint64_t member, void *out, size_t size)
{
    return read_start(archive, member, 0, out, size);
}

/* libzip has no call for this, but we see where it reads the member's first byte. */
int ckpt__archive_locate(ckpt__archive *archive, const zip_stat_t *member, uint64_t *offset)
{
    bool stored = member->comp_method == ZIP_CM_STORE;
    unsigned char first;
    if (member->encryption_method != ZIP_EM_NONE)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is encrypted");
    if (!stored && member->comp_method != ZIP_CM_DEFLATE)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "it is compressed by method %u, which is not deflate",
                          member->comp_method);
    archive->locating = true;
    int status = read_start(archive, member->index, ZIP_FL_COMPRESSED, &first, 1);
    archive->locating = false;
    CKPT_TRY(status);
    *offset = archive->start + archive->position - 1;
    if (member->comp_size > archive->size - (archive->position - 1) ||
        (stored ? member->size != member->comp_size
                : member->size / BEST_DEFLATE_RATIO > member->comp_size))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its size does not fit the archive");
    return CKPT_OK;
}

int ckpt__archive_finish(ckpt__archive *archive)
{
    /* The end record alone. libzip would write no file for an archive without members. */
    static const char empty[22] = "PK\5\6";
    if (zip_close(archive->zip) != 0)
        return ckpt__archive_fail(archive, NULL);
    archive->zip = NULL;
    if (archive->size == 0)
        CKPT_TRY(write_bytes(archive, empty, sizeof empty));
    return flush(archive);
}

void ckpt__archive_clear(ckpt__archive *archive)
{
    if (archive->zip)
        zip_discard(archive->zip);
    zip_error_fini(&archive->zip_error);
    ckpt__buffer_clear(&archive->pending);
}
