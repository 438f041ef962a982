/* The functions and assets of a saved model. */
#include "inspect/reports.h"

#include "cli/json.h"
#include "cli/messages.h"
#include "cli/table.h"
#include "cli/text.h"

#include <ckpt/model.h>

static ckpt_stored_attachment attachment_at(const subject *stored, size_t at)
{
    ckpt_stored_attachment about = CKPT_STORED_ATTACHMENT();
    must(ckpt_reader_attachment(stored->reader, at, &about));
    return about;
}

/* NULL, after a warning, if it cannot be read: that should not hide the rest of the listing. */
static ckpt_function *load_function(const subject *stored, size_t at)
{
    ckpt_stored_attachment about = attachment_at(stored, at);
    ckpt_function *function = NULL;
    if (about.kind != CKPT_FUNCTION)
        return NULL;
    size_t size = about.size <= CKPT_MAX_HEADER_BYTES ? about.size : 0;
    void *bytes = allocate(size, 1);
    int status = size == about.size
                     ? ckpt_reader_read_attachment(stored->reader, at, bytes, size)
                     : ckpt_set_error(CKPT_ERR_LIMIT, "it has %s", size_text(about.size).text);
    if (status == CKPT_OK)
        status = ckpt_function_parse(bytes, size, &function);
    /* --verify says it in its own way. */
    if (status != CKPT_OK && !stored->asked->verify)
        warning("cannot read the function '%s': %s", about.name, ckpt_last_error());
    free(bytes);
    return function;
}

static void print_kind(const subject *stored, ckpt_attachment_kind kind, const char *heading)
{
    table rows = {.alignment = "lrl"};
    table_heading(&rows, heading);
    for (size_t i = 0; i < stored->info.attachment_count; i++) {
        ckpt_stored_attachment each = attachment_at(stored, i);
        if (each.kind != kind)
            continue;
        table_add(&rows, STYLE_PLAIN, "%s", each.name);
        table_add(&rows, STYLE_PLAIN, "%s", size_text(each.size).text);
        ckpt_function *function = load_function(stored, i);
        if (function)
            table_add(&rows, STYLE_ACCENT, "%s", ckpt_function_signature(function));
        else if (kind == CKPT_ASSET && each.file)
            table_add(&rows, STYLE_FAINT, "%s", each.file);
        ckpt_function_free(function);
        table_end_row(&rows);
    }
    table_print(&rows);
}

void print_attachments(const subject *stored)
{
    print_kind(stored, CKPT_FUNCTION, "FUNCTION|SIZE|SIGNATURE");
    print_kind(stored, CKPT_ASSET, "ASSET|SIZE|FILE");
}

static json_t *parameters_json(const ckpt_function *function, ckpt_role role)
{
    json_t *array = json_array();
    for (size_t i = 0; i < ckpt_function_parameter_count(function, role); i++) {
        ckpt_parameter parameter = CKPT_PARAMETER();
        json_t *object = json_object();
        must(ckpt_function_parameter(function, role, i, &parameter));
        set_member(object, "name", text_json(parameter.name));
        set_member(object, "type", text_json(parameter.type));
        add_item(array, object);
    }
    return array;
}

static void put_kind(const subject *stored, ckpt_attachment_kind kind, const char *key)
{
    report_open_array(key, false);
    for (size_t i = 0; i < stored->info.attachment_count; i++) {
        ckpt_stored_attachment each = attachment_at(stored, i);
        if (each.kind != kind)
            continue;
        json_t *object = json_object();
        set_member(object, "name", text_json(each.name));
        set_member(object, "bytes", unsigned_json(each.size));
        set_member(object, "file", text_json(each.file));
        ckpt_function *function = load_function(stored, i);
        if (function) {
            set_member(object, "signature", text_json(ckpt_function_signature(function)));
            set_member(object, "inputs", parameters_json(function, CKPT_INPUT));
            set_member(object, "outputs", parameters_json(function, CKPT_OUTPUT));
        }
        ckpt_function_free(function);
        report_put(NULL, object);
    }
    report_close();
}

void put_attachments(const subject *stored)
{
    put_kind(stored, CKPT_FUNCTION, "functions");
    put_kind(stored, CKPT_ASSET, "assets");
}
