/* The functions and assets of a saved model. */
#include "inspect/reports.h"

#include "cli/json.h"
#include "cli/messages.h"
#include "cli/table.h"
#include "cli/text.h"

static ckpt_stored_attachment attachment_at(const subject *stored, size_t at)
{
    ckpt_stored_attachment about = {.struct_size = sizeof about};
    must(ckpt_reader_attachment(stored->reader, at, &about));
    return about;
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
        table_end_row(&rows);
    }
    table_print(&rows);
}

void print_attachments(const subject *stored)
{
    print_kind(stored, CKPT_FUNCTION, "FUNCTION|SIZE|SIGNATURE");
    print_kind(stored, CKPT_ASSET, "ASSET|SIZE|FILE");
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
        report_put(NULL, object);
    }
    report_close();
}

void put_attachments(const subject *stored)
{
    put_kind(stored, CKPT_FUNCTION, "functions");
    put_kind(stored, CKPT_ASSET, "assets");
}
