/* The processes that save and restore together.
 *
 * libckpt does not connect ranks itself: a group is a table of collectives that MPI,
 * torch.distributed or the application supplies. A call described as collective must be made by
 * every rank of the group, in the same order, and by one thread at a time. Wherever a group is
 * optional, NULL is this process alone. */
#ifndef CKPT_GROUP_H
#define CKPT_GROUP_H

#include <ckpt/types.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_group ckpt_group;

/* Each collective returns CKPT_OK, or fails by ckpt_set_error(), at the latest after `timeout`
 * seconds. The library then returns CKPT_ERR_OUTCOME_UNKNOWN, makes no more calls on the group, and
 * never frees the buffers that it passed, since the transport may still be using them.
 *
 * `sizes` has one entry for each rank, and the ranks' parts are adjacent in rank order. `sizes` and
 * `parts` are NULL on all ranks but 0. */
typedef struct ckpt_group_spec {
    uint64_t struct_size;
    uint32_t rank;
    uint32_t size;
    double timeout; /* in seconds; 0: ten minutes */
    void *context;

    /* Every rank gives `size` bytes, and gets those of all ranks. */
    int (*all_gather)(void *context, const void *part, void *parts, uint64_t size, double timeout);

    /* Rank 0 gets each rank's part. */
    int (*gather)(void *context, const void *part, uint64_t size, void *parts,
                  const uint64_t *sizes, double timeout);

    /* Each rank gets its part from rank 0. */
    int (*scatter)(void *context, const void *parts, const uint64_t *sizes, void *part,
                   uint64_t size, double timeout);

    /* Collective, and needed only for background saves: makes the context of a second group of the
     * same ranks, which another thread can use while this one and the application's are in use. If
     * that cannot be done, fail on all ranks with CKPT_ERR_UNSUPPORTED, which breaks nothing. */
    int (*duplicate)(void *context, void **out, double timeout);

    /* Optional. Called once for each context; `broken` is true if a collective failed on it. */
    void (*release)(void *context, bool broken);

    /* The rest are optional, and speed up the values that replicas exchange. All ranks must have
     * the same ones. There is no all-reduce, since a transport's sums have no fixed order: each
     * rank adds up one slice, between an all_to_all and an all_gather. */

    /* Every rank's `size` bytes become those of `root`. */
    int (*broadcast)(void *context, void *bytes, uint64_t size, uint32_t root, double timeout);

    /* `sent` and `received` each have `size` bytes for every rank. Part j of rank i's `sent`
     * becomes part i of rank j's `received`. */
    int (*all_to_all)(void *context, const void *sent, void *received, uint64_t size,
                      double timeout);
} ckpt_group_spec;

#define CKPT_GROUP_SPEC(...) CKPT_SIZED(ckpt_group_spec, __VA_ARGS__)

/* Not collective. The group takes over the context only if this succeeds. */
CKPT_API int ckpt_group_new(const ckpt_group_spec *spec, ckpt_group **out);

/* Gives up the caller's reference. Objects that use the group have their own. */
CKPT_API void ckpt_group_free(ckpt_group *group);

/* This process's rank, and how many there are; 0 and 1 for NULL. */
CKPT_API uint32_t ckpt_group_rank(const ckpt_group *group);
CKPT_API uint32_t ckpt_group_size(const ckpt_group *group);

/* Collective. If any rank's `status` is a failure, every rank gets the code and the message of the
 * lowest such rank. Call it after work of your own that may fail on some ranks, so that the others
 * do not wait for them. Describe a failure of your own with ckpt_set_error(), under the same code:
 * a message that came with another code is taken for an old one, and is not passed on. */
CKPT_API int ckpt_group_agree(ckpt_group *group, int status);

/* Collective. As ckpt_group_agree(), but if no rank has failed, it is CKPT_ERR_CONFLICT unless all
 * make this call with the same `subject`. Begin a collective routine of your own with its name, so
 * that a rank which is in another one finds out before it misreads a message. */
CKPT_API int ckpt_group_agree_on(ckpt_group *group, int status, const char *subject);

CKPT_END_DECLS

#endif
