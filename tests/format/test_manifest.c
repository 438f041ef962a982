#include "support/harness.h"

#include "format/native/manifest/manifest.h"

#include <stdio.h>
#include <unistd.h>

#define ZEROS "\"00000000000000000000000000000000\""
#define ASSET(name, file, size)                                                                    \
    "{\"name\":\"" name "\",\"kind\":\"asset\",\"file\":\"" file "\",\"size\":" size               \
    ",\"hash\":" ZEROS "}"

static const char sample[] =
    "{\"format\":\"libckpt\",\"version\":1,\"checksum\":" ZEROS ",\"requires\":[],"
    "\"metadata\":{\"caf\xc3\xa9\":\"ab\"},\"annotations\":{},\"devices\":[\"d0\",\"d1\"],"
    "\"files\":[{\"name\":\"data.h5\",\"size\":9000,\"table_offset\":8000,\"table_size\":100,"
    "\"table_hash\":" ZEROS ",\"rest_hash\":" ZEROS "}],\"attachments\":[],"
    "\"layouts\":[{\"shape\":[10,4],\"grid\":[[[3,2],[2,2]],[[4,1]]]}],"
    "\"placements\":[{\"files\":[0,0,0,0],\"devices\":[0,1,0,1]}],"
    "\"variables\":[{\"name\":\"w\",\"kind\":\"sharded\",\"dtype\":\"float32\",\"shape\":[10,4],"
    "\"layout\":0,\"placement\":0,\"aliases\":[\"tied\"]}]}";

static char text[4096];

static void replace(const char *old, const char *new)
{
    char before[sizeof text];
    memcpy(before, text, sizeof text);
    const char *at = strstr(before, old);
    CHECK(at);
    CHECK(snprintf(text, sizeof text, "%.*s%s%s", (int)(at - before), before, new,
                   at + strlen(old)) < (int)sizeof text);
}

/* The sample after one edit, with the checksum that the format's rule gives for it. */
static void seal_edited(const char *old, const char *new)
{
    char member[64];
    memcpy(text, sample, sizeof sample);
    replace(old, new);
    replace("\"checksum\":" ZEROS ",", "");
    snprintf(member, sizeof member, "\"checksum\":\"%s\",\"requires\"",
             ckpt__hash_text(ckpt__hash_of(text, strlen(text))).text);
    replace("\"requires\"", member);
}

static int parse(void)
{
    ckpt__catalog catalog = {.folder = "folder"};
    ckpt__manifest manifest = {0};
    int status = ckpt__manifest_parse(text, strlen(text), &catalog, &manifest);
    ckpt__catalog_clear(&catalog);
    ckpt__manifest_clear(&manifest);
    return status;
}

TEST(a_manifest_is_read_and_printed_again_to_the_same_checksum)
{
    ckpt__catalog catalog = {.folder = "folder"};
    ckpt__manifest manifest = {0};
    ckpt__buffer printed = {0};
    ckpt__box box;
    size_t entry, component;
    char writer[64];
    snprintf(writer, sizeof writer, "\"writer\":\"libckpt %s\",\"metadata\"", ckpt_version());
    seal_edited("\"metadata\"", writer);
    CHECK_OK(ckpt__manifest_parse(text, strlen(text), &catalog, &manifest));
    CHECK(ckpt__catalog_find(&catalog, "tied@shard_2", &entry, &component));
    ckpt__entry_box(&catalog.entries.items[entry], component, &box);
    CHECK(box.offset[0] == 6 && box.shape[0] == 2 && box.shape[1] == 4);
    CHECK(!ckpt__catalog_find(&catalog, "w@shard_4", &entry, &component));
    CHECK(!ckpt__catalog_find(&catalog, "w@shard_01", &entry, &component));
    CHECK_OK(ckpt__manifest_print(&catalog, &manifest, &printed));
    const char *checksum = strstr(text, "\"checksum\":") + strlen("\"checksum\":");
    CHECK(memmem(printed.items, printed.count, checksum, strlen(ZEROS)));
    ckpt__buffer_clear(&printed);
    ckpt__catalog_clear(&catalog);
    ckpt__manifest_clear(&manifest);
}

TEST(white_space_escapes_and_a_byte_order_mark_make_no_difference)
{
    seal_edited("", "");
    replace("{", "\xef\xbb\xbf{\r\n\t");
    replace("\"checksum\":", "\"checksum\" :\r\n ");
    replace("[10,4]", "[ 10 , 4 ]");
    CHECK_OK(parse());
    replace("\xc3\xa9", "\\u00e9");
    CHECK_OK(parse());
    replace("\"ab", "\"a b");
    CHECK_FAILS(parse(), CKPT_ERR_DAMAGED, "checksum does not match");
}

TEST(unknown_members_are_ignored_and_what_is_newer_is_refused_by_name)
{
    seal_edited("\"kind\"", "\"later\":{\"checksum\":[1]},\"kind\"");
    CHECK_OK(parse());
    seal_edited("\"version\":1", "\"version\":2");
    CHECK_FAILS(parse(), CKPT_ERR_UNSUPPORTED, "format version 2");
    seal_edited("\"requires\":[]", "\"requires\":[\"encryption\"]");
    CHECK_FAILS(parse(), CKPT_ERR_UNSUPPORTED, "'encryption'");
    seal_edited("", "");
    replace("\"version\":1", "\"version\":3");
    CHECK_FAILS(parse(), CKPT_ERR_DAMAGED, "version 3");
}

TEST(a_manifest_with_a_good_checksum_is_still_checked)
{
    static const char *const edits[][3] = {
        {"data.h5", "../data.h5", "leads out of the folder"},
        {"\"table_size\":100", "\"table_size\":1001", "table_size"},
        {"[2,2]]", "[2,1]]", "gap"},
        {"[3,2]", "[4611686018427387904,2]", "do not fit"},
        {"[0,0,0,0]", "[0,0,0,1]", "files"},
        {"[0,1,0,1]", "[0,1,0,-1]", "devices"},
        {"\"layout\":0", "\"layout\":1", "layout"},
        {"\"layout\":0,", "", "do not agree"},
        {"sharded", "plain", "do not fit the kind"},
        {"float32", "float33", "float33"},
        {"\"tied\"", "\"w\"", "two variables are named 'w'"},
        {"\"name\":\"w\"", "\"name\":\"\"", "empty"},
        {"\"size\":9000", "\"size\":9000.0", "size"},
        {"\"ab\"", "7", "metadata"},
        {"data.h5", "manifest.json", "two uses"},
        {"\"attachments\":[]", "\"attachments\":[" ASSET("a", "data.h5", "1") "]", "two uses"},
        {"\"attachments\":[]",
         "\"attachments\":[" ASSET("a", "f", "1") "," ASSET("a", "g", "1") "]",
         "two attachments are named 'a'"},
        {"\"attachments\":[]", "\"attachments\":[" ASSET("a", "f", "9223372036854775806") "]",
         "63 bits"},
        {"\"grid\"", "\"copies\":4,\"grid\"", "one of copies"},
        {"\"tied\"", "7", "aliases"},
        {"\"grid\":[[[3,2],[2,2]],[[4,1]]]", "\"boxes\":[{\"offset\":[0,0],\"shape\":[9,4]}]",
         "element [9, 0]"},
    };
    for (size_t i = 0; i < CKPT_COUNT(edits); i++) {
        seal_edited(edits[i][0], edits[i][1]);
        CHECK_FAILS(parse(), CKPT_ERR_DAMAGED, edits[i][2]);
    }
}

TEST(limits_are_named)
{
    char deep[200] = "";
    memset(deep, '[', 70);
    memset(deep + 70, ']', 70);
    seal_edited("[]", deep);
    CHECK_FAILS(parse(), CKPT_ERR_LIMIT, "limit of 64");
    seal_edited("[2,2]]", "[2,2],[0,65533]]");
    CHECK_FAILS(parse(), CKPT_ERR_LIMIT, "the limit is 65536");
    seal_edited("[10,4]", "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]");
    CHECK_FAILS(parse(), CKPT_ERR_LIMIT, "the limit is 32");
}

/* Variables that share one layout, in the file data.h5 of the current folder. */
static int parse_shared(size_t variables, size_t components, int64_t length)
{
    static uint32_t files[CKPT_MAX_COMPONENTS];
    ckpt__catalog catalog = {.folder = "."}, parsed = catalog;
    ckpt__manifest manifest = {0}, again = {0};
    ckpt__buffer printed = {0};
    char name[32];
    ckpt__entry entry = {.name = name,
                         .dataset = "/v",
                         .kind = CKPT_PER_REPLICA,
                         .dtype = CKPT_INT8,
                         .files = files};
    CHECK_OK(ckpt__layout_whole(&catalog.arena, 1, &length, components, &entry.layout));
    CHECK_OK(ckpt__catalog_add_file(&catalog, "data.h5", (uint64_t)1 << 50));
    CHECK_OK(CKPT_PUSH(&manifest.seals, (ckpt__seal){.table_size = (uint64_t)1 << 49}));
    for (size_t i = 0; i < variables; i++) {
        snprintf(name, sizeof name, "v%zu", i);
        CHECK_OK(ckpt__catalog_add(&catalog, &entry));
    }
    CHECK_OK(ckpt__manifest_print(&catalog, &manifest, &printed));
    int status = ckpt__manifest_parse((const char *)printed.items, printed.count, &parsed, &again);
    ckpt__buffer_clear(&printed);
    ckpt__catalog_clear(&catalog);
    ckpt__catalog_clear(&parsed);
    ckpt__manifest_clear(&manifest);
    ckpt__manifest_clear(&again);
    return status;
}

TEST(millions_of_components_need_data_files_that_could_hold_them)
{
    CHECK_OK(parse_shared(16, CKPT_MAX_COMPONENTS, 1));
    CHECK_FAILS(parse_shared(32, CKPT_MAX_COMPONENTS, 1), CKPT_ERR_DAMAGED, "too small for");
    test_write_file("data.h5", "small", 5);
    CHECK_FAILS(parse_shared(32, CKPT_MAX_COMPONENTS, 1), CKPT_ERR_DAMAGED, "too small for");
    CHECK(truncate("data.h5", 34 * 32 * CKPT_MAX_COMPONENTS) == 0);
    CHECK_OK(parse_shared(32, CKPT_MAX_COMPONENTS, 1));
}

TEST(sizes_whose_total_would_overflow_are_refused)
{
    CHECK_OK(parse_shared(1, 64, (int64_t)1 << 56));
    CHECK_FAILS(parse_shared(2, 64, (int64_t)1 << 56), CKPT_ERR_DAMAGED, "63 bits");
    CHECK_FAILS(parse_shared(1, 256, (int64_t)1 << 56), CKPT_ERR_DAMAGED, "63 bits");
}
