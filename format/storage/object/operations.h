/* What the tables in backends.c are made of. backend.h states each one's contract. */
#pragma once

#include "format/storage/backend.h"
#include "format/storage/object/call.h"

/* read.c, for stores and web servers alike */
int ckpt__object_examine(const char *path, ckpt__facts *out); /* never finds a folder */
int ckpt__object_open(ckpt__file *file);
int ckpt__object_open_known(ckpt__file *file);
int ckpt__object_read(const ckpt__file *file, void *bytes, size_t size, uint64_t offset);
int ckpt__object_preload(const ckpt__file *file, ckpt__byte_range *ranges, size_t count);
int ckpt__object_load(const char *path, uint64_t limit, ckpt__buffer *out, ckpt__facts *facts);
void ckpt__object_close(ckpt__file *file);

/* Asks for an object's first byte, and leaves the reply in the call, which needs only its path. */
int ckpt__object_peek(ckpt__call *call, ckpt__facts *out);

/* web.c */
int ckpt__web_accept(char *path);

/* listing.c */
int ckpt__prefix_list(const char *path, ckpt__listing *out);
int ckpt__prefix_examine(const char *path, ckpt__facts *out);
int ckpt__uploads_clear(const char *folder, ckpt__upload_choice choose, void *context);

/* Takes the names from one page of the listing of `prefix`. `*next` is NULL after the last page. */
int ckpt__page_read(const ckpt__xml *page, const char *prefix, ckpt__arena *arena,
                    ckpt__listing *out, const char **next);

/* write.c */
int ckpt__object_publish(const char *path, const void *bytes, size_t size, bool replace);
int ckpt__object_clone(const char *from, const char *to);
int ckpt__object_remove(const char *path);

/* upload.c */
int ckpt__upload_create(ckpt__file *file, const ckpt__new_file *plan);
int ckpt__upload_write(const ckpt__file *file, const void *bytes, size_t size, uint64_t offset);
int ckpt__upload_finish(ckpt__file *file);
void ckpt__upload_close(ckpt__file *file);
