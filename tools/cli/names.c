#include "cli/names.h"

#include "cli/messages.h"
#include "cli/text.h"

#include <ctype.h>
#include <string.h>

enum {
    LONGEST_TYPO = 256 /* longer names are pasted, not typed */
};

bool any_glob_matches(const text_list *globs, const char *name)
{
    for (size_t i = 0; i < globs->count; i++)
        if (ckpt_glob_matches(globs->items[i], name))
            return true;
    return false;
}

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The insertions, deletions, changes and swaps that turn `name` into `typed`, whatever the case.
 * It stops counting past `limit`. */
static size_t count_edits(const char *typed, size_t length, const char *name, size_t limit)
{
    size_t rows[3][LONGEST_TYPO + 1], i = 1;
    for (size_t j = 0; j <= length; j++)
        rows[0][j] = j;
    for (; name[i - 1]; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *higher = rows[(i + 1) % 3];
        size_t best = row[0] = i;
        for (size_t j = 1; j <= length; j++) {
            row[j] = least(least(above[j], row[j - 1]) + 1,
                           above[j - 1] + !alike(name[i - 1], typed[j - 1]));
            if (i > 1 && j > 1 && alike(name[i - 1], typed[j - 2]) &&
                alike(name[i - 2], typed[j - 1]))
                row[j] = least(row[j], higher[j - 2] + 1);
            best = least(best, row[j]);
        }
        if (best > limit)
            return best;
    }
    return rows[(i - 1) % 3][length];
}

const char *closest_name(const char *typed, const text_list *names)
{
    size_t length = strlen(typed), fewest = (length + 1) / 3 + 1;
    const char *closest = NULL, *containing = NULL;
    for (size_t i = 0; length <= LONGEST_TYPO && i < names->count; i++) {
        const char *name = names->items[i];
        size_t edits = count_edits(typed, length, name, fewest);
        if (edits < fewest) {
            fewest = edits;
            closest = name;
        }
        if (length >= 3 && strcasestr(name, typed) &&
            (!containing || strlen(name) < strlen(containing)))
            containing = name;
    }
    return closest && (fewest <= 2 || !containing) ? closest : containing;
}

void fail_suggesting(const char *typed, const text_list *names, const char *problem, ...)
{
    va_list arguments;
    va_start(arguments, problem);
    char *text = formatted_list(problem, arguments);
    va_end(arguments);
    const char *closest = closest_name(typed, names);
    if (closest)
        fail("%s; did you mean '%s'?", text, closest);
    fail("%s", text);
}

bool glob_matches_any(const char *glob, const text_list *names)
{
    for (size_t i = 0; i < names->count; i++)
        if (ckpt_glob_matches(glob, names->items[i]))
            return true;
    return false;
}

void require_match(const char *option, const char *glob, const text_list *names)
{
    if (glob_matches_any(glob, names))
        return;
    /* A glob matches whole parts of a path, which is easy to forget. */
    char *wider[] = {formatted("%s*", glob), formatted("*%s", glob), formatted("*%s*", glob)};
    for (size_t i = 0; i < COUNT(wider); i++)
        if (glob_matches_any(wider[i], names))
            fail("%s '%s' matches no variable; did you mean '%s'?", option, glob, wider[i]);
    fail_suggesting(glob, names, "%s '%s' matches no variable", option, glob);
}
