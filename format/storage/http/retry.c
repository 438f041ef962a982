#include "format/storage/http/retry.h"

#include "base/watch.h"
#include "format/storage/http/tuning.h"
#include "format/storage/path.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>

enum {
    LONGEST_PAUSE_SECONDS = 20,
    FEW_ATTEMPTS = 3,
    BRIEF_TIMEOUT_MS = 2000
};

/* Until a server has answered, one that cannot be reached is more likely a mistake than an outage.
 */
static atomic_bool has_been_answered;

/* Ranks that failed together must not come back together, so half of a pause is left to chance. */
static double choose_pause(const ckpt__tuning *tuning, uint64_t failures, const ckpt__reply *reply)
{
    uint64_t asked = 0;
    double chance = ldexp((double)strtoull(ckpt__new_save_id().text, NULL, 16), -64);
    double most = ldexp((double)tuning->backoff_ms * 1e-3, (int)CKPT_MIN(failures - 1, 30));
    double pause = CKPT_MIN(most, LONGEST_PAUSE_SECONDS) * (1 + chance) / 2;
    if (ckpt__parse_count(ckpt__reply_header(reply, "retry-after"), &asked))
        return CKPT_MAX(pause, (double)CKPT_MIN(asked, LONGEST_PAUSE_SECONDS));
    return pause;
}

int ckpt__retry(ckpt__attempt_fn attempt, void *context, ckpt__reply *reply)
{
    ckpt__tuning tuning;
    CKPT_TRY(ckpt__tuning_read(&tuning));
    if (ckpt__watch_is_brief()) {
        tuning.attempts = CKPT_MIN(tuning.attempts, 2);
        tuning.timeout_ms = CKPT_MIN(tuning.timeout_ms, BRIEF_TIMEOUT_MS);
    }
    for (uint64_t made = 1;; made++) {
        ckpt__reply_clear(reply);
        int status = attempt(context, (double)tuning.timeout_ms * 1e-3, reply);
        if (reply->code)
            has_been_answered = true;
        if (status != CKPT_ERR_IO || !reply->transient)
            return status;
        if (reply->at_once) {
            made--;
            continue;
        }
        if (made >= tuning.attempts ||
            (made >= FEW_ATTEMPTS && reply->unreachable && !has_been_answered))
            return made > 1 ? ckpt__prefix_error(status, "after %" PRIu64 " attempts", made)
                            : status;
        CKPT_TRY(ckpt__watch_sleep(choose_pause(&tuning, made, reply)));
    }
}
