/* Keeps a saved model's functions working when its variables change. */
#include "libckpt/convert/conversion.h"

#include "format/foreign/onnx/onnx.h"
#include "format/source/attachment.h"

struct rebinding {
    const ckpt_conversion *conversion;
    bool renamed, retyped; /* whether any variable of the function is */
    ckpt__buffer before, after;
    ckpt__graph graph;
};

static bool is_retyped(const ckpt__choice *choice)
{
    return choice->dtype || choice->concat_axis != CKPT__NONE;
}

static int follow_variable(void *context, const char **variable)
{
    struct rebinding *rebinding = context;
    size_t at = ckpt__index_find(&rebinding->conversion->names, *variable);
    if (at == CKPT__NONE)
        return CKPT_OK;
    const ckpt__choice *choice = &rebinding->conversion->choices.items[at];
    if (!choice->new_name)
        return ckpt__fail(CKPT_ERR_CONFLICT, "it needs '%s', which would be left out", *variable);
    rebinding->renamed |= strcmp(choice->new_name, *variable) != 0;
    rebinding->retyped |= is_retyped(choice);
    *variable = choice->new_name;
    return CKPT_OK;
}

static int check_weights(struct rebinding *rebinding, const ckpt__catalog *catalog)
{
    CKPT_TRY(ckpt__onnx_decode(rebinding->after.items, rebinding->after.count, &rebinding->graph));
    for (size_t i = 0; i < rebinding->graph.weights.count; i++) {
        const ckpt__port *weight = &rebinding->graph.weights.items[i];
        size_t at = ckpt__index_find(&catalog->names, weight->variable);
        if (at == CKPT__NONE)
            continue;
        const ckpt__entry *entry = &catalog->entries.items[at];
        CKPT_TRY(ckpt__weight_check(weight, entry->dtype, entry->layout.rank, entry->layout.shape));
    }
    return CKPT_OK;
}

static int rebind(struct rebinding *rebinding, ckpt__catalog *catalog,
                  const ckpt__attachment *function)
{
    if (function->size > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "it is larger than the limit of %d MiB",
                          CKPT_MAX_HEADER_BYTES >> 20);
    CKPT_TRY(CKPT_RESERVE(&rebinding->before, function->size + 1));
    CKPT_TRY(ckpt__attachment_read(function, rebinding->before.items));
    CKPT_TRY(ckpt__onnx_rebind(rebinding->before.items, function->size, follow_variable, rebinding,
                               &rebinding->after));
    if (rebinding->retyped)
        CKPT_TRY(check_weights(rebinding, catalog));
    if (!rebinding->renamed)
        return CKPT_OK;
    return ckpt__catalog_attach(catalog, &(ckpt__attachment){.kind = CKPT__FUNCTION,
                                                             .name = function->name,
                                                             .size = rebinding->after.count,
                                                             .bytes = rebinding->after.items});
}

int ckpt__draft_rebind_functions(ckpt__draft *draft)
{
    const ckpt_conversion *conversion = draft->conversion;
    ckpt__catalog *catalog = &draft->view->catalog;
    bool changes = !ckpt__conversion_keeps_names(conversion);
    for (size_t i = 0; !changes && i < conversion->choices.count; i++)
        changes = is_retyped(&conversion->choices.items[i]);
    for (size_t i = 0; changes && i < catalog->attachments.count; i++) {
        const ckpt__attachment *function = &catalog->attachments.items[i];
        if (function->kind != CKPT__FUNCTION)
            continue;
        struct rebinding rebinding = {.conversion = conversion};
        int status = rebind(&rebinding, catalog, function);
        ckpt__buffer_clear(&rebinding.before);
        ckpt__buffer_clear(&rebinding.after);
        ckpt__graph_clear(&rebinding.graph);
        CKPT_TRY(ckpt__prefix_error(status, "the function '%s'", function->name));
    }
    return CKPT_OK;
}
