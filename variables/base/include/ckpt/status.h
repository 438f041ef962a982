/* Errors, versions, and the rules that all calls follow.
 *
 * A function that returns `int` returns CKPT_OK or one of the codes below, and on failure leaves a
 * message for ckpt_last_error(). Later versions may add codes, and values to any other enum. The
 * library never prints, exits or aborts, and installs no signal handler.
 *
 * A handle that comes back through `out` is the caller's to free. After a failure it is NULL or as
 * it was, unless the call says otherwise. A returned pointer, and one that comes back through
 * `borrowed`, belongs to the handle that gave it and lasts as long. A call keeps no pointer to a
 * string, array or struct that it is given, unless it says so. Freeing NULL does nothing, and a
 * function that returns no status treats a NULL handle as an empty object.
 *
 * The path of a checkpoint, an export or a manager's folder may be a URL: s3://, gs://, file://, or
 * for reading http:// and https://. Credentials come from the environment and from AWS's files.
 *
 * Separate handles may be used from separate threads, and each header says what threads may share.
 *
 * A struct that starts with `struct_size` may grow at its end in later versions. Always make one
 * with its macro, which sets the size, even if a call is to fill it in. Zero is every field's
 * default, a field named `reserved` must be 0, and NULL options mean all defaults. Unknown flags
 * are refused, and so are fields that the library is too old to know. The structs in an array must
 * all have the same size. In C++ these macros need C++20 and the fields in their order, and the
 * result has no address until it is put in a variable. For C++ this is marked as a system header,
 * so that -Wextra does not warn of the fields that you leave out. */
#ifndef CKPT_STATUS_H
#define CKPT_STATUS_H

#include <stddef.h>

#ifdef __cplusplus
#pragma GCC system_header
#define CKPT_BEGIN_DECLS extern "C" {
#define CKPT_END_DECLS }
#define CKPT_SIZED(type, ...) (type{.struct_size = sizeof(type), __VA_ARGS__})
#else
#define CKPT_BEGIN_DECLS
#define CKPT_END_DECLS
#define CKPT_SIZED(type, ...) ((type){.struct_size = sizeof(type), __VA_ARGS__})
#endif

#define CKPT_API __attribute__((visibility("default")))
#define CKPT_PRINTF(text, first) __attribute__((format(printf, text, first)))

CKPT_BEGIN_DECLS

/* The version of these headers. */
#define CKPT_VERSION_MAJOR 1
#define CKPT_VERSION_MINOR 1
#define CKPT_VERSION_PATCH 0

typedef enum ckpt_status {
    CKPT_OK = 0,
    CKPT_ERR_ARGUMENT = 1,        /* the call itself is wrong */
    CKPT_ERR_MEMORY = 2,          /* memory or threads ran out */
    CKPT_ERR_IO = 3,              /* the system or a store refused; see ckpt_last_errno() */
    CKPT_ERR_NOT_FOUND = 4,       /* no such checkpoint, file or name */
    CKPT_ERR_EXISTS = 5,          /* the destination or the name is taken */
    CKPT_ERR_DAMAGED = 6,         /* a bad checksum, an invalid header, a missing or short file */
    CKPT_ERR_FORMAT = 7,          /* not a format that the library reads */
    CKPT_ERR_UNSUPPORTED = 8,     /* a newer version, or a feature that this build lacks */
    CKPT_ERR_SHAPE = 9,           /* shapes or boxes do not fit */
    CKPT_ERR_DTYPE = 10,          /* dtypes do not fit */
    CKPT_ERR_LIMIT = 11,          /* one of the limits in <ckpt/types.h> */
    CKPT_ERR_CANCELLED = 12,      /* a callback or a cancelling call asked to stop */
    CKPT_ERR_NOT_DURABLE = 13,    /* committed and visible, but the last sync failed */
    CKPT_ERR_UNMATCHED = 14,      /* a restore left something out */
    CKPT_ERR_STATE = 15,          /* not allowed at this time or on this thread */
    CKPT_ERR_CONFLICT = 16,       /* replicas or ranks disagree */
    CKPT_ERR_OUTCOME_UNKNOWN = 17 /* communication failed or timed out; the group is unusable */
} ckpt_status;

/* The message of this thread's last failure. It lasts until the thread's next failure: a call that
 * succeeds, or that returns no status, changes neither it nor ckpt_last_errno(). */
CKPT_API const char *ckpt_last_error(void);

/* The `errno` behind this thread's last failure, or 0 if it did not come from the system. */
CKPT_API int ckpt_last_errno(void);

/* Sets this thread's message and returns `status`. To fail in a callback, return what this
 * returns. If a callback returns a code and sets no message, the message says just that. */
CKPT_API int ckpt_set_error(int status, const char *format, ...) CKPT_PRINTF(2, 3);

typedef enum ckpt_warning_kind {
    CKPT_WARNING_NONE = 0,
    CKPT_WARNING_SAVE = 1,   /* about what is written, kept or deleted */
    CKPT_WARNING_RESTORE = 2 /* about what is read or resumed */
} ckpt_warning_kind;

/* A call that succeeds, but may not have done what you meant, leaves a warning. This takes the
 * oldest, copies as much of it as fits into `text`, and returns its kind, or CKPT_WARNING_NONE if
 * there is none. Log them after each save and restore. All threads share one queue, which keeps the
 * newest 32. */
CKPT_API ckpt_warning_kind ckpt_take_warning(char *text, size_t size);

typedef int (*ckpt_cancel_fn)(void *context);

/* While this thread waits for remote storage in any call, `check` is called some 20 times a second.
 * If it returns nonzero, the call fails with CKPT_ERR_CANCELLED. This covers the calls that have no
 * progress callback, such as opening a reader. NULL removes it. */
CKPT_API void ckpt_set_cancel_check(ckpt_cancel_fn check, void *context);

/* The enumerator's name, such as "CKPT_ERR_SHAPE". */
CKPT_API const char *ckpt_status_name(int status);

/* The version of the library that is running, as "MAJOR.MINOR.PATCH". */
CKPT_API const char *ckpt_version(void);

CKPT_END_DECLS

#endif
