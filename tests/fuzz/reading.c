#include "reading.h"

#include "base/text.h"
#include "format/storage/file.h"
#include "fuzz.h"

#include <ckpt/reader.h>
#include <stdio.h>

struct reading {
    ckpt_reader *reader;
    size_t index;
    ckpt_stored_variable variable;
    bool failed, skipped;
};

static bool is_text(const char *text)
{
    return text && ckpt__utf8_valid(text, strlen(text));
}

/* NULL if the box is too large, or cannot be read. */
static unsigned char *read_box(struct reading *reading, size_t component, const ckpt__box *box,
                               uint64_t *size)
{
    unsigned char *bytes;
    MUST(ckpt__shape_check(box->rank, box->shape, ckpt_dtype_size(reading->variable.dtype), size));
    reading->skipped |= *size > FUZZ_MOST_BYTES;
    if (*size > FUZZ_MOST_BYTES)
        return NULL;
    MUST(CKPT_ALLOC(bytes, *size));
    ckpt_read_options options =
        CKPT_READ_OPTIONS(.threads = 1, .offset = box->offset, .shape = box->shape);
    if (ACCEPTS(
            ckpt_reader_read(reading->reader, reading->index, component, &options, bytes, *size)))
        return bytes;
    reading->failed = true;
    free(bytes);
    return NULL;
}

static void expect_box(struct reading *reading, size_t component, const ckpt__box *box,
                       const unsigned char *expected)
{
    uint64_t size;
    unsigned char *bytes = read_box(reading, component, box, &size);
    EXPECT(!bytes || memcmp(bytes, expected, size) == 0);
    free(bytes);
}

static void expect_in_file(struct reading *reading, size_t component, const unsigned char *expected,
                           uint64_t size)
{
    const char *path;
    uint64_t offset;
    ckpt__buffer file = {0};
    if (!ACCEPTS(ckpt_reader_locate(reading->reader, reading->index, component, &path, &offset)))
        return;
    MUST(ckpt__file_load(path, 1 << 24, &file));
    EXPECT(offset <= file.count && size <= file.count - offset);
    EXPECT(size == 0 || memcmp(file.items + offset, expected, size) == 0);
    ckpt__buffer_clear(&file);
}

/* Its bytes are also those of its last rows, of its place in the file, and of its box of the value.
 */
static void check_component(struct reading *reading, size_t index)
{
    ckpt_stored_component component = CKPT_STORED_COMPONENT();
    char name[CKPT_MAX_NAME_BYTES + sizeof component.suffix];
    ckpt__box box, place;
    uint64_t size;
    MUST(ckpt_reader_component(reading->reader, reading->index, index, &component));
    snprintf(name, sizeof name, "%s%s", reading->variable.name, component.suffix);
    MUST(ckpt_reader_find(reading->reader, name, NULL, NULL));
    ckpt__box_set(&box, component.rank, NULL, component.shape);
    ckpt__box_set(&place, component.rank, component.offset, component.shape);
    if (reading->variable.tiled) {
        EXPECT(component.rank == reading->variable.rank);
        MUST(ckpt__box_check(&place, reading->variable.shape));
    }
    unsigned char *bytes = read_box(reading, index, &box, &size);
    if (!bytes)
        return;
    EXPECT(size <= reading->variable.bytes);
    expect_in_file(reading, index, bytes, size);
    if (reading->variable.tiled)
        expect_box(reading, CKPT_VALUE, &place, bytes);
    if (box.rank > 0 && box.shape[0] > 1) {
        uint64_t row = size / (uint64_t)box.shape[0];
        box.offset[0] = box.shape[0] / 2;
        box.shape[0] -= box.offset[0];
        expect_box(reading, index, &box, bytes + row * (uint64_t)box.offset[0]);
    }
    free(bytes);
}

static void check_variable(struct reading *reading)
{
    const ckpt_stored_variable *variable = &reading->variable;
    MUST(ckpt_reader_variable(reading->reader, reading->index, &reading->variable));
    EXPECT(ckpt_dtype_name(variable->dtype) && ckpt_kind_name(variable->kind));
    EXPECT(variable->component_count > 0 && variable->replica_count > 0);
    EXPECT(variable->bytes <= INT64_MAX);
    for (size_t i = 0, found; i <= variable->alias_count; i++) {
        const char *name = i ? variable->aliases[i - 1] : variable->name;
        MUST(ckpt__check_name(name));
        MUST(ckpt_reader_find(reading->reader, name, &found, NULL));
        EXPECT(found == reading->index);
    }
    for (size_t i = 0; i < CKPT_MIN(variable->component_count, FUZZ_MOST_COMPONENTS); i++)
        check_component(reading, i);
    reading->skipped |= variable->component_count > FUZZ_MOST_COMPONENTS;
    ckpt__box whole;
    uint64_t size;
    ckpt__box_set(&whole, variable->rank, NULL, variable->shape);
    if (variable->component_count > 1)
        free(read_box(reading, CKPT_VALUE, &whole, &size));
}

static void check_attachment(struct reading *reading, size_t index)
{
    static unsigned char bytes[FUZZ_MOST_BYTES];
    ckpt_stored_attachment attachment = CKPT_STORED_ATTACHMENT();
    MUST(ckpt_reader_attachment(reading->reader, index, &attachment));
    MUST(ckpt__check_name(attachment.name));
    if (attachment.size <= sizeof bytes)
        reading->failed |=
            !ACCEPTS(ckpt_reader_read_attachment(reading->reader, index, bytes, attachment.size));
}

/* Any input may turn into TensorFlow's state file, whose checkpoint need not be there. */
static int open_reader(const char *path, uint32_t flags, ckpt_reader **out)
{
    int status = ckpt_reader_open(path, flags, out);
    bool dangling = status == CKPT_ERR_NOT_FOUND && strstr(ckpt_last_error(), "whose index");
    return dangling ? CKPT_ERR_DAMAGED : status;
}

enum fuzz_outcome fuzz_read(const char *path, uint32_t flags)
{
    struct reading reading = {.variable = CKPT_STORED_VARIABLE()};
    ckpt_reader_info info = CKPT_READER_INFO();
    if (!ACCEPTS(open_reader(path, flags, &reading.reader)))
        return FUZZ_REFUSED;
    MUST(ckpt_reader_describe(reading.reader, &info));
    EXPECT(info.stored_bytes <= INT64_MAX);
    for (; reading.index < info.variable_count; reading.index++)
        check_variable(&reading);
    for (size_t i = 0; i < info.attachment_count; i++)
        check_attachment(&reading, i);
    for (size_t i = 0; i < info.warning_count; i++)
        EXPECT(is_text(ckpt_reader_warning(reading.reader, i)));
    const char *key;
    for (size_t i = 0; (key = ckpt_reader_note_key(reading.reader, CKPT_METADATA, i)); i++)
        EXPECT(is_text(key) && is_text(ckpt_reader_note(reading.reader, CKPT_METADATA, key)));
    bool intact = ACCEPTS(ckpt_reader_verify(reading.reader, &CKPT_VERIFY_OPTIONS(.threads = 1)));
    EXPECT(!(intact && reading.failed));
    /* Only our own format has checksums on what reading does not touch. */
    EXPECT(intact || reading.failed || reading.skipped || strcmp(info.format, "libckpt") == 0);
    ckpt_reader_free(reading.reader);
    return intact ? FUZZ_INTACT : FUZZ_DAMAGED;
}

static int fetch(void *data, void *out, size_t size, uint64_t offset)
{
    const ckpt__buffer *buffer = data;
    EXPECT(offset + size <= buffer->count);
    memcpy(out, buffer->items + offset, size);
    return CKPT_OK;
}

enum fuzz_outcome fuzz_read_sealed(ckpt__catalog *catalog, ckpt__manifest *manifest,
                                   const ckpt__table *table, ckpt__buffer *data)
{
    static const char *const names[FUZZ_MOST_FILES] = {"data-0.h5", "data-1.h5", "data-2.h5"};
    EXPECT(catalog->files.count <= FUZZ_MOST_FILES);
    ckpt__seal seal = {.table_offset = data->count};
    ckpt__buffer text = {0};
    ckpt__table_print(table, data);
    seal.table_size = data->count - seal.table_offset;
    seal.table_hash = ckpt__hash_of(data->items + seal.table_offset, seal.table_size);
    MUST(ckpt__table_hash_rest(table, &seal, data->count, fetch, data, &seal.rest_hash));
    for (size_t i = 0; i < catalog->files.count; i++) {
        catalog->files.items[i] = (ckpt__catalog_file){.name = names[i], .size = data->count};
        fuzz_write(names[i], data->items, data->count);
        manifest->seals.items[i] = seal;
    }
    MUST(ckpt__manifest_print(catalog, manifest, &text));
    enum fuzz_outcome outcome =
        fuzz_read(fuzz_write(CKPT__MANIFEST_NAME, text.items, text.count), 0);
    ckpt__buffer_clear(&text);
    return outcome;
}
