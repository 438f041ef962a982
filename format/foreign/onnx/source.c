#include "base/text.h"
#include "format/foreign/onnx/external.h"
#include "format/foreign/onnx/onnx.h"
#include "format/foreign/onnx/tensor.h"
#include "format/source/stream.h"

#include <inttypes.h>

enum {
    NUMBERS_PER_MARK = 1 << 14
};

/* An entry's detail. Its data is plain bytes, unless it has marks: then it is numbers to decode. */
struct stored {
    ckpt__span bytes; /* with marks, the whole tensor message */
    const ckpt__span *marks;
};

static const struct stored *stored_of(ckpt__part part)
{
    return ckpt__part_entry(part)->detail;
}

static int read_run(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    const struct stored *stored = stored_of(ref->part);
    if (!stored->marks)
        return ckpt__stream_read_file(stream, ref->part.source, ckpt__part_file(ref->part), out,
                                      ref->size, stored->bytes.start + ref->offset);
    ckpt__file *file;
    ckpt_dtype dtype = ckpt__part_entry(ref->part)->dtype;
    size_t size = ckpt__onnx_number_size(dtype), first = ref->offset / size, found;
    ckpt__span at = stored->marks[first / NUMBERS_PER_MARK];
    uint64_t start = at.start, end = stored->bytes.end;
    CKPT_TRY(ckpt__stream_file(stream, ref->part.source, 0, &file));
    CKPT_TRY(
        ckpt__onnx_read_numbers(file, &at, end, dtype, NULL, first % NUMBERS_PER_MARK, &found));
    CKPT_TRY(ckpt__onnx_read_numbers(file, &at, end, dtype, out, ref->size / size, &found));
    stream->worker->job->bytes_read += at.start - start;
    if (found != ref->size / size)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s has changed since it was opened", file->path);
    return CKPT_OK;
}

static int locate(ckpt__part part, uint64_t *offset)
{
    if (stored_of(part)->marks)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is stored as a list of numbers");
    *offset = stored_of(part)->bytes.start;
    return CKPT_OK;
}

struct onnx_source {
    ckpt__source source;
    ckpt__onnx_digests digests;
};

static int prepare(ckpt__part part, ckpt__chunking *chunking)
{
    (void)chunking;
    return ckpt__onnx_digest_check(&((struct onnx_source *)part.source)->digests,
                                   &part.source->catalog, ckpt__part_file(part));
}

static void clear(ckpt__source *source)
{
    CKPT_CLEAR(&((struct onnx_source *)source)->digests);
}

static const ckpt__source_type onnx_type = {
    .format = "onnx", .prepare = prepare, .read = read_run, .locate = locate, .clear = clear};

struct opening {
    const ckpt__file *file;
    ckpt__catalog *catalog;
    ckpt__onnx_files files;
    ckpt__onnx_places places;
    ckpt__buffer bytes;
    ckpt__arena arena;
    uint64_t size; /* of the function so far */
};

/* Counts a tensor's numbers, and marks places from which to start decoding them. */
static int mark_numbers(struct opening *opening, const Ckpt__Onnx__Tensor *tensor, uint64_t size,
                        struct stored *stored)
{
    ckpt_dtype dtype = ckpt__dtype_from_onnx(tensor->data_type);
    ckpt__span *marks, at = {stored->bytes.start, stored->bytes.start};
    size_t most = (stored->bytes.end - stored->bytes.start) / NUMBERS_PER_MARK + 1;
    CKPT_TRY(CKPT_ARENA_ALLOC(&opening->catalog->arena, marks, most));
    stored->marks = marks;
    uint64_t count = 0;
    for (size_t found = NUMBERS_PER_MARK; found == NUMBERS_PER_MARK; count += found) {
        *marks++ = at;
        CKPT_TRY(ckpt__onnx_read_numbers(opening->file, &at, stored->bytes.end, dtype, NULL,
                                         NUMBERS_PER_MARK, &found));
    }
    return ckpt__onnx_check_size(tensor, count * ckpt__onnx_number_size(dtype), size);
}

/* Packed floats and doubles are laid out as raw bytes are. */
static bool has_plain_floats(const ckpt__onnx_place *place, ckpt_dtype dtype)
{
    uint32_t field = ckpt__onnx_typed_field(dtype);
    return place->typed_fields == 1 && place->last.number == field &&
           place->last.wire == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED &&
           (field == CKPT__TENSOR_FLOATS || field == CKPT__TENSOR_DOUBLES);
}

static int find_data(struct opening *opening, const Ckpt__Onnx__Tensor *tensor,
                     const ckpt__onnx_place *place, uint32_t *file, struct stored *stored)
{
    ckpt_dtype dtype = ckpt__dtype_from_onnx(tensor->data_type);
    uint64_t size = UINT64_MAX;
    if (dtype)
        CKPT_TRY(ckpt__onnx_tensor_size(tensor, &size));
    if (ckpt__onnx_is_external(tensor))
        return ckpt__onnx_find_external(&opening->files, tensor, size, file, &stored->bytes);
    if (!place->raw.end && !has_plain_floats(place, dtype)) {
        stored->bytes = place->message;
        return mark_numbers(opening, tensor, size, stored);
    }
    stored->bytes = place->raw.end ? place->raw : place->typed;
    return dtype ? ckpt__onnx_check_size(tensor, stored->bytes.end - stored->bytes.start, size)
                 : CKPT_OK;
}

/* A type that we lack, such as int4, becomes a variable of its packed bytes. */
static int add_variable(struct opening *opening, Ckpt__Onnx__Tensor *tensor,
                        const ckpt__onnx_place *place)
{
    ckpt__catalog *catalog = opening->catalog;
    ckpt_dtype dtype = ckpt__dtype_from_onnx(tensor->data_type);
    struct stored *stored;
    uint32_t file = 0;
    CKPT_TRY(CKPT_ARENA_ALLOC(&catalog->arena, stored, 1));
    CKPT_TRY(find_data(opening, tensor, place, &file, stored));
    int64_t length = (int64_t)(stored->bytes.end - stored->bytes.start);
    int status = ckpt__catalog_add_tensor(catalog, tensor->name, dtype ? dtype : CKPT_UINT8,
                                          dtype ? tensor->n_dims : 1,
                                          dtype ? tensor->dims : &length, file, stored);
    CKPT_TRY(status == CKPT_ERR_EXISTS ? CKPT_ERR_DAMAGED : status);
    return ckpt__onnx_bind(&opening->arena, tensor, tensor->name);
}

static int load_into_function(struct opening *opening, const ckpt__file *file, ckpt__span span,
                              ProtobufCBinaryData *out)
{
    out->len = span.end - span.start;
    if ((opening->size += out->len) > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "with it, the graph is larger than the limit of %d MiB",
                          CKPT_MAX_HEADER_BYTES >> 20);
    CKPT_TRY(CKPT_ARENA_ALLOC(&opening->arena, out->data, out->len));
    return ckpt__file_read(file, out->data, out->len, span.start);
}

static int keep_in_function(struct opening *opening, Ckpt__Onnx__Tensor **tensor,
                            const ckpt__onnx_place *place)
{
    ProtobufCBinaryData bytes;
    ProtobufCMessage *whole;
    CKPT_TRY(load_into_function(opening, opening->file, place->message, &bytes));
    CKPT_TRY(ckpt__message_unpack(&opening->arena, &ckpt__onnx__tensor__descriptor, bytes.data,
                                  bytes.len, &whole));
    *tensor = (Ckpt__Onnx__Tensor *)whole;
    return CKPT_OK;
}

static int add_initializer(struct opening *opening, Ckpt__Onnx__Tensor **tensor,
                           const ckpt__onnx_place *place)
{
    const char *name = ckpt__text_or_empty((*tensor)->name);
    bool has_bytes = place->raw.end || ckpt__onnx_is_external(*tensor);
    int status = ckpt__check_name(name);
    if (status == CKPT_OK && !has_bytes && !ckpt__dtype_from_onnx((*tensor)->data_type))
        status =
            ckpt__fail(CKPT_ERR_DTYPE, "ONNX's element type %" PRId32 " is no dtype of libckpt",
                       (*tensor)->data_type);
    if (status == CKPT_OK)
        return add_variable(opening, *tensor, place);
    ckpt__prefix_error(status, "it stays in the function");
    CKPT_TRY(ckpt__catalog_leave_out(opening->catalog, name));
    return keep_in_function(opening, tensor, place);
}

static int take_in(struct opening *opening, Ckpt__Onnx__Tensor *tensor)
{
    ckpt__file file = {0};
    ckpt__span span;
    uint32_t position;
    uint64_t size = UINT64_MAX;
    if (ckpt__dtype_from_onnx(tensor->data_type))
        CKPT_TRY(ckpt__onnx_tensor_size(tensor, &size));
    CKPT_TRY(ckpt__onnx_find_external(&opening->files, tensor, size, &position, &span));
    CKPT_TRY(ckpt__onnx_digest_check(opening->files.digests, opening->catalog, position));
    CKPT_TRY(ckpt__open_catalog_file(opening->catalog, position, &file));
    ckpt__onnx_strip(tensor);
    tensor->has_raw_data = true;
    int status = load_into_function(opening, &file, span, &tensor->raw_data);
    ckpt__file_close(&file);
    return status;
}

/* Tensors that do not become variables must not depend on files that a save leaves behind. */
static int take_in_external(void *context, Ckpt__Onnx__Tensor *tensor)
{
    const char *variable = ckpt__onnx_binding(tensor);
    if (!ckpt__onnx_is_external(tensor) || (variable && variable == tensor->name))
        return CKPT_OK;
    return ckpt__prefix_error(take_in(context, tensor), "tensor '%s'",
                              ckpt__text_or_empty(tensor->name));
}

/* Moves the model's properties to the catalog, so that a conversion can change them. */
static int take_metadata(ckpt__catalog *catalog, Ckpt__Onnx__Model *model)
{
    size_t kept = 0;
    for (size_t i = 0; i < model->n_metadata_props; i++) {
        Ckpt__Onnx__Pair *pair = model->metadata_props[i];
        const char *key = ckpt__text_or_empty(pair->key), *value = ckpt__text_or_empty(pair->value);
        if (ckpt__utf8_valid(key, strlen(key)) && ckpt__utf8_valid(value, strlen(value)))
            CKPT_TRY(ckpt__dictionary_set(&catalog->metadata, key, value));
        else
            model->metadata_props[kept++] = pair;
    }
    model->n_metadata_props = kept;
    return CKPT_OK;
}

static int open_model(struct opening *opening)
{
    Ckpt__Onnx__Model *model;
    ckpt__buffer *bytes = &opening->bytes;
    CKPT_TRY(ckpt__onnx_scan(opening->file, bytes, &opening->places));
    CKPT_TRY(ckpt__message_unpack_model(&opening->arena, bytes->items, bytes->count, &model));
    /* It follows the graph, so a file that is cut just there would otherwise pass. */
    if (model->n_opset_import == 0)
        return ckpt__fail(CKPT_ERR_DAMAGED, "invalid ONNX: the model names no opset");
    opening->size = bytes->count;
    for (size_t i = 0; i < opening->places.count; i++) {
        Ckpt__Onnx__Tensor **tensor = &model->graph->initializer[i];
        int status = add_initializer(opening, tensor, &opening->places.items[i]);
        CKPT_TRY(
            ckpt__prefix_error(status, "initializer '%s'", ckpt__text_or_empty((*tensor)->name)));
    }
    CKPT_TRY(ckpt__message_tensors(&model->base, take_in_external, opening));
    CKPT_TRY(take_metadata(opening->catalog, model));
    bytes->count = 0;
    ckpt__message_put(bytes, &model->base);
    CKPT_TRY(bytes->status);
    ckpt__attachment function = {
        .kind = CKPT__FUNCTION, .name = "main", .size = bytes->count, .bytes = bytes->items};
    return ckpt__catalog_attach(opening->catalog, &function);
}

int ckpt__onnx_open(const ckpt__probe *probe, ckpt__source **out)
{
    CKPT_TRY(ckpt__probe_source(probe, &onnx_type, sizeof(struct onnx_source), out));
    ckpt__catalog *catalog = &(*out)->catalog;
    struct opening opening = {
        .file = &probe->file,
        .catalog = catalog,
        .files = {.catalog = catalog, .digests = &((struct onnx_source *)*out)->digests}};
    int status = open_model(&opening);
    ckpt__index_clear(&opening.files.positions);
    CKPT_CLEAR(&opening.places);
    ckpt__buffer_clear(&opening.bytes);
    ckpt__arena_clear(&opening.arena);
    return ckpt__prefix_error(status, "%s", probe->file.path);
}
