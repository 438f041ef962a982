#include "format/json/json_parse.h"
#include "format/native/manifest/manifest.h"

static const char member_start[] = "\"checksum\":";

/* Ends the top-level member that began at `start`, or drops it if it is the checksum. */
static char *end_member(char *start, char *end)
{
    size_t length = strlen(member_start);
    if ((size_t)(end - start) >= length && memcmp(start, member_start, length) == 0)
        return start;
    *end = ',';
    return end + 1;
}

/* From the opening brace. `out` has room for the whole text. Returns the end of the result. */
static char *reduce(const char *at, char *out)
{
    *out++ = *at++;
    char *member = out;
    for (size_t depth = 1; depth > 0;) {
        if (*at == '"') {
            for (const char *end = ckpt__json_string_end(at); at < end;)
                *out++ = *at++;
            continue;
        }
        char c = *at++;
        if (depth == 1 && (c == ',' || c == '}'))
            member = out = end_member(member, out);
        else if (c > ' ')
            *out++ = c;
        depth += (size_t)((c == '{' || c == '[') - (c == '}' || c == ']'));
    }
    out -= out[-1] == ',';
    *out = '}';
    return out + 1;
}

int ckpt__manifest_checksum(const char *text, size_t size, ckpt__hash *out)
{
    char *reduced;
    CKPT_TRY(CKPT_ALLOC(reduced, size));
    *out = ckpt__hash_of(reduced, (size_t)(reduce(memchr(text, '{', size), reduced) - reduced));
    free(reduced);
    return CKPT_OK;
}
