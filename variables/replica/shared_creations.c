#include "variables/replica/shared_creations.h"

#include "base/index.h"
#include "variables/variable/access.h"

#include <pthread.h>
#include <string.h>

struct offer {
    const char *name;
    ckpt_variable *variable;
};

/* The offers whose names differ only in their numbers. */
struct family {
    CKPT_VECTOR(struct offer) offers;
    size_t *taken; /* how many each seat has had */
};

struct ckpt__roster {
    size_t seats;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool paused;
    CKPT_VECTOR(struct family) families;
    ckpt__index stems; /* to families */
    ckpt__index names; /* to the first offer of each, within its family */
    ckpt__arena arena;
    ckpt_scope *scope;
};

int ckpt__roster_new(size_t seats, ckpt__roster **out)
{
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    **out = (ckpt__roster){
        .seats = seats, .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return CKPT_OK;
}

void ckpt__roster_reset(ckpt__roster *roster)
{
    for (size_t i = 0; i < roster->families.count; i++) {
        struct family *family = &roster->families.items[i];
        for (size_t j = 0; j < family->offers.count; j++)
            ckpt_variable_free(family->offers.items[j].variable);
        CKPT_CLEAR(&family->offers);
    }
    CKPT_CLEAR(&roster->families);
    ckpt__index_clear(&roster->stems);
    ckpt__index_clear(&roster->names);
    ckpt__arena_clear(&roster->arena);
    ckpt_scope_free(roster->scope);
    roster->scope = NULL;
    roster->paused = false;
}

void ckpt__roster_free(ckpt__roster *roster)
{
    free(roster);
}

int ckpt__roster_scope(ckpt__roster *roster, ckpt_scope **out)
{
    if (!roster->scope)
        CKPT_TRY(ckpt_scope_new(NULL, &roster->scope));
    *out = roster->scope;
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

static int find_or_add_family(ckpt__roster *roster, const char *stem, size_t *at)
{
    if ((*at = ckpt__index_find(&roster->stems, stem)) != CKPT__NONE)
        return CKPT_OK;
    struct family family = {0};
    *at = roster->families.count;
    CKPT_TRY(CKPT_ARENA_ALLOC(&roster->arena, family.taken, roster->seats));
    CKPT_TRY(ckpt__arena_text(&roster->arena, stem, &stem));
    CKPT_TRY(CKPT_PUSH(&roster->families, family));
    return ckpt__index_put(&roster->stems, stem, *at);
}

static int add_offer(ckpt__roster *roster, const char *name, ckpt_variable *variable)
{
    struct stem stem;
    size_t at;
    CKPT_TRY(find_or_add_family(roster, stem_of(name, &stem), &at));
    struct family *family = &roster->families.items[at];
    CKPT_TRY(ckpt__arena_text(&roster->arena, name, &name));
    CKPT_TRY(CKPT_RESERVE(&family->offers, 1));
    if (ckpt__index_find(&roster->names, name) == CKPT__NONE)
        CKPT_TRY(ckpt__index_put(&roster->names, name, family->offers.count));
    family->offers.items[family->offers.count++] =
        (struct offer){name, ckpt__variable_retain(variable)};
    return CKPT_OK;
}

int ckpt__roster_offer(ckpt__roster *roster, const char *name, ckpt_variable *variable)
{
    pthread_mutex_lock(&roster->mutex);
    int status = add_offer(roster, name, variable);
    pthread_cond_broadcast(&roster->changed);
    pthread_mutex_unlock(&roster->mutex);
    return status;
}

static void set_paused(ckpt__roster *roster, bool paused)
{
    pthread_mutex_lock(&roster->mutex);
    roster->paused = paused;
    pthread_cond_broadcast(&roster->changed);
    pthread_mutex_unlock(&roster->mutex);
}

void ckpt__roster_pause(ckpt__roster *roster)
{
    set_paused(roster, true);
}

void ckpt__roster_resume(ckpt__roster *roster)
{
    set_paused(roster, false);
}

static int refuse_unmatched(const ckpt__roster *roster, size_t slot, const char *name)
{
    for (size_t i = 0; roster->families.items && i < roster->families.count; i++) {
        const struct family *family = &roster->families.items[i];
        if (family->taken[slot] < family->offers.count)
            return ckpt__fail(CKPT_ERR_CONFLICT,
                              "it asked for the variable '%s', but the first replica made '%s'",
                              name, family->offers.items[family->taken[slot]].name);
    }
    return ckpt__fail(CKPT_ERR_CONFLICT,
                      "it asked for the variable '%s', but the first replica made none to match",
                      name);
}

static int take_next(const ckpt__roster *roster, struct family *family, size_t slot,
                     const char *name, ckpt_variable **out)
{
    size_t position = family->taken[slot]++;
    const struct offer *offer = &family->offers.items[position];
    /* Matching by order would swap two variables that the replicas named in different orders. */
    if (strcmp(offer->name, name) != 0 && ckpt__index_find(&roster->names, name) < position)
        return ckpt__fail(
            CKPT_ERR_CONFLICT,
            "it asked for the variables '%s' and '%s' in another order than the first replica",
            name, offer->name);
    *out = offer->variable;
    return CKPT_OK;
}

static int await_offer(ckpt__roster *roster, size_t slot, const char *name, ckpt_variable **out)
{
    struct stem stem;
    for (stem_of(name, &stem);; pthread_cond_wait(&roster->changed, &roster->mutex)) {
        size_t at = ckpt__index_find(&roster->stems, stem.text);
        struct family *family = at == CKPT__NONE ? NULL : &roster->families.items[at];
        if (family && family->taken[slot] < family->offers.count)
            return take_next(roster, family, slot, name, out);
        if (roster->paused)
            return refuse_unmatched(roster, slot, name);
    }
}

int ckpt__roster_take(ckpt__roster *roster, size_t slot, const char *name, ckpt_variable **out)
{
    pthread_mutex_lock(&roster->mutex);
    int status = await_offer(roster, slot, name, out);
    pthread_mutex_unlock(&roster->mutex);
    return status;
}
