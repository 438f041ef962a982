/* Groups whose ranks are threads of this process. */
#pragma once

#include <ckpt/group.h>

enum {
    TEST_MAX_RANKS = 16
};

/* CHECK() is for the test's own thread. Other threads fail by returning a status, as this does. */
#define EXPECT(...)                                                                                \
    do {                                                                                           \
        if (!(__VA_ARGS__))                                                                        \
            return ckpt_set_error(CKPT_ERR_STATE, "%s:%d: expected %s (last error: %s)", __FILE__, \
                                  __LINE__, #__VA_ARGS__, ckpt_last_error());                      \
    } while (0)

typedef int (*test_rank_fn)(ckpt_group *group, void *context);

typedef struct test_ranks {
    uint32_t size;
    bool minimal;   /* the group has no broadcast or all_to_all */
    double timeout; /* 0: five minutes, which a stalled disk should not reach */

    /* What each rank's function gave, and how many bulk collectives rank 0 made. */
    int statuses[TEST_MAX_RANKS];
    char messages[TEST_MAX_RANKS][1024];
    size_t broadcasts, all_to_alls;
} test_ranks;

/* Calls `function` on a thread for each rank, and waits for them all. Returns the status of the
 * lowest rank that failed, whose message becomes this thread's. The group can be duplicated, and
 * fails if its ranks make different collectives. */
int test_run_ranks(test_ranks *ranks, test_rank_fn function, void *context);
