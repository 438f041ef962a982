/* Choosing names by glob, and guessing the one that was meant. */
#pragma once

#include "cli/memory.h"

#include <stdbool.h>

/* By the rule of ckpt_glob_matches(). */
bool any_glob_matches(const text_list *globs, const char *name);
bool glob_matches_any(const char *glob, const text_list *names);

/* The name that a mistyped one is closest to, or NULL if none is close. */
const char *closest_name(const char *typed, const text_list *names);

/* Fails with "PROBLEM; did you mean 'NAME'?", or with the problem alone. */
_Noreturn void fail_suggesting(const char *typed, const text_list *names, const char *problem, ...)
    __attribute__((format(printf, 3, 4)));

/* Fails unless the glob, which was given to `option`, matches one of the names. */
void require_match(const char *option, const char *glob, const text_list *names);
