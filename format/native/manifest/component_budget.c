#include "format/native/manifest/component_budget.h"

#include "format/storage/folder.h"

#include <inttypes.h>

enum {
    FREE_COMPONENTS = 1 << 20,
    SMALLEST_RECORD = 34 /* of a dataset, in a table of chunks */
};

int ckpt__allowance_spend(ckpt__allowance *allowance, const ckpt__catalog *catalog,
                          size_t components)
{
    for (allowance->spent += components; allowance->spent > FREE_COMPONENTS + allowance->granted;) {
        struct stat about;
        if (allowance->files_examined == catalog->files.count)
            return ckpt__fail(CKPT_ERR_DAMAGED,
                              "the data files are missing, or too small for %" PRIu64 " components",
                              allowance->spent);
        int status =
            ckpt__path_examine(catalog->files.items[allowance->files_examined++].path, &about);
        if (status == CKPT_OK)
            allowance->granted += (uint64_t)about.st_size / SMALLEST_RECORD;
        else if (status != CKPT_ERR_NOT_FOUND)
            return status;
    }
    return CKPT_OK;
}
