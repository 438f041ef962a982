/* ckpt-run: evaluates a function of a saved model. */
#include "cli/messages.h"
#include "cli/steps.h"
#include "cli/table.h"
#include "cli/text.h"
#include "run/arrays.h"

#include <ckpt/run.h>
#include <string.h>

enum {
    NAMES_SHOWN = 5,
    VALUE_COLUMNS = 400
};

static int by_name(const void *a, const void *b)
{
    return strcmp(((const ckpt_operator_info *)a)->name, ((const ckpt_operator_info *)b)->name);
}

static bool has_class(uint64_t dtypes, ckpt_dtype_class class)
{
    for (ckpt_dtype dtype = CKPT_BOOL; ckpt_dtype_name(dtype); dtype++)
        if (dtypes >> dtype & 1 && ckpt_dtype_classify(dtype) == class)
            return true;
    return false;
}

static void list_operators(void)
{
    size_t count = ckpt_operator_count();
    ckpt_operator_info *all = allocate(count, sizeof *all);
    table rows = {.alignment = "lll"};
    for (size_t i = 0; i < count; i++) {
        all[i] = CKPT_OPERATOR_INFO();
        must(ckpt_operator_describe(i, &all[i]));
    }
    sort(all, count, sizeof *all, by_name);
    table_heading(&rows, "OPERATOR|OPSETS|DTYPES");
    for (const ckpt_operator_info *each = all; each < all + count; each++) {
        char *dtypes =
            formatted("%s%s%s", has_class(each->dtypes, CKPT_CLASS_FLOAT) ? ", floats" : "",
                      has_class(each->dtypes, CKPT_CLASS_SIGNED) ? ", integers" : "",
                      has_class(each->dtypes, CKPT_CLASS_BOOL) ? ", bool" : "");
        table_add(&rows, STYLE_PLAIN, "%s", each->name);
        table_add(&rows, STYLE_PLAIN, "%u-%u", each->first_opset, each->last_opset);
        table_add(&rows, STYLE_PLAIN, "%s", dtypes + 2);
        table_end_row(&rows);
        free(dtypes);
    }
    table_print(&rows);
    free(all);
}

static void warn_of(ckpt_restore *report, ckpt_finding finding, const char *what)
{
    const char *const *names;
    size_t count;
    must(ckpt_restore_names(report, finding, &names, &count));
    for (size_t i = 0; i < count && i < NAMES_SHOWN; i++)
        warning("'%s' %s", names[i], what);
    if (count > NAMES_SHOWN)
        warning("and so on, for %s more", count_text(count - NAMES_SHOWN).text);
}

static ckpt_model *load_model(const request *asked)
{
    ckpt_devices *devices;
    ckpt_model *model;
    ckpt_restore *report;
    char *path = checkpoint_path(asked->model, asked->quiet);
    must(ckpt_devices_cpu(asked->devices, &devices));
    must(ckpt_model_load(path, &CKPT_LOAD_OPTIONS(.devices = devices), &model, &report));
    warn_of(report, CKPT_UNCONSUMED_COMPONENTS, "is not used, as no device is left for it");
    warn_of(report, CKPT_REPEATED, "has fewer components than there are devices, so they repeat");
    ckpt_restore_free(report);
    ckpt_devices_free(devices);
    free(path);
    return model;
}

static void add_results(arrays *results, const ckpt_function *function, const ckpt_outputs *outputs,
                        size_t replica)
{
    for (size_t i = 0; i < ckpt_function_parameter_count(function, CKPT_OUTPUT); i++) {
        ckpt_parameter output = CKPT_PARAMETER();
        ckpt_tensor tensor = CKPT_TENSOR();
        must(ckpt_function_parameter(function, CKPT_OUTPUT, i, &output));
        must(ckpt_outputs_tensor(outputs, i, &tensor));
        arrays_add(results,
                   replica ? formatted("%s" CKPT_REPLICA_MARK "%zu", output.name, replica)
                           : formatted("%s", output.name),
                   tensor);
    }
}

static void print_results(const arrays *results, bool with_values)
{
    table rows = {.alignment = "llll"};
    table_heading(&rows, "OUTPUT|DTYPE|SHAPE|VALUES");
    for (size_t i = 0; i < results->names.count; i++) {
        const ckpt_tensor *tensor = &results->tensors.items[i];
        char values[VALUE_COLUMNS] = "";
        if (with_values)
            must(ckpt_tensor_format(tensor, values, sizeof values));
        table_add(&rows, STYLE_PLAIN, "%s", results->names.items[i]);
        table_add(&rows, STYLE_ACCENT, "%s", ckpt_dtype_name(tensor->dtype));
        table_add(&rows, STYLE_PLAIN, "%s", shape_text(tensor->rank, tensor->shape).text);
        table_add(&rows, STYLE_PLAIN, "%s", values);
        table_end_row(&rows);
    }
    table_print(&rows);
}

static void run(const request *asked)
{
    arrays inputs = {0}, results = {0};
    ckpt_function *function;
    ckpt_evaluator *evaluator;
    ckpt_model *model = load_model(asked);
    must(ckpt_model_function(model, asked->function, &function));
    must(ckpt_evaluator_new(model, asked->function,
                            &CKPT_EVALUATOR_OPTIONS(.memory_limit = asked->memory_limit),
                            &evaluator));
    for (size_t i = 0; i < asked->inputs.count; i++)
        arrays_read(&inputs, asked->inputs.items[i]);

    /* One after another, since each matrix product already uses every core. */
    ckpt_outputs **outputs = allocate(asked->devices, sizeof *outputs);
    for (size_t replica = 0; replica < asked->devices; replica++) {
        int status =
            ckpt_evaluator_call(evaluator, replica, (const char *const *)inputs.names.items,
                                inputs.tensors.items, inputs.tensors.count, &outputs[replica]);
        if (status != CKPT_OK && replica > 0)
            fail("replica %zu: %s", replica, ckpt_last_error());
        must(status);
        add_results(&results, function, outputs[replica], replica);
    }
    if (asked->destination)
        arrays_write(&results, asked->destination,
                     asked->force || is_earlier_result(asked->destination, function));
    if (!asked->destination || !asked->quiet)
        print_results(&results, !asked->destination);

    for (size_t replica = 0; replica < asked->devices; replica++)
        ckpt_outputs_free(outputs[replica]);
    free(outputs);
    arrays_clear(&inputs);
    arrays_clear(&results);
    ckpt_evaluator_free(evaluator);
    ckpt_model_free(model);
}

int main(int argc, char **argv)
{
    request asked;
    command_start("ckpt-run");
    request_parse(&asked, argc, argv);
    if (asked.operators)
        list_operators();
    else
        run(&asked);
    free(asked.inputs.items);
    return command_finish(EXIT_SUCCESS);
}
