#include "libckpt/checkpoint/checkpoint.h"

#include "base/text.h"
#include "base/warning.h"
#include "libckpt/read/extras.h"
#include "libckpt/restore/pending.h"
#include "variables/group/group.h"
#include "variables/variable/access.h"
#include "variables/variable/scope.h"

int ckpt_checkpoint_new(ckpt_checkpoint **out)
{
    CKPT_REQUIRE(out);
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    pthread_mutex_init(&(*out)->lock, NULL);
    return CKPT_OK;
}

static void release_tracked(ckpt__tracked *tracked)
{
    free(tracked->name);
    ckpt_variable_free(tracked->variable);
}

void ckpt_checkpoint_free(ckpt_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    for (size_t i = 0; i < checkpoint->followed.count; i++)
        ckpt__scope_unfollow(checkpoint->followed.items[i], checkpoint);
    CKPT_CLEAR(&checkpoint->followed);
    for (size_t i = 0; i < checkpoint->tracked.count; i++)
        release_tracked(&checkpoint->tracked.items[i]);
    for (size_t i = 0; i < checkpoint->restores.count; i++)
        ckpt_restore_free(checkpoint->restores.items[i]);
    CKPT_CLEAR(&checkpoint->tracked);
    CKPT_CLEAR(&checkpoint->restores);
    ckpt__index_clear(&checkpoint->names);
    ckpt__catalog_clear(&checkpoint->extras);
    ckpt_group_free(checkpoint->group);
    pthread_mutex_destroy(&checkpoint->lock);
    free(checkpoint);
}

int ckpt_checkpoint_set_group(ckpt_checkpoint *checkpoint, ckpt_group *group)
{
    CKPT_REQUIRE(checkpoint);
    ckpt__group_retain(group);
    ckpt_group_free(checkpoint->group);
    checkpoint->group = group;
    return CKPT_OK;
}

static ckpt_variable *find(const ckpt_checkpoint *checkpoint, const char *name)
{
    size_t at = ckpt__index_find(&checkpoint->names, name);
    return at == CKPT__NONE ? NULL : checkpoint->tracked.items[at].variable;
}

static int require_free_name(const ckpt_checkpoint *checkpoint, const char *name)
{
    if (find(checkpoint, name))
        return ckpt__fail(CKPT_ERR_EXISTS, "another variable is already tracked as '%s'", name);
    return CKPT_OK;
}

/* A variable on its way in. */
struct arrival {
    ckpt_checkpoint *checkpoint;
    const char *name;
    bool offered; /* to the pending restores */
    bool *filled; /* which components the restore has given values; may be NULL */
    ckpt_restore *filled_by;
};

static int offer(struct arrival *arrival, ckpt_variable *variable, bool *filled)
{
    CKPT_TRY(require_free_name(arrival->checkpoint, arrival->name));
    arrival->offered = true;
    return ckpt__pending_fill(arrival->checkpoint, arrival->name, variable, filled,
                              &arrival->filled_by);
}

static int record(struct arrival *arrival, ckpt_variable *variable, char **copy)
{
    ckpt_checkpoint *checkpoint = arrival->checkpoint;
    CKPT_TRY(CKPT_RESERVE(&checkpoint->tracked, 1));
    CKPT_TRY(ckpt__copy_text(copy, arrival->name));
    CKPT_TRY(ckpt__index_put(&checkpoint->names, *copy, checkpoint->tracked.count));
    int status = ckpt__pending_record(checkpoint, *copy, variable, arrival->filled_by);
    if (status != CKPT_OK) {
        ckpt__index_remove(&checkpoint->names, *copy);
        return status;
    }
    checkpoint->tracked.items[checkpoint->tracked.count++] =
        (ckpt__tracked){*copy, ckpt__variable_retain(variable)};
    *copy = NULL;
    return CKPT_OK;
}

static int add(struct arrival *arrival, ckpt_variable *variable, char **copy)
{
    if (find(arrival->checkpoint, arrival->name) == variable)
        return CKPT_OK;
    CKPT_TRY(arrival->offered ? require_free_name(arrival->checkpoint, arrival->name)
                              : offer(arrival, variable, arrival->filled));
    return ckpt__prefix_error(record(arrival, variable, copy), "%s", arrival->name);
}

static int track(void *context, ckpt_variable *variable)
{
    struct arrival *arrival = context;
    char *copy = NULL;
    pthread_mutex_lock(&arrival->checkpoint->lock);
    int status = add(arrival, variable, &copy);
    pthread_mutex_unlock(&arrival->checkpoint->lock);
    free(copy);
    return status;
}

int ckpt_checkpoint_track(ckpt_checkpoint *checkpoint, const char *name, ckpt_variable *variable)
{
    CKPT_REQUIRE(checkpoint);
    CKPT_REQUIRE(variable);
    CKPT_TRY(ckpt__check_name(name));
    return track(&(struct arrival){.checkpoint = checkpoint, .name = name}, variable);
}

int ckpt_checkpoint_track_array(ckpt_checkpoint *checkpoint, const char *name, ckpt_dtype dtype,
                                uint32_t rank, const int64_t *shape, void *data, size_t size)
{
    CKPT_REQUIRE(checkpoint);
    CKPT_TRY(ckpt__check_name(name));
    ckpt_variable *variable;
    ckpt_tensor array = CKPT_TENSOR(.dtype = dtype, .rank = rank, .shape = shape, .data = data);
    CKPT_TRY(ckpt__variable_borrow(name, &array, size, &variable));
    int status = ckpt_checkpoint_track(checkpoint, name, variable);
    ckpt_variable_free(variable);
    return status;
}

int ckpt_checkpoint_track_scope(ckpt_checkpoint *checkpoint, ckpt_scope *scope)
{
    CKPT_REQUIRE(checkpoint);
    CKPT_REQUIRE(scope);
    if (ckpt_scope_count(scope, CKPT_LIST_ALL) == 0)
        ckpt__warn(CKPT_WARNING_SAVE,
                   "ckpt_checkpoint_track_scope() tracked nothing, as the scope is empty; to save "
                   "the variables that are made in it later, use ckpt_checkpoint_follow_scope()");
    for (size_t i = 0; i < ckpt_scope_count(scope, CKPT_LIST_ALL); i++) {
        ckpt_variable *variable = ckpt_scope_variable(scope, CKPT_LIST_ALL, i);
        CKPT_TRY(ckpt_checkpoint_track(checkpoint, ckpt_variable_name(variable), variable));
    }
    return CKPT_OK;
}

static int track_member(void *checkpoint, ckpt_variable *variable, bool *filled)
{
    return track(&(struct arrival){.checkpoint = checkpoint,
                                   .name = ckpt_variable_name(variable),
                                   .filled = filled},
                 variable);
}

int ckpt_checkpoint_follow_scope(ckpt_checkpoint *checkpoint, ckpt_scope *scope)
{
    CKPT_REQUIRE(checkpoint);
    CKPT_REQUIRE(scope);
    CKPT_TRY(ckpt__scope_follow(scope, track_member, checkpoint));
    pthread_mutex_lock(&checkpoint->lock);
    int status = CKPT_PUSH(&checkpoint->followed, scope);
    pthread_mutex_unlock(&checkpoint->lock);
    if (status != CKPT_OK)
        ckpt__scope_unfollow(scope, checkpoint);
    return status;
}

static int fill_new_variable(void *context, ckpt_variable *variable, bool *filled)
{
    struct arrival *arrival = context;
    pthread_mutex_lock(&arrival->checkpoint->lock);
    int status = offer(arrival, variable, filled);
    pthread_mutex_unlock(&arrival->checkpoint->lock);
    return status;
}

int ckpt_checkpoint_create(ckpt_checkpoint *checkpoint, const char *name,
                           const ckpt_variable_spec *spec, ckpt_variable **borrowed)
{
    CKPT_REQUIRE(checkpoint);
    CKPT_TRY(ckpt__check_name(name));
    struct arrival arrival = {.checkpoint = checkpoint, .name = name};
    ckpt_variable *variable;
    CKPT_TRY(ckpt__variable_create(spec, name, fill_new_variable, track, &arrival, &variable));
    /* In a run, the first replica has tracked it by now, but perhaps under another name. */
    int status = track(&arrival, variable);
    if (borrowed)
        *borrowed = status == CKPT_OK ? variable : NULL;
    ckpt_variable_free(variable);
    return status;
}

int ckpt_checkpoint_untrack(ckpt_checkpoint *checkpoint, const char *name)
{
    CKPT_REQUIRE(checkpoint);
    CKPT_REQUIRE(name);
    size_t at = ckpt__index_find(&checkpoint->names, name);
    if (at == CKPT__NONE)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "no variable is tracked as '%s'", name);
    ckpt__tracked *tracked = checkpoint->tracked.items;
    ckpt__pending_forget(checkpoint, name, tracked[at].variable);
    ckpt__index_remove(&checkpoint->names, name);
    release_tracked(&tracked[at]);
    for (checkpoint->tracked.count--; at < checkpoint->tracked.count; at++) {
        tracked[at] = tracked[at + 1];
        ckpt__index_put(&checkpoint->names, tracked[at].name, at);
    }
    return CKPT_OK;
}

ckpt_variable *ckpt_checkpoint_find(ckpt_checkpoint *checkpoint, const char *name)
{
    if (!checkpoint || !name)
        return NULL;
    pthread_mutex_lock(&checkpoint->lock);
    ckpt_variable *variable = find(checkpoint, name);
    pthread_mutex_unlock(&checkpoint->lock);
    return variable;
}

size_t ckpt_checkpoint_count(const ckpt_checkpoint *checkpoint)
{
    return checkpoint ? checkpoint->tracked.count : 0;
}

const char *ckpt_checkpoint_name(const ckpt_checkpoint *checkpoint, size_t index)
{
    return index < ckpt_checkpoint_count(checkpoint) ? checkpoint->tracked.items[index].name : NULL;
}

int ckpt_checkpoint_set_note(ckpt_checkpoint *checkpoint, ckpt_notes notes, const char *key,
                             const char *value)
{
    CKPT_REQUIRE(checkpoint);
    CKPT_REQUIRE(key);
    CKPT_REQUIRE(value);
    return ckpt__extras_set_note(&checkpoint->extras, notes, key, value);
}

int ckpt_checkpoint_attach(ckpt_checkpoint *checkpoint, ckpt_attachment_kind kind, const char *name,
                           const void *bytes, size_t size)
{
    CKPT_REQUIRE(checkpoint);
    if (size > 0)
        CKPT_REQUIRE(bytes);
    return ckpt__catalog_attach(&checkpoint->extras,
                                &(ckpt__attachment){kind, name, size, .bytes = bytes});
}

int ckpt_checkpoint_attach_file(ckpt_checkpoint *checkpoint, ckpt_attachment_kind kind,
                                const char *name, const char *path)
{
    CKPT_REQUIRE(checkpoint);
    CKPT_REQUIRE(path);
    return ckpt__extras_attach_file(&checkpoint->extras, kind, name, path);
}
