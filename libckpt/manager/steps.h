/* What a manager's folder holds. Nothing here does I/O. */
#pragma once

#include "base/bytes.h"
#include "format/source/hash.h"
#include "format/storage/folder.h"
#include "libckpt/manager/identity.h"

#include <ckpt/steps.h>

typedef struct ckpt__listed {
    /* What the step itself shows. */
    ckpt_step_info info;
    ckpt__facts manifest;
    int64_t inherited;    /* as in its ckpt__step_record */
    int64_t base_number;  /* of a delta: its base, if that is a step beside it, or CKPT_NO_STEP */
    const char *abandons; /* the value of CKPT__ABANDONED_KEY, or NULL */
    int status;           /* behind its `problem` */
    int system;           /* likewise */
    ckpt__run_name run;   /* empty if release 1.0 saved it, or no manager did */
    ckpt__run_name claim; /* the run that a damaged manifest still names, if any */
    bool unplaced;    /* its manifest cannot be read, so its place among the commits is unknown */
    bool managed;     /* a manager saved it, or it is ours and too damaged to tell */
    bool renamed;     /* it was saved under another number */
    bool linked;      /* its folder or its manifest is a symbolic link */
    bool littered;    /* files of other saves may lie beside its own */
    ckpt__save_id id; /* that all its files have; empty if there is no such id */

    ckpt__hash data_id; /* ckpt__checkpoint_id() */
    bool watched;       /* the next listing is to look at its files, and not just its manifest */

    /* What follows from the whole folder. */
    bool foreign;        /* not shown to be this run's, so never pruned or replaced unasked */
    int64_t run_time_ms; /* of a step of another run: when that run last saved */
} ckpt__listed;

struct ckpt_steps {
    CKPT_VECTOR(ckpt__listed) steps;      /* as ckpt__steps_order() leaves them */
    CKPT_VECTOR(const char *) unfinished; /* step folders with our files or none, and no manifest */
    CKPT_VECTOR(int64_t) broken_links;    /* the numbers of links that lead to no step */
    size_t orphaned;                      /* how many of the unfinished ones have files */
    bool absent;                          /* the folder is not there */
    const char *dangling;                 /* the link to nothing that makes it so, or NULL */
    bool has_afresh; /* something has the name of the step that was to be read afresh */
    ckpt__identity identity;
    ckpt__arena arena;
};

/* The caller frees `*out`. */
int ckpt__step_path(const char *folder, int64_t number, char **out);

/* The number of the step that has this name, or CKPT_NO_STEP. */
int64_t ckpt__step_number(const char *name);

ckpt__listed *ckpt__steps_find(const ckpt_steps *steps, int64_t number);

static inline bool ckpt__is_other_run(const ckpt__listed *step)
{
    return step->info.flags & CKPT_STEP_OTHER_RUN;
}

/* The latest step that is not damaged. An abandoned one comes second, and then another run's. */
const ckpt__listed *ckpt__steps_latest(const ckpt_steps *steps);

/* Fails with the problem of a step whose place among the commits is hidden by a plain error. */
int ckpt__steps_require_order(const ckpt_steps *steps);

/* Fails as reading the step did. */
int ckpt__listed_fail(const ckpt__listed *step);

/* The step's value of a metric, turned so that lower is better; NaN if it has none. */
double ckpt__listed_cost(const ckpt__listed *step, const char *metric, ckpt_goal goal);
