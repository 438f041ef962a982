#include <ckpt/types.h>
#include <fnmatch.h>
#include <locale.h>
#include <pthread.h>
#include <string.h>

/* Names are UTF-8, whatever the program's locale is. */
static locale_t utf8;

static void open_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static bool is_or_holds(const char *path, const char *name)
{
    size_t length = strlen(path);
    return strncmp(path, name, length) == 0 && (name[length] == '\0' || name[length] == '/');
}

bool ckpt_glob_matches(const char *glob, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!glob || !name)
        return false;
    if (is_or_holds(glob, name))
        return true;
    pthread_once(&once, open_utf8);
    locale_t before = uselocale(utf8);
    bool matches = fnmatch(glob, name, FNM_LEADING_DIR) == 0 ||
                   (strchr(glob, '\\') && fnmatch(glob, name, FNM_LEADING_DIR | FNM_NOESCAPE) == 0);
    uselocale(before);
    return matches;
}
