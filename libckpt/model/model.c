#include "libckpt/checkpoint/checkpoint.h"
#include "libckpt/model/function.h"

struct named_function {
    const char *name;
    ckpt_function *function;
};

struct ckpt_model {
    ckpt_checkpoint *checkpoint;
    CKPT_VECTOR(struct named_function) functions;
    ckpt__index function_names;
    ckpt__arena arena;
};

int ckpt_model_new(ckpt_model **out)
{
    CKPT_REQUIRE(out);
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    int status = ckpt_checkpoint_new(&(*out)->checkpoint);
    if (status != CKPT_OK) {
        free(*out);
        *out = NULL;
    }
    return status;
}

void ckpt_model_free(ckpt_model *model)
{
    if (!model)
        return;
    for (size_t i = 0; i < model->functions.count; i++)
        ckpt_function_free(model->functions.items[i].function);
    CKPT_CLEAR(&model->functions);
    ckpt__index_clear(&model->function_names);
    ckpt_checkpoint_free(model->checkpoint);
    ckpt__arena_clear(&model->arena);
    free(model);
}

ckpt_checkpoint *ckpt_model_checkpoint(const ckpt_model *model)
{
    return model ? model->checkpoint : NULL;
}

int ckpt_model_add_function(ckpt_model *model, const char *name, ckpt_function *function)
{
    CKPT_REQUIRE(model);
    CKPT_REQUIRE(name);
    CKPT_REQUIRE(function);
    size_t size;
    const void *bytes = ckpt_function_bytes(function, &size);
    CKPT_TRY(CKPT_RESERVE(&model->functions, 1));
    CKPT_TRY(ckpt__index_reserve(&model->function_names, 1));
    CKPT_TRY(ckpt__arena_text(&model->arena, name, &name));
    CKPT_TRY(ckpt_checkpoint_attach(model->checkpoint, CKPT_FUNCTION, name, bytes, size));
    struct named_function added = {name, ckpt__function_retain(function)};
    size_t at = ckpt__index_find(&model->function_names, name);
    if (at == CKPT__NONE)
        at = model->functions.count++;
    else
        ckpt_function_free(model->functions.items[at].function);
    model->functions.items[at] = added;
    return ckpt__index_put(&model->function_names, name, at);
}

static int refuse_function(const ckpt_model *model, const char *name)
{
    ckpt__buffer list = {0};
    if (model->functions.count == 0)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "the model has no functions, only variables");
    for (size_t i = 0; i < model->functions.count; i++)
        ckpt__put_format(&list, "%s'%s'", i ? ", " : "", model->functions.items[i].name);
    int status = list.status;
    if (status == CKPT_OK && name)
        status = ckpt__fail(CKPT_ERR_NOT_FOUND, "the model has no function '%s', only %s", name,
                            list.items);
    else if (status == CKPT_OK)
        status = ckpt__fail(CKPT_ERR_ARGUMENT, "the model has several functions; choose among %s",
                            list.items);
    ckpt__buffer_clear(&list);
    return status;
}

int ckpt_model_function(const ckpt_model *model, const char *name, ckpt_function **borrowed)
{
    CKPT_REQUIRE(model);
    CKPT_REQUIRE(borrowed);
    size_t only = model->functions.count == 1 ? 0 : CKPT__NONE;
    size_t at = name ? ckpt__index_find(&model->function_names, name) : only;
    *borrowed = at == CKPT__NONE ? NULL : model->functions.items[at].function;
    return at == CKPT__NONE ? refuse_function(model, name) : CKPT_OK;
}

static const ckpt__attachment *asset_at(const ckpt_model *model, size_t index)
{
    const ckpt__catalog *catalog = &model->checkpoint->extras;
    for (size_t i = 0; i < catalog->attachments.count; i++)
        if (catalog->attachments.items[i].kind == CKPT__ASSET && index-- == 0)
            return &catalog->attachments.items[i];
    return NULL;
}

const char *ckpt_model_attachment_name(const ckpt_model *model, ckpt_attachment_kind kind,
                                       size_t index)
{
    if (model && kind == CKPT_FUNCTION)
        return index < model->functions.count ? model->functions.items[index].name : NULL;
    const ckpt__attachment *asset = model && kind == CKPT_ASSET ? asset_at(model, index) : NULL;
    return asset ? asset->name : NULL;
}

int ckpt_model_asset(const ckpt_model *model, const char *name, const void **bytes, size_t *size)
{
    CKPT_REQUIRE(model);
    CKPT_REQUIRE(name);
    CKPT_REQUIRE(bytes);
    CKPT_REQUIRE(size);
    const ckpt__attachment *asset =
        ckpt__catalog_attachment(&model->checkpoint->extras, CKPT__ASSET, name);
    if (!asset)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "the model has no asset '%s'", name);
    if (asset->path)
        return ckpt__fail(CKPT_ERR_STATE, "the asset '%s' is the file %s, which only a save reads",
                          name, asset->path);
    *bytes = asset->bytes;
    *size = asset->size;
    return CKPT_OK;
}

static int check_functions(const ckpt_model *model)
{
    for (size_t i = 0; i < model->functions.count; i++) {
        const struct named_function *each = &model->functions.items[i];
        CKPT_TRY(ckpt__prefix_error(ckpt__function_check(each->function, model->checkpoint),
                                    "function '%s'", each->name));
    }
    return CKPT_OK;
}

int ckpt_model_save(ckpt_model *model, const char *path, const ckpt_save_options *options)
{
    CKPT_REQUIRE(model);
    CKPT_TRY(ckpt_group_agree(model->checkpoint->group, check_functions(model)));
    return ckpt_checkpoint_save(model->checkpoint, path, options);
}
