#include "inspect/subject.h"

#include "cli/messages.h"
#include "cli/names.h"
#include "cli/steps.h"
#include "cli/text.h"

#include <ckpt/delta.h>
#include <ckpt/save.h>
#include <string.h>

ckpt_stored_variable variable_at(const subject *stored, size_t variable)
{
    ckpt_stored_variable about = CKPT_STORED_VARIABLE();
    must(ckpt_reader_variable(stored->reader, variable, &about));
    return about;
}

ckpt_stored_component component_at(const subject *stored, size_t variable, size_t component)
{
    ckpt_stored_component about = CKPT_STORED_COMPONENT();
    must(ckpt_reader_component(stored->reader, variable, component, &about));
    return about;
}

char *component_name(const subject *stored, size_t variable, size_t component)
{
    return formatted("%s%s", variable_at(stored, variable).name,
                     component_at(stored, variable, component).suffix);
}

bool is_wanted(const request *asked, const char *name)
{
    return asked->only.count == 0 || any_glob_matches(&asked->only, name);
}

static int by_name(const void *a, const void *b)
{
    return compare_naturally(((const listed *)a)->name, ((const listed *)b)->name);
}

static void give_base(const subject *stored, const char *given)
{
    char *base = checkpoint_path(given, false);
    must(ckpt_reader_set_base(stored->reader, base));
    if (!ckpt_reader_base(stored->reader))
        warning("%s is not a delta, so --base has no effect", stored->path);
    free(base);
}

void subject_open(subject *out, const request *asked, const char *path)
{
    *out =
        (subject){.asked = asked, .path = checkpoint_path(path, false), .info = CKPT_READER_INFO()};
    must(ckpt_reader_open(out->path, asked->open_flags, &out->reader));
    if (asked->base && path == asked->path)
        give_base(out, asked->base);
    must(ckpt_reader_describe(out->reader, &out->info));
    for (size_t i = 0; i < out->info.variable_count; i++) {
        ckpt_stored_variable variable = variable_at(out, i);
        bool wanted = is_wanted(asked, variable.name);
        for (size_t alias = 0; !wanted && alias < variable.alias_count; alias++)
            wanted = is_wanted(asked, variable.aliases[alias]);
        if (wanted)
            APPEND(&out->variables, (listed){variable.name, i});
    }
    sort(out->variables.items, out->variables.count, sizeof(listed), by_name);
}

void subject_warn(const subject *stored)
{
    for (size_t i = 0; i < stored->info.warning_count; i++)
        warning("%s: %s", stored->path, ckpt_reader_warning(stored->reader, i));
}

void subject_close(subject *stored)
{
    free(stored->path);
    free(stored->variables.items);
    ckpt_reader_free(stored->reader);
}

static void add_names(const subject *stored, text_list *names)
{
    for (size_t i = 0; stored && i < stored->info.variable_count; i++) {
        ckpt_stored_variable variable = variable_at(stored, i);
        APPEND(names, variable.name);
        for (size_t alias = 0; alias < variable.alias_count; alias++)
            APPEND(names, variable.aliases[alias]);
    }
}

void check_only(const subject *stored, const subject *other)
{
    text_list names = {0};
    add_names(stored, &names);
    add_names(other, &names);
    for (size_t i = 0; i < stored->asked->only.count; i++)
        require_match("--only", stored->asked->only.items[i], &names);
    free(names.items);
}

bool is_per_component(const ckpt_stored_variable *variable)
{
    return variable->component_count > 1 &&
           (variable->kind == CKPT_PER_REPLICA || variable->diverged ||
            (variable->kind == CKPT_SYNC_ON_READ && variable->aggregation == CKPT_AGGREGATE_NONE));
}

uint64_t count_elements(size_t rank, const int64_t *shape)
{
    uint64_t elements = 1;
    for (size_t axis = 0; axis < rank; axis++)
        elements *= (uint64_t)shape[axis];
    return elements;
}

value value_at(const subject *stored, size_t variable, size_t component)
{
    ckpt_stored_variable about = variable_at(stored, variable);
    ckpt_stored_component part;
    if (component != CKPT_VALUE) {
        part = component_at(stored, variable, component);
        about.rank = part.rank;
        about.shape = part.shape;
    }
    value out = {stored, variable, component, about.dtype, .rank = about.rank};
    for (size_t axis = 0; axis < out.rank; axis++)
        out.shape[axis] = about.shape[axis];
    out.elements = count_elements(out.rank, out.shape);
    out.bytes = out.elements * ckpt_dtype_size(out.dtype);
    return out;
}

value value_named(const subject *stored, const char *name)
{
    size_t variable, component;
    if (ckpt_reader_find(stored->reader, name, &variable, &component) == CKPT_OK)
        return value_at(stored, variable, component);
    const char *suffix = strrchr(name, '@');
    char *stem = formatted("%.*s", suffix ? (int)(suffix - name) : 0, name);
    if (ckpt_reader_find(stored->reader, stem, &variable, &component) == CKPT_OK) {
        size_t count = variable_at(stored, variable).component_count;
        fail("%s has no component '%s'; it has %zu, and the last is '%s'", stem, name, count,
             component_name(stored, variable, count - 1));
    }
    text_list names = {0};
    add_names(stored, &names);
    fail_suggesting(name, &names, "%s has no variable '%s'", stored->path, name);
}

double subject_share_saved(const subject *stored)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < stored->info.variable_count; i++)
        bytes += variable_at(stored, i).bytes;
    return bytes > stored->info.stored_bytes ? 1 - (double)stored->info.stored_bytes / (double)bytes
                                             : 0;
}

leftovers subject_leftovers(const subject *stored)
{
    leftovers found;
    if (strcmp(stored->info.format, "libckpt") != 0 ||
        ckpt_leftovers_measure(stored->path, &found.files, &found.bytes) != CKPT_OK)
        return (leftovers){0};
    return found;
}
