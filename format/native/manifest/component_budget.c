#include "format/native/manifest/component_budget.h"

#include "format/storage/folder.h"

#include <inttypes.h>

enum {
    FREE_COMPONENTS = 1 << 20,
    SMALLEST_RECORD = 34 /* of a dataset, in a table of chunks */
};

int ckpt__component_budget_spend(ckpt__component_budget *budget, const ckpt__catalog *catalog,
                                 size_t components)
{
    for (budget->spent += components; budget->spent > FREE_COMPONENTS + budget->granted;) {
        ckpt__facts facts;
        if (budget->files_examined == catalog->files.count)
            return ckpt__fail(CKPT_ERR_DAMAGED,
                              "the data files are missing, or too small for %" PRIu64 " components",
                              budget->spent);
        int status = ckpt__examine(catalog->files.items[budget->files_examined++].path, &facts);
        if (status == CKPT_OK)
            budget->granted += facts.size / SMALLEST_RECORD;
        else if (status != CKPT_ERR_NOT_FOUND)
            return status;
    }
    return CKPT_OK;
}
