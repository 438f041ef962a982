#include "libckpt/model/function.h"

#include "format/foreign/onnx/onnx.h"
#include "libckpt/model/weight.h"

#include <stdatomic.h>

struct ckpt_function {
    atomic_size_t references;
    ckpt__buffer bytes, signature;
    ckpt__graph graph;
    const char **types[CKPT_WEIGHT + 1];
};

static const ckpt__ports *ports_of(const ckpt_function *function, ckpt_role role)
{
    const ckpt__graph *graph = &function->graph;
    return role == CKPT_INPUT    ? &graph->inputs
           : role == CKPT_OUTPUT ? &graph->outputs
                                 : &graph->weights;
}

static int spell_types(ckpt_function *function, ckpt_role role, ckpt__buffer *text)
{
    const ckpt__ports *ports = ports_of(function, role);
    ckpt__arena *arena = &function->graph.arena;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, function->types[role], ports->count));
    for (size_t i = 0; i < ports->count; i++) {
        text->count = 0;
        ckpt__put_port_type(text, &ports->items[i]);
        CKPT_TRY(text->status);
        CKPT_TRY(ckpt__arena_text(arena, (const char *)text->items, &function->types[role][i]));
    }
    return CKPT_OK;
}

static void put_parameters(ckpt_function *function, ckpt_role role, const char *opening)
{
    const ckpt__ports *ports = ports_of(function, role);
    ckpt__put_format(&function->signature, "%s", opening);
    for (size_t i = 0; i < ports->count; i++)
        ckpt__put_format(&function->signature, "%s%s: %s", i ? ", " : "", ports->items[i].name,
                         function->types[role][i]);
    ckpt__put_format(&function->signature, ")");
}

static int parse(ckpt_function *function, const void *bytes, size_t size)
{
    CKPT_TRY(ckpt__onnx_decode(bytes, size, &function->graph));
    CKPT_TRY(ckpt__graph_sort(&function->graph));
    for (ckpt_role role = CKPT_INPUT; role <= CKPT_WEIGHT; role++)
        CKPT_TRY(spell_types(function, role, &function->signature));
    function->signature.count = 0;
    put_parameters(function, CKPT_INPUT, "(");
    put_parameters(function, CKPT_OUTPUT, " -> (");
    CKPT_TRY(function->signature.status);
    ckpt__put(&function->bytes, bytes, size);
    return function->bytes.status;
}

int ckpt_function_parse(const void *bytes, size_t size, ckpt_function **out)
{
    CKPT_REQUIRE(out);
    *out = NULL;
    CKPT_REQUIRE(bytes);
    ckpt_function *function;
    CKPT_TRY(CKPT_ALLOC(function, 1));
    function->references = 1;
    int status = parse(function, bytes, size);
    if (status == CKPT_OK)
        *out = function;
    else
        ckpt_function_free(function);
    return status;
}

ckpt_function *ckpt__function_retain(ckpt_function *function)
{
    function->references++;
    return function;
}

void ckpt_function_free(ckpt_function *function)
{
    if (!function || --function->references > 0)
        return;
    ckpt__buffer_clear(&function->bytes);
    ckpt__buffer_clear(&function->signature);
    ckpt__graph_clear(&function->graph);
    free(function);
}

const void *ckpt_function_bytes(const ckpt_function *function, size_t *size)
{
    if (size)
        *size = function ? function->bytes.count : 0;
    return function ? function->bytes.items : NULL;
}

const char *ckpt_function_signature(const ckpt_function *function)
{
    return function ? (const char *)function->signature.items : NULL;
}

size_t ckpt_function_parameter_count(const ckpt_function *function, ckpt_role role)
{
    return function && (unsigned)role <= CKPT_WEIGHT ? ports_of(function, role)->count : 0;
}

int ckpt_function_parameter(const ckpt_function *function, ckpt_role role, size_t index,
                            ckpt_parameter *out)
{
    static const char *const no_symbols[CKPT_MAX_RANK];
    CKPT_REQUIRE(function);
    CKPT_REQUIRE(out);
    if (index >= ckpt_function_parameter_count(function, role))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the function has no parameter %zu in that role",
                          index);
    const ckpt__port *port = &ports_of(function, role)->items[index];
    ckpt_parameter parameter = {.name = port->variable ? port->variable : port->name,
                                .type = function->types[role][index],
                                .dtype = port->dtype,
                                .rank = port->ranked ? (int32_t)port->rank : -1,
                                .shape = port->shape,
                                .symbols = port->symbols ? port->symbols : no_symbols};
    return CKPT_EXPORT(ckpt_parameter, out, &parameter);
}

int ckpt__function_check(const ckpt_function *function, ckpt_checkpoint *variables)
{
    ckpt_variable *variable;
    for (size_t i = 0; i < function->graph.weights.count; i++)
        CKPT_TRY(ckpt__weight_find(&function->graph.weights.items[i], variables, &variable));
    return CKPT_OK;
}
