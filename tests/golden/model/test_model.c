#include "support/harness.h"

#include <ckpt/run.h>
#include <stdlib.h>
#include <string.h>

static void check_call(const ckpt_model *model, const char *function, size_t replica,
                       const ckpt_tensor *input, const char *expected)
{
    ckpt_evaluator *evaluator;
    ckpt_outputs *outputs;
    ckpt_tensor output = CKPT_TENSOR();
    char text[100];
    CHECK_OK(ckpt_evaluator_new(model, function, NULL, &evaluator));
    CHECK_OK(ckpt_evaluator_call(evaluator, replica, NULL, input, input != NULL, &outputs));
    CHECK_OK(ckpt_outputs_tensor(outputs, 0, &output));
    CHECK_OK(ckpt_tensor_format(&output, text, sizeof text));
    CHECK_TEXT(text, expected);
    ckpt_outputs_free(outputs);
    ckpt_evaluator_free(evaluator);
}

/* predict(x) is 2 x [[1, 2], [3, 4], [5, 6]] + bias. The two replicas that saved it had the biases
 * [1000, 2000] and [3000, 4000]. */
TEST(the_saved_model_loads_on_more_devices_and_runs)
{
    ckpt_devices *devices;
    ckpt_model *model;
    CHECK_OK(ckpt_devices_cpu(3, &devices));
    CHECK_OK(
        ckpt_model_load(GOLDEN "/model", &CKPT_LOAD_OPTIONS(.devices = devices), &model, NULL));

    ckpt_function *predict;
    CHECK_OK(ckpt_model_function(model, "predict", &predict));
    CHECK_TEXT(ckpt_function_signature(predict),
               "(x: float32[batch, 3]) -> (y: float32[batch, 2])");
    ckpt_tensor x = CKPT_TENSOR(.dtype = CKPT_FLOAT32, .rank = 2, .shape = SHAPE(2, 3),
                                .data = (float[]){1, 0, 0, 1, 1, 1});
    check_call(model, "predict", 0, &x, "[[1002, 2004], [1018, 2024]]");
    check_call(model, "predict", 1, &x, "[[3002, 4004], [3018, 4024]]");
    check_call(model, "half_bias", 2, NULL, "[500, 1000]");

    size_t size, stored_size;
    const void *bytes = ckpt_function_bytes(predict, &size);
    char *stored = test_read_file(test_find_file(GOLDEN "/model/*-predict.onnx"), &stored_size);
    CHECK(size == stored_size && memcmp(bytes, stored, size) == 0);
    free(stored);

    CHECK_OK(ckpt_model_asset(model, "words/vocab.txt", &bytes, &size));
    CHECK(size == 5 && memcmp(bytes, "a\r\n\0b", 5) == 0);
    ckpt_model_free(model);
    ckpt_devices_free(devices);
}
