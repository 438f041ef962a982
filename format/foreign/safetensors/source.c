#include "format/foreign/safetensors/safetensors.h"

#include "base/text.h"
#include "format/foreign/safetensors/shards.h"
#include "format/source/stream.h"

#include <inttypes.h>

static int locate(ckpt__part part, uint64_t *offset)
{
    *offset = *(const uint64_t *)ckpt__part_entry(part)->detail;
    return CKPT_OK;
}

static int read_run(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    uint64_t offset;
    CKPT_TRY(locate(ref->part, &offset));
    return ckpt__stream_read_file(stream, ref->part.source, ckpt__part_file(ref->part), out,
                                  ref->size, offset + ref->offset);
}

static const ckpt__source_type safetensors_type = {
    .format = "safetensors", .read = read_run, .locate = locate};

/* The first byte from `at` that is not JSON's white space, or 0. */
static unsigned char first_token(const ckpt__probe *probe, size_t at)
{
    while (at < probe->head_size && probe->head[at] && strchr(" \t\r\n", probe->head[at]))
        at++;
    return at < probe->head_size ? probe->head[at] : 0;
}

/* The format has no signature. A file with its ending but a wrong size is taken as a damaged one.
 */
bool ckpt__is_safetensors(const ckpt__probe *probe)
{
    return first_token(probe, CKPT__SAFETENSORS_PREFIX) == '{' &&
           (CKPT_PROBE_HAS(probe, 4, "\0\0\0\0") || ckpt__ends_with(probe->name, ".safetensors"));
}

bool ckpt__is_safetensors_index(const ckpt__probe *probe)
{
    return first_token(probe, CKPT_PROBE_HAS(probe, 0, "\xef\xbb\xbf") ? 3 : 0) == '{' ||
           ckpt__ends_with(probe->name, ".safetensors.index.json");
}

static int check_header_size(uint64_t size, uint64_t room)
{
    if (size > CKPT__SAFETENSORS_MAX_HEADER)
        return ckpt__fail(size > room ? CKPT_ERR_DAMAGED : CKPT_ERR_LIMIT,
                          "its header claims %" PRIu64 " bytes; the limit of safetensors is %d",
                          size, CKPT__SAFETENSORS_MAX_HEADER);
    if (size > room)
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "the file is cut short: it ends within its header of %" PRIu64 " bytes",
                          size);
    return CKPT_OK;
}

/* Our text cannot hold a zero, so it becomes the replacement character. */
static int replace_zeros(char *text, size_t size, const char *path, ckpt__catalog *catalog)
{
    static const char zero[] = "\\u0000";
    bool found = false;
    for (char *at = text, *end = text + size;
         end - at > 1 && (at = memchr(at, '\\', (size_t)(end - at - 1))); at += 2) {
        if (strncmp(at, zero, sizeof zero - 1) == 0) {
            memcpy(at + 2, (char[]){'f', 'f', 'f', 'd'}, 4);
            found = true;
        }
    }
    return found ? ckpt__catalog_warn(catalog,
                                      "the header of %s has zero characters, which are "
                                      "read as U+FFFD",
                                      path)
                 : CKPT_OK;
}

int ckpt__safetensors_read(const ckpt__file *file, uint64_t start, uint32_t position,
                           ckpt__catalog *catalog, ckpt__index *omitted)
{
    uint64_t size, room = file->size - start - CKPT__SAFETENSORS_PREFIX;
    char *text;
    CKPT_TRY(ckpt__file_read(file, &size, sizeof size, start));
    CKPT_TRY(ckpt__prefix_error(check_header_size(size, room), "%s", file->path));
    CKPT_TRY(CKPT_ALLOC(text, size + 1));
    int status = ckpt__file_read(file, text, size, start + CKPT__SAFETENSORS_PREFIX);
    if (status == CKPT_OK)
        status = replace_zeros(text, size, file->path, catalog);
    if (status == CKPT_OK)
        status = ckpt__prefix_error(
            ckpt__safetensors_parse(text, size, room - size, position, catalog, omitted), "%s",
            file->path);
    free(text);
    return status;
}

int ckpt__safetensors_open(const ckpt__probe *probe, ckpt__source **out)
{
    CKPT_TRY(ckpt__probe_source(probe, &safetensors_type, sizeof **out, out));
    return ckpt__safetensors_read(&probe->file, 0, 0, &(*out)->catalog, NULL);
}

struct sharded {
    ckpt__catalog *catalog;
    ckpt__index omitted;
};

static int add_shard(void *context, const ckpt__probe *probe)
{
    struct sharded *sharded = context;
    return ckpt__safetensors_read(&probe->file, 0, (uint32_t)sharded->catalog->files.count - 1,
                                  sharded->catalog, &sharded->omitted);
}

static size_t holder_of(void *context, const char *name)
{
    const struct sharded *sharded = context;
    size_t at = ckpt__index_find(&sharded->catalog->names, name);
    if (at == CKPT__NONE)
        return ckpt__index_find(&sharded->omitted, name);
    return sharded->catalog->entries.items[at].files[0];
}

int ckpt__safetensors_open_index(const ckpt__probe *probe, ckpt__source **out)
{
    CKPT_TRY(ckpt__probe_source(probe, &safetensors_type, sizeof **out, out));
    struct sharded sharded = {.catalog = &(*out)->catalog};
    ckpt__shard_reader reader = {ckpt__is_safetensors, "safetensors", add_shard, holder_of,
                                 &sharded};
    int status = ckpt__read_shards(probe, sharded.catalog, &reader);
    ckpt__index_clear(&sharded.omitted);
    return status;
}
