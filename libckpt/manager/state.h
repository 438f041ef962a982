/* A manager's state. While a save runs, its thread has `listing`, `anchored`, `noted`, `kept` and
 * `saving` to itself, and reads the options and `history`, which nothing changes meanwhile. */
#pragma once

#include "libckpt/background/saver.h"
#include "libckpt/manager/advice.h"
#include "libckpt/manager/pins.h"
#include "libckpt/manager/steps.h"

#include <ckpt/manager.h>

/* Damage that shows only when a step is read. */
typedef struct ckpt__damage {
    int64_t number, sequence;
    const char *problem;
} ckpt__damage;

/* What this manager's restores have learned that the folder does not say. */
typedef struct ckpt__history {
    CKPT_VECTOR(ckpt__damage) damage;
    bool suspect;       /* damage was met since the last commit, and other steps may share it */
    int64_t rewound_to; /* the step that was restored since the last commit, or CKPT_NO_STEP */
    ckpt__arena arena;
} ckpt__history;

/* The last step that was saved or restored, and when. */
typedef struct ckpt__mark {
    int64_t step;
    double seconds;
} ckpt__mark;

typedef struct ckpt__schedule {
    ckpt__mark mark;
    int64_t first_asked; /* stands in for the mark's step while there is none */
    uint64_t calls;
    atomic_uint requests;  /* counts those of this rank */
    unsigned seen, served; /* how many of them the group has heard of, and a save has answered */
    bool urgent;           /* the group has heard of a request that no save has answered */
} ckpt__schedule;

/* The save that has not been waited for. */
typedef struct ckpt__save_in_progress {
    bool active, urgent;
    ckpt__step_record step;
    ckpt__mark mark_before;
    ckpt__buffer pinned; /* as of its start */
    bool held_back;      /* its pruning spared a step for pending values */
    bool met_damage;     /* in saving a delta */
    ckpt__pruning_facts facts;
    size_t made; /* on rank 0: the folders that it made, up to the manager's */
} ckpt__save_in_progress;

struct ckpt_manager {
    char *folder; /* absolute */
    ckpt_manager_options options;
    ckpt_save_options save_options;
    char *best_metric, *base;
    ckpt_saver *saver;
    ckpt__pins pins;
    ckpt__history history;
    ckpt__schedule schedule;
    ckpt__advice advice;
    ckpt__save_in_progress saving;
    ckpt_steps *listing; /* rank 0's last, which spares it reading every manifest again */
    bool anchored;       /* the folders above its own have been synced */
    bool noted;          /* the folder has its note that steps there may be deltas */
    ckpt__kept_base kept;
    ckpt__save_id kept_id; /* of the files of the step whose values those are; empty for none */

    char *resumed_path;
    ckpt__buffer resumed_message; /* holds the warnings */
};

/* Brings `listing` up to date, with what the history adds. See ckpt__steps_read() for `afresh`. */
int ckpt__manager_survey(ckpt_manager *manager, int64_t afresh);

int ckpt__manager_check_step(int64_t step);
int ckpt__manager_check_writable(const ckpt_manager *manager);
int ckpt__manager_check_group(const ckpt_manager *manager, const ckpt_checkpoint *checkpoint);
