/* Writes a model as: its head, which is all but the graph; the graph less its initializers; and the
 * initializers, each with its data last. So every offset is known before any data is read. */
#include "base/text.h"
#include "format/foreign/common/placing.h"
#include "format/foreign/onnx/onnx.h"
#include "format/foreign/onnx/scan.h"
#include "format/foreign/onnx/tensor.h"
#include "format/source/attachment.h"
#include "format/source/stream.h"

#include <inttypes.h>

enum {
    MAX_MODEL_BYTES = INT32_MAX, /* protobuf's limit */
    LEAST_EXTERNAL_BYTES = 1024, /* shape inference reads small tensors, but only inline ones */
    EXTERNAL_ALIGNMENT = 4096,   /* so that runtimes can map them */
    QUEUE_BYTES = 64 << 20
};

struct initializer {
    Ckpt__Onnx__Tensor *tensor;
    ckpt__part part; /* without a source, the tensor has its own data */
    ckpt_dtype dtype;
    uint64_t size, offset; /* of its data in the file that gets it */
    bool external;
};

struct writing {
    ckpt__source *source;
    ckpt__staging *staging;
    ckpt__arena *arena;
    Ckpt__Onnx__Model *model;
    Ckpt__Onnx__Graph *graph;
    struct initializer *initializers;
    size_t count;
    ckpt__buffer bytes;
    ckpt__file file;

    /* The variables that have their places, and wait to be written. */
    CKPT_VECTOR(ckpt__file_slot) slots;
    ckpt__chunk_refs casts; /* tagged with their initializers' positions */
    uint64_t queued_bytes;
};

static int choose_function(struct writing *writing, const ckpt__attachment **out)
{
    const ckpt__catalog *catalog = &writing->source->catalog;
    const char *wanted = writing->staging->request->function;
    size_t functions = 0, matches = 0;
    for (size_t i = 0; i < catalog->attachments.count; i++) {
        const ckpt__attachment *each = &catalog->attachments.items[i];
        if (each->kind != CKPT__FUNCTION)
            continue;
        ckpt__put_format(&writing->bytes, "%s'%s'", functions++ ? ", " : "", each->name);
        if (!wanted || strcmp(wanted, each->name) == 0) {
            *out = each;
            matches++;
        }
    }
    CKPT_TRY(writing->bytes.status);
    if (functions == 0)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "an ONNX model needs a function, and the source has "
                                              "none; .safetensors holds variables alone");
    if (matches == 0)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "there is no function '%s', only %s", wanted,
                          writing->bytes.items);
    if (matches > 1)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "an ONNX model holds one function; choose among %s",
                          writing->bytes.items);
    return CKPT_OK;
}

static int load_function(struct writing *writing, const ckpt__attachment *function)
{
    ckpt__buffer *bytes = &writing->bytes;
    if (function->size > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "it is larger than the limit of %d MiB",
                          CKPT_MAX_HEADER_BYTES >> 20);
    bytes->count = 0;
    CKPT_TRY(CKPT_RESERVE(bytes, function->size));
    CKPT_TRY(ckpt__attachment_read(function, bytes->items));
    CKPT_TRY(
        ckpt__message_unpack_model(writing->arena, bytes->items, function->size, &writing->model));
    /* No file is written that would not open again. */
    int64_t version = writing->model->ir_version;
    if (!ckpt__is_onnx_version(version))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "its ir_version is %" PRId64 ", not 3 to 127",
                          version);
    if (writing->model->n_opset_import == 0)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it names no opset");
    return CKPT_OK;
}

static int bind(struct writing *writing, struct initializer *each, bool *used)
{
    Ckpt__Onnx__Tensor *tensor = each->tensor;
    ckpt__port weight = {.dtype = ckpt__dtype_from_onnx(tensor->data_type),
                         .rank = tensor->n_dims,
                         .shape = tensor->dims,
                         .variable = ckpt__onnx_binding(tensor)};
    if (!weight.variable)
        return CKPT_OK;
    size_t at = ckpt__index_find(&writing->source->catalog.names, weight.variable);
    if (at == CKPT__NONE)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "its variable '%s' is missing", weight.variable);
    each->part = (ckpt__part){writing->source, at, 0};
    const ckpt__entry *entry = ckpt__part_entry(each->part);
    each->size = ckpt__entry_bytes(entry, 0);
    each->dtype = weight.dtype ? weight.dtype : entry->dtype;
    if (weight.dtype)
        CKPT_TRY(ckpt__onnx_tensor_size(tensor, &each->size));
    CKPT_TRY(ckpt__weight_check(&weight, entry->dtype, entry->layout.rank, entry->layout.shape));
    if (each->dtype != entry->dtype)
        CKPT_TRY(ckpt__catalog_warn(writing->staging->request->warnings,
                                    "'%s' is %s, but is written as %s, which its function takes",
                                    weight.variable, ckpt_dtype_name(entry->dtype),
                                    ckpt_dtype_name(each->dtype)));
    used[at] = true;
    ckpt__onnx_strip(tensor);
    return CKPT_OK;
}

static int refuse_external(void *context, Ckpt__Onnx__Tensor *tensor)
{
    (void)context;
    if (!ckpt__onnx_is_external(tensor))
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, "the data of its tensor '%s' was not saved with it",
                      ckpt__text_or_empty(tensor->name));
}

/* Also takes the graph out of the model, and the initializers out of the graph. */
static int bind_all(struct writing *writing)
{
    const ckpt__catalog *catalog = &writing->source->catalog;
    Ckpt__Onnx__Model *model = writing->model;
    bool *used;
    writing->graph = model->graph;
    writing->count = model->graph->n_initializer;
    CKPT_TRY(CKPT_ARENA_ALLOC(writing->arena, writing->initializers, writing->count));
    CKPT_TRY(CKPT_ARENA_ALLOC(writing->arena, used, catalog->entries.count));
    for (size_t i = 0; i < writing->count; i++) {
        writing->initializers[i].tensor = model->graph->initializer[i];
        CKPT_TRY(bind(writing, &writing->initializers[i], used));
    }
    CKPT_TRY(ckpt__message_tensors(&model->base, refuse_external, NULL));
    writing->graph->n_initializer = 0;
    model->graph = NULL;
    for (size_t i = 0; i < catalog->entries.count; i++)
        if (!used[i])
            CKPT_TRY(ckpt__catalog_warn(writing->staging->request->warnings,
                                        "'%s' is left out: the function does not use it",
                                        catalog->entries.items[i].name));
    return CKPT_OK;
}

/* The source's metadata wins over the function's own properties. */
static int add_metadata(ckpt__arena *arena, const ckpt__dictionary *metadata,
                        Ckpt__Onnx__Model *model)
{
    Ckpt__Onnx__Pair **pairs, *added;
    size_t count = 0;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, pairs, model->n_metadata_props + metadata->pairs.count));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, added, metadata->pairs.count));
    for (size_t i = 0; i < model->n_metadata_props; i++)
        if (!ckpt__dictionary_get(metadata, ckpt__text_or_empty(model->metadata_props[i]->key)))
            pairs[count++] = model->metadata_props[i];
    for (size_t i = 0; i < metadata->pairs.count; i++) {
        ckpt__onnx__pair__init(pairs[count++] = &added[i]);
        added[i].key = (char *)metadata->pairs.items[i].key;
        added[i].value = metadata->pairs.items[i].value;
    }
    model->metadata_props = pairs;
    model->n_metadata_props = count;
    return CKPT_OK;
}

static uint64_t field_size(uint64_t size)
{
    uint64_t head = 2; /* each tag that is written by hand takes one byte */
    for (uint64_t rest = size; rest >= 0x80; rest >>= 7)
        head++;
    return head + size;
}

static bool is_inline_variable(const struct initializer *each)
{
    return each->part.source && !each->external;
}

static uint64_t tensor_size(const struct initializer *each)
{
    return protobuf_c_message_get_packed_size(&each->tensor->base) +
           (is_inline_variable(each) ? field_size(each->size) : 0);
}

static uint64_t graph_size(const struct writing *writing)
{
    uint64_t size = protobuf_c_message_get_packed_size(&writing->graph->base);
    for (size_t i = 0; i < writing->count; i++)
        size += field_size(tensor_size(&writing->initializers[i]));
    return size;
}

static uint64_t model_size(const struct writing *writing)
{
    return protobuf_c_message_get_packed_size(&writing->model->base) +
           field_size(graph_size(writing));
}

static int write_cast(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    const struct writing *writing = context;
    const struct initializer *each = &writing->initializers[ref->tag];
    ckpt_dtype stored = ckpt__part_entry(ref->part)->dtype;
    size_t from = ckpt_dtype_size(stored), to = ckpt_dtype_size(each->dtype);
    void *cast = ckpt__calloc(ref->size / from, to);
    int status =
        cast ? ckpt_cast(cast, each->dtype, bytes, stored, ref->size / from) : CKPT_ERR_MEMORY;
    if (status == CKPT_OK)
        status = ckpt__file_write(&writing->file, cast, ref->size / from * to,
                                  each->offset + ref->offset / from * to);
    free(cast);
    return ckpt__part_prefix_error(status, ref->part);
}

static int write_casts(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                       size_t count)
{
    return ckpt__stream_read(stream, refs, count, write_cast, context);
}

static int write_queued(struct writing *writing)
{
    ckpt__job *job = writing->staging->request->job;
    CKPT_TRY(ckpt__place_parts(&writing->file, writing->slots.items, writing->slots.count, job));
    if (writing->casts.count > 0)
        CKPT_TRY(ckpt__scan(job, writing->casts.items, writing->casts.count, write_casts, writing));
    writing->queued_bytes = writing->slots.count = writing->casts.count = 0;
    return CKPT_OK;
}

/* A store holds each stretch of a file in memory until it has no gap, so the queue stays short. */
static int queue_variable(struct writing *writing, size_t position)
{
    const struct initializer *each = &writing->initializers[position];
    if (each->dtype == ckpt__part_entry(each->part)->dtype)
        CKPT_TRY(CKPT_PUSH(&writing->slots, (ckpt__file_slot){each->part, each->offset}));
    else
        CKPT_TRY(ckpt__chunk_refs_add(&writing->casts, each->part, position));
    writing->queued_bytes += each->size;
    return writing->queued_bytes < QUEUE_BYTES ? CKPT_OK : write_queued(writing);
}

static int finish_file(struct writing *writing)
{
    CKPT_TRY(write_queued(writing));
    return ckpt__file_finish(&writing->file);
}

static int write_external_variables(struct writing *writing)
{
    static const char padding[EXTERNAL_ALIGNMENT];
    uint64_t end = 0;
    for (size_t i = 0; i < writing->count; i++) {
        const struct initializer *each = &writing->initializers[i];
        if (!each->external)
            continue;
        CKPT_TRY(ckpt__file_write(&writing->file, padding, each->offset - end, end));
        CKPT_TRY(queue_variable(writing, i));
        end = each->offset + each->size;
    }
    return finish_file(writing);
}

static int create(struct writing *writing, const char *name, uint64_t size)
{
    return ckpt__stage_create(writing->staging, name, size, CKPT__SCATTERED_BATCHES,
                              &writing->file);
}

static int refer_to_number(ckpt__arena *arena, Ckpt__Onnx__Tensor *tensor, const char *key,
                           uint64_t number)
{
    const char *text;
    CKPT_TRY(ckpt__arena_format(arena, &text, "%" PRIu64, number));
    return ckpt__onnx_refer(arena, tensor, key, text);
}

static int write_data_file(struct writing *writing)
{
    ckpt__staging *staging = writing->staging;
    const char *name;
    bool is_free;
    CKPT_TRY(ckpt__arena_format(writing->arena, &name, "%s.data", staging->name));
    CKPT_TRY(ckpt__stage_is_free(staging, name, &is_free));
    if (!is_free)
        CKPT_TRY(ckpt__arena_format(writing->arena, &name, "%s.%s.data", staging->name,
                                    staging->id.text));
    uint64_t end = 0;
    for (size_t i = 0; i < writing->count; i++) {
        struct initializer *each = &writing->initializers[i];
        if (each->size < LEAST_EXTERNAL_BYTES)
            continue;
        each->external = true;
        each->offset = ckpt__round_up(end, EXTERNAL_ALIGNMENT);
        end = each->offset + each->size;
        CKPT_TRY(ckpt__onnx_refer(writing->arena, each->tensor, "location", name));
        CKPT_TRY(refer_to_number(writing->arena, each->tensor, "offset", each->offset));
        CKPT_TRY(refer_to_number(writing->arena, each->tensor, "length", each->size));
    }
    if (end == 0)
        return CKPT_OK;
    CKPT_TRY(create(writing, name, end));
    return write_external_variables(writing);
}

static int flush(struct writing *writing, uint64_t *offset)
{
    ckpt__buffer *bytes = &writing->bytes;
    CKPT_TRY(bytes->status);
    CKPT_TRY(ckpt__file_write(&writing->file, bytes->items, bytes->count, *offset));
    *offset += bytes->count;
    bytes->count = 0;
    return CKPT_OK;
}

static int write_model_file(struct writing *writing)
{
    ckpt__buffer *bytes = &writing->bytes;
    uint64_t offset = 0;
    if (model_size(writing) > MAX_MODEL_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "its small tensors alone pass ONNX's limit of 2 GiB");
    CKPT_TRY(create(writing, writing->staging->name, model_size(writing)));
    bytes->count = 0;
    ckpt__message_put(bytes, &writing->model->base);
    ckpt__field_put(bytes, CKPT__MODEL_GRAPH, graph_size(writing));
    ckpt__message_put(bytes, &writing->graph->base);
    for (size_t i = 0; i < writing->count; i++) {
        struct initializer *each = &writing->initializers[i];
        ckpt__field_put(bytes, CKPT__GRAPH_INITIALIZER, tensor_size(each));
        ckpt__message_put(bytes, &each->tensor->base);
        if (!is_inline_variable(each))
            continue;
        ckpt__field_put(bytes, CKPT__TENSOR_RAW, each->size);
        CKPT_TRY(flush(writing, &offset));
        each->offset = offset;
        offset += each->size;
        CKPT_TRY(queue_variable(writing, i));
    }
    CKPT_TRY(flush(writing, &offset));
    return finish_file(writing);
}

/* Only a file that is named after the model goes with it: other models may share the rest. */
static int retire_data(void *context, Ckpt__Onnx__Tensor *tensor)
{
    ckpt__staging *staging = context;
    const char *name = ckpt__pairs_get(tensor->external_data, tensor->n_external_data, "location");
    if (!name || !ckpt__starts_with(name, staging->name) || strcmp(name, staging->name) == 0)
        return CKPT_OK;
    return ckpt__stage_retire(staging, name);
}

/* A destination that cannot be read as a model names no files. */
static int retire_old_data(struct writing *writing)
{
    ckpt__onnx_places places = {0};
    ckpt__buffer bytes = {0};
    Ckpt__Onnx__Model *old;
    int status = ckpt__file_open(&writing->file, writing->staging->request->path);
    if (status == CKPT_OK)
        status = ckpt__onnx_scan(&writing->file, &bytes, &places);
    if (status == CKPT_OK)
        status = ckpt__message_unpack_model(writing->arena, bytes.items, bytes.count, &old);
    ckpt__file_close(&writing->file);
    ckpt__buffer_clear(&bytes);
    CKPT_CLEAR(&places);
    if (status == CKPT_OK)
        return ckpt__message_tensors(&old->base, retire_data, writing->staging);
    return status == CKPT_ERR_MEMORY || status == CKPT_ERR_IO ? status : CKPT_OK;
}

static int write_model(struct writing *writing)
{
    const ckpt__export *request = writing->staging->request;
    const ckpt__attachment *function = NULL;
    CKPT_TRY(choose_function(writing, &function));
    CKPT_TRY(ckpt__prefix_error(load_function(writing, function), "function '%s'", function->name));
    CKPT_TRY(ckpt__prefix_error(bind_all(writing), "function '%s'", function->name));
    CKPT_TRY(add_metadata(writing->arena, &writing->source->catalog.metadata, writing->model));
    request->job->total = request->job->done;
    for (size_t i = 0; i < writing->count; i++)
        if (writing->initializers[i].part.source)
            request->job->total +=
                ckpt__entry_bytes(ckpt__part_entry(writing->initializers[i].part), 0);
    if (request->overwrite)
        CKPT_TRY(retire_old_data(writing));
    uint64_t limit = request->max_shard_bytes ? request->max_shard_bytes : MAX_MODEL_BYTES;
    if (model_size(writing) > CKPT_MIN(limit, MAX_MODEL_BYTES))
        CKPT_TRY(write_data_file(writing));
    return write_model_file(writing);
}

int ckpt__onnx_write(ckpt__source *source, ckpt__staging *staging)
{
    struct writing writing = {.source = source, .staging = staging, .arena = &staging->arena};
    int status = write_model(&writing);
    ckpt__buffer_clear(&writing.bytes);
    ckpt__file_close(&writing.file);
    CKPT_CLEAR(&writing.slots);
    CKPT_CLEAR(&writing.casts);
    return status;
}
