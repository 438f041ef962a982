/* The table of variables, with what goes with them. */
#include "inspect/reports.h"

#include "cli/table.h"
#include "cli/text.h"

#include <ckpt/delta.h>
#include <inttypes.h>
#include <string.h>

enum {
    LONGEST_NOTE = 200 /* bytes of a metadata value */
};

static void add_shards(table *rows, const subject *stored, size_t at,
                       const ckpt_stored_variable *variable)
{
    bool split[CKPT_MAX_RANK] = {0};
    for (size_t i = 0; i < variable->component_count; i++) {
        ckpt_stored_component shard = component_at(stored, at, i);
        for (size_t axis = 0; axis < variable->rank; axis++)
            split[axis] |= shard.shape[axis] != variable->shape[axis];
    }
    char axes[4 * CKPT_MAX_RANK + 1] = "";
    size_t count = 0, length = 0;
    for (size_t axis = 0; axis < variable->rank; axis++)
        if (split[axis])
            length += (size_t)snprintf(axes + length, sizeof axes - length, "%s%zu",
                                       count++ ? ", " : "", axis);
    table_add(rows, STYLE_FAINT, "%s%s%s", counted(variable->component_count, "shard").text,
              count > 1 ? " on axes "
              : count   ? " on axis "
                        : "",
              axes);
}

static bool is_ragged(const subject *stored, size_t at, const ckpt_stored_variable *variable)
{
    for (size_t i = 1; is_per_component(variable) && i < variable->component_count; i++) {
        ckpt_stored_component each = component_at(stored, at, i);
        if (each.rank != variable->rank ||
            (each.rank && memcmp(each.shape, variable->shape, each.rank * sizeof(int64_t)) != 0))
            return true;
    }
    return false;
}

static void add_layout(table *rows, const subject *stored, size_t at,
                       const ckpt_stored_variable *variable)
{
    short_text replicas = counted(variable->replica_count, "replica");
    const char *ragged = is_ragged(stored, at, variable) ? ", shapes differ" : "";
    if (variable->kind == CKPT_SHARDED)
        add_shards(rows, stored, at, variable);
    else if (variable->diverged)
        table_add(rows, STYLE_NOTICE, "%s, diverged%s", replicas.text, ragged);
    else if (variable->kind == CKPT_SYNC_ON_READ && variable->aggregation != CKPT_AGGREGATE_NONE)
        table_add(rows, STYLE_FAINT, "%s of %s", ckpt_aggregation_name(variable->aggregation),
                  replicas.text);
    else if (variable->kind != CKPT_PLAIN)
        table_add(rows, STYLE_FAINT, "%s%s", replicas.text, ragged);
}

/* Its box, as --show would take it. */
static char *slices_text(const ckpt_stored_component *shard)
{
    char text[44 * CKPT_MAX_RANK + 1] = "";
    for (size_t axis = 0, length = 0; axis < shard->rank; axis++)
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%" PRId64 ":%" PRId64,
                                   axis ? ", " : "", shard->offset[axis],
                                   shard->offset[axis] + shard->shape[axis]);
    return formatted("[%s]", text);
}

/* The default job, replica and task say nothing. */
static const char *short_device(const char *device)
{
    static const char local[] = "/job:localhost/replica:0/task:0/device:";
    if (!device)
        return "";
    return strncmp(device, local, strlen(local)) == 0 ? device + strlen(local) : device;
}

static void add_component(table *rows, const ckpt_stored_variable *variable,
                          const ckpt_stored_component *part)
{
    uint64_t bytes = count_elements(part->rank, part->shape) * ckpt_dtype_size(variable->dtype);
    char *place = variable->tiled ? slices_text(part) : NULL;
    table_add(rows, STYLE_PLAIN, "  %s%s", variable->name, part->suffix);
    table_add(rows, STYLE_PLAIN, "%s", "");
    table_add(rows, STYLE_PLAIN, "%s", "");
    table_add(rows, STYLE_FAINT, "%s", shape_text(part->rank, part->shape).text);
    table_add(rows, STYLE_FAINT, "%s", size_text(bytes).text);
    table_add(rows, variable->diverged ? STYLE_NOTICE : STYLE_FAINT, "%s",
              place                ? place
              : variable->diverged ? "diverged"
                                   : "");
    table_add(rows, STYLE_FAINT, "%s", short_device(part->device));
    table_add(rows, STYLE_FAINT, "%s", part->file ? part->file : "");
    table_end_row(rows);
    free(place);
}

static void add_variable(table *rows, const subject *stored, size_t at)
{
    ckpt_stored_variable variable = variable_at(stored, at);
    bool components = stored->asked->components;
    table_add(rows, components ? STYLE_STRONG : STYLE_PLAIN, "%s", variable.name);
    table_add(rows, STYLE_PLAIN, "%s", ckpt_kind_name(variable.kind));
    table_add(rows, STYLE_ACCENT, "%s", ckpt_dtype_name(variable.dtype));
    table_add(rows, STYLE_PLAIN, "%s", shape_text(variable.rank, variable.shape).text);
    table_add(rows, STYLE_PLAIN, "%s", size_text(variable.bytes).text);
    add_layout(rows, stored, at, &variable);
    table_end_row(rows);
    for (size_t i = 0; i < variable.alias_count; i++) {
        table_add(rows, STYLE_FAINT, "  = %s", variable.aliases[i]);
        table_end_row(rows);
    }
    for (size_t i = 0; components && i < variable.component_count; i++) {
        ckpt_stored_component part = component_at(stored, at, i);
        add_component(rows, &variable, &part);
    }
}

static void print_totals(const subject *stored)
{
    uint64_t bytes = 0, elements = 0, diverged = 0, devices = 0;
    for (size_t i = 0; i < stored->variables.count; i++) {
        ckpt_stored_variable variable = variable_at(stored, stored->variables.items[i].variable);
        bytes += variable.bytes;
        elements += variable.bytes / ckpt_dtype_size(variable.dtype);
        diverged += variable.diverged;
        devices = variable.replica_count > devices ? variable.replica_count : devices;
    }
    if (stored->variables.count < stored->info.variable_count)
        print_styled(STYLE_STRONG, "%s of ", count_text(stored->variables.count).text);
    print_styled(STYLE_STRONG, "%s, %s, %s", counted(stored->info.variable_count, "variable").text,
                 counted(elements, "element").text, size_text(bytes).text);
    if (devices > 1)
        printf(", on %s", counted(devices, "device").text);
    if (diverged > 0)
        print_styled(STYLE_NOTICE, ", %s diverged", count_text(diverged).text);
    putchar('\n');
    print_styled(STYLE_FAINT, "%s: %s format, %s on disk", stored->path, stored->info.format,
                 size_text(stored->info.stored_bytes).text);
    putchar('\n');
}

static void print_base(const subject *stored)
{
    const char *base = ckpt_reader_base(stored->reader);
    if (!base)
        return;
    print_styled(STYLE_NOTICE, "a delta that saves %.1f%% of the raw size, and needs its base: %s",
                 100 * subject_share_saved(stored), base);
    putchar('\n');
}

static void print_leftovers(const subject *stored)
{
    leftovers found = subject_leftovers(stored);
    if (found.files == 0)
        return;
    print_styled(STYLE_NOTICE, "leftovers of unfinished saves: %s, %s",
                 counted(found.files, "file").text, size_text(found.bytes).text);
    putchar('\n');
}

static void print_metadata(const subject *stored)
{
    table rows = {.alignment = "ll"};
    const char *key;
    table_heading(&rows, "METADATA|VALUE");
    for (size_t i = 0; (key = ckpt_reader_note_key(stored->reader, CKPT_METADATA, i)); i++) {
        const char *text = ckpt_reader_note(stored->reader, CKPT_METADATA, key);
        size_t shown = strnlen(text, LONGEST_NOTE);
        while (shown > 0 && ((unsigned char)text[shown] & 0xc0) == 0x80)
            shown--;
        table_add(&rows, STYLE_PLAIN, "%s", key);
        if (text[shown])
            table_add(&rows, STYLE_PLAIN, "%.*s... (%s; --json has it all)", (int)shown, text,
                      size_text(strlen(text)).text);
        else
            table_add(&rows, STYLE_PLAIN, "%s", text);
        table_end_row(&rows);
    }
    table_print(&rows);
}

void print_listing(const subject *stored)
{
    table rows = {.alignment = "llllrlll"};
    table_heading(&rows, "NAME|KIND|DTYPE|SHAPE|SIZE|LAYOUT|DEVICE|FILE");
    for (size_t i = 0; i < stored->variables.count; i++)
        add_variable(&rows, stored, stored->variables.items[i].variable);
    table_print(&rows);
    print_attachments(stored);
    print_metadata(stored);
    print_totals(stored);
    print_base(stored);
    print_leftovers(stored);
}
