/* --verify: reads every byte, and lists all that is damaged. */
#include "inspect/reports.h"

#include "cli/json.h"
#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cli/text.h"
#include "inspect/slabs.h"

struct damage {
    char *name; /* NULL outside any component */
    char *message;
};

typedef LIST(struct damage) damage_list;

static void record(void *context, const char *name, const char *message)
{
    damage_list *found = context;
    APPEND(found, (struct damage){name ? formatted("%s", name) : NULL, formatted("%s", message)});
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

static void check_chosen(const subject *stored, uint64_t bytes, damage_list *found)
{
    start_reading("Verifying", bytes);
    for (size_t i = 0; i < stored->variables.count; i++) {
        size_t at = stored->variables.items[i].variable;
        for (size_t component = 0; component < variable_at(stored, at).component_count;
             component++) {
            value part = value_at(stored, at, component);
            int status = read_slabs(&part, NULL, NULL);
            if (status == CKPT_ERR_DAMAGED)
                record(found, component_at(stored, at, component)->name, ckpt_last_error());
            else
                must(status);
        }
    }
}

static int by_message(const void *a, const void *b)
{
    return compare_naturally(((const struct damage *)a)->message,
                             ((const struct damage *)b)->message);
}

static void put_verdict(const subject *stored, const damage_list *found)
{
    report_put("ok", json_boolean(found->count == 0));
    report_put("checksummed", json_boolean(stored->info.checksummed));
    report_open_array("damaged", false);
    for (size_t i = 0; i < found->count; i++) {
        json_t *object = json_object();
        set_member(object, "name", text_json(found->items[i].name));
        set_member(object, "message", text_json(found->items[i].message));
        report_put(NULL, object);
    }
    report_close();
}

static void print_verdict(const subject *stored, uint64_t bytes, const damage_list *found)
{
    progress_erase();
    for (size_t i = 0; i < found->count; i++) {
        print_styled(STYLE_BAD, "BAD");
        print_styled(STYLE_PLAIN, "  %s", found->items[i].message);
        putchar('\n');
    }
    if (found->count > 0)
        return;
    print_styled(STYLE_GOOD, "OK");
    print_styled(STYLE_PLAIN, "  %s: %s, %s; ", stored->path,
                 counted(stored->variables.count, "variable").text, size_text(bytes).text);
    if (stored->info.checksummed)
        puts("every checksum matches");
    else
        printf("all can be read, but this %s file has no checksums to prove its values\n",
               stored->info.format);
}

bool report_damage(const subject *stored)
{
    damage_list found = {0};
    uint64_t bytes = 0;
    for (size_t i = 0; i < stored->variables.count; i++)
        bytes += variable_at(stored, stored->variables.items[i].variable).bytes;
    if (stored->asked->only.count > 0)
        check_chosen(stored, bytes, &found);
    else
        check_everything(stored, &found);
    sort(found.items, found.count, sizeof *found.items, by_message);
    if (stored->asked->json)
        put_verdict(stored, &found);
    else
        print_verdict(stored, bytes, &found);
    if (found.count > 0)
        complain("%s is damaged in %s%s: %s", stored->path, counted(found.count, "place").text,
                 found.count > 1 ? ", such as" : "", found.items->message);
    for (size_t i = 0; i < found.count; i++) {
        free(found.items[i].name);
        free(found.items[i].message);
    }
    free(found.items);
    return found.count == 0;
}
