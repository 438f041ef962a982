/* The conversion object, and the choices that it collects. */
#include "libckpt/convert/conversion.h"

#include "base/text.h"
#include "libckpt/read/extras.h"
#include "libckpt/read/reader.h"

ckpt__part ckpt__holder_value(const ckpt_conversion *conversion, size_t holder)
{
    const ckpt__holder *at = &conversion->holders.items[holder];
    return (ckpt__part){conversion->inputs.items[at->input].source, at->entry, CKPT__VALUE};
}

static const ckpt__entry *first_entry(const ckpt_conversion *conversion, const ckpt__choice *choice)
{
    return ckpt__part_entry(ckpt__holder_value(conversion, choice->first_holder));
}

ckpt__choice *ckpt__choice_sibling(const ckpt_conversion *conversion, const ckpt__choice *choice,
                                   size_t index)
{
    const ckpt__entry *entry = first_entry(conversion, choice);
    if (index > entry->alias_count)
        return NULL;
    const char *name = index == 0 ? entry->name : entry->aliases[index - 1];
    return &conversion->choices.items[ckpt__index_find(&conversion->names, name)];
}

bool ckpt__conversion_keeps_names(const ckpt_conversion *conversion)
{
    bool same = true;
    for (size_t i = 0; same && i < conversion->choices.count; i++) {
        const ckpt__choice *choice = &conversion->choices.items[i];
        same = choice->new_name && strcmp(choice->new_name, choice->name) == 0;
    }
    return same;
}

static int add_holder(ckpt_conversion *conversion, const char *name, size_t entry)
{
    size_t holder = conversion->holders.count, at = ckpt__index_find(&conversion->names, name);
    CKPT_TRY(CKPT_PUSH(&conversion->holders,
                       (ckpt__holder){conversion->inputs.count - 1, entry, CKPT__NONE}));
    if (at == CKPT__NONE) {
        CKPT_TRY(ckpt__index_put(&conversion->names, name, conversion->choices.count));
        return CKPT_PUSH(
            &conversion->choices,
            (ckpt__choice){name, name, holder, holder, 1, CKPT_DTYPE_NONE, CKPT__NONE, CKPT__NONE});
    }
    ckpt__choice *choice = &conversion->choices.items[at];
    conversion->holders.items[choice->last_holder].next = holder;
    choice->last_holder = holder;
    choice->holder_count++;
    return CKPT_OK;
}

static int add_input(ckpt_conversion *conversion, ckpt_reader *reader, const char *label)
{
    CKPT_REQUIRE(reader);
    ckpt__arena *arena = &conversion->added.arena;
    ckpt__input input = {.source = ckpt__reader_source(reader)};
    CKPT_TRY(label
                 ? ckpt__arena_text(arena, label, &input.label)
                 : ckpt__arena_format(arena, &input.label, "source %zu", conversion->inputs.count));
    CKPT_TRY(CKPT_PUSH(&conversion->inputs, input));
    const ckpt__catalog *catalog = &ckpt__source_retain(input.source)->catalog;
    for (size_t at = 0; at < catalog->entries.count; at++) {
        const ckpt__entry *entry = &catalog->entries.items[at];
        CKPT_TRY(add_holder(conversion, entry->name, at));
        for (size_t i = 0; i < entry->alias_count; i++)
            CKPT_TRY(add_holder(conversion, entry->aliases[i], at));
    }
    return CKPT_OK;
}

int ckpt_conversion_new(ckpt_reader *const *readers, const char *const *labels, size_t count,
                        ckpt_conversion **out)
{
    CKPT_REQUIRE(out);
    *out = NULL;
    CKPT_REQUIRE(readers);
    if (count == 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a conversion needs at least one source");
    ckpt_conversion *conversion;
    int status = CKPT_ALLOC(conversion, 1);
    for (size_t i = 0; i < count && status == CKPT_OK; i++)
        status = add_input(conversion, readers[i], labels ? labels[i] : NULL);
    if (status == CKPT_OK)
        *out = conversion;
    else
        ckpt_conversion_free(conversion);
    return status;
}

void ckpt_conversion_free(ckpt_conversion *conversion)
{
    if (!conversion)
        return;
    for (size_t i = 0; i < conversion->inputs.count; i++)
        ckpt__source_release(conversion->inputs.items[i].source);
    CKPT_CLEAR(&conversion->inputs);
    CKPT_CLEAR(&conversion->holders);
    CKPT_CLEAR(&conversion->choices);
    ckpt__index_clear(&conversion->names);
    ckpt__catalog_clear(&conversion->added);
    ckpt__catalog_clear(&conversion->report);
    free(conversion);
}

const char *ckpt_conversion_name(const ckpt_conversion *conversion, size_t index)
{
    return conversion && index < conversion->choices.count ? conversion->choices.items[index].name
                                                           : NULL;
}

const char *ckpt_conversion_warning(const ckpt_conversion *conversion, size_t index)
{
    return conversion && index < conversion->report.warnings.count
               ? conversion->report.warnings.items[index]
               : NULL;
}

static int find_choice(ckpt_conversion *conversion, const char *name, ckpt__choice **out)
{
    CKPT_REQUIRE(conversion);
    CKPT_REQUIRE(name);
    size_t at = ckpt__index_find(&conversion->names, name);
    if (at == CKPT__NONE)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "no source has a variable named '%s'", name);
    *out = &conversion->choices.items[at];
    return CKPT_OK;
}

int ckpt_conversion_drop(ckpt_conversion *conversion, const char *name)
{
    ckpt__choice *choice;
    CKPT_TRY(find_choice(conversion, name, &choice));
    choice->new_name = NULL;
    return CKPT_OK;
}

int ckpt_conversion_rename(ckpt_conversion *conversion, const char *name, const char *new_name)
{
    ckpt__choice *choice;
    CKPT_TRY(find_choice(conversion, name, &choice));
    CKPT_TRY(ckpt__prefix_error(ckpt__check_name(new_name), "cannot rename '%s'", name));
    CKPT_TRY(ckpt__arena_text(&conversion->added.arena, new_name, &new_name));
    if (choice->new_name)
        choice->new_name = new_name;
    return CKPT_OK;
}

int ckpt_conversion_cast(ckpt_conversion *conversion, const char *name, ckpt_dtype dtype)
{
    ckpt__choice *choice, *sibling;
    CKPT_TRY(find_choice(conversion, name, &choice));
    if (!ckpt_dtype_name(dtype))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s: unknown dtype %d", name, (int)dtype);
    for (size_t i = 0; (sibling = ckpt__choice_sibling(conversion, choice, i)); i++)
        sibling->dtype = dtype;
    return CKPT_OK;
}

int ckpt_conversion_cast_floats(ckpt_conversion *conversion, ckpt_dtype dtype)
{
    CKPT_REQUIRE(conversion);
    if (ckpt_dtype_classify(dtype) != CKPT_CLASS_FLOAT)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s is not a floating-point dtype",
                          ckpt_dtype_name(dtype) ? ckpt_dtype_name(dtype) : "that");
    for (size_t i = 0; i < conversion->choices.count; i++) {
        ckpt__choice *choice = &conversion->choices.items[i];
        const ckpt__entry *entry = first_entry(conversion, choice);
        /* In bfloat16, Adam's beta of 0.999 would be 1. */
        bool is_setting = entry->dtype == CKPT_FLOAT64 && entry->layout.rank == 0;
        if (!choice->dtype && !is_setting && ckpt_dtype_classify(entry->dtype) == CKPT_CLASS_FLOAT)
            choice->dtype = dtype;
    }
    return CKPT_OK;
}

static int choose_axis(ckpt_conversion *conversion, const char *name, int axis, bool to_concat)
{
    ckpt__choice *choice, *sibling;
    CKPT_TRY(find_choice(conversion, name, &choice));
    const ckpt__layout *layout = &first_entry(conversion, choice)->layout;
    int rank = (int)layout->rank;
    if (axis < -rank || axis >= rank)
        return ckpt__fail(CKPT_ERR_SHAPE, "%s has the shape %s, and so no axis %d", name,
                          ckpt__shape_text(layout->rank, layout->shape).text, axis);
    for (size_t i = 0; (sibling = ckpt__choice_sibling(conversion, choice, i)); i++)
        *(to_concat ? &sibling->concat_axis : &sibling->shard_axis) =
            (size_t)(axis < 0 ? axis + rank : axis);
    conversion->concatenates |= to_concat;
    return CKPT_OK;
}

int ckpt_conversion_shard(ckpt_conversion *conversion, const char *name, int axis)
{
    return choose_axis(conversion, name, axis, false);
}

int ckpt_conversion_concat(ckpt_conversion *conversion, const char *name, int axis)
{
    return choose_axis(conversion, name, axis, true);
}

int ckpt_conversion_set_note(ckpt_conversion *conversion, ckpt_notes notes, const char *key,
                             const char *value)
{
    CKPT_REQUIRE(conversion);
    CKPT_REQUIRE(key);
    CKPT_REQUIRE(value);
    return ckpt__extras_set_note(&conversion->added, notes, key, value);
}

int ckpt_conversion_attach(ckpt_conversion *conversion, ckpt_attachment_kind kind, const char *name,
                           const void *bytes, size_t size)
{
    CKPT_REQUIRE(conversion);
    if (size > 0)
        CKPT_REQUIRE(bytes);
    return ckpt__catalog_attach(&conversion->added,
                                &(ckpt__attachment){kind, name, size, .bytes = size ? bytes : ""});
}

int ckpt_conversion_attach_file(ckpt_conversion *conversion, ckpt_attachment_kind kind,
                                const char *name, const char *path)
{
    CKPT_REQUIRE(conversion);
    CKPT_REQUIRE(path);
    return ckpt__extras_attach_file(&conversion->added, kind, name, path);
}
