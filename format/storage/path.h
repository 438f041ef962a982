/* Paths and URLs as strings. Nothing here looks at storage. The caller frees each `char **out`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The length of "s3" in "s3://bucket/key"; 0 for a plain path. "s3:/bucket/key", which is what
 * pathlib makes of that URL, has a scheme too, so that it is never taken for a local folder. */
size_t ckpt__scheme_length(const char *path);

int ckpt__path_join(const char *folder, const char *name, char **out);

/* Without the slashes at its end. */
size_t ckpt__path_length(const char *path);

/* What follows the last slash. */
const char *ckpt__path_name(const char *path);

/* The length of the parent of the first `length` bytes of `path`; 0 if they name none. A root, such
 * as "/" or "s3://bucket", is its own parent. */
size_t ckpt__path_parent_length(const char *path, size_t length);

/* The folder that holds `path`; "." if it names none. */
int ckpt__path_parent(const char *path, char **out);

/* Every path from a user goes through one of the next two. A file:// URL becomes a plain path, and
 * a URL that no backend serves is refused with CKPT_ERR_UNSUPPORTED. */
int ckpt__path_accept(const char *path, char **out);

/* The same, and from the root, without "." segments or repeated and trailing slashes. Links and
 * ".." are left for the system to resolve. */
int ckpt__path_absolute(const char *path, char **out);

/* Whether a name from a file is one plain segment, which cannot lead out of its folder. */
bool ckpt__is_file_name(const char *name);

/* 16 hexadecimal digits that no other save uses, for the names of its files. */
typedef struct ckpt__save_id {
    char text[17];
} ckpt__save_id;

ckpt__save_id ckpt__new_save_id(void);
