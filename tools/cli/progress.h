/* A progress bar on a terminal's standard error, and stopping cleanly on a signal. */
#pragma once

#include <stdint.h>

/* Until this is called, no bar is shown. `action` is a word such as "Saving". */
void progress_start(const char *action);

/* A ckpt_progress_fn, which cancels once a caught signal has come. `context` is not used. */
int progress_update(void *context, uint64_t done, uint64_t total);

/* Clears the bar's line, so that something else can be printed. An update draws it again. */
void progress_erase(void);

/* From now on SIGINT, SIGTERM and SIGHUP cancel through progress_update(). */
void catch_interrupts(void);

/* Dies of the signal that was caught, if one was, so that a calling script stops too. */
void resume_interrupt(void);
