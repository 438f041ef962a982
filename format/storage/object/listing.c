/* Listing the objects under a prefix, and the uploads that were never completed. */
#include "base/text.h"
#include "format/storage/object/address.h"
#include "format/storage/object/multipart.h"
#include "format/storage/object/operations.h"

#include <curl/curl.h>
#include <stdio.h>
#include <string.h>

struct pages {
    ckpt__call call;
    const char *prefix; /* "" or ending in a slash */
};

static int begin(struct pages *pages, const char *path, const char *expect)
{
    ckpt__object_name name;
    ckpt__arena *arena = &pages->call.arena;
    pages->call =
        (ckpt__call){path, "list", {.method = "GET"}, .on_bucket = true, .expect = expect};
    CKPT_TRY(ckpt__prefix_error(ckpt__object_name_parse(path, arena, &name), "%s", path));
    return ckpt__arena_join(arena, name.key, *name.key ? "/" : "", &pages->prefix);
}

/* Appends "NAME=VALUE" to the query, unless there is no value. */
static int add_to_query(ckpt__call *call, const char *name, const char *value)
{
    const char **query = &call->request.url.query;
    if (!value)
        return CKPT_OK;
    CKPT_TRY(ckpt__url_encode(value, CKPT__KEEP_IN_VALUE, &call->arena, &value));
    return ckpt__arena_format(&call->arena, query, "%s%s%s=%s", *query ? *query : "",
                              *query ? "&" : "", name, value);
}

/* What follows the prefix in an element's key; NULL if that is not under it. */
static int read_key(const ckpt__xml *item, const char *name, const char *prefix, ckpt__arena *arena,
                    const char **out)
{
    const char *coding = ckpt__xml_text(item->parent, "EncodingType");
    const char *key = ckpt__xml_text(item, name);
    if (key && coding && strcmp(coding, "url") == 0)
        CKPT_TRY(ckpt__url_decode(key, arena, &key));
    *out = key && ckpt__starts_with(key, prefix) ? key + strlen(prefix) : NULL;
    return CKPT_OK;
}

static int read_item(const ckpt__xml *item, const char *prefix, ckpt__arena *arena,
                     ckpt__listing *out)
{
    bool folder = strcmp(item->name, "CommonPrefixes") == 0;
    const char *name, *tag = ckpt__xml_text(item, "ETag");
    ckpt__facts facts = {.kind = folder ? CKPT__IS_FOLDER : CKPT__IS_FILE};
    if (!folder && strcmp(item->name, "Contents") != 0)
        return CKPT_OK;
    CKPT_TRY(read_key(item, folder ? "Prefix" : "Key", prefix, arena, &name));
    if (!name ||
        !(folder || (ckpt__parse_count(ckpt__xml_text(item, "Size"), &facts.size) &&
                     ckpt__parse_timestamp(ckpt__xml_text(item, "LastModified"), &facts.modified))))
        return ckpt__fail(CKPT_ERR_IO, "the listing has an invalid entry");
    if (folder && *name)
        CKPT_TRY(ckpt__arena_format(arena, &name, "%.*s", (int)strlen(name) - 1, name));
    snprintf(facts.version.text, sizeof facts.version.text, "%s", tag ? tag : "");
    /* A name can be both an object and a prefix. */
    if (ckpt__index_find(&out->positions, name) != CKPT__NONE)
        return CKPT_OK;
    return ckpt__listing_add(out, name, &facts);
}

static bool is_truncated(const ckpt__xml *page)
{
    const char *text = ckpt__xml_text(page, "IsTruncated");
    return text && strcmp(text, "true") == 0;
}

int ckpt__page_read(const ckpt__xml *page, const char *prefix, ckpt__arena *arena,
                    ckpt__listing *out, const char **next)
{
    for (const ckpt__xml *item = page->first; item; item = item->next)
        CKPT_TRY(read_item(item, prefix, arena, out));
    *next = is_truncated(page) ? ckpt__xml_text(page, "NextContinuationToken") : NULL;
    if (is_truncated(page) && (!*next || !**next))
        return ckpt__fail(CKPT_ERR_IO, "the listing goes on, but does not say where");
    return CKPT_OK;
}

static int ask_for_page(struct pages *pages, const char *token, bool one)
{
    ckpt__call *call = &pages->call;
    call->request.url.query = NULL;
    CKPT_TRY(add_to_query(call, "continuation-token", token));
    CKPT_TRY(add_to_query(call, "delimiter", "/"));
    CKPT_TRY(add_to_query(call, "encoding-type", "url"));
    CKPT_TRY(add_to_query(call, "list-type", "2"));
    CKPT_TRY(add_to_query(call, "max-keys", one ? "1" : NULL));
    CKPT_TRY(add_to_query(call, "prefix", pages->prefix));
    return ckpt__call_run(call);
}

/* A page may be empty and still not be the last. With `one`, it stops at the first entry. */
static int list(struct pages *pages, const char *path, bool one, ckpt__listing *out)
{
    ckpt__call *call = &pages->call;
    const char *token = NULL, *next = NULL;
    CKPT_TRY(begin(pages, path, "ListBucketResult"));
    bool exists = !*pages->prefix;
    do {
        CKPT_TRY(ask_for_page(pages, token, one));
        CKPT_TRY(ckpt__prefix_error(
            ckpt__page_read(call->root, pages->prefix, &call->reply.arena, out, &next),
            "cannot list %s", path));
        if (token && next && strcmp(token, next) == 0)
            return ckpt__fail(CKPT_ERR_IO, "cannot list %s: the store repeats a page", path);
        CKPT_TRY(ckpt__arena_text(&call->arena, next, &token));
        exists |= out->names.count > 0 || ckpt__xml_child(call->root, "Contents");
    } while (token && !(one && exists));
    return exists ? CKPT_OK : ckpt__fail_absent(path);
}

int ckpt__prefix_list(const char *path, ckpt__listing *out)
{
    struct pages pages = {0};
    int status = list(&pages, path, false, out);
    ckpt__call_clear(&pages.call);
    return status;
}

int ckpt__prefix_examine(const char *path, ckpt__facts *out)
{
    struct pages pages = {0};
    ckpt__listing listing = {0};
    int status = list(&pages, path, true, &listing);
    *out = (ckpt__facts){.kind = CKPT__IS_FOLDER};
    ckpt__listing_clear(&listing);
    ckpt__call_clear(&pages.call);
    return status;
}

struct clearing {
    struct pages pages;
    ckpt__upload_choice choose;
    void *context;
    ckpt__call parts;
};

/* Moves `*latest` on to when the last part came. */
static int find_latest_part(ckpt__call *call, const char *id, int64_t *latest)
{
    const char *marker = NULL, *next;
    do {
        call->request.url.query = NULL;
        CKPT_TRY(add_to_query(call, "part-number-marker", marker));
        CKPT_TRY(add_to_query(call, "uploadId", id));
        CKPT_TRY(ckpt__call_run(call));
        for (const ckpt__xml *part = ckpt__xml_child(call->root, "Part"); part;
             part = ckpt__xml_next(part)) {
            int64_t came;
            if (ckpt__parse_timestamp(ckpt__xml_text(part, "LastModified"), &came))
                *latest = CKPT_MAX(*latest, came);
        }
        next = is_truncated(call->root) ? ckpt__xml_text(call->root, "NextPartNumberMarker") : NULL;
        if (marker && next && strcmp(marker, next) == 0)
            return ckpt__fail(CKPT_ERR_IO, "the store repeats a page");
        CKPT_TRY(ckpt__arena_text(&call->arena, next, &marker));
    } while (marker);
    return CKPT_OK;
}

/* Ages are by the store's own clock. */
static int clear_upload(struct clearing *clearing, const ckpt__xml *upload)
{
    ckpt__call *call = &clearing->pages.call, *parts = &clearing->parts;
    const char *name, *path, *id = ckpt__xml_text(upload, "UploadId");
    const char *date = ckpt__reply_header(&call->reply, "date");
    int64_t latest, now = date ? curl_getdate(date, NULL) : -1;
    CKPT_TRY(read_key(upload, "Key", clearing->pages.prefix, &call->reply.arena, &name));
    if (!name || !id || now < 0 ||
        !ckpt__parse_timestamp(ckpt__xml_text(upload, "Initiated"), &latest) ||
        !clearing->choose(clearing->context, name, now - latest))
        return CKPT_OK;
    CKPT_TRY(ckpt__arena_format(&call->reply.arena, &path, "%s/%s", call->path, name));
    ckpt__call_clear(parts);
    *parts = (ckpt__call){path, "list", {.method = "GET"}, .expect = "ListPartsResult"};
    if (find_latest_part(parts, id, &latest) != CKPT_OK ||
        !clearing->choose(clearing->context, name, now - latest))
        return CKPT_OK;
    return ckpt__abort_upload(path, id);
}

static int clear_uploads(struct clearing *clearing, const char *folder)
{
    ckpt__call *call = &clearing->pages.call;
    const char *key = NULL, *id = NULL, *last;
    CKPT_TRY(begin(&clearing->pages, folder, "ListMultipartUploadsResult"));
    do {
        call->request.url.query = NULL;
        CKPT_TRY(add_to_query(call, "key-marker", key));
        CKPT_TRY(add_to_query(call, "prefix", clearing->pages.prefix));
        CKPT_TRY(add_to_query(call, "upload-id-marker", last = id));
        CKPT_TRY(add_to_query(call, "uploads", ""));
        CKPT_TRY(ckpt__call_run(call));
        for (const ckpt__xml *upload = ckpt__xml_child(call->root, "Upload"); upload;
             upload = ckpt__xml_next(upload))
            CKPT_TRY(clear_upload(clearing, upload));
        CKPT_TRY(ckpt__arena_text(&call->arena, ckpt__xml_text(call->root, "NextKeyMarker"), &key));
        CKPT_TRY(
            ckpt__arena_text(&call->arena, ckpt__xml_text(call->root, "NextUploadIdMarker"), &id));
    } while (is_truncated(call->root) && key && id && !(last && strcmp(last, id) == 0));
    return CKPT_OK;
}

int ckpt__uploads_clear(const char *folder, ckpt__upload_choice choose, void *context)
{
    struct clearing clearing = {.choose = choose, .context = context};
    int status = clear_uploads(&clearing, folder);
    ckpt__call_clear(&clearing.pages.call);
    ckpt__call_clear(&clearing.parts);
    return status;
}
