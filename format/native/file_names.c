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

bool ckpt__is_save_file(const char *name, ckpt__save_id *id)
{
    static const char *const starts[] = {"data-", "asset-", "function-", "manifest-"};
    size_t digits = sizeof id->text - 1;
    for (size_t i = 0; i < CKPT_COUNT(starts); i++) {
        if (!ckpt__starts_with(name, starts[i]))
            continue;
        const char *rest = name + strlen(starts[i]);
        if (strspn(rest, "0123456789abcdef") != digits || rest[digits] != '-')
            return false;
        snprintf(id->text, sizeof id->text, "%.16s", rest);
        return true;
    }
    return false;
}
