/* What each rank tells rank 0 at the start of a save: all of its inventory but the values. */
#pragma once

#include "base/bytes.h"
#include "libckpt/checkpoint/message.h"
#include "libckpt/save/copy_checks.h"

/* Reads the values whose copies might differ, to declare their digests. */
int ckpt__declare(ckpt__inventory *inventory, const char *path, const ckpt_group *group,
                  ckpt__job *job, ckpt__buffer *out);

/* A declaration is taken apart in this order:
 *
 *     ckpt__take_preamble()
 *     two sets of notes, by ckpt__take_notes()
 *     a varint count of devices, and the text of each
 *     until the end, for each variable: a varint count of names, the text of each, a u32 size, and
 *         a body of that size: ckpt__take_declared(), then ckpt__take_declared_component() for each
 */

typedef struct ckpt__preamble {
    const char *path;
    ckpt__hash pending; /* equal on ranks that have the same values to carry forward */
} ckpt__preamble;

typedef struct ckpt__declared {
    ckpt_kind kind;
    ckpt_aggregation aggregation;
    ckpt_dtype dtype;
    bool spans, resizable;
    ckpt__copy_check check;
    size_t replicas, component_count;
    ckpt__box shape;
} ckpt__declared;

typedef struct ckpt__declared_component {
    size_t replica, device;
    ckpt__hash digest; /* zero unless the copies are checked first */
    ckpt__box box;
} ckpt__declared_component;

ckpt__preamble ckpt__take_preamble(ckpt__cursor *cursor);

/* Adds the pairs whose keys `notes` lacks. If a key is there with another value, `*differing` is
 * set to the first such key, which is borrowed from the message. */
int ckpt__take_notes(ckpt__cursor *cursor, ckpt__dictionary *notes, const char **differing);
void ckpt__take_declared(ckpt__cursor *cursor, ckpt__declared *out);
void ckpt__take_declared_component(ckpt__cursor *cursor, const ckpt__declared *variable,
                                   ckpt__declared_component *out);

void ckpt__put_region(ckpt__buffer *buffer, ckpt__region region);
void ckpt__take_box(ckpt__cursor *cursor, ckpt__box *out);
