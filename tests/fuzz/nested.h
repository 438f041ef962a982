/* For the targets whose input is a protobuf message. */
#pragma once

#include "base/bytes.h"

/* Appends a field that holds bytes or a message. */
void fuzz_put_field(ckpt__buffer *out, uint64_t number, const void *bytes, size_t size);

/* libFuzzer calls this in place of its own mutator. It changes one field at some depth, and repairs
 * the lengths of those around it. */
size_t LLVMFuzzerCustomMutator(unsigned char *bytes, size_t size, size_t limit, unsigned seed);
