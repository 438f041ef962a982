/* What creation needs of a scope. */
#pragma once

#include "variables/variable/access.h"

#include <ckpt/scope.h>

/* Where the scope puts a variable of this kind; NULL if it has no wish. `scope` may be NULL. */
ckpt_devices *ckpt__scope_place(ckpt_scope *scope, ckpt_kind kind);

/* Gives the variable a name that the scope does not have yet, shows it to the followers, and
 * keeps a reference. `filled[i]` is set for each component that a follower gives a value. */
int ckpt__scope_add(ckpt_scope *scope, ckpt_variable *variable, bool *filled);

/* Calls `arrive` for each variable that the scope has, with `filled` NULL, and from then on for
 * each new one, whose creation fails if that does. Until it is undone, this keeps the scope alive.
 */
int ckpt__scope_follow(ckpt_scope *scope, ckpt__fill_fn arrive, void *context);
void ckpt__scope_unfollow(ckpt_scope *scope, void *context);

/* Held from a look-up to the creation that follows if it fails. A thread may hold it twice. */
void ckpt__scope_lock(ckpt_scope *scope);
void ckpt__scope_unlock(ckpt_scope *scope);
