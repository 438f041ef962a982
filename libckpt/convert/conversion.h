/* A conversion is its sources and what was chosen for each of their names. A write turns it into a
 * view in three steps for each variable: join what the sources hold, arrange that on the devices,
 * and add it to the view. */
#pragma once

#include "format/native/manifest/manifest.h"
#include "libckpt/read/plan.h"
#include "libckpt/read/view.h"

#include <ckpt/convert.h>

typedef struct ckpt__input {
    ckpt__source *source;
    const char *label;
} ckpt__input;

/* An entry that bears a name. Those of one name are a list, in the order of the inputs. */
typedef struct ckpt__holder {
    size_t input, entry;
    size_t next; /* CKPT__NONE at the end */
} ckpt__holder;

typedef struct ckpt__choice {
    const char *name;
    const char *new_name; /* NULL once it is dropped */
    size_t first_holder, last_holder, holder_count;
    ckpt_dtype dtype;               /* 0: the stored one */
    size_t shard_axis, concat_axis; /* CKPT__NONE: not asked for */
} ckpt__choice;

struct ckpt_conversion {
    CKPT_VECTOR(ckpt__input) inputs;
    CKPT_VECTOR(ckpt__holder) holders;
    CKPT_VECTOR(ckpt__choice) choices;
    ckpt__index names; /* of the choices */
    bool concatenates;
    ckpt__catalog added;  /* the caller's notes and attachments; its arena is the conversion's */
    ckpt__catalog report; /* the warnings of the last write */
};

/* The value of the entry that a holder stands for. */
ckpt__part ckpt__holder_value(const ckpt_conversion *conversion, size_t holder);

/* The choice for the name `index` of the first entry that bears `choice`'s name; NULL past the end.
 */
ckpt__choice *ckpt__choice_sibling(const ckpt_conversion *conversion, const ckpt__choice *choice,
                                   size_t index);

/* Whether no name is dropped or changed. */
bool ckpt__conversion_keeps_names(const ckpt_conversion *conversion);

/* One write, as its view is put together. */
typedef struct ckpt__draft {
    ckpt_conversion *conversion;
    ckpt_convert_options options;
    ckpt__job job;
    const char *path;
    const ckpt__step_record *step; /* of the source that is being replaced, if a manager saved it */
    bool exporting;
    size_t source_devices; /* the most that any variable is on */
    ckpt__source *view;
    ckpt__catalog beside; /* the assets of a published model */
    CKPT_VECTOR(ckpt__feed) feeds;
    CKPT_VECTOR(uint32_t) cpus; /* the positions of CPU:0, CPU:1, ... in the view's devices */

    /* The last list of devices that was made, as entries mostly have the same. */
    struct {
        const uint32_t *from, *to;
        size_t count;
    } devices;
} ckpt__draft;

/* One variable on its way. Zeroed, with `choice` and `names` set, it is ready to be joined. */
typedef struct ckpt__passage {
    const ckpt__choice *choice;
    const char **names; /* those that it will have */
    size_t name_count;

    /* Joined: the variable as if one source held it, in its new dtype. */
    ckpt__entry joined;
    ckpt__part *values; /* that its components are; NULL if it is the entry of `origin` */
    ckpt__part origin;

    /* Arranged: what it becomes. */
    ckpt__entry result;
    ckpt__route *routes; /* for each component of the result; NULL: it is as joined */
    bool cut;            /* the components are boxes of what the one route leads to */

    ckpt__arena arena;
} ckpt__passage;

int ckpt__passage_join(ckpt__draft *draft, ckpt__passage *passage);
int ckpt__passage_arrange(ckpt__draft *draft, ckpt__passage *passage);
int ckpt__passage_add(ckpt__draft *draft, ckpt__passage *passage);

/* Gives the view its notes and attachments, and reports what the sources hold beyond variables. */
int ckpt__draft_carry(ckpt__draft *draft);

/* Binds the view's functions to their variables' new names, and refuses the changes that they would
 * not survive. */
int ckpt__draft_rebind_functions(ckpt__draft *draft);
