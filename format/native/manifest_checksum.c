#include "format/json.h"
#include "format/native/manifest.h"

static const char member_start[] = "\"checksum\":";

/* Ends the top-level member that began at `start`, or drops it if it is the checksum. */
static void end_member(ckpt__buffer *out, size_t start)
{
    size_t length = strlen(member_start);
    if (out->count >= start + length && memcmp(out->items + start, member_start, length) == 0)
        out->count = start;
    else
        out->items[out->count++] = ',';
}

/* `out` has room for the whole text and one byte more. */
static void reduce(const char *text, size_t size, ckpt__buffer *out)
{
    size_t depth = 0, member = 0;
    for (size_t at = 0, end; at < size; at = end) {
        char c = text[at];
        end = c == '"' ? ckpt__json_string_end(text, size, at) : at + 1;
        if (c == ' ' || c == '\t' || c == '\n' || c == '\r' || (depth == 0 && c != '{'))
            continue;
        if (depth == 1 && (c == ',' || c == '}')) {
            end_member(out, member);
            member = out->count;
            if (c == ',')
                continue;
            out->count -= out->items[out->count - 1] == ',';
        }
        depth += (size_t)((c == '{' || c == '[') - (c == '}' || c == ']'));
        memcpy(out->items + out->count, text + at, end - at);
        out->count += end - at;
        if (depth == 1 && c == '{')
            member = out->count;
    }
}

int ckpt__manifest_checksum(const char *text, size_t size, ckpt__hash *out)
{
    ckpt__buffer reduced = {0};
    int status = CKPT_RESERVE(&reduced, size + 1);
    if (status == CKPT_OK) {
        reduce(text, size, &reduced);
        *out = ckpt__hash_of(reduced.items, reduced.count);
    }
    ckpt__buffer_clear(&reduced);
    return status;
}
