/* What creation needs of a scope. */
#pragma once

#include <ckpt/scope.h>

/* Where the scope puts a variable of this kind; NULL if it has no wish. `scope` may be NULL. */
ckpt_devices *ckpt__scope_place(ckpt_scope *scope, ckpt_kind kind);

/* Gives the variable a name that the scope does not have yet, and keeps a reference. */
int ckpt__scope_add(ckpt_scope *scope, ckpt_variable *variable);

/* Held from a look-up to the creation that follows if it fails. A thread may hold it twice. */
void ckpt__scope_lock(ckpt_scope *scope);
void ckpt__scope_unlock(ckpt_scope *scope);
