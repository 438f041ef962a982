/* The CUDA driver, opened at run time, and the context of each device. */
#pragma once

#include "variables/accelerator/cuda_abi.h"

#include <stdbool.h>
#include <stdint.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define CUDA__MEMBER(name, symbol, parameters) int(*name) parameters;

/* Filled by the first ckpt__cuda_load() that succeeds. */
extern struct ckpt__cuda_driver {
    CUDA__FUNCTIONS(CUDA__MEMBER)
} ckpt__cuda_driver;

/* Fails if there is no driver or no GPU, and in a child forked from a process that had loaded it.
 */
int ckpt__cuda_load(void);
bool ckpt__cuda_is_loaded(void);

/* Turns a CUresult into a status, with the message "CUDA cannot WHAT: ...". */
int ckpt__cuda_check(int result, const char *what);

/* A device's primary context, which is kept until the process ends. */
int ckpt__cuda_context(int32_t device, void **out);

/* Calls `function` with that context current, and then leaves the thread as it was. */
int ckpt__cuda_on(int32_t device, int (*function)(void *argument), void *argument);
