/* The tests' own format/storage/sys.h. It works on real files, fails where fault.h says, and tells
 * disk.h of every change. It never waits for the device: syncs and direct transfers are only
 * modelled. */
#pragma once

#include <stddef.h>

enum feature {
    FEATURE_DIRECT_OPEN = 1 << 0,
    FEATURE_DIRECT_WRITE = 1 << 1,
    FEATURE_DIRECT_READ = 1 << 2,
    FEATURE_MMAP = 1 << 3,
    FEATURE_LINK = 1 << 4,
    FEATURE_NOREPLACE = 1 << 5,
    FEATURE_FALLOCATE = 1 << 6,
    FEATURE_RESIDENCE = 1 << 7, /* without it, mincore() calls every page resident */
    FEATURE_READ_NOWAIT = 1 << 8,
    FEATURE_LOCAL = 1 << 9 /* without it, the file system is a FUSE mount */
};

/* Makes the file system lack these features, and refuse them with `error`. */
void seam_refuse(unsigned features, int error);

/* The features that were asked for since then. */
unsigned seam_features_asked(void);

/* The syncs that were asked for since then. */
size_t seam_syncs(void);

/* Open descriptors and listings. */
ptrdiff_t seam_handles(void);
