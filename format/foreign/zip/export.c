/* libzip pulls each member's bytes in turn, while the job's threads read a window of chunks ahead.
 */
#include "format/foreign/numpy/numpy.h"

#include "format/foreign/numpy/header.h"
#include "format/foreign/zip/archive.h"
#include "format/native/data_file.h"
#include "format/source/stream.h"

#include <string.h>

enum {
    WINDOW_BYTES = 24 << 20,
    BEST_DEFLATE_LEVEL = 9
};

struct writer {
    ckpt__source *source;
    ckpt__staging *staging;
    ckpt__file file;
    ckpt__archive archive;
    ckpt__buffer text;
    ckpt__chunk_refs refs; /* of all members, in order */
    size_t runs_read;
    ckpt__scratch window;
    ckpt__cursor unsent; /* of the window */
};

struct member {
    struct writer *writer;
    ckpt__cursor header;
    uint64_t size, data_left;
};

static int read_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                      size_t count)
{
    return ckpt__stream_read(stream, refs, count, ckpt__sink_to_target, context);
}

static int fill_window(struct writer *writer)
{
    ckpt__chunk_ref *refs = writer->refs.items + writer->runs_read;
    size_t count = 0, size = 0;
    while (writer->runs_read + count < writer->refs.count && size < WINDOW_BYTES)
        size += refs[count++].size;
    CKPT_TRY(ckpt__scratch_reserve(&writer->window, size));
    for (size_t i = 0, at = 0; i < count; at += refs[i++].size)
        refs[i].target = writer->window.bytes + at;
    writer->runs_read += count;
    writer->unsent = ckpt__cursor_over(writer->window.bytes, size);
    return ckpt__scan(writer->staging->request->job, refs, count, read_batch, NULL);
}

static int send_bytes(struct member *member, void *out, uint64_t *size)
{
    ckpt__cursor *from = &member->header;
    if (from->left == 0 && member->data_left > 0) {
        from = &member->writer->unsent;
        if (from->left == 0)
            CKPT_TRY(fill_window(member->writer));
        *size = CKPT_MIN(*size, CKPT_MIN(member->data_left, from->left));
        member->data_left -= *size;
    }
    *size = CKPT_MIN(*size, from->left);
    ckpt__take_into(from, out, *size);
    return CKPT_OK;
}

static zip_int64_t serve(void *context, void *data, zip_uint64_t size, zip_source_cmd_t command)
{
    struct member *member = context;
    ckpt__archive *archive = &member->writer->archive;
    zip_stat_t *about = data;
    int status;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_OPEN:
        /* All that is pending is this member's provisional header. libzip comes back to write the
         * real one, and storage takes each byte only once. */
        archive->pending.count = 0;
        return 0;
    case ZIP_SOURCE_STAT:
        zip_stat_init(about);
        about->valid = ZIP_STAT_SIZE;
        about->size = member->size;
        return sizeof *about;
    case ZIP_SOURCE_READ:
        status = send_bytes(member, data, &size);
        return ckpt__archive_answer(archive, status, (zip_int64_t)size);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&archive->zip_error, data, size);
    default:
        return 0;
    }
}

static int make_member(struct writer *writer, ckpt__part part, struct member **out)
{
    const ckpt__entry *entry = ckpt__part_entry(part);
    ckpt__arena *arena = &writer->staging->arena;
    ckpt__buffer *text = &writer->text;
    CKPT_TRY(ckpt__prefix_error(
        ckpt__npy_print(entry->dtype, entry->layout.rank, entry->layout.shape, text), "%s",
        entry->name));
    const void *header = ckpt__arena_copy(arena, text->items, text->count);
    uint64_t size = ckpt__entry_bytes(entry, 0);
    if (!header || CKPT_ARENA_ALLOC(arena, *out, 1) != CKPT_OK)
        return CKPT_ERR_MEMORY;
    **out =
        (struct member){writer, ckpt__cursor_over(header, text->count), text->count + size, size};
    return ckpt__chunk_refs_add(&writer->refs, part, 0);
}

/* libzip takes a name with any other control character for invalid UTF-8. */
static int check_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' && !strchr("\t\n\r", *at))
            return ckpt__fail(
                CKPT_ERR_UNSUPPORTED,
                "the name '%s' has a control character that a zip archive cannot hold; rename it",
                name);
    return CKPT_OK;
}

static int add_member(struct writer *writer, size_t entry, const char *name)
{
    zip_t *zip = writer->archive.zip;
    int level = CKPT_MIN(writer->staging->request->compression, BEST_DEFLATE_LEVEL);
    struct member *member;
    CKPT_TRY(check_name(name));
    CKPT_TRY(make_member(writer, (ckpt__part){writer->source, entry, 0}, &member));
    CKPT_TRY(ckpt__arena_format(&writer->staging->arena, &name, "%s.npy", name));
    zip_source_t *source = zip_source_function(zip, serve, member);
    zip_int64_t index = source ? zip_file_add(zip, name, source, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0)
        zip_source_free(source);
    if (index < 0 ||
        zip_set_file_compression(zip, (uint64_t)index, level > 0 ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                 (uint32_t)CKPT_MAX(level, 0)) != 0)
        return ckpt__archive_fail(&writer->archive, NULL);
    return CKPT_OK;
}

static int write_archive(struct writer *writer)
{
    const ckpt__catalog *catalog = &writer->source->catalog;
    ckpt__export *request = writer->staging->request;
    CKPT_TRY(ckpt__check_compression(request->compression));
    for (size_t i = 0; i < catalog->metadata.pairs.count; i++)
        CKPT_TRY(ckpt__catalog_warn(request->warnings,
                                    "the metadata '%s' is left out: .npz files hold none",
                                    catalog->metadata.pairs.items[i].key));
    CKPT_TRY(ckpt__stage_create(writer->staging, writer->staging->name, request->job->total,
                                CKPT__NO_BATCHES, &writer->file));
    CKPT_TRY(ckpt__archive_open(&writer->archive, &writer->file));
    for (size_t at = 0; at < catalog->entries.count; at++) {
        const ckpt__entry *entry = &catalog->entries.items[at];
        CKPT_TRY(add_member(writer, at, entry->name));
        for (size_t i = 0; i < entry->alias_count; i++)
            CKPT_TRY(add_member(writer, at, entry->aliases[i]));
    }
    CKPT_TRY(ckpt__archive_finish(&writer->archive));
    return ckpt__file_finish(&writer->file);
}

int ckpt__npz_write(ckpt__source *source, ckpt__staging *staging)
{
    struct writer writer = {.source = source, .staging = staging};
    int status = write_archive(&writer);
    ckpt__archive_clear(&writer.archive);
    ckpt__file_close(&writer.file);
    ckpt__buffer_clear(&writer.text);
    CKPT_CLEAR(&writer.refs);
    ckpt__scratch_clear(&writer.window);
    return status;
}
