/* What the fuzz targets share. Each fuzz_NAME.c is one program, and defines fuzz(). */
#pragma once

#include "base/bytes.h"

#include <string.h>

/* Feeds one input to a parser, and aborts if an invariant does not hold. */
void fuzz(const unsigned char *bytes, size_t size);

/* The entry that libFuzzer or replay.c calls. */
int LLVMFuzzerTestOneInput(const unsigned char *bytes, size_t size);

_Noreturn void fuzz_stop(const char *file, int line, const char *text);

#define EXPECT(condition) ((condition) ? (void)0 : fuzz_stop(__FILE__, __LINE__, #condition))
#define MUST(call) EXPECT((call) == CKPT_OK)

/* Whether a call succeeded. If not, it must have set a message of its own, and its code must be one
 * that blames the input. */
#define ACCEPTS(call) (fuzz_forget_error(), fuzz_accepted(call, __FILE__, __LINE__))
void fuzz_forget_error(void);
bool fuzz_accepted(int status, const char *file, int line);

/* A copy with a zero byte after it, which the caller frees. */
char *fuzz_copy(const void *bytes, size_t size);

/* Appends bytes that differ from their neighbours. */
void fuzz_put_pattern(ckpt__buffer *buffer, size_t size);

/* Takes the bytes before the next "\n--\n", or all that are left. */
ckpt__cursor fuzz_take_part(ckpt__cursor *input);

/* A path in this process's scratch folder. It lasts until the next call of either function. */
const char *fuzz_path(const char *name);
const char *fuzz_write(const char *name, const void *bytes, size_t size);
