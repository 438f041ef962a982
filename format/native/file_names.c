#include "format/native/file_names.h"

#include "base/text.h"

#include <stdio.h>

enum {
    LONGEST_HINT = 48
};

ckpt__file_name ckpt__data_file_name(ckpt__save_id id, uint32_t rank, size_t number)
{
    ckpt__file_name name;
    if (number == 0)
        snprintf(name.text, sizeof name.text, "data-%s-%05u.h5", id.text, rank);
    else
        snprintf(name.text, sizeof name.text, "data-%s-%05u-%zu.h5", id.text, rank, number);
    return name;
}

static bool is_safe_in_file_name(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           c == '-';
}

ckpt__file_name ckpt__attachment_file_name(ckpt__save_id id, size_t number,
                                           const ckpt__attachment *attachment)
{
    /* The end of the attachment's name goes in as a hint to people, with its extension. */
    char hint[LONGEST_HINT + 1] = "";
    size_t length = strlen(attachment->name), kept = CKPT_MIN(length, LONGEST_HINT);
    for (size_t i = 0; i < kept; i++) {
        hint[i] = attachment->name[length - kept + i];
        if (!is_safe_in_file_name(hint[i]))
            hint[i] = '_';
    }
    bool function = attachment->kind == CKPT__FUNCTION;
    ckpt__file_name name;
    snprintf(name.text, sizeof name.text, "%s-%s-%zu-%s%s", function ? "function" : "asset",
             id.text, number, hint, function ? ".onnx" : "");
    return name;
}

ckpt__file_name ckpt__draft_manifest_name(ckpt__save_id id)
{
    ckpt__file_name name;
    snprintf(name.text, sizeof name.text, "manifest-%s-draft", id.text);
    return name;
}

/* Each of these returns what follows the part that it names, or NULL if `at` is NULL or does not
 * start with that. */

static const char *after_text(const char *at, const char *text)
{
    return at && ckpt__starts_with(at, text) ? at + strlen(text) : NULL;
}

/* As "%0*u" prints one. */
static const char *after_number(const char *at, size_t width)
{
    size_t digits = at ? strspn(at, "0123456789") : 0;
    return digits == width || (digits > width && digits <= 10 && *at != '0') ? at + digits : NULL;
}

static const char *after_id(const char *at, ckpt__save_id *id)
{
    size_t digits = sizeof id->text - 1;
    if (!at || strspn(at, "0123456789abcdef") != digits)
        return NULL;
    snprintf(id->text, sizeof id->text, "%.16s", at);
    return after_text(at + digits, "-");
}

static bool is_data_name(const char *name, ckpt__save_id *id)
{
    const char *at = after_number(after_id(after_text(name, "data-"), id), 5);
    if (at && *at == '-')
        at = after_number(at + 1, 1);
    return at && strcmp(at, ".h5") == 0;
}

static bool is_attachment_name(const char *name, const char *start, const char *end,
                               ckpt__save_id *id)
{
    const char *hint = after_text(after_number(after_id(after_text(name, start), id), 1), "-");
    if (!hint || !ckpt__ends_with(hint, end) || strlen(hint) - strlen(end) > LONGEST_HINT)
        return false;
    while (is_safe_in_file_name(*hint) || *hint == '_')
        hint++;
    return *hint == '\0';
}

static bool is_draft_name(const char *name, ckpt__save_id *id)
{
    const char *at = after_id(after_text(name, "manifest-"), id);
    return at && strcmp(at, "draft") == 0;
}

ckpt__file_role ckpt__file_role_of(const char *name, ckpt__save_id *id)
{
    ckpt__save_id found;
    ckpt__file_role role = CKPT__NOT_A_SAVE_FILE;
    if (is_data_name(name, &found))
        role = CKPT__DATA_FILE;
    else if (is_attachment_name(name, "asset-", "", &found) ||
             is_attachment_name(name, "function-", ".onnx", &found))
        role = CKPT__ATTACHMENT_FILE;
    else if (is_draft_name(name, &found))
        role = CKPT__DRAFT_FILE;
    if (role != CKPT__NOT_A_SAVE_FILE)
        *id = found;
    return role;
}
