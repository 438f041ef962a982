/* A function as the library works with it: an ONNX graph, apart from its encoding. */
#pragma once

#include "base/bytes.h"

#include <ckpt/types.h>

/* An input, an output, a constant, or a weight that is bound to a variable. */
typedef struct ckpt__port {
    const char *name;
    ckpt_dtype dtype; /* none for what is no dense tensor of one of our dtypes */
    bool ranked;      /* whether the number of axes is stated */
    size_t rank;
    const int64_t *shape;       /* -1 where an extent is not fixed */
    const char *const *symbols; /* each axis's symbolic name, or NULL; may itself be NULL */
    const char *variable;       /* of a weight */
    const void *data;           /* of a constant */
} ckpt__port;

/* With ONNX's numbers. An attribute may have a type that is not listed, and then has no value. */
enum {
    CKPT__ATTRIBUTE_FLOAT = 1,
    CKPT__ATTRIBUTE_INT = 2,
    CKPT__ATTRIBUTE_TEXT = 3,
    CKPT__ATTRIBUTE_TENSOR = 4,
    CKPT__ATTRIBUTE_FLOATS = 6,
    CKPT__ATTRIBUTE_INTS = 7
};

typedef struct ckpt__attribute {
    const char *name;
    int type;
    size_t count;       /* of numbers, or of the bytes of a text */
    const void *values; /* floats, int64_ts, a text with a zero byte after it, or a ckpt__port */
} ckpt__attribute;

typedef struct ckpt__node {
    const char *name, *type;
    const char *domain; /* empty for ONNX's own operators */
    size_t position;    /* in the graph as it was written */
    size_t input_count, output_count, attribute_count;
    const char *const *inputs, *const *outputs; /* an empty name is one left out */
    const ckpt__attribute *attributes;
} ckpt__node;

typedef CKPT_VECTOR(ckpt__port) ckpt__ports;

/* Zeroed, it is empty. All that it points to is in its arena. */
typedef struct ckpt__graph {
    int64_t opset; /* of ONNX's own operators; 0 if it imports none */
    ckpt__ports inputs, outputs, weights, constants;
    CKPT_VECTOR(ckpt__node) nodes;
    ckpt__arena arena;
} ckpt__graph;

/* Puts each node after those that it depends on. Refuses a cycle, a name that nothing defines and
 * a name that two things do, naming the node. It does not look into the graphs within nodes. */
int ckpt__graph_sort(ckpt__graph *graph);
void ckpt__graph_clear(ckpt__graph *graph);

/* ckpt__prefix_error() with the node's name, or else its position and first output. */
int ckpt__node_prefix_error(int status, const ckpt__node *node);

/* Appends a type as text: "float32[batch, 3, ?]", or "float32[...]" without a stated rank. */
void ckpt__put_port_type(ckpt__buffer *text, const ckpt__port *port);

/* The reverse. It sets the port's dtype and axes. */
int ckpt__port_parse_type(ckpt__arena *arena, const char *text, ckpt__port *port);

/* Whether a variable can stand for a weight. Floats convert to other floats, and integers to other
 * integers. A weight without a dtype takes its packed bytes, as uint8. NULL `shape`: any. */
int ckpt__weight_check(const ckpt__port *weight, ckpt_dtype dtype, size_t rank,
                       const int64_t *shape);

/* ONNX's number for an element type. Those that we lack give CKPT_DTYPE_NONE. */
ckpt_dtype ckpt__dtype_from_onnx(int64_t number);
int32_t ckpt__dtype_to_onnx(ckpt_dtype dtype);
