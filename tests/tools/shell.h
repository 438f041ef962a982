/* Running the built commands as a user does, and making files for them. */
#pragma once

#include "support/harness.h"

#include <ckpt/ckpt.h>
#include <jansson.h>
#include <sys/types.h>

/* It lasts until the next command ends. */
typedef struct outcome {
    int status; /* the exit status, or 128 plus the signal */
    char *out, *err;
    size_t out_size;
} outcome;

/* Runs a line of bash, with the commands on its PATH and a UTF-8 locale. */
const outcome *run(const char *line);
pid_t start(const char *line);
const outcome *finish(pid_t child);

/* With a terminal for both streams, all of whose output is in `out`. */
const outcome *run_on_terminal(const char *line, unsigned short columns);

/* The report of a command that exits with `status`. It lasts until the next call. */
json_t *run_json(const char *line, int status);

/* Follows a path such as "variables/0/name", and gives that value as compact JSON. */
const char *json_at(json_t *root, const char *path);

#define CHECK_HAS(text, words) check_has(text, words, true, __FILE__, __LINE__)
#define CHECK_LACKS(text, words) check_has(text, words, false, __FILE__, __LINE__)

/* The line succeeds. Yields its outcome. */
#define RUN(line) check_status(run(line), 0, __FILE__, __LINE__)

/* The line exits with `status`, and has written one line with `words` to standard error. */
#define REFUSES(line, status, words) check_refusal(run(line), status, words, __FILE__, __LINE__)

/* `ckpt-inspect ARGUMENTS` prints these int32 values, where ARGUMENTS has --raw. */
#define CHECK_RAW(arguments, ...)                                                                  \
    check_bytes(RUN("ckpt-inspect " arguments), (const int32_t[]){__VA_ARGS__},                    \
                sizeof((const int32_t[]){__VA_ARGS__}), __FILE__, __LINE__)

void check_has(const char *text, const char *words, bool wanted, const char *file, int line);
const outcome *check_status(const outcome *ended, int status, const char *file, int line);
const outcome *check_refusal(const outcome *ended, int status, const char *words, const char *file,
                             int line);
void check_bytes(const outcome *ended, const void *bytes, size_t size, const char *file, int line);

typedef struct tensor {
    const char *name;  /* as it stands in JSON */
    const char *dtype; /* safetensors' word */
    const char *shape; /* such as "2,3" */
    const void *bytes; /* NULL: a hole in the file, which reads as zeros */
    size_t size;
} tensor;

#define VALUES(type, ...) (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__})
#define INTS(name, shape, ...) ((tensor){name, "I32", shape, VALUES(int32_t, __VA_ARGS__)})
#define FLOATS(name, shape, ...) ((tensor){name, "F32", shape, VALUES(float, __VA_ARGS__)})

/* Writes a safetensors file, without the library's help. */
#define WRITE(path, ...)                                                                           \
    write_tensors(path, (const tensor[]){__VA_ARGS__},                                             \
                  sizeof((const tensor[]){__VA_ARGS__}) / sizeof(tensor))

void write_tensors(const char *path, const tensor *tensors, size_t count);

/* Makes model.safetensors, with the int32 tensors a.weight = [[1, 2, 3], [4, 5, 6]], a.bias =
 * [7, 8, 9], norm.weight = [10, 11, 12, 13] and step = 14. */
void write_model(void);

/* Makes the checkpoint `state` of three replicas. The int32 scalars `rng` (per-replica), `sum`
 * (sync-on-read) and `drifted` (mirrored) hold 1, 2, 3; `w`, also named `tied`, is mirrored and 5.
 */
void save_replica_state(void);

/* Makes the saved model `model`. Its functions `scale` and `shift` use `v`, and none uses `spare`.
 */
void save_functions(void);

/* Flips a bit of these int32 values, where they first occur in an uncompressed checkpoint. */
#define DAMAGE(folder, ...) damage(folder "/data-*.h5", VALUES(int32_t, __VA_ARGS__))
void damage(const char *pattern, const void *bytes, size_t size);
