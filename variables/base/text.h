/* UTF-8 text and the names of variables. */
#pragma once

#include <ckpt/types.h>

/* Whether the bytes are well-formed UTF-8 without a zero byte. */
bool ckpt__utf8_valid(const char *text, size_t size);

/* The length of the longest start of `text` that has at most `limit` bytes and whole characters. */
size_t ckpt__utf8_prefix(const char *text, size_t limit);

/* A name is non-empty UTF-8 of at most CKPT_MAX_NAME_BYTES. */
int ckpt__check_name(const char *name);

bool ckpt__starts_with(const char *text, const char *start);
bool ckpt__ends_with(const char *text, const char *end);

/* Orders an array of strings by their bytes, for ckpt__sort(). */
int ckpt__compare_texts(const void *a, const void *b);

/* The caller frees `*out`. */
int ckpt__format(char **out, const char *format, ...) CKPT_PRINTF(2, 3);
int ckpt__copy_text(char **out, const char *text);
