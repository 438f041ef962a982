/* Showing that the copies of a value are equal, with each crossing the bus once.
 *
 * Hashing a copy before the save is planned, and then writing it, would read it twice. So a
 * blocking save plans as if the large copies in device memory were equal. It hashes what it writes
 * on the way, and then the rest. If they prove to differ, it starts again, and hashes first. */
#pragma once

#include "libckpt/save/inventory.h"
#include "libckpt/save/writing.h"

/* When the copies of a variable are compared. */
typedef enum ckpt__copy_check {
    CKPT__CHECK_USUAL, /* shards once the save is planned; other kinds have nothing to compare */
    CKPT__CHECK_FIRST, /* the declaration has their digests */
    CKPT__CHECK_LAST,  /* the receipts have them */
    CKPT__CHECK_NEVER  /* they are trusted */
} ckpt__copy_check;

enum {
    /* A status that never leaves the save: copies that were checked last differ. */
    CKPT__COPIES_DIFFER = 1000
};

/* `ranks` is the size of the group. */
ckpt__copy_check ckpt__copy_check_of(const ckpt__inventory *inventory, size_t variable,
                                     size_t ranks);

/* Brings to the host those of the parts that are small and on devices, so that they can be hashed
 * and then written. Small copies, such as batch statistics, often do differ. */
int ckpt__fetch_small_parts(ckpt__inventory *inventory, const ckpt__part *parts, size_t count,
                            const ckpt__job *job);

/* Adds a copy whose digest rank 0 wants. It is hashed in the chunks in which it is written: those
 * of the boxes of `cuts`, or if that is NULL, its own. */
int ckpt__copy_add(ckpt__inventory *inventory, ckpt__writing *writing, ckpt__part part,
                   const ckpt__layout *cuts);

/* Sets the writing's digests of those copies, reading what it has not read. */
int ckpt__copies_digest(const ckpt__inventory *inventory, ckpt__writing *writing, ckpt__job *job);
