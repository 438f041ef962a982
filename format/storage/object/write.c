/* Publishing, copying and removing whole objects. */
#include "format/storage/http/tuning.h"
#include "format/storage/object/address.h"
#include "format/storage/object/multipart.h"
#include "format/storage/object/operations.h"

#include <string.h>

enum {
    MOST_RACES = 20,
    PARTS_IN_ONE_COPY = 4
};

static int put_over(ckpt__call *put, ckpt__call *look)
{
    ckpt__facts facts;
    bool google = ckpt__is_google(put->path);
    int status = ckpt__object_peek(look, &facts);
    if (status != CKPT_OK)
        return status == CKPT_ERR_NOT_FOUND ? ckpt__call_if_absent(put) : status;
    ckpt__add_header(&put->request.headers, google ? "x-goog-if-generation-match" : "if-match",
                     ckpt__reply_header(&look->reply, google ? "x-goog-generation" : "etag"));
    status = ckpt__call_run(put);
    if (put->reply.code == 501 && --put->request.headers.count)
        status = ckpt__call_run(put);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__fail(CKPT_ERR_EXISTS, "%s was removed while it was being replaced", put->path);
    return status;
}

/* Replacing is conditional too. Otherwise an attempt that is repeated, or arrives late, could bring
 * back a manifest whose files a later save has removed. */
int ckpt__object_publish(const char *path, const void *bytes, size_t size, bool replace)
{
    for (int races = 0;; races++) {
        ckpt__call look = {.path = path};
        ckpt__call put = {path, "write", .request = {"PUT", .body = bytes, .body_size = size}};
        ckpt__add_header(&put.request.headers, "content-type", "application/json");
        int status = replace ? put_over(&put, &look) : ckpt__call_if_absent(&put);
        ckpt__call_clear(&look);
        ckpt__call_clear(&put);
        if (status != CKPT_ERR_EXISTS || !replace || put.in_doubt || races == MOST_RACES)
            return status;
    }
}

struct copying {
    ckpt__new_object object;
    const char *source;
    uint64_t size, part_size;
    ckpt__part_tag *tags;
    ckpt__arena arena;
};

static int copy_whole(const struct copying *copying)
{
    const char *path = copying->object.path;
    ckpt__call call = {
        path, "write", {.method = "PUT"}, .slow = true, .expect = "CopyObjectResult"};
    ckpt__add_header(&call.request.headers,
                     ckpt__is_google(path) ? "x-goog-copy-source" : "x-amz-copy-source",
                     copying->source);
    return ckpt__call_once(&call);
}

static int copy_part(void *context, ckpt__worker *worker, size_t part)
{
    struct copying *copying = context;
    uint64_t offset = part * copying->part_size;
    ckpt__worker_yield(worker);
    int status = ckpt__multipart_copy(&copying->object, part, copying->source,
                                      CKPT_MIN(copying->part_size, copying->size - offset), offset,
                                      &copying->tags[part]);
    ckpt__worker_resume(worker);
    return status;
}

static int copy(struct copying *copying, const char *from)
{
    ckpt__tuning tuning;
    ckpt__object_name name;
    ckpt__facts facts;
    ckpt__arena *arena = &copying->arena;
    CKPT_TRY(ckpt__tuning_read(&tuning));
    CKPT_TRY(ckpt__object_name_parse(from, arena, &name));
    CKPT_TRY(ckpt__url_encode(name.key, CKPT__KEEP_IN_KEY, arena, &name.key));
    CKPT_TRY(ckpt__arena_format(arena, &copying->source, "/%s/%s", name.bucket, name.key));
    if (ckpt__is_google(from)) /* it copies any size at once, and cannot copy a part */
        return copy_whole(copying);
    CKPT_TRY(ckpt__object_examine(from, &facts));
    copying->size = facts.size;
    copying->part_size = ckpt__choose_part_size(
        facts.size, CKPT_MIN(PARTS_IN_ONE_COPY * tuning.part_mib, 5120) << 20);
    if (facts.size <= copying->part_size)
        return copy_whole(copying);
    size_t count = (facts.size - 1) / copying->part_size + 1;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, copying->tags, count));
    CKPT_TRY(ckpt__multipart_start(&copying->object));
    CKPT_TRY(ckpt__parallel_waiting(&(ckpt__job){.threads = 1}, tuning.requests - 1, count,
                                    copy_part, copying));
    return ckpt__multipart_complete(&copying->object, copying->tags, count);
}

int ckpt__object_clone(const char *from, const char *to)
{
    struct copying copying = {.object = {to, .replace = true, .mark = ckpt__new_save_id()}};
    int status = copy(&copying, from);
    ckpt__new_object_clear(&copying.object);
    ckpt__arena_clear(&copying.arena);
    return status;
}

int ckpt__object_remove(const char *path)
{
    int status = ckpt__call_once(&(ckpt__call){path, "remove", .request = {.method = "DELETE"}});
    return status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status;
}
