/* A view is a source whose components are put together from other sources as they are read, so
 * that renaming, casting and laying out anew need no memory that grows with the data. */
#pragma once

#include "format/source/source.h"

/* Something that a view's component is made of. */
typedef struct ckpt__feed {
    ckpt__part part;      /* a component, or with CKPT__VALUE the value of any kind of entry */
    const int64_t *shift; /* where its first element falls in the view's component, which may be
                             outside it; NULL: at the origin. Copied */
} ckpt__feed;

/* What a feed gives to a box of the component: a box of the feed, and its place in the first. False
 * if it gives nothing. */
bool ckpt__feed_share(const ckpt__feed *feed, const ckpt__box *wanted, ckpt__box *share,
                      int64_t *at);

/* An empty view. The caller adds to its catalog, and gives each component its feeds. */
int ckpt__view_new(ckpt__source **out);

/* For a view that will be read from end to end: a stored chunk is then read about once, however it
 * is cut up, at the cost of at most CKPT__CHUNK_CACHE_BYTES. Call it before giving any feeds; a
 * second call does nothing. */
int ckpt__view_read_once(ckpt__source *view);

/* Makes the feeds the contents of one component, cast to its dtype. They have its number of axes,
 * and between them they cover it once; with none, it is zero. The view retains their sources. */
int ckpt__view_feed(ckpt__part to, const ckpt__feed *feeds, size_t count);
