/* What a manager's folder holds. */
#pragma once

#include "base/bytes.h"
#include "format/storage/folder.h"

#include <ckpt/steps.h>

/* An annotation that lists the abandoned steps, as "NUMBER:SEQUENCE" with spaces between. The order
 * of commits shows them too, but only until the lower step that followed them is pruned. */
#define CKPT__ABANDONED_KEY "libckpt.abandoned"

typedef struct ckpt__listed {
    ckpt_step_info info;
    struct stat manifest;
    const char *abandons;
    int status;       /* behind its `problem` */
    int system;       /* likewise */
    bool unplaced;    /* its manifest cannot be read, so its place among the commits is unknown */
    bool foreign;     /* no manager saved it here, so none prunes or replaces it unasked */
    bool swept;       /* of the leftovers of other saves */
    ckpt__save_id id; /* that all its files have; empty if there is no such id */
} ckpt__listed;

struct ckpt_steps {
    CKPT_VECTOR(ckpt__listed) steps;      /* by commit, and then the unplaced ones by number */
    CKPT_VECTOR(const char *) unfinished; /* folders that are named as steps and have no manifest */
    ckpt__arena arena;
};

/* The caller frees `*out`. */
int ckpt__step_path(const char *folder, int64_t number, char **out);

/* Lists an absolute folder. A whole step whose manifest is the same file as in `earlier`, which may
 * be NULL, is not read again, unless its number is `afresh`. */
int ckpt__steps_read(const char *folder, const ckpt_steps *earlier, int64_t afresh,
                     ckpt_steps **out);

ckpt__listed *ckpt__steps_find(const ckpt_steps *steps, int64_t number);

/* The latest step that is not damaged; an abandoned one only if there is no other. */
const ckpt__listed *ckpt__steps_latest(const ckpt_steps *steps);

/* Fails with the problem of a step whose place among the commits is hidden by a plain error. */
int ckpt__steps_require_order(const ckpt_steps *steps);

/* Fails as reading the step did. */
int ckpt__listed_fail(const ckpt__listed *step);

/* The step's value of a metric, turned so that lower is better; NaN if it has none. */
double ckpt__listed_cost(const ckpt__listed *step, const char *metric, ckpt_goal goal);

/* Appends to the value of CKPT__ABANDONED_KEY. */
void ckpt__put_abandoned(ckpt__buffer *text, const ckpt__listed *step);
