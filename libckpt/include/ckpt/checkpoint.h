/* Checkpoint objects, which hold a program's variables under the names that they are saved by.
 *
 * To track a variable is to add it to the object. A pending value is a stored one that a restore
 * found no variable for; it fills the variable that is later tracked under its name.
 *
 * Tracking, creating and finding may be called from several threads at once. No other call on the
 * same object may overlap with any. Separate objects are independent. */
#ifndef CKPT_CHECKPOINT_H
#define CKPT_CHECKPOINT_H

#include <ckpt/scope.h>
#include <ckpt/variable.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_checkpoint ckpt_checkpoint;

/* An object that tracks nothing, for this process alone. */
CKPT_API int ckpt_checkpoint_new(ckpt_checkpoint **out);

/* Gives up its references to variables, and its pending values. No file is changed. */
CKPT_API void ckpt_checkpoint_free(ckpt_checkpoint *checkpoint);

/* Makes saves and restores collective. A name may be tracked on all ranks or on some. Its
 * components are those of all the ranks that track it, in rank order unless its device list spans
 * the group. A plain variable that several ranks track is stored as mirrored. */
CKPT_API int ckpt_checkpoint_set_group(ckpt_checkpoint *checkpoint, ckpt_group *group);

/* Tracks a variable under a name, which is any non-empty UTF-8 text; '/' nests. A variable under
 * several names is stored once. If a restore is pending for the name, it fills the variable now,
 * and if that fails the name is not tracked. CKPT_ERR_EXISTS if another variable has the name. */
CKPT_API int ckpt_checkpoint_track(ckpt_checkpoint *checkpoint, const char *name,
                                   ckpt_variable *variable);

/* Tracks an array that you own, in C order, as a plain variable. A save reads it and a restore
 * writes it, so it must last while the name is tracked. `size` is the bytes at `data`, as `sizeof`
 * gives them for an array: CKPT_ERR_SHAPE unless the dtype and shape take exactly that many. A
 * scalar has rank 0, and its shape may be NULL. */
CKPT_API int ckpt_checkpoint_track_array(ckpt_checkpoint *checkpoint, const char *name,
                                         ckpt_dtype dtype, uint32_t rank, const int64_t *shape,
                                         void *data, size_t size);

/* Tracks each variable that the scope has now, under its path. It stops at the first failure. */
CKPT_API int ckpt_checkpoint_track_scope(ckpt_checkpoint *checkpoint, ckpt_scope *scope);

/* The same, and until the checkpoint object is freed, it also tracks each variable that is made in
 * the scope. A pending value replaces what the variable's initializer gave. If tracking fails, the
 * variable is not made. Making a variable in the scope counts as a call on the checkpoint object.
 */
CKPT_API int ckpt_checkpoint_follow_scope(ckpt_checkpoint *checkpoint, ckpt_scope *scope);

/* Makes a variable and tracks it. Components that a pending restore fills skip the initializer.
 * `*borrowed` lasts while the name is tracked, and must not be freed; `borrowed` may be NULL.
 *
 * Neither this nor tracking is collective. So in a group, a variable that takes its own replica's
 * component of a pending value needs a device list from ckpt_devices_span(), which numbers the
 * replicas. Without one, it is an error. */
CKPT_API int ckpt_checkpoint_create(ckpt_checkpoint *checkpoint, const char *name,
                                    const ckpt_variable_spec *spec, ckpt_variable **borrowed);

/* Gives up the name, and its reference to the variable. CKPT_ERR_NOT_FOUND if it is not tracked. */
CKPT_API int ckpt_checkpoint_untrack(ckpt_checkpoint *checkpoint, const char *name);

/* NULL if the name is not tracked. */
CKPT_API ckpt_variable *ckpt_checkpoint_find(ckpt_checkpoint *checkpoint, const char *name);

/* The tracked names, in the order that they came. NULL past the end. */
CKPT_API size_t ckpt_checkpoint_count(const ckpt_checkpoint *checkpoint);
CKPT_API const char *ckpt_checkpoint_name(const ckpt_checkpoint *checkpoint, size_t index);

/* Notes are keys and values of UTF-8 text that are saved with the variables. There are two sets. */
typedef enum ckpt_notes {
    CKPT_METADATA = 0,   /* the user's */
    CKPT_ANNOTATIONS = 1 /* a library's, whose keys start with its name */
} ckpt_notes;

/* Adds a note or replaces its value. A save stores the keys of all ranks, with the value of the
 * lowest rank that has each. */
CKPT_API int ckpt_checkpoint_set_note(ckpt_checkpoint *checkpoint, ckpt_notes notes,
                                      const char *key, const char *value);

/* Files that are saved with the variables, under the same commit and checksums. */
typedef enum ckpt_attachment_kind {
    CKPT_ASSET = 0,   /* any bytes, such as a vocabulary */
    CKPT_FUNCTION = 1 /* an ONNX model whose weights are bound to variables */
} ckpt_attachment_kind;

/* Attaches a copy of the bytes, or a file that each save reads. Either replaces an attachment of
 * the same kind and name. A save stores those of rank 0. */
CKPT_API int ckpt_checkpoint_attach(ckpt_checkpoint *checkpoint, ckpt_attachment_kind kind,
                                    const char *name, const void *bytes, size_t size);
CKPT_API int ckpt_checkpoint_attach_file(ckpt_checkpoint *checkpoint, ckpt_attachment_kind kind,
                                         const char *name, const char *path);

CKPT_END_DECLS

#endif
