#include "format/native/ownership.h"

#include "base/text.h"
#include "format/native/data_file_meta.h"
#include "format/storage/file.h"

#include <string.h>

#define SPACE " \t\r\n"

/* Sixteen decimal digits are more likely a time in microseconds. */
static bool looks_random(ckpt__save_id id)
{
    return strpbrk(id.text, "abcdef") != NULL;
}

static int read_head(const char *folder, const char *name, ckpt__head_writer *out)
{
    unsigned char head[CKPT__HEAD_BYTES];
    ckpt__file file = {0};
    char *path;
    CKPT_TRY(ckpt__path_join(folder, name, &path));
    int status = ckpt__file_open(&file, path);
    size_t size = CKPT_MIN(file.size, sizeof head);
    if (status == CKPT_OK && (status = ckpt__file_read(&file, head, size, 0)) == CKPT_OK)
        *out = ckpt__head_writer_of(head, size);
    ckpt__file_close(&file);
    free(path);
    return status;
}

struct search {
    ckpt__save_files *files;
    const ckpt__save_id *skipped;
    CKPT_VECTOR(ckpt__save_file) candidates;
    ckpt__index vouched; /* by id */
};

static int vouch_for(struct search *search, ckpt__save_id id)
{
    const char *key;
    if (ckpt__index_find(&search->vouched, id.text) != CKPT__NONE)
        return CKPT_OK;
    CKPT_TRY(ckpt__arena_text(&search->files->listing.arena, id.text, &key));
    return ckpt__index_put(&search->vouched, key, 0);
}

static int consider(struct search *search, const char *name)
{
    const ckpt__listing *listing = &search->files->listing;
    ckpt__save_file file = {.name = name};
    ckpt__head_writer writer = CKPT__HEAD_UNKNOWN;
    ckpt__facts facts;
    file.role = ckpt__file_role_of(name, &file.id);
    if (file.role == CKPT__NOT_A_SAVE_FILE ||
        (search->skipped && strcmp(file.id.text, search->skipped->text) == 0))
        return CKPT_OK;
    CKPT_TRY(ckpt__listing_examine(listing, name, &facts));
    if (facts.kind != CKPT__IS_FILE)
        return CKPT_OK;
    if (file.role == CKPT__DATA_FILE)
        CKPT_TRY(read_head(listing->folder, name, &writer));
    if (writer == CKPT__HEAD_FOREIGN)
        return CKPT_OK;
    if (writer == CKPT__HEAD_OURS || (file.role != CKPT__ATTACHMENT_FILE && looks_random(file.id)))
        CKPT_TRY(vouch_for(search, file.id));
    file.size = facts.size;
    file.modified = facts.modified;
    return CKPT_PUSH(&search->candidates, file);
}

static int take_vouched(struct search *search, bool attachments)
{
    for (size_t i = 0; i < search->candidates.count; i++) {
        const ckpt__save_file *file = &search->candidates.items[i];
        if ((file->role == CKPT__ATTACHMENT_FILE) == attachments &&
            ckpt__index_find(&search->vouched, file->id.text) != CKPT__NONE)
            CKPT_TRY(CKPT_PUSH(&search->files->found, *file));
    }
    return CKPT_OK;
}

static int find(struct search *search, const char *folder)
{
    ckpt__listing *listing = &search->files->listing;
    CKPT_TRY(ckpt__folder_list(folder, listing));
    for (size_t i = 0; i < listing->names.count; i++) {
        int status = consider(search, listing->names.items[i]);
        /* Another process may be removing it. */
        if (status != CKPT_ERR_NOT_FOUND && status != CKPT_ERR_DAMAGED)
            CKPT_TRY(status);
    }
    CKPT_TRY(take_vouched(search, true));
    return take_vouched(search, false);
}

int ckpt__save_files_find(const char *folder, const ckpt__save_id *skipped, ckpt__save_files *out)
{
    struct search search = {.files = out, .skipped = skipped};
    int status = find(&search, folder);
    CKPT_CLEAR(&search.candidates);
    ckpt__index_clear(&search.vouched);
    return status;
}

void ckpt__save_files_clear(ckpt__save_files *files)
{
    CKPT_CLEAR(&files->found);
    ckpt__listing_clear(&files->listing);
}

/* Damage in one place leaves some of them. */
static bool has_our_marks(const char *text, size_t size)
{
    static const char *const marks[] = {"\"libckpt\"", "\"writer\": \"libckpt ", "\"checksum\"",
                                        "\"placements\""};
    static const char opening[] = "{\n  \"format\": \"libckpt\",\n";
    size_t found = 0;
    for (size_t i = 0; i < CKPT_COUNT(marks); i++)
        found += memmem(text, size, marks[i], strlen(marks[i])) != NULL;
    return found >= 2 || ckpt__starts_with(text, opening);
}

/* Text that opens and closes as a list or an object does was written that way by someone. */
static bool is_whole_document(const char *text, size_t size)
{
    if (strlen(text) != size)
        return false;
    while (size > 0 && strchr(SPACE, text[size - 1]))
        size--;
    const char *first = text + (ckpt__starts_with(text, "\xef\xbb\xbf") ? 3 : 0);
    first += strspn(first, SPACE);
    return (*first == '{' || *first == '[') && (text[size - 1] == '}' || text[size - 1] == ']');
}

int ckpt__is_our_damaged_manifest(const char *folder, const char *text, size_t size, bool *out)
{
    ckpt__save_files files = {0};
    *out = has_our_marks(text, size);
    if (*out || is_whole_document(text, size))
        return CKPT_OK;
    int status = ckpt__save_files_find(folder, NULL, &files);
    *out = files.found.count > 0;
    ckpt__save_files_clear(&files);
    return status;
}
