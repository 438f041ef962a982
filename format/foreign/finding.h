/* From the path that a user gives to the file that lists a checkpoint's variables. */
#pragma once

/* `path` is a folder without a manifest of ours, or a prefix that is no file itself. The caller
 * frees `*out`. CKPT_ERR_NOT_FOUND if it leads to no checkpoint, and CKPT_ERR_FORMAT if to several,
 * or to one that the library does not read. */
int ckpt__find_in_folder(const char *path, char **out);
int ckpt__find_by_prefix(const char *path, char **out);
