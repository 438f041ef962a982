#include "save/choices.h"

#include "cli/messages.h"
#include "cli/names.h"
#include "cli/text.h"

#include <string.h>

/* Three lists of one length, and the conversion that they are about. */
struct names {
    ckpt_conversion *conversion;
    text_list old, new;
    bool *chosen;
};

static const text_pair *find_rename(const request *asked, const char *name, bool *used)
{
    for (size_t i = 0; i < asked->renames.count; i++)
        used[i] |= ckpt_rename_find(&asked->renames.items[i], 1, name) != NULL;
    return ckpt_rename_find(asked->renames.items, asked->renames.count, name);
}

static void list_names(const request *asked, struct names *names)
{
    bool *used = allocate(asked->renames.count, sizeof *used);
    for (const char *name; (name = ckpt_conversion_name(names->conversion, names->old.count));) {
        const text_pair *rename = find_rename(asked, name, used);
        APPEND(&names->old, name);
        APPEND(&names->new,
               rename ? formatted("%s%s", rename->to, name + strlen(rename->from)) : name);
    }
    for (size_t i = 0; i < asked->renames.count; i++) {
        const char *prefix = asked->renames.items[i].from;
        if (!used[i])
            fail_suggesting(prefix, &names->old, "--rename: no name starts with '%s'", prefix);
    }
    free(used);
    names->chosen = allocate(names->old.count, sizeof *names->chosen);
}

/* A glob is for the sources' names, unless it matches only new ones. */
static const char **names_for(const struct names *names, const char *option, const char *glob)
{
    if (!glob_matches_any(glob, &names->old) && glob_matches_any(glob, &names->new))
        return names->new.items;
    require_match(option, glob, &names->old);
    return names->old.items;
}

static void mark(struct names *names, const char *option, const text_list *globs, bool chosen)
{
    for (size_t g = 0; g < globs->count; g++) {
        const char **candidates = names_for(names, option, globs->items[g]);
        for (size_t i = 0; i < names->old.count; i++)
            if (ckpt_glob_matches(globs->items[g], candidates[i]))
                names->chosen[i] = chosen;
    }
}

static void select_and_rename(const request *asked, struct names *names)
{
    size_t kept = 0;
    for (size_t i = 0; i < names->old.count; i++)
        names->chosen[i] = asked->only.count == 0;
    mark(names, "--only", &asked->only, true);
    mark(names, "--exclude", &asked->exclude, false);
    for (size_t i = 0; i < names->old.count; i++) {
        const char *name = names->old.items[i];
        kept += names->chosen[i];
        if (!names->chosen[i])
            must(ckpt_conversion_drop(names->conversion, name));
        else if (names->new.items[i] != name)
            must(ckpt_conversion_rename(names->conversion, name, names->new.items[i]));
    }
    if (kept == 0 && names->old.count > 0)
        fail("--exclude leaves no variable to save");
}

typedef int (*choose_fn)(ckpt_conversion *conversion, const char *name, int value);

static int choose_cast(ckpt_conversion *conversion, const char *name, int dtype)
{
    return ckpt_conversion_cast(conversion, name, (ckpt_dtype)dtype);
}

/* A glob such as '*.weight' takes in matrices and vectors alike, so it passes over the variables
 * that lack its axis. If that is all of them, it is a mistake. */
static void apply(const struct names *names, const char *option, const rule *given,
                  choose_fn choose, note_list *notes)
{
    const char **candidates = names_for(names, option, given->glob), *example = NULL;
    size_t applied = 0, passed = 0;
    for (size_t i = 0; i < names->old.count; i++) {
        if (!names->chosen[i] || !ckpt_glob_matches(given->glob, candidates[i]))
            continue;
        int status = choose(names->conversion, names->old.items[i], given->value);
        if (status != CKPT_ERR_SHAPE)
            must(status);
        *(status == CKPT_OK ? &applied : &passed) += 1;
        example = example || status == CKPT_OK ? example : candidates[i];
    }
    if (applied == 0 && passed == 0)
        fail("%s '%s' matches only variables that are left out", option, given->glob);
    if (applied == 0)
        fail("%s '%s=%d' fits no variable: %s", option, given->glob, given->value,
             ckpt_last_error());
    if (passed > 0)
        APPEND(notes, formatted("%s '%s=%d' passes over %s with no axis %d%s %s", option,
                                given->glob, given->value, counted(passed, "variable").text,
                                given->value, passed > 1 ? ", such as" : ":", example));
}

void make_choices(const request *asked, ckpt_conversion *conversion, note_list *notes)
{
    struct names names = {.conversion = conversion};
    list_names(asked, &names);
    select_and_rename(asked, &names);
    if (asked->float_dtype)
        must(ckpt_conversion_cast_floats(conversion, asked->float_dtype));
    for (size_t i = 0; i < asked->casts.count; i++)
        apply(&names, "--cast", &asked->casts.items[i], choose_cast, notes);
    for (size_t i = 0; i < asked->concats.count; i++)
        apply(&names, "--concat", &asked->concats.items[i], ckpt_conversion_concat, notes);
    for (size_t i = 0; i < asked->shards.count; i++)
        apply(&names, "--shard", &asked->shards.items[i], ckpt_conversion_shard, notes);
    for (size_t i = 0; i < names.old.count; i++)
        if (names.new.items[i] != names.old.items[i])
            free((char *)names.new.items[i]);
    free(names.old.items);
    free(names.new.items);
    free(names.chosen);
}
