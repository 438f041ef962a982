/* Variables, which are values that are spread over devices.
 *
 * A component is the part of a variable on one device, and a variable holds those that are in this
 * process. Their memory is allocated by the library, or borrowed from the caller, or is on a GPU
 * (see <ckpt/accelerator.h>), or is reached through callbacks. Threads may share a variable, but
 * nothing locks its values, except as <ckpt/update.h> says. */
#ifndef CKPT_VARIABLE_H
#define CKPT_VARIABLE_H

#include <ckpt/accelerator.h>
#include <ckpt/devices.h>
#include <ckpt/initializer.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_variable ckpt_variable;

/* Moves a box of a component whose memory the library cannot use, to or from `host`, where it is
 * dense and in C order. In the component it need not be contiguous. Offsets are within the
 * component, and a box has at most a few MiB. Several of the library's threads call at once. Return
 * CKPT_OK when the box has moved, or fail by ckpt_set_error(). */
typedef int (*ckpt_read_fn)(void *context, const int64_t *offset, const int64_t *shape, void *host);
typedef int (*ckpt_write_fn)(void *context, const int64_t *offset, const int64_t *shape,
                             const void *host);

/* One component, as the caller gives it and as the library reports it. */
typedef struct ckpt_component {
    uint64_t struct_size;
    uint64_t replica;       /* its position in the variable's device list */
    uint32_t rank;          /* ignored where `shape` is NULL */
    uint32_t reserved;      /* 0 */
    const int64_t *shape;   /* NULL: the variable's */
    const int64_t *offset;  /* a shard's place in the variable; NULL: the origin */
    void *data;             /* its first element, borrowed until the variable is freed. If this and
                               the callbacks are NULL, the library allocates it */
    const int64_t *strides; /* NULL: C order */
    ckpt_read_fn read;      /* in place of `data` */
    ckpt_write_fn write;
    void *context; /* for both, which are kept until the variable is freed */

    /* For `data` in a device's memory. If this is NULL, and the replica's device has a name such as
     * "cuda:0", CUDA memory is recognized as such. */
    const ckpt_accelerator *accelerator;
    void *stream; /* where the application works on it; kept until the variable is freed */
} ckpt_component;

#define CKPT_COMPONENT(...) CKPT_SIZED(ckpt_component, __VA_ARGS__)

/* The `flags` of a spec. */
enum {
    /* Mirrored copies may differ in shape, and a restore gives each component the shape that was
     * stored, moving its memory. For state such as serialised bytes. The library must own the
     * memory, and the kind must be plain, mirrored or per-replica. */
    CKPT_VARIABLE_RESIZABLE = 1 << 0,
    /* The borrowed memory must not be written, so the variable can be saved but not restored. */
    CKPT_VARIABLE_READ_ONLY = 1 << 1,
    /* By default a variable is trainable if it is of floats or complex, and not sync-on-read. */
    CKPT_VARIABLE_TRAINABLE = 1 << 2,
    CKPT_VARIABLE_NOT_TRAINABLE = 1 << 3,
    /* Get or create: if the current scope has a variable at this path, the result is that one,
     * which must have the kind, aggregation, dtype and shape that are asked for. */
    CKPT_VARIABLE_REUSE = 1 << 4,
    /* A promise that its values do not change, and that its borrowed memory lasts, until any
     * background save of it is done. Such a save copies none of it, and writes it while the program
     * goes on. It can be restored, and is not trainable. */
    CKPT_VARIABLE_FROZEN = 1 << 5
};

/* TensorFlow's way to choose a kind, for a spec that leaves `kind` out. */
typedef enum ckpt_synchronization {
    CKPT_SYNCHRONIZE_AUTO = 0,     /* as `kind` says */
    CKPT_SYNCHRONIZE_NONE = 1,     /* refused: ask for CKPT_PER_REPLICA */
    CKPT_SYNCHRONIZE_ON_WRITE = 2, /* mirrored */
    CKPT_SYNCHRONIZE_ON_READ = 3
} ckpt_synchronization;

typedef struct ckpt_variable_spec {
    uint64_t struct_size;
    ckpt_kind kind;
    ckpt_aggregation aggregation;
    ckpt_dtype dtype;
    uint32_t flags;
    uint32_t rank;
    uint32_t shard_axis;   /* a sharded variable without `components` is split evenly on it */
    const int64_t *shape;  /* of a sharded variable's whole value; otherwise of each component */
    ckpt_devices *devices; /* a plain variable is on the first. If NULL: the scope's
                              devices; failing that, the run's (not for a plain variable);
                              failing that, CPU:0 */

    /* This process's components, where the defaults will not do. A sharded variable has any number
     * for each replica, and other kinds have one. Whether shards tile the shape is checked when
     * they are saved, since other processes may hold the rest. */
    const ckpt_component *components;
    uint64_t component_count;

    const char *name;                    /* NULL: "Variable". A scope adds its path */
    const ckpt_initializer *initializer; /* used during creation only */
    ckpt_component_fn constraint;        /* see ckpt_variable_constrain() */
    void *constraint_context;
    ckpt_synchronization synchronization;
    uint32_t reserved; /* 0 */
} ckpt_variable_spec;

#define CKPT_VARIABLE_SPEC(...) CKPT_SIZED(ckpt_variable_spec, __VA_ARGS__)

/* With no initializer, memory that the library allocates is zero, and borrowed memory keeps its
 * values.
 *
 * In a run, the first replica of each process makes the variable, and the others wait for it and
 * get references to the same one. The replicas' calls are matched by name, ignoring a "_NUMBER" at
 * the end of any part of it, and then by their order. CKPT_ERR_CONFLICT if one has no match, or a
 * different spec. In a per-replica variable, each replica's component follows the initializer that
 * the replica gave, if it gave one. All else follows the first replica's. */
CKPT_API int ckpt_variable_new(const ckpt_variable_spec *spec, ckpt_variable **out);

/* Gives up the caller's reference. A checkpoint that tracks the variable has one of its own. */
CKPT_API void ckpt_variable_free(ckpt_variable *variable);

/* What it was made with, once the defaults are filled in. The name has its scope's path. A
 * resizable variable has the shape of its first component, which lasts until that is resized. */
CKPT_API const char *ckpt_variable_name(const ckpt_variable *variable);
CKPT_API bool ckpt_variable_is_trainable(const ckpt_variable *variable);
CKPT_API ckpt_kind ckpt_variable_kind(const ckpt_variable *variable);
CKPT_API ckpt_aggregation ckpt_variable_aggregation(const ckpt_variable *variable);
CKPT_API ckpt_dtype ckpt_variable_dtype(const ckpt_variable *variable);
CKPT_API uint32_t ckpt_variable_rank(const ckpt_variable *variable);
CKPT_API const int64_t *ckpt_variable_shape(const ckpt_variable *variable);
CKPT_API ckpt_devices *ckpt_variable_devices(const ckpt_variable *variable);

/* Pass this as a component's index to mean the first component on the current device. With no
 * current device, it means this process's first. A plain variable's one component serves every
 * device. */
#define CKPT_CURRENT (SIZE_MAX / 2)

/* This process's components, in order of replica. In `*out`, the shape,
 * offset and strides are never NULL. */
CKPT_API size_t ckpt_variable_component_count(const ckpt_variable *variable);
CKPT_API int ckpt_variable_component(const ckpt_variable *variable, size_t index,
                                     ckpt_component *out);

/* A component's first element; NULL if there is no such component or it is not in host memory.
 * The address never changes, unless the variable is resizable. */
CKPT_API void *ckpt_variable_data(const ckpt_variable *variable, size_t index);

/* Describes a component that is in host memory. */
CKPT_API int ckpt_variable_tensor(const ckpt_variable *variable, size_t index, ckpt_tensor *out);

CKPT_END_DECLS

#endif
