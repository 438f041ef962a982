/* Reading by ranges. Every reply states the object's size and version, so a file can be opened
 * without a request, and one that is replaced meanwhile is noticed. */
#include "base/text.h"
#include "format/storage/burst.h"
#include "format/storage/object/operations.h"
#include "format/storage/object/preloaded.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
    FIRST_WINDOW = 16 << 10,
    LARGEST_WINDOW = 1 << 20,
    READS_BEFORE_WINDOW = 2
};

struct range {
    void *bytes;
    size_t size;
    uint64_t offset;
    ckpt__facts facts; /* comes back; `size` is then how much there was */
};

/* Parsers read a little at a time. The window holds the start of the file at first, and then runs
 * ahead of reads that follow each other. */
struct reader {
    pthread_mutex_t mutex; /* over the rest */
    ckpt__buffer window;
    uint64_t window_offset;
    uint64_t run_start, run_end, run_reads;
    ckpt__preloaded preloaded;
};

static ckpt__facts facts_of(const ckpt__reply *reply, uint64_t size)
{
    const char *date = ckpt__reply_header(reply, "last-modified");
    const char *tag = ckpt__reply_header(reply, "etag");
    ckpt__facts facts = {CKPT__IS_FILE, size, .modified = date ? curl_getdate(date, NULL) : 0};
    snprintf(facts.version.text, sizeof facts.version.text, "%s", tag ? tag : date ? date : "");
    return facts;
}

static int check_range(ckpt__call *call)
{
    struct range *range = call->context;
    const ckpt__reply *reply = &call->reply;
    const char *coding = ckpt__reply_header(reply, "content-encoding");
    uint64_t first = 0, total = reply->received;
    if (coding && strstr(coding, "gzip"))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "the server sends it compressed, with %s", coding);
    if (reply->code == 206) {
        if (!ckpt__parse_content_range(ckpt__reply_header(reply, "content-range"), &first, &total))
            return ckpt__fail(CKPT_ERR_IO, "the reply has no valid Content-Range");
    } else if (!ckpt__is_web(call->path) && !ckpt__reply_header(reply, "etag")) {
        return ckpt__fail(CKPT_ERR_IO, "the reply is not an object");
    } else if (range->offset > 0 ||
               (reply->too_long &&
                !ckpt__parse_count(ckpt__reply_header(reply, "content-length"), &total))) {
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "the server does not send ranges of a file. Download it first");
    }
    if (first != range->offset || reply->received != CKPT_MIN(range->size, total - first))
        return ckpt__fail(CKPT_ERR_IO, "the reply is not the range that was asked for");
    range->facts = facts_of(reply, total);
    return CKPT_OK;
}

/* A range that starts at the object's end, or beyond, is refused with 416. */
static int fetch_by(ckpt__call *call, struct range *range)
{
    const char *wanted;
    CKPT_TRY(ckpt__arena_format(&call->arena, &wanted, "bytes=%" PRIu64 "-%" PRIu64, range->offset,
                                range->offset + range->size - 1));
    call->action = "read";
    call->request = (ckpt__request){"GET", .out = range->bytes, .limit = range->size};
    call->check = check_range;
    call->context = range;
    ckpt__add_header(&call->request.headers, "range", wanted);
    int status = ckpt__call_run(call);
    if (call->reply.code == 416) {
        range->facts = facts_of(&call->reply, 0);
        range->size = 0;
        return CKPT_OK;
    }
    range->size = call->reply.received;
    return status;
}

static int fetch(const char *path, bool again, struct range *range)
{
    ckpt__call call = {path, .again = again};
    int status = fetch_by(&call, range);
    ckpt__call_clear(&call);
    return status;
}

/* The reply to HEAD has no body, and so would not tell a missing key from a missing bucket. */
int ckpt__object_peek(ckpt__call *call, ckpt__facts *out)
{
    char byte;
    struct range range = {.bytes = &byte, .size = 1};
    int status = fetch_by(call, &range);
    *out = range.facts;
    call->context = call->request.out = NULL;
    return status;
}

int ckpt__object_examine(const char *path, ckpt__facts *out)
{
    ckpt__call call = {.path = path};
    int status = ckpt__object_peek(&call, out);
    ckpt__call_clear(&call);
    return status;
}

int ckpt__object_open_known(ckpt__file *file)
{
    struct reader *reader;
    CKPT_TRY(CKPT_ALLOC(reader, 1));
    pthread_mutex_init(&reader->mutex, NULL);
    file->state = reader;
    return CKPT_OK;
}

int ckpt__object_open(ckpt__file *file)
{
    CKPT_TRY(ckpt__object_open_known(file));
    ckpt__buffer *window = &((struct reader *)file->state)->window;
    CKPT_TRY(CKPT_RESERVE(window, FIRST_WINDOW));
    struct range range = {.bytes = window->items, .size = FIRST_WINDOW};
    CKPT_TRY(fetch(file->path, false, &range));
    window->count = range.size;
    file->size = range.facts.size;
    file->version = range.facts.version;
    return CKPT_OK;
}

static int read_range(const ckpt__file *file, void *bytes, size_t size, uint64_t offset)
{
    struct range range = {.bytes = bytes, .size = size, .offset = offset};
    int status = fetch(file->path, true, &range);
    if (status == CKPT_OK && range.size == 0)
        status = ckpt__object_examine(file->path, &range.facts);
    if (status != CKPT_OK && status != CKPT_ERR_NOT_FOUND)
        return status;
    CKPT_TRY(ckpt__file_check(file->path, status == CKPT_OK ? &range.facts : NULL, file->size,
                              file->version.text));
    return range.size == size
               ? CKPT_OK
               : ckpt__fail(CKPT_ERR_IO, "the server withholds part of %s", file->path);
}

/* Takes what the window has of the start of a range. Returns how much that is. */
static size_t take_from_window(struct reader *reader, void *bytes, size_t size, uint64_t offset)
{
    uint64_t at = offset - reader->window_offset;
    if (offset < reader->window_offset || at >= reader->window.count)
        return 0;
    size = CKPT_MIN(size, reader->window.count - at);
    memcpy(bytes, reader->window.items + at, size);
    return size;
}

/* How far to read past a range: as far as the run of small reads has come. */
static uint64_t note_read(struct reader *reader, size_t size, uint64_t offset, bool missed)
{
    if (offset < reader->run_end || offset - reader->run_end > CKPT__READ_AHEAD_GAP) {
        reader->run_start = offset;
        reader->run_reads = 0;
    }
    reader->run_end = offset + size;
    reader->run_reads += missed;
    if (reader->run_reads <= READS_BEFORE_WINDOW || size > LARGEST_WINDOW / 4)
        return 0;
    return CKPT_MIN(CKPT_MAX(2 * (reader->run_end - reader->run_start), FIRST_WINDOW),
                    LARGEST_WINDOW);
}

static int move_window(const ckpt__file *file, void *bytes, size_t size, uint64_t offset,
                       uint64_t ahead)
{
    struct reader *reader = file->state;
    ckpt__buffer window = {0};
    size_t whole = CKPT_MIN(size + ahead, file->size - offset);
    int status = CKPT_RESERVE(&window, whole);
    if (status == CKPT_OK && (status = read_range(file, window.items, whole, offset)) == CKPT_OK) {
        memcpy(bytes, window.items, size);
        window.count = whole;
        pthread_mutex_lock(&reader->mutex);
        ckpt__buffer old = reader->window;
        reader->window = window;
        reader->window_offset = offset;
        pthread_mutex_unlock(&reader->mutex);
        window = old;
    }
    ckpt__buffer_clear(&window);
    return status;
}

int ckpt__object_read(const ckpt__file *file, void *bytes, size_t size, uint64_t offset)
{
    struct reader *reader = file->state;
    if (offset > file->size || size > file->size - offset)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s is cut short: it ends at byte %" PRIu64, file->path,
                          file->size);
    pthread_mutex_lock(&reader->mutex);
    const void *held = ckpt__preloaded_find(&reader->preloaded, (ckpt__byte_range){offset, size});
    if (held)
        memcpy(bytes, held, size);
    size_t taken = held ? size : take_from_window(reader, bytes, size, offset);
    uint64_t ahead = note_read(reader, size, offset, taken < size);
    pthread_mutex_unlock(&reader->mutex);
    if (taken == size)
        return CKPT_OK;
    bytes = (char *)bytes + taken;
    return ahead ? move_window(file, bytes, size - taken, offset + taken, ahead)
                 : read_range(file, bytes, size - taken, offset + taken);
}

struct preloading {
    const ckpt__file *file;
    ckpt__preloaded fresh;
};

static int fetch_piece(void *context, size_t task)
{
    const struct preloading *preloading = context;
    const ckpt__preloaded_piece *piece = &preloading->fresh.pieces.items[task];
    return read_range(preloading->file, piece->bytes, piece->range.size, piece->range.offset);
}

int ckpt__object_preload(const ckpt__file *file, ckpt__byte_range *ranges, size_t count)
{
    struct reader *reader = file->state;
    struct preloading preloading = {.file = file};
    pthread_mutex_lock(&reader->mutex);
    int status =
        ckpt__preloaded_plan(&reader->preloaded, file->size, ranges, count, &preloading.fresh);
    pthread_mutex_unlock(&reader->mutex);
    if (status == CKPT_OK)
        status = ckpt__burst(file->path, preloading.fresh.pieces.count, fetch_piece, &preloading);
    pthread_mutex_lock(&reader->mutex);
    if (status == CKPT_OK)
        status = ckpt__preloaded_take(&reader->preloaded, &preloading.fresh);
    pthread_mutex_unlock(&reader->mutex);
    ckpt__preloaded_clear(&preloading.fresh);
    return status;
}

void ckpt__object_close(ckpt__file *file)
{
    struct reader *reader = file->state;
    ckpt__preloaded_clear(&reader->preloaded);
    pthread_mutex_destroy(&reader->mutex);
    ckpt__buffer_clear(&reader->window);
    free(reader);
}

static int check_whole(ckpt__call *call)
{
    bool object = ckpt__is_web(call->path) || ckpt__reply_header(&call->reply, "etag");
    return call->reply.code == 200 && object
               ? CKPT_OK
               : ckpt__fail(CKPT_ERR_IO, "the reply is not an object");
}

int ckpt__object_load(const char *path, uint64_t limit, ckpt__buffer *out, ckpt__facts *facts)
{
    ckpt__call call = {path, "read", {"GET", .limit = limit + 1}, .check = check_whole};
    int status = ckpt__call_run(&call);
    if (status == CKPT_OK && call.reply.received > limit)
        status =
            ckpt__fail(CKPT_ERR_LIMIT, "%s has more bytes than the limit of %" PRIu64, path, limit);
    if (status == CKPT_OK) {
        ckpt__buffer old = *out;
        *facts = facts_of(&call.reply, call.reply.received);
        *out = call.reply.body;
        call.reply.body = old;
    }
    ckpt__call_clear(&call);
    return status;
}
