/* The state of one restore, from which both its report and its pending values follow. */
#pragma once

#include "base/bytes.h"
#include "format/source/source.h"
#include "format/storage/folder.h"
#include "libckpt/read/plan.h"

/* A name that the program has, and what the restore made of it. */
typedef struct ckpt__claim {
    const char *name;
    const ckpt_variable *variable; /* NULL if it is another rank's, or no longer tracked */
    ckpt__wanted wanted;
    size_t first_replica; /* what this rank adds to the numbers of its replicas */
    size_t entry;         /* CKPT__NONE if nothing is stored for it */
    size_t component;
    bool spans;       /* its device list numbers the replicas of the whole group */
    bool remote;      /* it was learned from the group */
    bool fills;       /* it is the first of its variable's names that matched */
    bool mismatched;  /* its shape is not the stored one, and the restore allows that */
    bool overwritten; /* by a restore that then failed */
} ckpt__claim;

/* A newer checkpoint that pending values were carried forward to. */
typedef struct ckpt__carried_location {
    size_t references;
    char *path;
    ckpt__save_id id;     /* of the save that made it */
    ckpt__source *source; /* opened when it is first needed */
} ckpt__carried_location;

typedef struct ckpt__entry_state {
    size_t first_name; /* the position in `used` of its name, which its aliases follow */
    bool taken;        /* by a variable of any rank */
    ckpt__carried_location *carried; /* NULL while its values are in the restore's own source */
} ckpt__entry_state;

struct ckpt_restore {
    atomic_size_t references;
    ckpt__source *source;
    ckpt_group *group;
    uint32_t flags, threads;
    ckpt__remap remap;
    ckpt_selection selection; /* `source` has only what it selects */
    bool *excluding;          /* for each glob of `exclude`: it matches a stored name */
    uint64_t bytes_read;
    bool finished; /* without a failure */

    CKPT_VECTOR(ckpt__claim) claims;
    ckpt__index local_claims; /* by name */
    ckpt__index filled;       /* from a variable's address to the claim that filled it */
    ckpt__entry_state *entries;
    bool *used; /* for each stored name: it was asked for here, or a newer restore has it */
    ckpt__index aliases; /* to their positions in `used` */
    size_t unused_count;

    CKPT_VECTOR(const char *) names; /* the list that was last asked for */
    ckpt__arena name_arena, arena;
};

int ckpt__check_remap(const ckpt_restore_options *options);

/* A restore of which nothing is claimed yet. */
int ckpt__restore_new(ckpt__source *source, ckpt_group *group, const ckpt_restore_options *options,
                      ckpt_restore **out);

/* What the restore would make of a name, from what this rank alone knows. */
ckpt__claim ckpt__restore_judge(const ckpt_restore *restore, const char *name,
                                const ckpt_variable *variable);

/* A claim is added in two steps, so that several restores get it or none does. The first copies its
 * name and has no effect that shows; the second cannot fail. */
int ckpt__restore_stage(ckpt_restore *restore, ckpt__claim claim);
void ckpt__restore_settle(ckpt_restore *restore);

/* The claim under which this restore filled a variable, or NULL. */
const ckpt__claim *ckpt__restore_filler(const ckpt_restore *restore, const ckpt_variable *variable);

/* Whether a local claim is of a variable that got nothing under any of its names. */
bool ckpt__claim_is_unmatched(const ckpt_restore *restore, const ckpt__claim *claim);

ckpt__match ckpt__claim_match(const ckpt_restore *restore, const ckpt__claim *claim);

bool ckpt__restore_allows_mismatch(const ckpt_restore *restore);

/* The value for a local claim's `mismatched`, once its replicas are numbered. */
bool ckpt__claim_mismatches(const ckpt_restore *restore, const ckpt__claim *claim);

/* The flag in `used` of a variable's name or alias; NULL if that is not stored. */
bool *ckpt__restore_name_used(const ckpt_restore *restore, const char *name);
void ckpt__restore_use_name(ckpt_restore *restore, const char *name);

void ckpt__carried_location_release(ckpt__carried_location *carried);

/* Collective, and shares `status`. Learns the claims of the other ranks. At the `first` call, also
 * checks that the ranks agree, and numbers the replicas of each name across the group. */
int ckpt__restore_share_names(ckpt_restore *restore, int status, bool first);

/* CKPT_ERR_UNMATCHED if a whole variable is missing or left over. */
int ckpt__restore_check_strict(ckpt_restore *restore);

/* If the program has names and none is stored, but some would be under another prefix, this says
 * so in `text`. */
bool ckpt__restore_suggest_prefix(const ckpt_restore *restore, ckpt__buffer *text);

/* Warns if the program has names and none is stored, and of a selection's idle parts. */
int ckpt__restore_warn_of_no_match(const ckpt_restore *restore);
