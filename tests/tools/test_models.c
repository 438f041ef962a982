/* Saved models keep working through conversions. */
#include "shell.h"

TEST(functions_and_assets_are_shown_after_a_reshard)
{
    save_functions();
    RUN("echo a > words; ckpt-save model -o two --devices 2 --shard v=0 --asset words");
    const char *text = RUN("ckpt-inspect two | tr -s ' '")->out;
    CHECK_HAS(text, "(x: float32[batch, 2]) -> (y: float32[batch, 2])");
    CHECK_HAS(text, "words 2 B");
    json_t *report = run_json("ckpt-inspect two --json", 0);
    CHECK_TEXT(json_at(report, "functions/1/name"), "\"shift\"");
    CHECK_TEXT(json_at(report, "functions/1/inputs/0/type"), "\"float32[batch, 2]\"");
}

TEST(one_function_is_picked_for_an_export)
{
    save_functions();
    REFUSES("ckpt-save model -o m.onnx", 1, "'scale', 'shift'");
    RUN("ckpt-save model -o m.onnx --function shift && grep -q Add m.onnx && ! grep -q Mul m.onnx");
    RUN("ckpt-save model -o one --function shift");
    CHECK_LACKS(RUN("ckpt-inspect one")->out, "scale");
}

TEST(functions_follow_a_rename_and_a_cast_between_floats)
{
    save_functions();
    RUN("ckpt-save model -o new --rename v=net/v --cast v=bfloat16 --exclude spare");
    ckpt_model *model;
    ckpt_function *function;
    ckpt_parameter weight = CKPT_PARAMETER();
    CHECK_OK(ckpt_model_load("new", NULL, &model, NULL));
    CHECK_OK(ckpt_model_function(model, "scale", &function));
    CHECK_OK(ckpt_function_parameter(function, CKPT_WEIGHT, 0, &weight));
    CHECK_TEXT(weight.name, "net/v");
    ckpt_model_free(model);
}

TEST(a_change_that_would_break_a_function_is_refused)
{
    save_functions();
    REFUSES("ckpt-save model -o out --only spare", 1, "needs 'v'");
    REFUSES("ckpt-save model -o out --cast v=int32", 1, "the function 'scale'");
    REFUSES("ckpt-save model model -o out --concat v=0", 1, "the function 'scale'");
    CHECK_HAS(RUN("ckpt-save model -o out.safetensors --only spare")->err, "'scale' is left out");
}

TEST(an_export_says_that_it_undoes_a_cast)
{
    save_functions();
    CHECK_HAS(RUN("ckpt-save model -o m.onnx --function shift --cast v=float16")->err,
              "'v' is float16, but is written as float32");
    CHECK_LACKS(RUN("ckpt-save model -o n.onnx --function shift")->err, "written as");
}
