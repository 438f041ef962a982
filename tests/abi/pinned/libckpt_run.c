#include "pins.h"

#include <ckpt/run.h>

/* <ckpt/run.h> */
HANDLE(ckpt_evaluator);
STRUCT(ckpt_evaluator_options, 16);
FIELD(ckpt_evaluator_options, 0, struct_size, uint64_t);
FIELD(ckpt_evaluator_options, 8, memory_limit, uint64_t);
MAKER(CKPT_EVALUATOR_OPTIONS(), ckpt_evaluator_options);
FUNCTION(ckpt_evaluator_new,
         int(const ckpt_model *, const char *, const ckpt_evaluator_options *, ckpt_evaluator **));
FUNCTION(ckpt_evaluator_free, void(ckpt_evaluator *));
HANDLE(ckpt_outputs);
FUNCTION(ckpt_evaluator_call, int(const ckpt_evaluator *, size_t, const char *const *,
                                  const ckpt_tensor *, size_t, ckpt_outputs **));
FUNCTION(ckpt_outputs_tensor, int(const ckpt_outputs *, size_t, ckpt_tensor *));
FUNCTION(ckpt_outputs_free, void(ckpt_outputs *));
STRUCT(ckpt_operator_info, 32);
FIELD(ckpt_operator_info, 0, struct_size, uint64_t);
FIELD(ckpt_operator_info, 8, name, const char *);
FIELD(ckpt_operator_info, 16, first_opset, uint32_t);
FIELD(ckpt_operator_info, 20, last_opset, uint32_t);
FIELD(ckpt_operator_info, 24, dtypes, uint64_t);
MAKER(CKPT_OPERATOR_INFO(), ckpt_operator_info);
FUNCTION(ckpt_operator_count, size_t(void));
FUNCTION(ckpt_operator_describe, int(size_t, ckpt_operator_info *));
