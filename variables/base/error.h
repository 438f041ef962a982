/* One way to fail: describe the failure where it is found, and forward the code. */
#pragma once

#include <ckpt/status.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Use only where there is nothing to release, and never ahead of a collective. */
#define CKPT_TRY(call)                                                                             \
    do {                                                                                           \
        int try_status_ = (call);                                                                  \
        if (try_status_ != CKPT_OK)                                                                \
            return try_status_;                                                                    \
    } while (0)

#define CKPT_COUNT(array) (sizeof(array) / sizeof *(array))
#define CKPT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CKPT_MAX(a, b) ((a) > (b) ? (a) : (b))

/* These are macros so that static analysis sees which code comes back. */
#define ckpt__fail(status, ...) (ckpt_set_error(CKPT_OK, __VA_ARGS__), (status))

/* Appends the system's description of `error`, and records it for ckpt_last_errno(). */
#define ckpt__fail_errno(status, error, ...) (ckpt__describe_errno(error, __VA_ARGS__), (status))

/* The name of the function that this is in, as its callers know it. See entry_points.cmake. */
#define CKPT_FUNCTION_NAME (&__func__[strncmp(__func__, "ckpt__ckpt_", 11) == 0 ? 6 : 0])

/* Fails when a required argument of a public function is NULL. */
#define CKPT_REQUIRE(argument)                                                                     \
    do {                                                                                           \
        if (!(argument))                                                                           \
            return ckpt__fail(CKPT_ERR_ARGUMENT, "%s: `%s` is NULL", CKPT_FUNCTION_NAME,           \
                              #argument);                                                          \
    } while (0)

void ckpt__describe_errno(int error, const char *format, ...) CKPT_PRINTF(2, 3);

/* Unless `status` is CKPT_OK, puts "TEXT: " ahead of the message. Returns `status`. */
int ckpt__prefix_error(int status, const char *format, ...) CKPT_PRINTF(2, 3);

enum {
    CKPT__MESSAGE_BYTES = 8192
};

/* A failure kept past clean-up, or carried to another thread. */
typedef struct ckpt__error {
    int status;
    int system;
    int given_with; /* the code that the application last saw with the message; 0 if none */
    bool is_stale;  /* the message is older than the callback that is running */
    char message[CKPT__MESSAGE_BYTES];
} ckpt__error;

/* Keeps this thread's message, unless `status` is CKPT_OK or `error` already holds a failure. */
void ckpt__error_keep(ckpt__error *error, int status);

/* Makes a kept failure this thread's, and returns its code; CKPT_OK if there is none. */
int ckpt__error_raise(const ckpt__error *error);

/* Bracket a public function: unless it fails, the thread's message is put back as it was. */
void ckpt__enter(ckpt__error *before);
int ckpt__leave(const ckpt__error *before, int status);

/* Wraps each call of an application's function that returns a status. If that fails and leaves no
 * message, this describes it, so that an older message is not taken for its own. */
#define CKPT_CALLBACK(what, call) (ckpt__callback_begin(), ckpt__callback_end(what, call))
void ckpt__callback_begin(void);
int ckpt__callback_end(const char *what, int status);

/* For a status that the application passes in. If the thread's message came with another code, it
 * is of another failure, and is replaced. Returns `status`. */
int ckpt__take_status(int status);

/* Copies a caller's sized struct into ours. Fields that the caller lacks are zero, and fields that
 * we lack must be. `theirs` may be NULL. */
int ckpt__import_struct(void *ours, size_t size, const void *theirs, const char *type);

/* Fills as much of a caller's sized struct as both sides know, and keeps its size. */
int ckpt__export_struct(void *theirs, const void *ours, size_t size, const char *type);

#define CKPT_IMPORT(type, ours, theirs) ckpt__import_struct(ours, sizeof(type), theirs, #type)
#define CKPT_EXPORT(type, theirs, ours) ckpt__export_struct(theirs, ours, sizeof(type), #type)

/* Refuses a field named `reserved` that is set, as a later version may give it a meaning. */
int ckpt__check_reserved(unsigned reserved, const char *type);

/* Refuses the bits of `flags` that are not in `known`. */
int ckpt__check_flags(unsigned flags, unsigned known, const char *type);
