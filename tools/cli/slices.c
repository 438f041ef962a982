#include "cli/slices.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* What lies between two commas. */
struct term {
    size_t fields; /* 1 for an index */
    int64_t numbers[3];
    bool given[3];
    bool ellipsis;
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " ");
}

static const char *read_term(const char *text, struct term *term)
{
    *term = (struct term){.ellipsis = strncmp(text, "...", 3) == 0};
    if (term->ellipsis)
        return skip_spaces(text + 3);
    for (;; text = skip_spaces(text + 1)) {
        size_t field = term->fields++;
        term->given[field] = isdigit((unsigned char)text[*text == '-' || *text == '+']);
        if (term->given[field]) {
            char *end;
            long long number = strtoll(text, &end, 10);
            term->numbers[field] = number < -INT64_MAX ? -INT64_MAX : number;
            text = skip_spaces(end);
        }
        if (*text != ':' || term->fields == 3)
            return text;
    }
}

static int read_terms(const char *text, struct term *terms, size_t *count)
{
    for (text = skip_spaces(text); *text; text = skip_spaces(text + (*text == ','))) {
        if (*count > CKPT_MAX_RANK)
            return ckpt_set_error(CKPT_ERR_SHAPE, "there are more indices than axes");
        struct term *term = &terms[(*count)++];
        const char *start = text;
        text = read_term(text, term);
        if (text == start || (*text && *text != ','))
            return ckpt_set_error(CKPT_ERR_ARGUMENT,
                                  "'%.*s' is not an index, START:STOP:STEP or ...",
                                  (int)strcspn(start, ","), start);
        if (term->given[2] && term->numbers[2] == 0)
            return ckpt_set_error(CKPT_ERR_ARGUMENT, "a step cannot be 0");
    }
    return CKPT_OK;
}

static int64_t bound(const struct term *term, size_t field, int64_t length, bool backwards)
{
    int64_t lowest = backwards ? -1 : 0, highest = length + lowest;
    if (!term->given[field])
        return (field == 0) == backwards ? highest : lowest;
    int64_t at = term->numbers[field] + (term->numbers[field] < 0 ? length : 0);
    return at < lowest ? lowest : at > highest ? highest : at;
}

static int apply(const struct term *term, size_t axis, int64_t length, slice *out)
{
    if (term->fields == 1) {
        int64_t at = term->numbers[0];
        if (at < -length || at >= length)
            return ckpt_set_error(CKPT_ERR_SHAPE,
                                  "index %" PRId64 " is outside axis %zu, whose size is %" PRId64,
                                  at, axis, length);
        *out = (slice){at < 0 ? at + length : at, 1, 1, true};
        return CKPT_OK;
    }
    int64_t step = term->given[2] ? term->numbers[2] : 1;
    int64_t start = bound(term, 0, length, step < 0), stop = bound(term, 1, length, step < 0);
    int64_t span = step < 0 ? start - stop : stop - start;
    *out = (slice){start, step, span > 0 ? (span - 1) / llabs(step) + 1 : 0, false};
    return CKPT_OK;
}

int parse_slices(const char *text, size_t rank, const int64_t *shape, slice *out)
{
    struct term terms[CKPT_MAX_RANK + 1];
    size_t count = 0, ellipses = 0;
    int status = read_terms(text, terms, &count);
    if (status != CKPT_OK)
        return status;
    for (size_t i = 0; i < count; i++)
        ellipses += terms[i].ellipsis;
    if (ellipses > 1)
        return ckpt_set_error(CKPT_ERR_ARGUMENT, "... can be used only once");
    if (count - ellipses > rank)
        return ckpt_set_error(CKPT_ERR_SHAPE, "there are more indices than its %zu axes", rank);
    for (size_t axis = 0; axis < rank; axis++)
        out[axis] = (slice){0, 1, shape[axis], false};
    for (size_t i = 0, axis = 0; i < count && status == CKPT_OK; i++) {
        if (!terms[i].ellipsis)
            status = apply(&terms[i], axis, shape[axis], &out[axis]);
        axis += terms[i].ellipsis ? rank - (count - 1) : 1;
    }
    return status;
}
