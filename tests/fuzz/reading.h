/* What must hold of any file, in any format. */
#pragma once

#include "format/native/manifest/table.h"

enum {
    FUZZ_MOST_FILES = 3,
    FUZZ_MOST_BYTES = 1 << 16, /* of a value that is read */
    FUZZ_MOST_COMPONENTS = 64  /* of a variable, that are looked at */
};

enum fuzz_outcome {
    FUZZ_REFUSED,
    FUZZ_DAMAGED, /* it opens, but not all of it can be read */
    FUZZ_INTACT
};

/* Opens, lists, reads and verifies a path, and checks that all these agree. */
enum fuzz_outcome fuzz_read(const char *path, uint32_t flags);

/* Appends the table to the data, and writes a checkpoint in which that is each of the catalog's
 * few files, with the right size and hashes. Then does as above. */
enum fuzz_outcome fuzz_read_sealed(ckpt__catalog *catalog, ckpt__manifest *manifest,
                                   const ckpt__table *table, ckpt__buffer *data);
