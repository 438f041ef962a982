#include "format/storage/object/multipart.h"

#include "base/text.h"
#include "base/warning.h"
#include "base/watch.h"
#include "format/storage/object/operations.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

uint64_t ckpt__choose_part_size(uint64_t size, uint64_t smallest)
{
    return ckpt__round_up(CKPT_MAX(size / (CKPT__MOST_PARTS / 10 * 9), smallest), 1 << 20);
}

static const char *mark_header(const char *path)
{
    return ckpt__is_google(path) ? "x-goog-meta-ckpt-write" : "x-amz-meta-ckpt-write";
}

static int check_then_run(ckpt__call *call)
{
    ckpt__facts facts;
    int status = ckpt__object_examine(call->path, &facts);
    if (status == CKPT_OK)
        return ckpt__fail(CKPT_ERR_EXISTS, "%s already exists", call->path);
    return status == CKPT_ERR_NOT_FOUND ? ckpt__call_run(call) : status;
}

int ckpt__call_if_absent(ckpt__call *call)
{
    ckpt__headers *headers = &call->request.headers;
    bool google = ckpt__is_google(call->path);
    if (google && call->request.url.query) /* its uploads in parts take no condition */
        return check_then_run(call);
    ckpt__add_header(headers, google ? "x-goog-if-generation-match" : "if-none-match",
                     google ? "0" : "*");
    int status = ckpt__call_run(call);
    if (call->reply.code != 501)
        return status;
    ckpt__warn(CKPT_WARNING_SAVE, "this object store has no conditional writes, so if two saves "
                                  "race to one path, both may report success");
    headers->count--;
    return check_then_run(call);
}

static bool is_in_place(const ckpt__new_object *object)
{
    ckpt__call call = {.path = object->path};
    ckpt__facts facts;
    bool found = ckpt__object_peek(&call, &facts) == CKPT_OK;
    const char *mark = ckpt__reply_header(&call.reply, mark_header(object->path));
    if (found && facts.size == 0) { /* it has no first byte, so the reply has no mark */
        ckpt__call_clear(&call);
        call = (ckpt__call){object->path, "read", .request = {.method = "GET", .limit = 1}};
        found = ckpt__call_run(&call) == CKPT_OK;
        mark = ckpt__reply_header(&call.reply, mark_header(object->path));
    }
    found = found && mark && strcmp(mark, object->mark.text) == 0;
    ckpt__call_clear(&call);
    return found;
}

/* After a lost reply, the next attempt meets the object that the first one made. */
static int conclude(const ckpt__new_object *object, ckpt__call *call)
{
    ckpt__error error = {0};
    ckpt__error_keep(&error, object->replace ? ckpt__call_run(call) : ckpt__call_if_absent(call));
    bool answered = call->reply.code != 0 || error.status == CKPT_ERR_EXISTS;
    if (error.status != CKPT_OK && call->in_doubt && answered && is_in_place(object))
        return CKPT_OK;
    if (error.status != CKPT_OK && call->in_doubt && object->in_doubt)
        *object->in_doubt = true;
    return ckpt__error_raise(&error);
}

static void describe_object(const ckpt__new_object *object, ckpt__call *call)
{
    ckpt__add_header(&call->request.headers, "content-type", "application/octet-stream");
    ckpt__add_header(&call->request.headers, mark_header(object->path), object->mark.text);
}

int ckpt__put_whole(ckpt__new_object *object, const void *bytes, size_t size)
{
    ckpt__call call = {object->path, "write", .request = {"PUT", .body = bytes, .body_size = size}};
    describe_object(object, &call);
    int status = conclude(object, &call);
    ckpt__call_clear(&call);
    return status;
}

static int keep_upload(ckpt__call *call)
{
    const char *id = ckpt__xml_text(call->root, "UploadId");
    return id && *id ? ckpt__copy_text(call->context, id)
                     : ckpt__fail(CKPT_ERR_IO, "the reply names no upload");
}

int ckpt__multipart_start(ckpt__new_object *object)
{
    ckpt__call call = {object->path,
                       "write",
                       {"POST", .url.query = "uploads="},
                       .expect = "InitiateMultipartUploadResult",
                       .check = keep_upload,
                       .context = &object->upload};
    describe_object(object, &call);
    int status = ckpt__call_once(&call);
    object->strays = call.in_doubt;
    return status;
}

/* `part` is from 1, or 0 for the upload as a whole. */
static int name_upload(ckpt__call *call, const char *id, size_t part)
{
    const char **query = &call->request.url.query;
    CKPT_TRY(ckpt__url_encode(id, CKPT__KEEP_IN_VALUE, &call->arena, &id));
    return part ? ckpt__arena_format(&call->arena, query, "partNumber=%zu&uploadId=%s", part, id)
                : ckpt__arena_join(&call->arena, "uploadId=", id, query);
}

static int keep_tag(ckpt__call *call)
{
    ckpt__part_tag *out = call->context;
    const char *tag = call->expect ? ckpt__xml_text(call->root, "ETag")
                                   : ckpt__reply_header(&call->reply, "etag");
    if (!tag || snprintf(out->text, sizeof out->text, "%s", tag) >= (int)sizeof out->text)
        return ckpt__fail(CKPT_ERR_IO, "the reply gives the part no valid ETag");
    return CKPT_OK;
}

static int send_part(const ckpt__new_object *object, size_t part, ckpt__request request,
                     ckpt__part_tag *out)
{
    bool copied = request.headers.count > 0;
    ckpt__call call = {object->path,
                       "write",
                       request,
                       .slow = copied,
                       .check = keep_tag,
                       .context = out,
                       .expect = copied ? "CopyPartResult" : NULL};
    int status = name_upload(&call, object->upload, part + 1);
    if (status == CKPT_OK)
        status = ckpt__call_run(&call);
    ckpt__call_clear(&call);
    return status;
}

int ckpt__multipart_put(const ckpt__new_object *object, size_t part, const void *bytes, size_t size,
                        ckpt__part_tag *out)
{
    return send_part(object, part, (ckpt__request){"PUT", .body = bytes, .body_size = size}, out);
}

int ckpt__multipart_copy(const ckpt__new_object *object, size_t part, const char *source,
                         uint64_t size, uint64_t offset, ckpt__part_tag *out)
{
    ckpt__request request = {.method = "PUT"};
    char range[64];
    snprintf(range, sizeof range, "bytes=%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
    ckpt__add_header(&request.headers, "x-amz-copy-source", source);
    ckpt__add_header(&request.headers, "x-amz-copy-source-range", range);
    return send_part(object, part, request, out);
}

static void print_parts(const ckpt__part_tag *tags, size_t count, ckpt__buffer *out)
{
    ckpt__put_format(out, "<CompleteMultipartUpload>");
    for (size_t i = 0; i < count; i++) {
        ckpt__put_format(out, "<Part><PartNumber>%zu</PartNumber><ETag>", i + 1);
        ckpt__put_xml_text(out, tags[i].text);
        ckpt__put_format(out, "</ETag></Part>");
    }
    ckpt__put_format(out, "</CompleteMultipartUpload>");
}

int ckpt__multipart_complete(ckpt__new_object *object, const ckpt__part_tag *tags, size_t count)
{
    ckpt__buffer body = {0};
    print_parts(tags, count, &body);
    ckpt__call call = {object->path, "write",
                       .request = {"POST", .body = body.items, .body_size = body.count},
                       .slow = true, .expect = "CompleteMultipartUploadResult"};
    ckpt__add_header(&call.request.headers, "content-type", "application/xml");
    int status = body.status ? body.status : name_upload(&call, object->upload, 0);
    if (status == CKPT_OK && (status = conclude(object, &call)) == CKPT_OK) {
        free(object->upload);
        object->upload = NULL;
    }
    ckpt__call_clear(&call);
    ckpt__buffer_clear(&body);
    return status;
}

int ckpt__abort_upload(const char *path, const char *id)
{
    ckpt__call call = {path, "abort the upload of", .request = {.method = "DELETE"}};
    int status = name_upload(&call, id, 0);
    if (status == CKPT_OK && (status = ckpt__call_run(&call)) && call.reply.code == 404)
        status = CKPT_OK;
    ckpt__call_clear(&call);
    return status;
}

static bool has_name(void *name, const char *found, int64_t idle_seconds)
{
    (void)idle_seconds;
    return strcmp(name, found) == 0;
}

void ckpt__new_object_clear(ckpt__new_object *object)
{
    ckpt__error message = {0};
    ckpt__watch watch = {.brief = true};
    char *folder = NULL;
    ckpt__error_keep(&message, CKPT_ERR_STATE);
    ckpt__watch_begin(&watch);
    if (object->upload)
        ckpt__abort_upload(object->path, object->upload);
    if (object->strays && ckpt__path_parent(object->path, &folder) == CKPT_OK)
        ckpt__uploads_clear(folder, has_name, (void *)ckpt__path_name(object->path));
    ckpt__watch_end(&watch);
    ckpt__error_raise(&message);
    free(folder);
    free(object->upload);
    object->upload = NULL;
}
