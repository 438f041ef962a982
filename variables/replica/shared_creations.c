#include "variables/replica/shared_creations.h"

#include "base/index.h"
#include "variables/variable/access.h"

#include <pthread.h>
#include <string.h>

struct offer {
    const char *name;
    ckpt__creation made;
};

/* The offers whose names differ only in their numbers. */
struct family {
    CKPT_VECTOR(struct offer) offers;
    size_t *taken; /* how many each replica has had */
};

struct ckpt__shared_creations {
    size_t slots;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool paused;
    CKPT_VECTOR(struct family) families;
    ckpt__index stems; /* to families */
    ckpt__index names; /* to the first offer of each, within its family */
    ckpt__arena arena;
    ckpt_scope *scope;
};

int ckpt__shared_creations_new(size_t slots, ckpt__shared_creations **out)
{
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    **out = (ckpt__shared_creations){
        .slots = slots, .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return CKPT_OK;
}

void ckpt__shared_creations_reset(ckpt__shared_creations *creations)
{
    for (size_t i = 0; i < creations->families.count; i++) {
        struct family *family = &creations->families.items[i];
        for (size_t j = 0; j < family->offers.count; j++)
            ckpt_variable_free(family->offers.items[j].made.variable);
        CKPT_CLEAR(&family->offers);
    }
    CKPT_CLEAR(&creations->families);
    ckpt__index_clear(&creations->stems);
    ckpt__index_clear(&creations->names);
    ckpt__arena_clear(&creations->arena);
    ckpt_scope_free(creations->scope);
    creations->scope = NULL;
    creations->paused = false;
}

void ckpt__shared_creations_free(ckpt__shared_creations *creations)
{
    free(creations);
}

int ckpt__shared_creations_scope(ckpt__shared_creations *creations, ckpt_scope **out)
{
    if (!creations->scope)
        CKPT_TRY(ckpt_scope_new(NULL, &creations->scope));
    *out = creations->scope;
    return CKPT_OK;
}

/* A name less each "_NUMBER" that ends a part of it. The name has been checked. */
struct stem {
    char text[CKPT_MAX_NAME_BYTES + 1];
};

static const char *stem_of(const char *name, struct stem *stem)
{
    char *end = stem->text;
    while (*name) {
        size_t digits = *name == '_' ? strspn(name + 1, "0123456789") : 0;
        if (digits > 0 && (name[digits + 1] == '/' || name[digits + 1] == '\0'))
            name += digits + 1;
        else
            *end++ = *name++;
    }
    *end = '\0';
    return stem->text;
}

static int find_or_add_family(ckpt__shared_creations *creations, const char *stem, size_t *at)
{
    if ((*at = ckpt__index_find(&creations->stems, stem)) != CKPT__NONE)
        return CKPT_OK;
    struct family family = {0};
    *at = creations->families.count;
    CKPT_TRY(CKPT_ARENA_ALLOC(&creations->arena, family.taken, creations->slots));
    CKPT_TRY(ckpt__arena_text(&creations->arena, stem, &stem));
    CKPT_TRY(CKPT_PUSH(&creations->families, family));
    return ckpt__index_put(&creations->stems, stem, *at);
}

static int add_offer(ckpt__shared_creations *creations, const char *name, ckpt__creation made)
{
    struct stem stem;
    size_t at;
    CKPT_TRY(find_or_add_family(creations, stem_of(name, &stem), &at));
    struct family *family = &creations->families.items[at];
    CKPT_TRY(ckpt__arena_text(&creations->arena, name, &name));
    CKPT_TRY(CKPT_RESERVE(&family->offers, 1));
    const bool *restored = made.restored;
    size_t count = ckpt_variable_component_count(made.variable);
    if (restored && count > 0) {
        CKPT_TRY(CKPT_ARENA_ALLOC(&creations->arena, made.restored, count));
        memcpy(made.restored, restored, count * sizeof *restored);
    }
    if (ckpt__index_find(&creations->names, name) == CKPT__NONE)
        CKPT_TRY(ckpt__index_put(&creations->names, name, family->offers.count));
    ckpt__variable_retain(made.variable);
    family->offers.items[family->offers.count++] = (struct offer){name, made};
    return CKPT_OK;
}

int ckpt__shared_creations_offer(ckpt__shared_creations *creations, const char *name,
                                 ckpt__creation made)
{
    pthread_mutex_lock(&creations->mutex);
    int status = add_offer(creations, name, made);
    pthread_cond_broadcast(&creations->changed);
    pthread_mutex_unlock(&creations->mutex);
    return status;
}

static void set_paused(ckpt__shared_creations *creations, bool paused)
{
    pthread_mutex_lock(&creations->mutex);
    creations->paused = paused;
    pthread_cond_broadcast(&creations->changed);
    pthread_mutex_unlock(&creations->mutex);
}

void ckpt__shared_creations_pause(ckpt__shared_creations *creations)
{
    set_paused(creations, true);
}

void ckpt__shared_creations_resume(ckpt__shared_creations *creations)
{
    set_paused(creations, false);
}

static int refuse_unmatched(const ckpt__shared_creations *creations, size_t slot, const char *name)
{
    for (size_t i = 0; creations->families.items && i < creations->families.count; i++) {
        const struct family *family = &creations->families.items[i];
        if (family->taken[slot] < family->offers.count)
            return ckpt__fail(CKPT_ERR_CONFLICT,
                              "it asked for the variable '%s', but the first replica made '%s'",
                              name, family->offers.items[family->taken[slot]].name);
    }
    return ckpt__fail(CKPT_ERR_CONFLICT,
                      "it asked for the variable '%s', but the first replica made none to match",
                      name);
}

static int take_next(const ckpt__shared_creations *creations, struct family *family, size_t slot,
                     const char *name, ckpt__creation *out)
{
    size_t position = family->taken[slot]++;
    const struct offer *offer = &family->offers.items[position];
    /* Matching by order would swap two variables that the replicas named in different orders. */
    if (strcmp(offer->name, name) != 0 && ckpt__index_find(&creations->names, name) < position)
        return ckpt__fail(
            CKPT_ERR_CONFLICT,
            "it asked for the variables '%s' and '%s' in another order than the first replica",
            name, offer->name);
    *out = offer->made;
    return CKPT_OK;
}

static int await_offer(ckpt__shared_creations *creations, size_t slot, const char *name,
                       ckpt__creation *out)
{
    struct stem stem;
    for (stem_of(name, &stem);; pthread_cond_wait(&creations->changed, &creations->mutex)) {
        size_t at = ckpt__index_find(&creations->stems, stem.text);
        struct family *family = at == CKPT__NONE ? NULL : &creations->families.items[at];
        if (family && family->taken[slot] < family->offers.count)
            return take_next(creations, family, slot, name, out);
        if (creations->paused)
            return refuse_unmatched(creations, slot, name);
    }
}

int ckpt__shared_creations_take(ckpt__shared_creations *creations, size_t slot, const char *name,
                                ckpt__creation *out)
{
    pthread_mutex_lock(&creations->mutex);
    int status = await_offer(creations, slot, name, out);
    pthread_mutex_unlock(&creations->mutex);
    return status;
}
