#include "libckpt/checkpoint.h"
#include "libckpt/model/function.h"

struct named_function {
    const char *name;
    ckpt_function *function;
};

struct ckpt_model {
    ckpt_checkpoint *checkpoint;
    CKPT_VECTOR(struct named_function) functions;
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
    ckpt_checkpoint_free(model->checkpoint);
    ckpt__arena_clear(&model->arena);
    free(model);
}

ckpt_checkpoint *ckpt_model_checkpoint(const ckpt_model *model)
{
    return model ? model->checkpoint : NULL;
}

static struct named_function *find_function(const ckpt_model *model, const char *name)
{
    for (size_t i = 0; i < model->functions.count; i++)
        if (strcmp(model->functions.items[i].name, name) == 0)
            return &model->functions.items[i];
    return NULL;
}

int ckpt_model_add_function(ckpt_model *model, const char *name, ckpt_function *function)
{
    CKPT_REQUIRE(model);
    CKPT_REQUIRE(name);
    CKPT_REQUIRE(function);
    size_t size;
    const void *bytes = ckpt_function_bytes(function, &size);
    CKPT_TRY(CKPT_RESERVE(&model->functions, 1));
    CKPT_TRY(ckpt__arena_text(&model->arena, name, &name));
    CKPT_TRY(ckpt_checkpoint_attach(model->checkpoint, CKPT_FUNCTION, name, bytes, size));
    struct named_function added = {name, ckpt__function_retain(function)};
    struct named_function *place = find_function(model, name);
    if (place)
        ckpt_function_free(place->function);
    else
        place = &model->functions.items[model->functions.count++];
    *place = added;
    return CKPT_OK;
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
    const struct named_function *only = model->functions.count == 1 ? model->functions.items : NULL;
    const struct named_function *found = name ? find_function(model, name) : only;
    *borrowed = found ? found->function : NULL;
    return found ? CKPT_OK : refuse_function(model, name);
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
    const ckpt__attachment *asset;
    for (size_t i = 0; (asset = asset_at(model, i)) && strcmp(asset->name, name) != 0;)
        i++;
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
        CKPT_TRY(ckpt__blame(ckpt__function_check(each->function, model->checkpoint),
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
