#include "fault.h"
#include "heap.h"
#include "scenario.h"
#include "seam.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define STALE "the message of an earlier failure"

struct result {
    const struct fault *fault;
    bool lasting;
    const char *struck; /* the first call that was, or NULL */
    int status, error;
    char message[512];
    const char *complaint;
    ptrdiff_t blocks, handles; /* that were not given back */
};

static void run_trial(const struct scenario *scenario, size_t call, struct result *result)
{
    ptrdiff_t blocks = heap_blocks(), handles = seam_handles();
    struct trial trial = {.scenario = scenario,
                          .state = sample_new(scenario->sample, scenario->after)};
    disk_rewind();
    ckpt_set_error(CKPT_ERR_STATE, STALE);
    fault_arm(result->fault, call, result->lasting);
    result->status = scenario->act(&trial);
    result->error = ckpt_last_errno();
    snprintf(result->message, sizeof result->message, "%s", ckpt_last_error());
    ckpt_checkpoint_free(trial.state);
    result->struck = fault_disarm();
    disk_stop();
    result->complaint = trial.complaint;
    result->blocks = heap_blocks() - blocks;
    result->handles = seam_handles() - handles;
}

static bool is_harmless(const struct result *result)
{
    return !result->struck || result->fault->effect == EFFECT_SHORT ||
           result->fault->error == EINTR;
}

/* Above all, a fault is never taken for damage, or for the absence of a checkpoint. */
static const char *judge_error(const struct result *result)
{
    /* Not even a signal makes the library try a sync again. */
    if (is_harmless(result) && !(result->error == EINTR && strstr(result->message, "cannot sync")))
        return "it failed for no reason";
    if (strstr(result->message, STALE))
        return "the failure has no message";
    if (result->fault->calls == CALL_HEAP)
        return result->status == CKPT_ERR_MEMORY || result->status == CKPT_ERR_NOT_DURABLE
                   ? NULL
                   : "the status hides the lack of memory";
    if (result->status != CKPT_ERR_IO && result->status != CKPT_ERR_NOT_DURABLE)
        return "the status hides the system's failure";
    return result->error == result->fault->error ? NULL : "the errno is lost";
}

static int observe_after_power_loss(const struct scenario *scenario)
{
    size_t count = disk_event_count(), unsafe[DISK_MAX_EVENTS];
    bool lost[DISK_MAX_EVENTS] = {0};
    size_t unsafe_count = disk_unsafe(count, unsafe);
    for (size_t i = 0; i < unsafe_count; i++)
        lost[unsafe[i]] = true;
    disk_replay("crash", count, lost);
    return scenario_observe(scenario, "crash");
}

static const char *judge_folder(const struct scenario *scenario, const struct result *result,
                                uint64_t *last_outline)
{
    bool committed = result->status == CKPT_OK || result->status == CKPT_ERR_NOT_DURABLE;
    bool unchanged = disk_has_same_names();
    int found = unchanged ? scenario->before : scenario_observe(scenario, DISK);
    if (found != scenario->before && found != scenario->after)
        return "the folder is not whole";
    if (committed && found != scenario->after)
        return "the change is not there";
    if (!committed && !scenario->gradual && found != scenario->before)
        return "the change is there in spite of the failure";
    if (!committed && found != scenario->after && !result->lasting && !unchanged &&
        !scenario->rewrites)
        return "the failure left files behind";
    /* With the folder whole, a loss of power can only do to it what it did to its like. */
    uint64_t outline = disk_outline() + (result->status == CKPT_OK);
    if (unchanged || outline == *last_outline)
        return NULL;
    *last_outline = outline;
    found = observe_after_power_loss(scenario);
    if (found != scenario->after && (result->status == CKPT_OK || found != scenario->before))
        return "the result does not survive a loss of power";
    return NULL;
}

static const char *judge(const struct scenario *scenario, const struct result *result,
                         uint64_t *last_outline)
{
    const char *complaint = result->complaint;
    if (!complaint && result->blocks != 0)
        complaint = "memory leaked";
    if (!complaint && result->handles != 0)
        complaint = "a descriptor leaked";
    if (!complaint && result->status != CKPT_OK)
        complaint = judge_error(result);
    if (!complaint && !result->struck && result->status == CKPT_OK &&
        (strcmp(result->message, STALE) != 0 || result->error != 0))
        complaint = "a success changed the last error";
    return complaint ? complaint : judge_folder(scenario, result, last_outline);
}

/* Ends at the first trial that finishes before its fault is due. Returns how many were struck. */
static size_t sweep(const struct scenario *scenario, const struct fault *fault, bool lasting)
{
    uint64_t last_outline = 0;
    for (size_t call = 0;; call++) {
        struct result result = {.fault = fault, .lasting = lasting};
        run_trial(scenario, call, &result);
        const char *complaint = judge(scenario, &result, &last_outline);
        if (complaint)
            test_stop(__FILE__, __LINE__, "%s %s call %zu (%s): %s; it gave %s: %s", fault->name,
                      lasting ? "from" : "at", call, result.struck ? result.struck : "none",
                      complaint, ckpt_status_name(result.status), result.message);
        if (!result.struck)
            return call;
    }
}

static void sweep_all(const struct scenario *scenario, const struct fault *faults, size_t count)
{
    size_t trials = 0;
    run_unharmed(scenario);
    for (size_t i = 0; i < count; i++)
        trials += sweep(scenario, &faults[i], false) + sweep(scenario, &faults[i], true);
    CHECK(trials > 0);
    printf("%zu trials, ", trials);
}

void sweep_system_calls(const struct scenario *scenario)
{
    static const struct fault faults[] = {
        {"EIO", CALL_SYSTEM, EFFECT_FAIL, EIO},
        {"ENOSPC", CALL_SYSTEM, EFFECT_FAIL, ENOSPC},
        {"ENOMEM", CALL_SYSTEM, EFFECT_FAIL, ENOMEM},
        {"EINTR", CALL_SYSTEM, EFFECT_FAIL, EINTR},
        {"a short transfer", CALL_TRANSFER, EFFECT_SHORT, 0},
        {"a lost reply", CALL_NAMING, EFFECT_FAIL_LATE, EIO},
    };
    sweep_all(scenario, faults, sizeof faults / sizeof *faults);
}

void sweep_io_errors(const struct scenario *scenario)
{
    sweep_all(scenario, &(struct fault){"EIO", CALL_SYSTEM, EFFECT_FAIL, EIO}, 1);
}

void sweep_allocations(const struct scenario *scenario)
{
    sweep_all(scenario, &(struct fault){"no memory", CALL_HEAP, EFFECT_FAIL, ENOMEM}, 1);
}
