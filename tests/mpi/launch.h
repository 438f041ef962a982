/* Starting jobs under the launcher of the MPI that was found, on this machine alone. */
#pragma once

#include "support/job.h"
#include "support/state.h"

/* Runs a command line on some ranks, and returns the launcher's exit status. */
int launch(int ranks, const char *command);

/* What the last job printed. */
const char *launch_output(void);

/* Runs the cases of ranks/ that are named, in one job, and ends the test unless all pass. */
#define CHECK_CASES(ranks, names) CHECK_LAUNCH(ranks, RANKS " " names)
#define RANKS "'" RANKS_PROGRAM "'"

#define CHECK_LAUNCH(ranks, command)                                                               \
    (launch(ranks, command) == 0 ? test_pass()                                                     \
                                 : test_stop(__FILE__, __LINE__, "%s", launch_output()))

/* The latest step in a manager's folder. */
int64_t latest_step(const char *folder);
