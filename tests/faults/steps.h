/* Scenarios with a manager's folder, in which each step holds the version of its number. */
#pragma once

#include "scenario.h"

#define STEPS .path = "run", .prepare = prepare_steps, .observe = observe_steps

/* The spare sync is that of the folder's parent, which a new manager cannot know to be synced. */
#define LATER_STEPS STEPS, .spare_syncs = 1

/* Enough for the frozen variable to be compressed. */
#define BACKBONE                                                                                   \
    {                                                                                              \
        .frozen = 5000                                                                             \
    }

/* Saves the steps up to `before`, with the scenario's flags. */
void prepare_steps(struct trial *trial);

/* The latest step; BROKEN unless every step is whole. */
int observe_steps(struct sample sample, const char *path);

/* Saves a step with the scenario's flags, and prunes all but two. The second saves `after`. */
int save_step(struct trial *trial, int step);
int act_save_step(struct trial *trial);

int act_resume(struct trial *trial);

/* Whether a step in DISK has a data file that another step has too. */
bool shares_a_file(int step);
