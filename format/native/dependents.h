/* Finding the deltas that need a base.
 *
 * A base is never changed for its deltas. Beside it, a hidden folder holds a note for each folder
 * that deltas were saved in, and their own manifests say the rest. */
#pragma once

#include "base/memory.h"

/* Notes that deltas in `folder` have a base in `home`. Both are without links. A home that cannot
 * be written to gets no note, and nothing there can be replaced either. */
int ckpt__dependents_note(const char *home, const char *folder);

/* The same, for the steps of a manager's folder. */
int ckpt__dependents_note_steps(const char *home);

typedef struct ckpt__dependent {
    const char *path, *base; /* without links */
} ckpt__dependent;

/* Zeroed, it is empty. */
typedef struct ckpt__dependents {
    CKPT_VECTOR(ckpt__dependent) deltas;
    ckpt__arena arena;
} ckpt__dependents;

/* Lists the deltas in the folders that `home` has notes of, but for its steps if that is set.
 * Places that are gone or closed to this user are passed over. */
int ckpt__dependents_find(const char *home, bool but_steps, ckpt__dependents *out);

/* The first of them whose base is at `path`, or NULL. */
const char *ckpt__dependent_of(const ckpt__dependents *dependents, const char *path);

void ckpt__dependents_clear(ckpt__dependents *dependents);

/* Lists the deltas that need the checkpoint or file at `path`, before it is replaced or deleted. */
int ckpt__dependents_of(const char *path, ckpt__dependents *out);

/* Warns, after that, if there were any. */
void ckpt__dependents_warn(const ckpt__dependents *dependents, bool replaced);
