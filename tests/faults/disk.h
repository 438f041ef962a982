/* A model of what a loss of power leaves of the folder DISK, which promises no more than POSIX.
 *
 * It keeps a journal of changes. A write is safe once its file is synced, and a change of a name
 * once its folder is. Each other change may be lost, whatever becomes of the rest. Writes that a
 * failed sync met are never safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define DISK "disk"

enum {
    DISK_MAX_EVENTS = 1024
};

/* Takes what DISK holds as the start, all of it safe. */
void disk_capture(void);

/* Puts DISK back to the start, a day old, and keeps a journal until disk_stop(). */
void disk_rewind(void);
void disk_stop(void);

/* The events of the journal are numbered from 0. */
size_t disk_event_count(void);
bool disk_is_sync(size_t event);

/* Makes it as if a sync had never been asked for, or puts it back. */
void disk_omit_sync(size_t event, bool omit);

/* An event in words, valid until the next call. */
const char *disk_describe(size_t number);

/* Lists the changes that are not safe after the first `count` events. Returns how many. */
size_t disk_unsafe(size_t count, size_t *events);

/* Makes `folder` what the first `count` events, less those marked `lost`, make of the start. */
void disk_replay(const char *folder, size_t count, const bool *lost);

/* A hash of what the events do to which files, whatever their names and bytes. */
uint64_t disk_outline(void);

/* Whether the journal leaves exactly the names that there were at the start. */
bool disk_has_same_names(void);

/* The seam reports each change after it is made. Any thread may call these. */
void disk_created(const char *path);
void disk_removed(const char *path);
void disk_named(const char *old_path, const char *path); /* a link has no old path */
void disk_wrote(int fd, const void *bytes, size_t size, off_t offset);
void disk_resized(int fd, off_t size);
void disk_synced(int fd, bool succeeded);
