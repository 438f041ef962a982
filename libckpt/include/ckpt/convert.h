/* Converting stored checkpoints without loading them.
 *
 * A conversion makes one checkpoint or export out of stored ones, by choosing, renaming, casting,
 * joining, and laying out on another number of devices. Memory does not grow with the data. One
 * thread at a time may use a conversion, and nothing here is collective. */
#ifndef CKPT_CONVERT_H
#define CKPT_CONVERT_H

#include <ckpt/restore.h>
#include <ckpt/save.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_conversion ckpt_conversion;

/* The conversion keeps the readers alive. Messages call each by its label, such as its path, or by
 * its position if `labels` is NULL. The result has the variables of them all; a name that several
 * hold is refused, unless ckpt_conversion_concat() or CKPT_CONVERT_PER_REPLICA says what it means.
 */
CKPT_API int ckpt_conversion_new(ckpt_reader *const *readers, const char *const *labels,
                                 size_t count, ckpt_conversion **out);
CKPT_API void ckpt_conversion_free(ckpt_conversion *conversion);

/* The sources' names and aliases, each once. NULL past the end. These are the names that the calls
 * below take, whatever has been renamed; any other gives CKPT_ERR_NOT_FOUND. If you make one of
 * those calls twice for a name, the second replaces the first. */
CKPT_API const char *ckpt_conversion_name(const ckpt_conversion *conversion, size_t index);

/* These two affect only the name that is given, and not the variable's aliases. A name that was
 * dropped cannot be brought back by renaming it. */
CKPT_API int ckpt_conversion_drop(ckpt_conversion *conversion, const char *name);
CKPT_API int ckpt_conversion_rename(ckpt_conversion *conversion, const char *name,
                                    const char *new_name);

/* Converts the values as ckpt_cast() does. */
CKPT_API int ckpt_conversion_cast(ckpt_conversion *conversion, const char *name, ckpt_dtype dtype);

/* Casts every real floating-point variable that has no cast of its own. `dtype` is such a type.
 * float64 scalars stay as they are, since they hold settings such as a learning rate. */
CKPT_API int ckpt_conversion_cast_floats(ckpt_conversion *conversion, ckpt_dtype dtype);

/* Splits the variable evenly over the devices. Here and in the next call, a negative axis counts
 * from the last, and one that the variable lacks is CKPT_ERR_SHAPE and changes nothing. */
CKPT_API int ckpt_conversion_shard(ckpt_conversion *conversion, const char *name, int axis);

/* Joins the sources' values of this name along an axis, in the order of the sources. Each source
 * then counts as one device of a job. So any other name that several sources hold becomes a
 * mirrored variable, and if its copies differ, all are kept. */
CKPT_API int ckpt_conversion_concat(ckpt_conversion *conversion, const char *name, int axis);

/* These add to the sources' notes and attachments, or replace one. Bytes are copied, and a file is
 * read when writing. */
CKPT_API int ckpt_conversion_set_note(ckpt_conversion *conversion, ckpt_notes notes,
                                      const char *key, const char *value);
CKPT_API int ckpt_conversion_attach(ckpt_conversion *conversion, ckpt_attachment_kind kind,
                                    const char *name, const void *bytes, size_t size);
CKPT_API int ckpt_conversion_attach_file(ckpt_conversion *conversion, ckpt_attachment_kind kind,
                                         const char *name, const char *path);

enum {
    CKPT_CONVERT_PER_REPLICA = 1 << 0, /* each source is one replica's state */
    CKPT_CONVERT_TIED_ONCE = 1 << 1,   /* a variable with several names keeps only the first */
    /* The result is a model for Transformers' from_pretrained(): model.safetensors in the folder
     * `path`, or the .safetensors file that `path` names, with each asset as a file beside it. A
     * file that is there with other contents is CKPT_ERR_EXISTS, without CKPT_SAVE_OVERWRITE. */
    CKPT_CONVERT_PUBLISH = 1 << 2
};

typedef struct ckpt_convert_options {
    uint64_t struct_size;
    uint32_t flags;
    /* How many devices the result is for; the rules of a restore apply. Sharded variables are split
     * anew on their first split axis, and other single values are mirrored. 0: as the sources
     * are. */
    uint32_t device_count;
    ckpt_remap remap; /* without it, per-replica state cannot grow: CKPT_ERR_UNMATCHED */
    uint32_t remap_count;
    const uint32_t *remap_list;
    /* These apply to an export too. If they do not set `threads`, at most three do the work, which
     * keeps a conversion within 128 MiB on any machine. */
    const ckpt_save_options *save;
    uint64_t max_shard_bytes; /* safetensors: the most tensor bytes in one file; 0: one file */
    const char *function;     /* the one function to keep; NULL: all */
} ckpt_convert_options;

#define CKPT_CONVERT_OPTIONS(...) CKPT_SIZED(ckpt_convert_options, __VA_ARGS__)

/* Writes a checkpoint folder, or an export if `path` ends in .safetensors, .npz, .h5 or .onnx. An
 * export holds whole values: the aggregate of a sync-on-read variable, and other per-component
 * state under its component names. The promises are those of ckpt_checkpoint_save(), and `path` may
 * be a source's own.
 *
 * Functions still find a variable that is renamed, or cast from one float dtype or integer dtype to
 * another. Any other change to a variable that a kept function uses is refused. CKPT_ERR_CONFLICT
 * if two things would get one name. */
CKPT_API int ckpt_conversion_write(ckpt_conversion *conversion, const char *path,
                                   const ckpt_convert_options *options);

/* A warning from the last write, about something that it left out without being asked to, or may
 * have harmed. The text lasts until the next write. NULL past the end. */
CKPT_API const char *ckpt_conversion_warning(const ckpt_conversion *conversion, size_t index);

CKPT_END_DECLS

#endif
