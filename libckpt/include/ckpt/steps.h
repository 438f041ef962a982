/* Listing the steps in a manager's folder.
 *
 * The folder holds each step as a checkpoint named step-NUMBER. Nothing here changes a file, so it
 * is safe while another process is saving. Threads may share a list. */
#ifndef CKPT_STEPS_H
#define CKPT_STEPS_H

#include <ckpt/types.h>

CKPT_BEGIN_DECLS

/* Steps are numbered from 0, so this is none. */
#define CKPT_NO_STEP ((int64_t)-1)

/* This struct never grows. */
typedef struct ckpt_metric {
    const char *name;
    double value; /* may be NaN or infinite */
} ckpt_metric;

typedef enum ckpt_goal {
    CKPT_LOWEST = 0,
    CKPT_HIGHEST = 1
} ckpt_goal;

enum {
    CKPT_STEP_ABANDONED = 1 << 0,  /* the run went back to a lower step after this was saved */
    CKPT_STEP_DAMAGED = 1 << 1,    /* its manifest is invalid, or a file or its base is missing or
                                      short; or a manager's own restore has met damage in it */
    CKPT_STEP_UNREADABLE = 1 << 2, /* an I/O error, a refused permission or a newer version */
    CKPT_STEP_OTHER_RUN = 1 << 3 /* it was copied, moved or linked in from another run, or renamed;
                                    it is never pruned, and ranks below the run's own steps */
};

/* Where the manifest cannot be read, only `number`, `path`, `flags` and `problem` are set. */
typedef struct ckpt_step_info {
    uint64_t struct_size;
    int64_t number;
    int64_t sequence; /* counts the folder's commits from 1; 0 if no manager saved the step */
    int64_t time_ms;  /* when it was saved, since 1970; 0 if no manager saved the step */
    const char *path; /* absolute */
    uint32_t flags;
    uint32_t reserved;
    const char *problem; /* why it is damaged or unreadable; otherwise NULL */
    uint64_t variable_count;
    uint64_t stored_bytes; /* of its files, with those that it shares */
    const ckpt_metric *metrics;
    uint64_t metric_count;
    const char *base; /* the absolute path of its base, if it is a delta; otherwise NULL */
} ckpt_step_info;

#define CKPT_STEP_INFO() CKPT_SIZED(ckpt_step_info, )

/* A folder's steps at one moment: any of other runs, then the run's own, oldest commit first, and
 * then any whose manifests cannot be read. Its strings last as long as it does. */
typedef struct ckpt_steps ckpt_steps;

/* Reads the manifests and the sizes of files, and no tensor data. Unfinished saves are not steps. A
 * folder that does not exist has none. */
CKPT_API int ckpt_steps_list(const char *folder, ckpt_steps **out);
CKPT_API void ckpt_steps_free(ckpt_steps *steps);

/* The steps by their place in the list, which is not their number. */
CKPT_API size_t ckpt_steps_count(const ckpt_steps *steps);
CKPT_API int ckpt_steps_at(const ckpt_steps *steps, size_t index, ckpt_step_info *out);

/* The paths of the saves that are unfinished, because they were killed or are still running; NULL
 * past the last. ckpt_leftovers_measure() says how much each holds. */
CKPT_API const char *ckpt_steps_unfinished(const ckpt_steps *steps, size_t index);

/* The number of the step that a restore would try first, or CKPT_NO_STEP. */
CKPT_API int64_t ckpt_steps_latest(const ckpt_steps *steps);

/* Of the steps that have no flag, the one with the best value of a metric, or CKPT_NO_STEP. NaN is
 * never the best, and the later of two equal steps is. The steps of other runs count only if none
 * of the run's own has the metric. */
CKPT_API int64_t ckpt_steps_best(const ckpt_steps *steps, const char *metric, ckpt_goal goal);

/* Takes a name, which lasts for the call. Any status but CKPT_OK ends the listing with it. */
typedef int (*ckpt_name_fn)(void *context, const char *name);

/* For a program that names its checkpoints itself: gives each name in a folder, on a disk or at a
 * URL, in sorted order. A folder that does not exist has none. */
CKPT_API int ckpt_folder_list(const char *folder, ckpt_name_fn visit, void *context);

CKPT_END_DECLS

#endif
