/* What a tensor message says about its data. */
#pragma once

#include "format/foreign/onnx/message.h"

/* The field that holds the elements of a dtype, where they are not raw bytes. */
uint32_t ckpt__onnx_typed_field(ckpt_dtype dtype);

/* The bytes of an element that one number in that field gives: half of a complex one. */
size_t ckpt__onnx_number_size(ckpt_dtype dtype);

/* Checks the shape of a tensor that has a dtype, and gives the size of its data. */
int ckpt__onnx_tensor_size(const Ckpt__Onnx__Tensor *tensor, uint64_t *out);

/* CKPT_ERR_DAMAGED unless the tensor, which needs `wanted` bytes, has as many. */
int ckpt__onnx_check_size(const Ckpt__Onnx__Tensor *tensor, uint64_t found, uint64_t wanted);

bool ckpt__onnx_is_external(const Ckpt__Onnx__Tensor *tensor);

/* The variable that a tensor is bound to, or NULL. */
const char *ckpt__onnx_binding(const Ckpt__Onnx__Tensor *tensor);

/* Takes away the tensor's data, and all that says where it is. */
void ckpt__onnx_strip(Ckpt__Onnx__Tensor *tensor);

/* Marks the data as external, and sets one of the keys that say where. The value is borrowed. */
int ckpt__onnx_refer(ckpt__arena *arena, Ckpt__Onnx__Tensor *tensor, const char *key,
                     const char *value);

/* Replaces the data by a binding. The name is borrowed. */
int ckpt__onnx_bind(ckpt__arena *arena, Ckpt__Onnx__Tensor *tensor, const char *variable);
