#include "run/arrays.h"

#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/text.h"

#include <ckpt/convert.h>
#include <string.h>

void arrays_add(arrays *list, char *name, ckpt_tensor tensor)
{
    APPEND(&list->names, name);
    APPEND(&list->tensors, tensor);
}

static ckpt_stored_variable variable_at(const ckpt_reader *reader, size_t at)
{
    ckpt_stored_variable about = CKPT_STORED_VARIABLE();
    must(ckpt_reader_variable(reader, at, &about));
    return about;
}

static size_t count_variables(const ckpt_reader *reader)
{
    ckpt_reader_info info = CKPT_READER_INFO();
    must(ckpt_reader_describe(reader, &info));
    return info.variable_count;
}

static void read_variable(arrays *list, ckpt_reader *reader, size_t at, const char *name)
{
    ckpt_stored_variable about = variable_at(reader, at);
    int64_t *shape = allocate(about.rank, sizeof *shape);
    size_t size = ckpt_dtype_size(about.dtype);
    for (size_t i = 0; i < about.rank; i++)
        size *= (size_t)(shape[i] = about.shape[i]);
    void *data = allocate(size, 1);
    APPEND(&list->memory, shape);
    APPEND(&list->memory, data);
    name = name ? name : about.name;
    if (ckpt_reader_read(reader, at, CKPT_VALUE, NULL, data, size) != CKPT_OK)
        fail("the input '%s': %s", name, ckpt_last_error());
    arrays_add(list, formatted("%s", name),
               CKPT_TENSOR(.dtype = about.dtype, .rank = about.rank, .shape = shape, .data = data));
}

void arrays_read(arrays *list, input_file file)
{
    ckpt_reader *reader;
    size_t at = 0, component;
    if (ckpt_reader_open(file.path, 0, &reader) != CKPT_OK)
        fail("the input '%s': %s", file.name ? file.name : file.path, ckpt_last_error());
    size_t count = count_variables(reader);
    for (size_t i = 0; ckpt_reader_warning(reader, i); i++)
        warning("%s: %s", file.path, ckpt_reader_warning(reader, i));
    if (file.name && count != 1 &&
        (ckpt_reader_find(reader, file.name, &at, &component) != CKPT_OK ||
         component != CKPT_VALUE))
        fail("the input '%s': %s holds %s, and none of that name", file.name, file.path,
             counted(count, "array").text);
    for (size_t end = file.name ? at + 1 : count; at < end; at++)
        read_variable(list, reader, at, file.name);
    ckpt_reader_free(reader);
}

void arrays_clear(arrays *list)
{
    for (size_t i = 0; i < list->names.count; i++)
        free(list->names.items[i]);
    for (size_t i = 0; i < list->memory.count; i++)
        free(list->memory.items[i]);
    free(list->names.items);
    free(list->tensors.items);
    free(list->memory.items);
}

static bool is_output(const ckpt_function *function, const char *name)
{
    ckpt_parameter output = CKPT_PARAMETER();
    for (size_t i = 0; i < ckpt_function_parameter_count(function, CKPT_OUTPUT); i++) {
        must(ckpt_function_parameter(function, CKPT_OUTPUT, i, &output));
        size_t length = strlen(output.name);
        if (strncmp(name, output.name, length) == 0 &&
            (!name[length] ||
             strncmp(name + length, CKPT_REPLICA_MARK, strlen(CKPT_REPLICA_MARK)) == 0))
            return true;
    }
    return false;
}

bool is_earlier_result(const char *path, const ckpt_function *function)
{
    ckpt_reader *reader;
    if (ckpt_reader_open(path, 0, &reader) != CKPT_OK)
        return false;
    bool only_outputs = !ckpt_reader_warning(reader, 0);
    for (size_t i = 0, count = count_variables(reader); only_outputs && i < count; i++)
        only_outputs = is_output(function, variable_at(reader, i).name);
    ckpt_reader_free(reader);
    return only_outputs;
}

void arrays_write(const arrays *list, const char *path, bool overwrite)
{
    ckpt_reader *reader;
    ckpt_conversion *conversion;
    ckpt_save_options save =
        CKPT_SAVE_OPTIONS(.flags = overwrite ? CKPT_SAVE_OVERWRITE : 0,
                          .compression = CKPT_COMPRESS_NONE, .progress = progress_update);
    must(ckpt_reader_from_tensors((const char *const *)list->names.items, list->tensors.items,
                                  list->tensors.count, &reader));
    must(ckpt_conversion_new(&reader, NULL, 1, &conversion));
    ckpt_reader_free(reader);
    catch_interrupts();
    int status = ckpt_conversion_write(conversion, path, &CKPT_CONVERT_OPTIONS(.save = &save));
    if (status == CKPT_ERR_CANCELLED)
        resume_interrupt();
    if (status == CKPT_ERR_EXISTS && !overwrite)
        fail("%s, and is not an earlier result; --force replaces it", ckpt_last_error());
    must(status);
    for (size_t i = 0; ckpt_conversion_warning(conversion, i); i++)
        warning("%s", ckpt_conversion_warning(conversion, i));
    ckpt_conversion_free(conversion);
}
