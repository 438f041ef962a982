#include "inspect/damage.h"

#include "cli/json.h"
#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cli/text.h"
#include "inspect/reports.h"
#include "inspect/slabs.h"

void add_damage(damage_list *found, const char *name, const char *message)
{
    APPEND(found, (damage){name ? formatted("%s", name) : NULL, formatted("%s", message)});
}

static void record(void *context, const char *name, const char *message)
{
    add_damage(context, name, message);
}

static uint64_t chosen_bytes(const subject *stored)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < stored->variables.count; i++)
        bytes += variable_at(stored, stored->variables.items[i].variable).bytes;
    return bytes;
}

static void check_everything(const subject *stored, damage_list *found)
{
    ckpt_verify_options options =
        CKPT_VERIFY_OPTIONS(.threads = stored->asked->threads, .on_damage = record,
                            .progress = progress_update, .context = found);
    progress_start("Verifying");
    int status = ckpt_reader_verify(stored->reader, &options);
    if (status != CKPT_ERR_DAMAGED || found->count == 0)
        must(status);
}

static void check_chosen(const subject *stored, damage_list *found)
{
    start_reading("Verifying", chosen_bytes(stored));
    for (size_t i = 0; i < stored->variables.count; i++) {
        size_t at = stored->variables.items[i].variable;
        for (size_t component = 0; component < variable_at(stored, at).component_count;
             component++) {
            value part = value_at(stored, at, component);
            char *name = component_name(stored, at, component);
            int status = read_slabs(&part, NULL, NULL);
            if (status == CKPT_ERR_DAMAGED)
                add_damage(found, name, ckpt_last_error());
            else
                must(status);
            free(name);
        }
    }
}

static int by_message(const void *a, const void *b)
{
    return compare_naturally(((const damage *)a)->message, ((const damage *)b)->message);
}

void find_damage(const subject *stored, damage_list *found)
{
    (stored->asked->only.count > 0 ? check_chosen : check_everything)(stored, found);
    sort(found->items, found->count, sizeof *found->items, by_message);
    progress_erase();
}

void print_damage(const damage_list *found)
{
    for (size_t i = 0; i < found->count; i++) {
        print_styled(STYLE_BAD, "BAD");
        print_styled(STYLE_PLAIN, "  %s", found->items[i].message);
        putchar('\n');
    }
}

json_t *damage_json(const damage_list *found)
{
    json_t *array = json_array();
    for (size_t i = 0; i < found->count; i++) {
        json_t *object = json_object();
        set_member(object, "name", text_json(found->items[i].name));
        set_member(object, "message", text_json(found->items[i].message));
        add_item(array, object);
    }
    return array;
}

void clear_damage(damage_list *found)
{
    for (size_t i = 0; i < found->count; i++) {
        free(found->items[i].name);
        free(found->items[i].message);
    }
    free(found->items);
}

static void print_all_well(const subject *stored)
{
    print_styled(STYLE_GOOD, "OK");
    print_styled(STYLE_PLAIN, "  %s: %s, %s; ", stored->path,
                 counted(stored->variables.count, "variable").text,
                 size_text(chosen_bytes(stored)).text);
    if (stored->info.checksummed)
        puts("every checksum matches");
    else
        printf("all can be read, but the %s format has no checksums\n", stored->info.format);
}

bool report_damage(const subject *stored)
{
    damage_list found = {0};
    find_damage(stored, &found);
    if (stored->asked->json) {
        report_put("ok", json_boolean(found.count == 0));
        report_put("checksummed", json_boolean(stored->info.checksummed));
        report_put("damaged", damage_json(&found));
    } else if (found.count == 0) {
        print_all_well(stored);
    } else {
        print_damage(&found);
    }
    if (found.count > 0)
        complain("%s is damaged in %s%s: %s", stored->path, counted(found.count, "place").text,
                 found.count > 1 ? ", such as" : "", found.items->message);
    clear_damage(&found);
    return found.count == 0;
}
