/* The input is an ONNX model. It is opened as a file, exported, loaded and evaluated, and it is
 * decoded as a function and encoded again. External data is in the file "d". */
#include "format/foreign/formats.h"
#include "format/foreign/onnx/onnx.h"
#include "fuzz.h"
#include "reading.h"

#include <ckpt/run.h>

static bool ports_are_plain(const ckpt__ports *ports)
{
    for (size_t i = 0; i < ports->count; i++)
        if (!ports->items[i].dtype)
            return false;
    return true;
}

/* The encoder is for what a builder can make. */
static bool can_be_encoded(const ckpt__graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const ckpt__node *node = &graph->nodes.items[i];
        for (size_t k = 0; k < node->attribute_count; k++) {
            const ckpt__attribute *attribute = &node->attributes[k];
            if (!attribute->values || (attribute->type == CKPT__ATTRIBUTE_TENSOR &&
                                       !((const ckpt__port *)attribute->values)->dtype))
                return false;
        }
    }
    return ports_are_plain(&graph->constants) && ports_are_plain(&graph->weights);
}

static void check_encoding(const ckpt__graph *graph)
{
    ckpt__graph again = {0};
    ckpt__buffer first = {0}, second = {0};
    MUST(ckpt__onnx_encode(graph, &first));
    MUST(ckpt__onnx_decode(first.items, first.count, &again));
    MUST(ckpt__onnx_encode(&again, &second));
    EXPECT(again.nodes.count == graph->nodes.count && again.inputs.count == graph->inputs.count);
    EXPECT(first.count == second.count && memcmp(first.items, second.items, first.count) == 0);
    ckpt__graph_clear(&again);
    ckpt__buffer_clear(&first);
    ckpt__buffer_clear(&second);
}

static int rename_to_w(void *count, const char **variable)
{
    ++*(size_t *)count;
    *variable = "w";
    return CKPT_OK;
}

static void check_rebinding(const void *bytes, size_t size, const ckpt__graph *graph)
{
    ckpt__buffer copy = {0};
    ckpt__graph again = {0};
    size_t count = 0;
    MUST(ckpt__onnx_rebind(bytes, size, rename_to_w, &count, &copy));
    MUST(ckpt__onnx_decode(copy.items, copy.count, &again));
    EXPECT(count == graph->weights.count && count == again.weights.count);
    for (size_t i = 0; i < count; i++)
        EXPECT(strcmp(again.weights.items[i].variable, "w") == 0);
    ckpt__graph_clear(&again);
    ckpt__buffer_clear(&copy);
}

static void check_function(const void *bytes, size_t size)
{
    ckpt__graph graph = {0};
    if (ACCEPTS(ckpt__onnx_decode(bytes, size, &graph))) {
        check_rebinding(bytes, size, &graph);
        if (can_be_encoded(&graph))
            check_encoding(&graph);
    }
    ckpt__graph_clear(&graph);
}

static void check_export(ckpt__source *source, uint64_t inline_bytes)
{
    ckpt__job job = {.threads = 1};
    ckpt__catalog warnings = {0};
    ckpt__export request = {.path = fuzz_path("copy.onnx"),
                            .overwrite = true,
                            .max_shard_bytes = inline_bytes,
                            .job = &job,
                            .warnings = &warnings};
    if (ACCEPTS(ckpt__export_source(source, &request)))
        EXPECT(fuzz_read(request.path, 0) == FUZZ_INTACT);
    ckpt__catalog_clear(&warnings);
}

/* Zeros, with an extent of 2 wherever the signature leaves a choice. False if that is too large. */
static bool make_input(const ckpt_function *function, size_t index, int64_t *shape,
                       ckpt_tensor *out)
{
    static uint64_t zeros[512];
    ckpt_parameter input = CKPT_PARAMETER();
    uint64_t size;
    MUST(ckpt_function_parameter(function, CKPT_INPUT, index, &input));
    *out = CKPT_TENSOR(.dtype = input.dtype, .rank = (uint32_t)(input.rank < 0 ? 2 : input.rank),
                       .shape = shape, .data = zeros);
    for (size_t i = 0; i < out->rank; i++)
        shape[i] = input.rank < 0 || input.shape[i] < 0 ? 2 : input.shape[i];
    return ckpt__shape_check(out->rank, shape, ckpt_dtype_size(input.dtype), &size) == CKPT_OK &&
           size <= sizeof zeros;
}

/* Unlike the graphs of fuzz_evaluator.c, this one may have any structure. */
static void check_evaluation(const ckpt_model *model)
{
    ckpt_function *function;
    ckpt_evaluator *evaluator;
    ckpt_outputs *outputs = NULL;
    ckpt_tensor inputs[8];
    int64_t shapes[CKPT_COUNT(inputs)][CKPT_MAX_RANK];
    size_t count = 0;
    MUST(ckpt_model_function(model, NULL, &function));
    size_t wanted = ckpt_function_parameter_count(function, CKPT_INPUT);
    int status = ckpt_evaluator_new(model, NULL, &CKPT_EVALUATOR_OPTIONS(.memory_limit = 1 << 18),
                                    &evaluator);
    while (status == CKPT_OK && count < CKPT_MIN(wanted, CKPT_COUNT(inputs)) &&
           make_input(function, count, shapes[count], &inputs[count]))
        count++;
    if (status == CKPT_OK)
        status = ckpt_evaluator_call(evaluator, 0, NULL, inputs, count, &outputs);
    EXPECT(status == CKPT_OK || strstr(ckpt_last_error(), "function 'main': "));
    EXPECT(status != CKPT_ERR_MEMORY);
    ckpt_outputs_free(outputs);
    ckpt_evaluator_free(evaluator);
}

static void check_model(const char *path, size_t size)
{
    ckpt__source *source;
    ckpt_model *model;
    if (ACCEPTS(ckpt_model_load(path, NULL, &model, NULL))) {
        check_evaluation(model);
        ckpt_model_free(model);
    }
    MUST(ckpt__source_open(path, false, &source));
    for (size_t i = 0; i < source->catalog.attachments.count; i++)
        check_function(source->catalog.attachments.items[i].bytes,
                       source->catalog.attachments.items[i].size);
    check_export(source, size % 2);
    ckpt__source_release(source);
}

void fuzz(const unsigned char *bytes, size_t size)
{
    static bool ready;
    if (!ready)
        ready =
            fuzz_write("d", "Sixty-four bytes of data, for the tensors that are kept outside.", 64);
    check_function(bytes, size);
    const char *path = fuzz_write("model.onnx", bytes, size);
    enum fuzz_outcome outcome = fuzz_read(path, 0);
    /* The format has no checksums, so what opens must be readable. */
    EXPECT(outcome != FUZZ_DAMAGED);
    if (outcome == FUZZ_INTACT)
        check_model(path, size);
}
