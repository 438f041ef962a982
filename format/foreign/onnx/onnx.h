/* ONNX models, and the functions of saved models.
 *
 * A function is stored as an ONNX model in which some initializers of the main graph have no data.
 * Each is marked as external, with the one key "ckpt.variable", which names its variable.
 *
 * In a build without protobuf-c, all but the first two of these fail with CKPT_ERR_UNSUPPORTED. */
#pragma once

#include "format/foreign/common/probe.h"
#include "format/foreign/common/staging.h"
#include "format/graph/graph.h"

bool ckpt__is_onnx(const ckpt__probe *probe);

/* Whether a file with this ir_version is recognised. */
bool ckpt__is_onnx_version(int64_t version);

/* The initializers are the source's variables, and the rest is its function "main". */
int ckpt__onnx_open(const ckpt__probe *probe, ckpt__source **out);

/* Writes one of a source's functions with the values of its variables. */
int ckpt__onnx_write(ckpt__source *source, ckpt__staging *staging);

/* A function's bytes to and from a graph, whose nodes keep their order. Decoding fills a zeroed
 * graph, which the caller clears on failure too. */
int ckpt__onnx_decode(const void *bytes, size_t size, ckpt__graph *out);
int ckpt__onnx_encode(const ckpt__graph *graph, ckpt__buffer *out);

/* Copies a function, and lets `rename` replace the name of each variable that it is bound to. */
typedef int (*ckpt__rebind_fn)(void *context, const char **variable);
int ckpt__onnx_rebind(const void *bytes, size_t size, ckpt__rebind_fn rename, void *context,
                      ckpt__buffer *out);
