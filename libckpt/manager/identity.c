#include "libckpt/manager/identity.h"

#include "format/source/hash.h"
#include "format/storage/file.h"
#include "format/storage/folder.h"

#include <inttypes.h>
#include <stdio.h>

#define DRAFT_NAME CKPT__IDENTITY_NAME ".draft"
#define DIGITS "0123456789abcdef"

enum {
    LARGEST_FILE = 16 << 20,
    NAME_DIGITS = sizeof(ckpt__run_name) - 1,
    RANDOM_DIGITS = 16
};

/* Takes each name with the number on its line, and passes over all else. */
static int parse(const char *text, ckpt__identity *identity)
{
    while (*(text += strcspn(text, DIGITS))) {
        const char *word = text;
        text += strspn(text, DIGITS);
        if (text - word != NAME_DIGITS)
            continue;
        ckpt__run_span span = {.last_sequence = INT64_MAX};
        memcpy(span.name.text, word, NAME_DIGITS);
        if (identity->spans.count > 0)
            span.last_sequence = *text == ' ' ? strtoll(text, NULL, 10) : 0;
        CKPT_TRY(CKPT_PUSH(&identity->spans, span));
    }
    identity->stored = identity->spans.count > 0;
    return CKPT_OK;
}

int ckpt__identity_load(const char *folder, ckpt__identity *identity)
{
    char *path;
    ckpt__buffer text = {0};
    CKPT_TRY(ckpt__path_join(folder, CKPT__IDENTITY_NAME, &path));
    int status = ckpt__file_load(path, LARGEST_FILE, &text);
    identity->has_file = status != CKPT_ERR_NOT_FOUND;
    if (status == CKPT_OK)
        status = parse((const char *)text.items, identity);
    else if (status == CKPT_ERR_NOT_FOUND || status == CKPT_ERR_FORMAT || status == CKPT_ERR_LIMIT)
        status = CKPT_OK;
    ckpt__buffer_clear(&text);
    free(path);
    return status;
}

static int publish(const char *folder, const ckpt__identity *identity, ckpt__buffer *text)
{
    const ckpt__run_span *spans = identity->spans.items;
    ckpt__put_format(text, "%s\n", spans->name.text);
    for (size_t i = 1; i < identity->spans.count; i++)
        ckpt__put_format(text, "%s %" PRId64 "\n", spans[i].name.text, spans[i].last_sequence);
    CKPT_TRY(text->status);
    if (ckpt__can_rename(folder))
        ckpt__discard(folder, DRAFT_NAME); /* of a job that was killed here */
    return ckpt__publish(&(ckpt__publication){.folder = folder,
                                              .name = CKPT__IDENTITY_NAME,
                                              .draft = DRAFT_NAME,
                                              .bytes = text->items,
                                              .size = text->count,
                                              .replace = true});
}

int ckpt__identity_store(const char *folder, ckpt__identity *identity)
{
    ckpt__buffer text = {0};
    int status = publish(folder, identity, &text);
    ckpt__buffer_clear(&text);
    if (status == CKPT_OK)
        identity->stored = identity->has_file = true;
    /* To a caller, the other code would mean that a step has been committed. */
    return status == CKPT_ERR_NOT_DURABLE ? CKPT_ERR_IO : status;
}

/* The file number tells a folder from a new one that was made under its name. The volume's number
 * is left out, as it can change with each mount. */
int ckpt__identity_locate(const char *folder, ckpt__identity *identity)
{
    char *path;
    ckpt__facts facts = {0};
    if (ckpt__can_rename(folder))
        CKPT_TRY(ckpt__examine(folder, &facts));
    CKPT_TRY(ckpt__path_resolve(folder, &path));
    snprintf(identity->place, sizeof identity->place, "%016" PRIx64,
             ckpt__hash64_of(path, strlen(path)) ^ facts.number);
    free(path);
    return CKPT_OK;
}

bool ckpt__is_from_here(const ckpt__identity *identity, const ckpt__run_name *name)
{
    return *name->text && strcmp(name->text + RANDOM_DIGITS, identity->place) == 0;
}

const ckpt__run_span *ckpt__identity_find(const ckpt__identity *identity,
                                          const ckpt__run_name *name)
{
    for (size_t i = 0; i < identity->spans.count; i++)
        if (strcmp(identity->spans.items[i].name.text, name->text) == 0)
            return &identity->spans.items[i];
    return NULL;
}

bool ckpt__identity_resembles(const ckpt__identity *identity, const ckpt__run_name *name)
{
    for (size_t i = 0; i < identity->spans.count; i++) {
        const char *own = identity->spans.items[i].name.text;
        if (memcmp(own, name->text, RANDOM_DIGITS) == 0 ||
            strcmp(own + RANDOM_DIGITS, name->text + RANDOM_DIGITS) == 0)
            return true;
    }
    return ckpt__is_from_here(identity, name);
}

int ckpt__identity_renew(ckpt__identity *identity, int64_t last_sequence)
{
    CKPT_TRY(CKPT_RESERVE(&identity->spans, 1));
    ckpt__run_span *spans = identity->spans.items;
    for (size_t i = identity->spans.count++; i > 0; i--) {
        spans[i] = spans[i - 1];
        spans[i].last_sequence = CKPT_MIN(spans[i].last_sequence, last_sequence);
    }
    spans->last_sequence = INT64_MAX;
    snprintf(spans->name.text, sizeof spans->name.text, "%s%s", ckpt__new_save_id().text,
             identity->place);
    identity->stored = false;
    return CKPT_OK;
}
