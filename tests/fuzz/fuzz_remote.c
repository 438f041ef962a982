/* The texts of remote storage. An input is tried as each: a reply's XML, a URL, a header's value,
 * an AWS config file, and the JSON of credentials. */
#include "base/text.h"
#include "format/storage/credentials/providers.h"
#include "format/storage/object/address.h"
#include "format/storage/object/operations.h"
#include "fuzz.h"

static void try_listing(const unsigned char *bytes, size_t size, ckpt__arena *arena)
{
    const ckpt__xml *root;
    const char *next;
    ckpt__listing listing = {0};
    if (!ACCEPTS(ckpt__xml_parse(bytes, size, arena, &root)))
        return;
    int status = ckpt__page_read(root, "p/", arena, &listing, &next);
    EXPECT(status == CKPT_ERR_IO || (status == CKPT_OK && (!next || *next)));
    for (size_t i = 0; i < listing.names.count; i++)
        EXPECT(ckpt__is_file_name(listing.names.items[i]));
    ckpt__listing_clear(&listing);
}

static void try_url(const char *text, ckpt__arena *arena)
{
    const char *encoded, *decoded;
    ckpt__url url, again;
    ckpt__object_name name;
    MUST(ckpt__url_decode(text, arena, &decoded));
    MUST(ckpt__url_encode(text, CKPT__KEEP_IN_KEY, arena, &encoded));
    MUST(ckpt__url_decode(encoded, arena, &decoded));
    EXPECT(strcmp(text, decoded) == 0);
    EXPECT(ckpt__is_header_value(encoded) && !strpbrk(encoded, " ?#&=+"));
    if (ckpt__url_parse(text, arena, &url) == CKPT_OK) {
        EXPECT(!strpbrk(url.host, "/\\@?# ") && !strpbrk(url.path, "?#"));
        EXPECT(strlen(url.origin) + strlen(url.path) <= strlen(text));
        MUST(ckpt__url_parse(url.origin, arena, &again));
        EXPECT(strcmp(again.host, url.host) == 0 && !*again.user && !*again.path);
        EXPECT(!ckpt__is_loopback(url.host) || strchr("1l[", *url.host));
    }
    if (ckpt__object_name_parse(text, arena, &name) == CKPT_OK)
        EXPECT(!strpbrk(name.bucket, "/@?#:% ") && *name.key != '/' && !strstr(name.key, "//") &&
               !strstr(name.key, "/../") && !ckpt__ends_with(name.key, "/"));
}

void fuzz(const unsigned char *bytes, size_t size)
{
    char *text = fuzz_copy(bytes, size);
    ckpt__arena arena = {0};
    ckpt__settings settings = {0};
    ckpt__credentials keys = {0};
    uint64_t first, total;
    int64_t moment;
    try_listing(bytes, size, &arena);
    try_url(text, &arena);
    EXPECT(!ckpt__parse_content_range(text, &first, &total) || first < total);
    EXPECT(!ckpt__parse_timestamp(text, &moment) || strlen(text) >= 19);
    int status = ckpt__settings_parse((const char *)bytes, size, &arena, &settings);
    EXPECT(status == CKPT_OK || status == CKPT_ERR_ARGUMENT);
    for (size_t i = 0; i < settings.count; i++)
        EXPECT(!strpbrk(settings.items[i].key, "=\r\n") && !strchr(settings.items[i].value, '\r'));
    if (ACCEPTS(ckpt__credentials_parse((const char *)bytes, size, &arena, &keys)))
        EXPECT(*keys.key && keys.secret);
    CKPT_CLEAR(&settings);
    ckpt__arena_clear(&arena);
    free(text);
}
