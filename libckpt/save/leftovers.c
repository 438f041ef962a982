#include "format/native/cleanup.h"

#include <ckpt/save.h>

int ckpt_leftovers_measure(const char *path, uint64_t *files, uint64_t *bytes)
{
    char *folder;
    CKPT_REQUIRE(path);
    CKPT_REQUIRE(files);
    CKPT_REQUIRE(bytes);
    CKPT_TRY(ckpt__path_accept(path, &folder));
    int status = ckpt__measure_leftovers(folder, files, bytes);
    free(folder);
    return status;
}
