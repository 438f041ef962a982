/* Saved models, which are variables with their functions and assets.
 *
 * A saved model is a checkpoint, so every call that reads or converts a checkpoint accepts one. A
 * function is an ONNX graph whose weights are bound to variables by name, so it sees their current
 * values. <ckpt/run.h> evaluates functions, and an export to ONNX hands one to any other runtime.
 *
 * In a build without ONNX, whatever makes a function fails with CKPT_ERR_UNSUPPORTED. */
#ifndef CKPT_MODEL_H
#define CKPT_MODEL_H

#include <ckpt/restore.h>
#include <ckpt/save.h>
#include <ckpt/tensor.h>

CKPT_BEGIN_DECLS

/* A function never changes, so threads may share it. */
typedef struct ckpt_function ckpt_function;

/* From the bytes of an ONNX model or of a stored function. Initializers that have data stay
 * constants; to make them variables, load the model's file with ckpt_model_load(). Any operators
 * are accepted, but a cycle or an unbound name is an error that names the node. */
CKPT_API int ckpt_function_parse(const void *bytes, size_t size, ckpt_function **out);

/* Gives up the caller's reference. A model has one of its own. */
CKPT_API void ckpt_function_free(ckpt_function *function);

/* The function as it is stored. */
CKPT_API const void *ckpt_function_bytes(const ckpt_function *function, size_t *size);

/* Such as "(x: float32[batch, 3]) -> (y: float32[batch])". */
CKPT_API const char *ckpt_function_signature(const ckpt_function *function);

typedef enum ckpt_role {
    CKPT_INPUT = 0,
    CKPT_OUTPUT = 1,
    CKPT_WEIGHT = 2 /* a variable that it uses */
} ckpt_role;

/* Its strings and arrays last as long as the function. */
typedef struct ckpt_parameter {
    uint64_t struct_size;
    const char *name;           /* of a weight, the variable's */
    const char *type;           /* as text, such as "float32[batch, 3]" */
    ckpt_dtype dtype;           /* CKPT_DTYPE_NONE unless it is a tensor of a known dtype */
    int32_t rank;               /* -1: any */
    const int64_t *shape;       /* -1 for an extent that is not fixed */
    const char *const *symbols; /* for each axis its name, or NULL. Inputs' axes that share a name
                                   must have one extent */
} ckpt_parameter;

#define CKPT_PARAMETER() CKPT_SIZED(ckpt_parameter, )

/* Its inputs, outputs or weights, in the order of its signature. */
CKPT_API size_t ckpt_function_parameter_count(const ckpt_function *function, ckpt_role role);
CKPT_API int ckpt_function_parameter(const ckpt_function *function, ckpt_role role, size_t index,
                                     ckpt_parameter *out);

/* Builds a function, in which every value has a name. Give it inputs, variables, constants, nodes
 * and outputs, and then finish it. One thread at a time may use a builder.
 *
 * A builder remembers its first failure, and every later call returns it, so it is enough to check
 * the last. It copies what it is given. */
typedef struct ckpt_builder ckpt_builder;

/* A list of strings that ends with NULL. For C only. */
#ifndef __cplusplus
#define CKPT_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#endif

/* `opset` is the version of ONNX's operators that the nodes mean; 0: version 17. */
CKPT_API int ckpt_builder_new(uint32_t opset, ckpt_builder **out);

/* A type is a dtype and its axes, each a number, a name, or "?" for any extent: "float32[]",
 * "int64[batch, 128]". "float32[...]" has any number of axes. */
CKPT_API int ckpt_builder_input(ckpt_builder *builder, const char *name, const char *type);
CKPT_API int ckpt_builder_output(ckpt_builder *builder, const char *name, const char *type);

/* Binds `name` to the model's variable of that name. `like` gives its dtype and shape. */
CKPT_API int ckpt_builder_variable(ckpt_builder *builder, const char *name,
                                   const ckpt_variable *like);
CKPT_API int ckpt_builder_constant(ckpt_builder *builder, const char *name,
                                   const ckpt_tensor *value);

/* Adds one of ONNX's operators. Each list ends with NULL, and "" leaves out an optional name. Nodes
 * may come in any order. */
CKPT_API int ckpt_builder_node(ckpt_builder *builder, const char *type, const char *const *inputs,
                               const char *const *outputs);

/* Each gives the last node an attribute. */
CKPT_API int ckpt_builder_set_int(ckpt_builder *builder, const char *name, int64_t value);
CKPT_API int ckpt_builder_set_ints(ckpt_builder *builder, const char *name, const int64_t *values,
                                   size_t count);
CKPT_API int ckpt_builder_set_float(ckpt_builder *builder, const char *name, float value);
CKPT_API int ckpt_builder_set_floats(ckpt_builder *builder, const char *name, const float *values,
                                     size_t count);
CKPT_API int ckpt_builder_set_text(ckpt_builder *builder, const char *name, const char *value);
CKPT_API int ckpt_builder_set_tensor(ckpt_builder *builder, const char *name,
                                     const ckpt_tensor *value);

/* Frees the builder, whether or not it succeeds. With a NULL `out` it does only that. */
CKPT_API int ckpt_builder_finish(ckpt_builder *builder, ckpt_function **out);

/* A model is a checkpoint object and its functions, under that object's rules for threads. */
typedef struct ckpt_model ckpt_model;

/* A model with no variables and no functions. */
CKPT_API int ckpt_model_new(ckpt_model **out);
CKPT_API void ckpt_model_free(ckpt_model *model);

/* The model's checkpoint object, which you must not free. Track, create and find its variables
 * there, and attach assets as CKPT_ASSET. */
CKPT_API ckpt_checkpoint *ckpt_model_checkpoint(const ckpt_model *model);

/* Replaces any function of that name. The caller keeps its own reference. */
CKPT_API int ckpt_model_add_function(ckpt_model *model, const char *name, ckpt_function *function);

/* Borrows a function until it is replaced. A NULL name means the model's only function. On failure,
 * the message lists the functions. */
CKPT_API int ckpt_model_function(const ckpt_model *model, const char *name,
                                 ckpt_function **borrowed);

/* The names of its functions or of its assets; NULL past the end. */
CKPT_API const char *ckpt_model_attachment_name(const ckpt_model *model, ckpt_attachment_kind kind,
                                                size_t index);

/* Borrows an asset's contents until it is replaced. CKPT_ERR_STATE if it was attached as a file. */
CKPT_API int ckpt_model_asset(const ckpt_model *model, const char *name, const void **bytes,
                              size_t *size);

/* Collective. Checks that every weight of every function has a variable that fits it, and then does
 * what ckpt_checkpoint_save() does. The variable must have the shape of the weight, unless it is
 * per-replica. It may have another float dtype than a float weight, or another integer dtype than
 * an integer one, and is converted when it is used. */
CKPT_API int ckpt_model_save(ckpt_model *model, const char *path, const ckpt_save_options *options);

typedef struct ckpt_load_options {
    uint64_t struct_size;
    ckpt_devices *devices; /* all in this process; NULL: CPU:0 alone */
    /* For the restore that fills the variables. As they have no initial values to keep, the default
     * remap is CKPT_REMAP_CYCLE. */
    const ckpt_restore_options *restore;
} ckpt_load_options;

#define CKPT_LOAD_OPTIONS(...) CKPT_SIZED(ckpt_load_options, __VA_ARGS__)

/* Loads a saved model, an ONNX file, or any other checkpoint, and needs no files afterwards. Each
 * variable keeps its kind; a sharded one is split evenly on its first split axis. `report` may be
 * NULL; it gets the restore's report, which names the components that were left out or repeated. */
CKPT_API int ckpt_model_load(const char *path, const ckpt_load_options *options, ckpt_model **out,
                             ckpt_restore **report);

CKPT_END_DECLS

#endif
