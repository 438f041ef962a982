#include "format/storage/folder.h"

#include <ckpt/steps.h>

static int visit_all(const char *folder, ckpt__listing *listing, ckpt_name_fn visit, void *context)
{
    int status = ckpt__folder_list(folder, listing);
    if (status == CKPT_ERR_NOT_FOUND)
        return CKPT_OK;
    CKPT_TRY(status);
    for (size_t i = 0; i < listing->names.count; i++)
        CKPT_TRY(CKPT_CALLBACK("the listing's callback", visit(context, listing->names.items[i])));
    return CKPT_OK;
}

int ckpt_folder_list(const char *folder, ckpt_name_fn visit, void *context)
{
    char *absolute;
    CKPT_REQUIRE(visit);
    if (!folder || !*folder)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the path is empty");
    CKPT_TRY(ckpt__path_absolute(folder, &absolute));
    ckpt__listing listing = {0};
    int status = visit_all(absolute, &listing, visit, context);
    ckpt__listing_clear(&listing);
    free(absolute);
    return status;
}
