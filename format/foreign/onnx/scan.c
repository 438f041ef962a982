#include "format/foreign/onnx/scan.h"

#include "format/foreign/onnx/tensor.h"

#include <inttypes.h>
#include <string.h>

struct window {
    const ckpt__file *file;
    ckpt__span held;
    unsigned char bytes[1 << 14];
};

/* A cursor over the start of a span: all of it, or at least enough for the head of a field. */
static int peek(struct window *window, ckpt__span span, ckpt__cursor *out)
{
    ckpt__span *held = &window->held;
    if (span.start < held->start ||
        CKPT_MIN(span.start + CKPT__FIELD_HEAD_BYTES, span.end) > held->end) {
        size_t size = CKPT_MIN(sizeof window->bytes, window->file->size - span.start);
        CKPT_TRY(ckpt__file_read(window->file, window->bytes, size, span.start));
        *held = (ckpt__span){span.start, span.start + size};
    }
    *out = ckpt__cursor_over(window->bytes + (span.start - held->start),
                             CKPT_MIN(span.end, held->end) - span.start);
    return CKPT_OK;
}

static int malformed(uint64_t offset)
{
    return ckpt__fail(CKPT_ERR_DAMAGED,
                      "invalid ONNX: the field at byte %" PRIu64 " is malformed or cut short",
                      offset);
}

/* Reads the head of the field that `rest` starts with. */
static int next_field(struct window *window, ckpt__span rest, ckpt__field *field, ckpt__span *value)
{
    ckpt__cursor cursor;
    CKPT_TRY(peek(window, rest, &cursor));
    size_t before = cursor.left;
    bool valid = ckpt__field_take(&cursor, field);
    value->start = rest.start + (before - cursor.left);
    value->end = value->start + field->size;
    return valid && field->size <= rest.end - value->start ? CKPT_OK : malformed(rest.start);
}

struct scan {
    struct window window;
    uint64_t kept;
    ckpt__buffer graph, tensor;
    ckpt__onnx_places *places;
};

static int count_kept(struct scan *scan, uint64_t size)
{
    if ((scan->kept += size) > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT,
                          "without its initializers the model is larger than the limit of %d MiB",
                          CKPT_MAX_HEADER_BYTES >> 20);
    return CKPT_OK;
}

static int keep(struct scan *scan, uint64_t start, uint64_t end, ckpt__buffer *out)
{
    CKPT_TRY(count_kept(scan, end - start));
    for (ckpt__cursor piece; start < end; start += piece.left) {
        CKPT_TRY(peek(&scan->window, (ckpt__span){start, end}, &piece));
        ckpt__put(out, piece.at, piece.left);
    }
    return out->status;
}

static bool holds_numbers(uint32_t field)
{
    return field == CKPT__TENSOR_FLOATS || field == CKPT__TENSOR_DOUBLES ||
           field == CKPT__TENSOR_INT32S || field == CKPT__TENSOR_INT64S ||
           field == CKPT__TENSOR_UINT64S;
}

static int scan_tensor(struct scan *scan, ckpt__span rest, ckpt__buffer *out)
{
    if (scan->places->count == CKPT_MAX_VARIABLES)
        return ckpt__fail(CKPT_ERR_LIMIT, "more initializers than the limit of %d",
                          CKPT_MAX_VARIABLES);
    ckpt__onnx_place place = {.message = rest};
    for (ckpt__span value; rest.start < rest.end; rest.start = value.end) {
        ckpt__field field;
        CKPT_TRY(next_field(&scan->window, rest, &field, &value));
        if (holds_numbers(field.number)) {
            place.typed = value;
            place.last = field;
            place.typed_fields++;
        } else if (field.number != CKPT__TENSOR_RAW) {
            CKPT_TRY(keep(scan, rest.start, value.end, out));
        } else if (field.wire == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
            place.raw = value;
        } else {
            return malformed(rest.start);
        }
    }
    return CKPT_PUSH(scan->places, place);
}

/* Copies a message, with its fields `number` as `scan_part` gives them through the buffer `part`.
 */
static int scan_around(struct scan *scan, ckpt__span rest, ckpt__buffer *out, uint32_t number,
                       int (*scan_part)(struct scan *, ckpt__span, ckpt__buffer *),
                       ckpt__buffer *part)
{
    for (ckpt__span value; rest.start < rest.end; rest.start = value.end) {
        ckpt__field field;
        CKPT_TRY(next_field(&scan->window, rest, &field, &value));
        if (field.number != number) {
            CKPT_TRY(keep(scan, rest.start, value.end, out));
            continue;
        }
        if (field.wire != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            return malformed(rest.start);
        part->count = 0;
        CKPT_TRY(count_kept(scan, value.start - rest.start));
        CKPT_TRY(scan_part(scan, value, part));
        ckpt__field_put(out, number, part->count);
        ckpt__put(out, part->items, part->count);
    }
    return out->status;
}

static int scan_graph(struct scan *scan, ckpt__span span, ckpt__buffer *out)
{
    return scan_around(scan, span, out, CKPT__GRAPH_INITIALIZER, scan_tensor, &scan->tensor);
}

int ckpt__onnx_scan(const ckpt__file *file, ckpt__buffer *model, ckpt__onnx_places *places)
{
    struct scan scan = {.window.file = file, .places = places};
    int status = scan_around(&scan, (ckpt__span){0, file->size}, model, CKPT__MODEL_GRAPH,
                             scan_graph, &scan.graph);
    ckpt__buffer_clear(&scan.graph);
    ckpt__buffer_clear(&scan.tensor);
    return status;
}

/* Leaves `*at` empty only at the end of the tensor. A field holds one number, or many packed. */
static int find_numbers(struct window *window, ckpt__span *at, uint64_t end, uint32_t number,
                        ProtobufCWireType wire)
{
    while (at->start == at->end && at->end < end) {
        ckpt__field field;
        CKPT_TRY(next_field(window, (ckpt__span){at->end, end}, &field, at));
        if (field.number != number)
            at->start = at->end;
        else if (field.wire != wire && field.wire != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            return malformed(at->start);
    }
    return CKPT_OK;
}

int ckpt__onnx_read_numbers(const ckpt__file *file, ckpt__span *at, uint64_t end, ckpt_dtype dtype,
                            void *out, size_t count, size_t *found)
{
    struct window window = {.file = file};
    uint32_t field = ckpt__onnx_typed_field(dtype);
    size_t size = ckpt__onnx_number_size(dtype);
    ProtobufCWireType wire = field == CKPT__TENSOR_FLOATS    ? PROTOBUF_C_WIRE_TYPE_32BIT
                             : field == CKPT__TENSOR_DOUBLES ? PROTOBUF_C_WIRE_TYPE_64BIT
                                                             : PROTOBUF_C_WIRE_TYPE_VARINT;
    for (*found = 0; *found < count; ++*found) {
        CKPT_TRY(find_numbers(&window, at, end, field, wire));
        if (at->start == at->end)
            break;
        ckpt__cursor cursor;
        CKPT_TRY(peek(&window, *at, &cursor));
        size_t before = cursor.left;
        uint64_t number = 0;
        if (wire == PROTOBUF_C_WIRE_TYPE_VARINT)
            number = ckpt__take_varint(&cursor);
        else
            ckpt__take_into(&cursor, &number, size);
        if (cursor.overrun)
            return malformed(at->start);
        at->start += before - cursor.left;
        if (out)
            memcpy((char *)out + *found * size, &number, size);
    }
    return CKPT_OK;
}
