/* Holding a call's inputs and outputs to the function's signature. */
#include "libckpt/run/evaluator.h"

#include <inttypes.h>
#include <string.h>

static bool shape_fits(const ckpt__port *port, size_t rank, const int64_t *shape)
{
    for (size_t i = 0; i < CKPT_MIN(rank, port->rank); i++)
        if (port->shape[i] >= 0 && port->shape[i] != shape[i])
            return false;
    return !port->ranked || rank == port->rank;
}

static int check_type(const char *role, const ckpt__port *port, ckpt_dtype dtype, size_t rank,
                      const int64_t *shape)
{
    if (dtype == port->dtype && shape_fits(port, rank, shape))
        return CKPT_OK;
    ckpt__buffer type = {0};
    ckpt__put_port_type(&type, port);
    int status = type.status ? type.status
                             : ckpt__fail(dtype == port->dtype ? CKPT_ERR_SHAPE : CKPT_ERR_DTYPE,
                                          "the %s '%s' is %s%s, but the signature has %s", role,
                                          port->name, ckpt_dtype_name(dtype),
                                          ckpt__shape_text(rank, shape).text, type.items);
    ckpt__buffer_clear(&type);
    return status;
}

int ckpt__check_output(const ckpt__port *output, const ckpt__tensor *value)
{
    return check_type("output", output, value->dtype, value->rank, value->shape);
}

static int import_tensor(const void *theirs, ckpt_tensor *out)
{
    uint64_t bytes;
    CKPT_TRY(CKPT_IMPORT(ckpt_tensor, out, theirs));
    if (!ckpt_dtype_name(out->dtype))
        return ckpt__fail(CKPT_ERR_DTYPE, "unknown dtype %d", (int)out->dtype);
    if (out->rank > 0 && !out->shape)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "its shape is NULL");
    CKPT_TRY(ckpt__shape_check(out->rank, out->shape, ckpt_dtype_size(out->dtype), &bytes));
    return bytes > 0 && !out->data ? ckpt__fail(CKPT_ERR_ARGUMENT, "its data is NULL") : CKPT_OK;
}

static int take_input(ckpt__evaluation *call, const ckpt__port *port, const void *theirs,
                      ckpt__tensor *slot)
{
    ckpt_tensor tensor;
    if (slot->dtype)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the input '%s' is given twice", port->name);
    CKPT_TRY(ckpt__prefix_error(import_tensor(theirs, &tensor), "the input '%s'", port->name));
    CKPT_TRY(check_type("input", port, tensor.dtype, tensor.rank, tensor.shape));
    const ckpt__tensor *value = ckpt__tensor_borrow(
        call, (ckpt__array){tensor.data, tensor.dtype, tensor.strides}, tensor.rank, tensor.shape);
    if (value)
        ckpt__tensor_share(slot, value);
    return ckpt__prefix_error(call->status, "the input '%s'", port->name);
}

/* `firsts` gives the first axis that has each symbol, as input * CKPT_MAX_RANK + axis. */
static int check_symbols(const ckpt__ports *inputs, const ckpt__tensor *values, ckpt__index *firsts)
{
    for (size_t at = 0; at < inputs->count * CKPT_MAX_RANK; at++) {
        size_t input = at / CKPT_MAX_RANK, axis = at % CKPT_MAX_RANK;
        const ckpt__port *port = &inputs->items[input];
        if (axis >= port->rank || !port->symbols[axis])
            continue;
        size_t first = ckpt__index_find(firsts, port->symbols[axis]);
        if (first == CKPT__NONE)
            CKPT_TRY(ckpt__index_put(firsts, port->symbols[axis], first = at));
        int64_t expected = values[first / CKPT_MAX_RANK].shape[first % CKPT_MAX_RANK];
        if (values[input].shape[axis] != expected)
            return ckpt__fail(CKPT_ERR_SHAPE,
                              "%s is %" PRId64 " in the input '%s', but %" PRId64 " in '%s'",
                              port->symbols[axis], values[input].shape[axis], port->name, expected,
                              inputs->items[first / CKPT_MAX_RANK].name);
    }
    return CKPT_OK;
}

static int refuse_name(const ckpt__ports *inputs, const char *name)
{
    ckpt__buffer list = {0};
    ckpt__put_format(&list, "%s", inputs->count ? "" : "none");
    for (size_t i = 0; i < inputs->count; i++)
        ckpt__put_format(&list, "%s'%s'", i ? ", " : "", inputs->items[i].name);
    int status = list.status ? list.status
                             : ckpt__fail(CKPT_ERR_ARGUMENT, "it has no input '%s'; it takes %s",
                                          name, list.items);
    ckpt__buffer_clear(&list);
    return status;
}

int ckpt__take_inputs(const ckpt_evaluator *evaluator, ckpt__evaluation *call,
                      const char *const *names, const ckpt_tensor *inputs, size_t count,
                      ckpt__tensor *slots)
{
    const ckpt__ports *ports = &evaluator->graph.inputs;
    if (!names && count > ports->count)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "it was given %zu inputs, but takes %zu", count,
                          ports->count);
    for (size_t i = 0; i < count; i++) {
        const char *name = !names ? ports->items[i].name : names[i] ? names[i] : "";
        size_t at = ckpt__index_find(&evaluator->names, name);
        if (at >= ports->count)
            return refuse_name(ports, name);
        const void *theirs = (const char *)inputs + i * inputs->struct_size;
        CKPT_TRY(take_input(call, &ports->items[at], theirs, &slots[at]));
    }
    for (size_t i = 0; i < ports->count; i++)
        if (!slots[i].dtype)
            return ckpt__fail(CKPT_ERR_ARGUMENT, "the input '%s' is missing", ports->items[i].name);
    ckpt__index firsts = {0};
    int status = check_symbols(ports, slots, &firsts);
    ckpt__index_clear(&firsts);
    return status;
}
