/* Evaluating the functions of a saved model.
 *
 * Link with libckpt_run beside libckpt. It is a reference for checking and for small serving jobs,
 * with the operators of multilayer perceptrons and transformer encoders. Its failures are reported
 * as libckpt's are. */
#ifndef CKPT_RUN_H
#define CKPT_RUN_H

#include <ckpt/model.h>

CKPT_BEGIN_DECLS

/* One function, checked and ready. Threads may call it at once, while none changes the variables.
 */
typedef struct ckpt_evaluator ckpt_evaluator;

typedef struct ckpt_evaluator_options {
    uint64_t struct_size;
    uint64_t memory_limit; /* for the tensors that one call makes; 0: half the machine's memory */
} ckpt_evaluator_options;

#define CKPT_EVALUATOR_OPTIONS(...) CKPT_SIZED(ckpt_evaluator_options, __VA_ARGS__)

/* The model must outlive the evaluator. A NULL `function` means its only one. If the function has
 * operators that the evaluator lacks, this fails with CKPT_ERR_UNSUPPORTED and names them all. */
CKPT_API int ckpt_evaluator_new(const ckpt_model *model, const char *function,
                                const ckpt_evaluator_options *options, ckpt_evaluator **out);
CKPT_API void ckpt_evaluator_free(ckpt_evaluator *evaluator);

/* The results of one call. They stay valid after the evaluator and the model are freed. */
typedef struct ckpt_outputs ckpt_outputs;

/* Runs the function as one replica, with the variables' current values. It sees the whole of a
 * plain or sharded variable, and that replica's component of any other. Those must be in this
 * process's host memory. It is neither joint nor collective.
 *
 * `names` says which input each tensor is; if it is NULL they are in the signature's order. Each
 * must have the signature's dtype and shape. An error names the input or the node. */
CKPT_API int ckpt_evaluator_call(const ckpt_evaluator *evaluator, size_t replica,
                                 const char *const *names, const ckpt_tensor *inputs, size_t count,
                                 ckpt_outputs **out);

/* Describes an output, by its place in the signature. It is in C order, for reading only, and lasts
 * until the outputs are freed. */
CKPT_API int ckpt_outputs_tensor(const ckpt_outputs *outputs, size_t index, ckpt_tensor *out);
CKPT_API void ckpt_outputs_free(ckpt_outputs *outputs);

typedef struct ckpt_operator_info {
    uint64_t struct_size;
    const char *name;
    uint32_t first_opset, last_opset;
    uint64_t dtypes; /* of its data, with the bit 1 << DTYPE for each */
} ckpt_operator_info;

#define CKPT_OPERATOR_INFO() CKPT_SIZED(ckpt_operator_info, )

/* The operators that the evaluator has. */
CKPT_API size_t ckpt_operator_count(void);
CKPT_API int ckpt_operator_describe(size_t index, ckpt_operator_info *out);

CKPT_END_DECLS

#endif
