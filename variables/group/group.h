/* Collectives on top of a group's callbacks. A NULL group is this process alone.
 *
 * Each takes the `status` of what the rank did before it, and shares failures as
 * ckpt_group_agree() does. So a rank that has failed still arrives, all ranks get the same result,
 * and CKPT_TRY is safe around these calls. */
#pragma once

#include "base/bytes.h"
#include "variables/group/call_signature.h"

#include <ckpt/group.h>

ckpt_group *ckpt__group_retain(ckpt_group *group);

/* Collective. The duplicate for background saves, made at the first call and owned by `group`. */
int ckpt__group_background(ckpt_group *group, ckpt_group **out);

/* One byte string for each rank, adjacent in rank order. */
typedef struct ckpt__rank_messages {
    ckpt__buffer bytes;
    CKPT_VECTOR(uint64_t) ends;
} ckpt__rank_messages;

/* Ends the next rank's part at what has been put in `bytes` so far. */
int ckpt__rank_messages_end(ckpt__rank_messages *parts);
ckpt__cursor ckpt__rank_messages_at(const ckpt__rank_messages *parts, size_t rank);
void ckpt__rank_messages_clear(ckpt__rank_messages *parts);

/* Each of these also fails if a buffer that it sends does, and replaces what its output held. */

/* `all` has room for `size` bytes from each rank, and is untouched on failure. */
int ckpt__group_all_gather(ckpt_group *group, int status, const void *mine, void *all, size_t size);

/* Fills `all` on rank 0. Consumes `mine`. */
int ckpt__group_gather(ckpt_group *group, int status, ckpt__buffer *mine, ckpt__rank_messages *all);

/* Sends rank 0's `all`, and consumes it. */
int ckpt__group_scatter(ckpt_group *group, int status, ckpt__rank_messages *all,
                        ckpt__buffer *mine);

/* Gives every rank the `message` of rank 0. */
int ckpt__group_broadcast(ckpt_group *group, int status, ckpt__buffer *message);

/* Also agrees on what comes next. An idle rank's `signature` becomes that of the others. */
int ckpt__group_meet(ckpt_group *group, int status, ckpt__call_signature *signature);

/* Bracket a run. Once any rank has come to the end of it, it waits for no one. So from then on,
 * collectives in the run fail at once with the error that ended it. */
void ckpt__group_begin_run(ckpt_group *group);
bool ckpt__group_run_is_over(const ckpt_group *group);
void ckpt__group_end_run(ckpt_group *group);

/* Bulk values pass through memory of the group's, which is never freed if the transport fails. */
typedef struct ckpt__bulk_buffers {
    size_t size; /* of each side */
    char *sent, *received;
    uint64_t sizes[]; /* one for each rank */
} ckpt__bulk_buffers;

int ckpt__group_reserve_bulk(ckpt_group *group, size_t size);
ckpt__bulk_buffers *ckpt__group_bulk(const ckpt_group *group);

/* For calling the transport directly, after a meeting. Pass each result through the second. */
const ckpt_group_spec *ckpt__group_transport(const ckpt_group *group);
int ckpt__group_transported(ckpt_group *group, int status);
