/* One rank of a simulated job. */
#pragma once

#include "simulation.h"

/* Its variables are behind callbacks, so they take no memory. It is in a group whose other ranks
 * say whatever it does. */
int simulated_rank_new(workload work, uint32_t rank, uint32_t ranks, ckpt_checkpoint **out);
