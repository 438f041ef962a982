#include "variables/variable/scope.h"

#include "base/text.h"
#include "variables/variable/context.h"
#include "variables/variable/variable.h"

#include <stdio.h>
#include <string.h>

struct entry {
    ckpt_variable *variable;
    size_t repeats; /* the last number that was tried after its name */
};

struct follower {
    ckpt__fill_fn arrive;
    void *context;
};

struct ckpt_scope {
    atomic_size_t references;
    ckpt_devices *devices;
    CKPT_VECTOR(ckpt_devices *) servers; /* a list of one for each */
    atomic_size_t turn;
    pthread_mutex_t mutex;
    CKPT_VECTOR(struct entry) entries;
    CKPT_VECTOR(ckpt_variable *) trainable;
    ckpt__index paths;
    CKPT_VECTOR(struct follower) followers;
};

static int add_servers(ckpt_scope *scope, const ckpt_devices *servers)
{
    for (size_t i = 0; i < ckpt_devices_count(servers); i++) {
        CKPT_TRY(CKPT_RESERVE(&scope->servers, 1));
        CKPT_TRY(ckpt_devices_select(servers, &i, 1, &scope->servers.items[i]));
        scope->servers.count++;
    }
    return CKPT_OK;
}

int ckpt_scope_new(const ckpt_scope_options *options, ckpt_scope **out)
{
    CKPT_REQUIRE(out);
    ckpt_scope_options ours;
    ckpt_scope *scope;
    CKPT_TRY(CKPT_IMPORT(ckpt_scope_options, &ours, options));
    CKPT_TRY(CKPT_ALLOC(scope, 1));
    scope->references = 1;
    scope->devices = ours.devices ? ckpt__devices_retain(ours.devices) : NULL;
    ckpt__recursive_mutex_init(&scope->mutex);
    int status = add_servers(scope, ours.servers);
    if (status != CKPT_OK)
        ckpt_scope_free(scope);
    *out = status == CKPT_OK ? scope : NULL;
    return status;
}

void ckpt_scope_free(ckpt_scope *scope)
{
    if (!scope || --scope->references > 0)
        return;
    for (size_t i = 0; i < scope->entries.count; i++)
        ckpt_variable_free(scope->entries.items[i].variable);
    for (size_t i = 0; i < scope->servers.count; i++)
        ckpt_devices_free(scope->servers.items[i]);
    ckpt_devices_free(scope->devices);
    CKPT_CLEAR(&scope->servers);
    CKPT_CLEAR(&scope->entries);
    CKPT_CLEAR(&scope->trainable);
    CKPT_CLEAR(&scope->followers);
    ckpt__index_clear(&scope->paths);
    pthread_mutex_destroy(&scope->mutex);
    free(scope);
}

int ckpt_scope_enter(ckpt_scope *scope, const char *name)
{
    if (name)
        CKPT_TRY(ckpt__prefix_error(ckpt__check_name(name), "a scope's name"));
    ckpt__context *here = ckpt__here();
    ckpt__frame *outer = here->frame;
    bool goes_on = outer && (!scope || scope == outer->scope);
    const char *path = goes_on ? outer->path : "";
    size_t size = strlen(path) + (name ? strlen(name) + 1 : 0) + 1;
    ckpt__frame *frame = ckpt__calloc(1, sizeof *frame + size);
    if (!frame)
        return CKPT_ERR_MEMORY;
    frame->outer = outer;
    frame->scope = goes_on ? outer->scope : scope;
    snprintf(frame->path, size, "%s%s%s", path, name ? name : "", name ? "/" : "");
    if (frame->scope)
        frame->scope->references++;
    here->frame = frame;
    return CKPT_OK;
}

int ckpt_scope_leave(void)
{
    ckpt__context *here = ckpt__here();
    ckpt__frame *frame = here->frame;
    if (frame == here->borrowed)
        return ckpt__fail(CKPT_ERR_STATE, "there is no scope to leave that was entered here");
    here->frame = frame->outer;
    ckpt_scope_free(frame->scope);
    free(frame);
    return CKPT_OK;
}

ckpt_devices *ckpt__scope_place(ckpt_scope *scope, ckpt_kind kind)
{
    if (!scope)
        return NULL;
    if (kind != CKPT_PLAIN)
        return scope->devices;
    return scope->servers.count ? scope->servers.items[scope->turn++ % scope->servers.count] : NULL;
}

void ckpt__scope_lock(ckpt_scope *scope)
{
    pthread_mutex_lock(&scope->mutex);
}

void ckpt__scope_unlock(ckpt_scope *scope)
{
    pthread_mutex_unlock(&scope->mutex);
}

static int make_unique(ckpt_scope *scope, ckpt_variable *variable)
{
    size_t holder = ckpt__index_find(&scope->paths, variable->name);
    if (holder == CKPT__NONE)
        return CKPT_OK;
    char *path = NULL;
    do {
        free(path);
        CKPT_TRY(
            ckpt__format(&path, "%s_%zu", variable->name, ++scope->entries.items[holder].repeats));
    } while (ckpt__index_find(&scope->paths, path) != CKPT__NONE);
    free(variable->name);
    variable->name = path;
    return ckpt__check_name(path);
}

static int make_room(ckpt_scope *scope, ckpt_variable *variable)
{
    CKPT_TRY(CKPT_RESERVE(&scope->entries, 1));
    CKPT_TRY(CKPT_RESERVE(&scope->trainable, 1));
    CKPT_TRY(ckpt__index_reserve(&scope->paths, 1));
    return make_unique(scope, variable);
}

static int add(ckpt_scope *scope, ckpt_variable *variable, bool *filled)
{
    int status = make_room(scope, variable);
    CKPT_TRY(ckpt__prefix_error(status, "%s", variable->name));
    for (size_t i = 0; i < scope->followers.count; i++) {
        const struct follower *follower = &scope->followers.items[i];
        CKPT_TRY(follower->arrive(follower->context, variable, filled));
    }
    CKPT_TRY(ckpt__index_put(&scope->paths, variable->name, scope->entries.count));
    scope->entries.items[scope->entries.count++] =
        (struct entry){.variable = ckpt__variable_retain(variable)};
    if (ckpt_variable_is_trainable(variable))
        scope->trainable.items[scope->trainable.count++] = variable;
    return CKPT_OK;
}

int ckpt__scope_add(ckpt_scope *scope, ckpt_variable *variable, bool *filled)
{
    ckpt__scope_lock(scope);
    int status = add(scope, variable, filled);
    ckpt__scope_unlock(scope);
    return status;
}

static int add_follower(ckpt_scope *scope, struct follower follower)
{
    for (size_t i = 0; i < scope->entries.count; i++)
        CKPT_TRY(follower.arrive(follower.context, scope->entries.items[i].variable, NULL));
    CKPT_TRY(CKPT_PUSH(&scope->followers, follower));
    scope->references++;
    return CKPT_OK;
}

int ckpt__scope_follow(ckpt_scope *scope, ckpt__fill_fn arrive, void *context)
{
    ckpt__scope_lock(scope);
    int status = add_follower(scope, (struct follower){arrive, context});
    ckpt__scope_unlock(scope);
    return status;
}

void ckpt__scope_unfollow(ckpt_scope *scope, void *context)
{
    ckpt__scope_lock(scope);
    size_t at = 0;
    while (scope->followers.items[at].context != context)
        at++;
    scope->followers.items[at] = scope->followers.items[--scope->followers.count];
    ckpt__scope_unlock(scope);
    ckpt_scope_free(scope);
}

ckpt_variable *ckpt_scope_find(ckpt_scope *scope, const char *path)
{
    if (!scope || !path)
        return NULL;
    ckpt__scope_lock(scope);
    ckpt_variable *variable =
        ckpt_scope_variable(scope, CKPT_LIST_ALL, ckpt__index_find(&scope->paths, path));
    ckpt__scope_unlock(scope);
    return variable;
}

size_t ckpt_scope_count(ckpt_scope *scope, ckpt_listing listing)
{
    if (!scope || (listing != CKPT_LIST_ALL && listing != CKPT_LIST_TRAINABLE))
        return 0;
    ckpt__scope_lock(scope);
    size_t count = listing == CKPT_LIST_ALL ? scope->entries.count : scope->trainable.count;
    ckpt__scope_unlock(scope);
    return count;
}

ckpt_variable *ckpt_scope_variable(ckpt_scope *scope, ckpt_listing listing, size_t index)
{
    if (index >= ckpt_scope_count(scope, listing))
        return NULL;
    ckpt__scope_lock(scope);
    ckpt_variable *variable = listing == CKPT_LIST_ALL ? scope->entries.items[index].variable
                                                       : scope->trainable.items[index];
    ckpt__scope_unlock(scope);
    return variable;
}
