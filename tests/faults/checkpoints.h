/* Scenarios with one checkpoint, which several suites use. */
#pragma once

#include "scenario.h"

/* Enough weights for direct I/O, and for several threads. */
#define LARGE                                                                                      \
    {                                                                                              \
        .weights = 1200000                                                                         \
    }

int act_save(struct trial *trial);
int act_overwrite(struct trial *trial);
int act_restore(struct trial *trial);

/* Saves the version `before` at the scenario's path. */
void prepare_checkpoint(struct trial *trial);
