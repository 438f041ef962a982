/* Warnings of rules for keeping steps that do not do what their user expects. */
#pragma once

#include "libckpt/manager/steps.h"

#include <ckpt/manager.h>

/* Warns of what the options alone show. */
void ckpt__advise_on_rules(const char *folder, const ckpt_manager_options *rules);

/* What a manager's saves have shown. Every rank keeps the same, and so gives the same warnings. */
typedef struct ckpt__advice {
    int64_t saves, last_step;
    int64_t stride;  /* between the last two steps */
    int64_t misses;  /* saves that went past a multiple of `keep_every` */
    bool met_metric; /* or has warned that it has not */
    bool met_multiple;
} ckpt__advice;

/* What rank 0 saw in the folder as it pruned. */
typedef struct ckpt__pruning_facts {
    bool has_metric, has_multiple;
    bool deleted;
} ckpt__pruning_facts;

/* Sets all but `deleted`. */
void ckpt__note_rules_met(const ckpt_steps *steps, const ckpt_manager_options *rules,
                          ckpt__pruning_facts *facts);

void ckpt__advise_after_save(ckpt__advice *advice, const char *folder,
                             const ckpt_manager_options *rules, int64_t step,
                             ckpt__pruning_facts facts);
void ckpt__advise_at_close(const ckpt__advice *advice, const char *folder,
                           const ckpt_manager_options *rules);
