/* The variables and what goes with them, as JSON. */
#include "inspect/reports.h"

#include "cli/json.h"
#include "cli/text.h"

#include <ckpt/delta.h>

static json_t *notes_json(const subject *stored, ckpt_notes notes)
{
    json_t *object = json_object();
    const char *key;
    for (size_t i = 0; (key = ckpt_reader_note_key(stored->reader, notes, i)); i++)
        set_member(object, key, text_json(ckpt_reader_note(stored->reader, notes, key)));
    return object;
}

static json_t *suffixed_json(const char *stem, const char *suffix)
{
    char *text = stem ? formatted("%s%s", stem, suffix) : NULL;
    json_t *string = text_json(text);
    free(text);
    return string;
}

static json_t *component_json(const ckpt_stored_variable *variable,
                              const ckpt_stored_component *part)
{
    json_t *object = json_object();
    set_member(object, "name", suffixed_json(variable->name, part->suffix));
    set_member(object, "device", text_json(part->device));
    set_member(object, "offset", shape_json(part->rank, part->offset));
    set_member(object, "shape", shape_json(part->rank, part->shape));
    set_member(object, "file", text_json(part->file));
    set_member(object, "dataset", suffixed_json(variable->dataset, part->suffix));
    return object;
}

static json_t *variable_json(const ckpt_stored_variable *variable)
{
    json_t *object = json_object(), *aliases = json_array();
    for (size_t i = 0; i < variable->alias_count; i++)
        add_item(aliases, text_json(variable->aliases[i]));
    set_member(object, "name", text_json(variable->name));
    set_member(object, "kind", text_json(ckpt_kind_name(variable->kind)));
    set_member(object, "dtype", text_json(ckpt_dtype_name(variable->dtype)));
    set_member(object, "shape", shape_json(variable->rank, variable->shape));
    set_member(object, "bytes", unsigned_json(variable->bytes));
    set_member(object, "aliases", aliases);
    set_member(object, "aggregation", text_json(ckpt_aggregation_name(variable->aggregation)));
    set_member(object, "replicas", unsigned_json(variable->replica_count));
    set_member(object, "diverged", json_boolean(variable->diverged));
    set_member(object, "tiled", json_boolean(variable->tiled));
    return object;
}

static void put_warnings(const subject *stored)
{
    report_open_array("warnings", false);
    for (size_t i = 0; i < stored->info.warning_count; i++)
        report_put(NULL, text_json(ckpt_reader_warning(stored->reader, i)));
    report_close();
}

void put_listing(const subject *stored,
                 void (*extend)(void *context, size_t variable, size_t component, json_t *into),
                 void *context)
{
    uint64_t bytes = 0;
    report_put("path", text_json(stored->path));
    report_put("format", text_json(stored->info.format));
    report_put("metadata", notes_json(stored, CKPT_METADATA));
    report_put("annotations", notes_json(stored, CKPT_ANNOTATIONS));
    report_open_array("variables", false);
    for (size_t i = 0; i < stored->variables.count; i++) {
        size_t at = stored->variables.items[i].variable;
        ckpt_stored_variable variable = variable_at(stored, at);
        json_t *object = variable_json(&variable), *components = json_array();
        if (extend)
            extend(context, at, CKPT_VALUE, object);
        for (size_t component = 0; component < variable.component_count; component++) {
            ckpt_stored_component about = component_at(stored, at, component);
            json_t *part = component_json(&variable, &about);
            if (extend)
                extend(context, at, component, part);
            add_item(components, part);
        }
        set_member(object, "components", components);
        report_put(NULL, object);
        bytes += variable.bytes;
    }
    report_close();
    put_attachments(stored);
    put_warnings(stored);
    report_put("bytes", unsigned_json(bytes));
    report_put("stored_bytes", unsigned_json(stored->info.stored_bytes));
    if (ckpt_reader_base(stored->reader)) {
        report_put("base", text_json(ckpt_reader_base(stored->reader)));
        report_put("share_saved", json_real(subject_share_saved(stored)));
    }
    leftovers found = subject_leftovers(stored);
    if (found.files > 0) {
        report_put("leftover_files", unsigned_json(found.files));
        report_put("leftover_bytes", unsigned_json(found.bytes));
    }
}
