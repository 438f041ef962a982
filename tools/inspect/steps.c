/* The steps of a manager's folder, oldest commit first. */
#include "inspect/reports.h"

#include "cli/json.h"
#include "cli/messages.h"
#include "cli/steps.h"
#include "cli/table.h"
#include "cli/text.h"
#include "inspect/damage.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

struct run {
    const request *asked;
    const ckpt_steps *steps;
    size_t count;
    int64_t latest;
    damage_list *damage;  /* of each step */
    text_list metrics;    /* the names that any step has */
    step_leftovers *left; /* one for each folder that has any */
    size_t left_count;
};

static void find_leftovers(struct run *run)
{
    size_t folders = run->count;
    while (ckpt_steps_unfinished(run->steps, folders - run->count))
        folders++;
    run->left = allocate(folders, sizeof *run->left);
    for (size_t at = 0; at < folders; at++) {
        step_leftovers found =
            leftovers_in(at < run->count ? step_at(run->steps, at).path
                                         : ckpt_steps_unfinished(run->steps, at - run->count));
        if (found.files > 0)
            run->left[run->left_count++] = found;
    }
}

static void put_leftovers(const struct run *run)
{
    report_open_array("leftovers", false);
    for (size_t i = 0; i < run->left_count; i++) {
        json_t *object = json_object();
        set_member(object, "path", text_json(run->left[i].path));
        set_member(object, "files", unsigned_json(run->left[i].files));
        set_member(object, "bytes", unsigned_json(run->left[i].bytes));
        report_put(NULL, object);
    }
    report_close();
}

static void print_leftovers(const struct run *run)
{
    for (size_t i = 0; i < run->left_count; i++) {
        print_styled(STYLE_NOTICE, "%s: leftovers of an unfinished save, %s in %s",
                     strrchr(run->left[i].path, '/') + 1, size_text(run->left[i].bytes).text,
                     counted(run->left[i].files, "file").text);
        putchar('\n');
    }
}

static void examine(struct run *run, size_t at)
{
    ckpt_step_info step = step_at(run->steps, at);
    if (step.problem) {
        add_damage(&run->damage[at], NULL, step.problem);
    } else if (run->asked->verify) {
        subject stored;
        subject_open(&stored, run->asked, step.path);
        find_damage(&stored, &run->damage[at]);
        subject_close(&stored);
    }
    for (size_t i = 0; i < step.metric_count; i++) {
        size_t known = 0;
        while (known < run->metrics.count &&
               strcmp(run->metrics.items[known], step.metrics[i].name) != 0)
            known++;
        if (known == run->metrics.count)
            APPEND(&run->metrics, step.metrics[i].name);
    }
}

struct status {
    const char *word;
    style look;
};

static struct status status_of(const struct run *run, size_t at)
{
    ckpt_step_info step = step_at(run->steps, at);
    if (run->damage[at].count > 0)
        return (struct status){step.flags & CKPT_STEP_UNREADABLE ? "unreadable" : "damaged",
                               STYLE_BAD};
    if (step.flags & CKPT_STEP_ABANDONED)
        return (struct status){"abandoned", STYLE_NOTICE};
    return step.number == run->latest ? (struct status){"latest", STYLE_GOOD}
                                      : (struct status){"kept", STYLE_FAINT};
}

/* Local for people, and UTC for programs. Empty if it was not recorded. */
static short_text time_text(int64_t milliseconds, bool local)
{
    short_text out = {""};
    time_t seconds = (time_t)(milliseconds / 1000);
    struct tm parts;
    if (milliseconds != 0 && (local ? localtime_r : gmtime_r)(&seconds, &parts))
        strftime(out.text, sizeof out.text, local ? "%F %T" : "%FT%TZ", &parts);
    return out;
}

static void put_step(const struct run *run, size_t at)
{
    ckpt_step_info step = step_at(run->steps, at);
    json_t *object = json_object(), *metrics = json_object();
    for (size_t i = 0; i < step.metric_count; i++)
        set_member(metrics, step.metrics[i].name, real_json(step.metrics[i].value));
    set_member(object, "step", json_integer(step.number));
    set_member(object, "path", text_json(step.path));
    set_member(object, "status", text_json(status_of(run, at).word));
    set_member(object, "other_run", json_boolean(step.flags & CKPT_STEP_OTHER_RUN));
    set_member(object, "time",
               step.time_ms ? text_json(time_text(step.time_ms, false).text) : json_null());
    set_member(object, "stored_bytes", unsigned_json(step.stored_bytes));
    if (step.base)
        set_member(object, "base", text_json(step.base));
    set_member(object, "metrics", metrics);
    set_member(object, "damaged", damage_json(&run->damage[at]));
    report_put(NULL, object);
}

static void put_steps(const struct run *run, bool whole)
{
    report_put("path", text_json(run->asked->path));
    report_put("latest", run->latest == CKPT_NO_STEP ? json_null() : json_integer(run->latest));
    report_open_array("steps", false);
    for (size_t at = 0; at < run->count; at++)
        put_step(run, at);
    report_close();
    put_leftovers(run);
    if (run->asked->verify)
        report_put("ok", json_boolean(whole));
}

static void add_step(table *rows, const struct run *run, size_t at)
{
    ckpt_step_info step = step_at(run->steps, at);
    struct status status = status_of(run, at);
    table_add(rows, step.number == run->latest ? STYLE_STRONG : STYLE_PLAIN, "%" PRId64,
              step.number);
    table_add(rows, status.look, "%s%s%s%s", status.word,
              step.flags & CKPT_STEP_OTHER_RUN ? ", other run" : "", step.base ? ", delta of " : "",
              step.base ? strrchr(step.base, '/') + 1 : "");
    table_add(rows, STYLE_PLAIN, "%s", time_text(step.time_ms, true).text);
    table_add(rows, STYLE_PLAIN, "%s",
              step.variable_count ? count_text(step.variable_count).text : "");
    table_add(rows, STYLE_PLAIN, "%s", step.stored_bytes ? size_text(step.stored_bytes).text : "");
    for (size_t column = 0; column < run->metrics.count; column++) {
        size_t i = 0;
        while (i < step.metric_count &&
               strcmp(step.metrics[i].name, run->metrics.items[column]) != 0)
            i++;
        if (i < step.metric_count)
            table_add(rows, STYLE_ACCENT, "%.6g", step.metrics[i].value);
        else
            table_add(rows, STYLE_FAINT, "-");
    }
    table_end_row(rows);
}

static void print_table(const struct run *run)
{
    char *alignment = formatted("rllrr%*s", (int)run->metrics.count, "");
    memset(alignment + strlen("rllrr"), 'r', run->metrics.count);
    table rows = {.alignment = alignment, .has_heading = true};
    static const char *const titles[] = {"STEP", "STATUS", "SAVED", "VARIABLES", "ON DISK"};
    for (size_t i = 0; i < COUNT(titles) + run->metrics.count; i++)
        table_add(&rows, STYLE_STRONG, "%s",
                  i < COUNT(titles) ? titles[i] : run->metrics.items[i - COUNT(titles)]);
    table_end_row(&rows);
    for (size_t at = 0; at < run->count; at++)
        add_step(&rows, run, at);
    table_print(&rows);
    free(alignment);
}

static void print_steps(const struct run *run, bool whole)
{
    if (run->count > 0)
        print_table(run);
    for (size_t at = 0; at < run->count; at++)
        print_damage(&run->damage[at]);
    print_leftovers(run);
    print_styled(STYLE_STRONG, "%s in %s", counted(run->count, "step").text, run->asked->path);
    puts(run->asked->verify && whole ? "; every checksum matches" : "");
}

bool report_steps(const request *asked, const ckpt_steps *steps)
{
    struct run run = {asked, steps, ckpt_steps_count(steps), .latest = ckpt_steps_latest(steps)};
    size_t damaged = 0;
    const char *example = NULL;
    run.damage = allocate(run.count, sizeof *run.damage);
    for (size_t at = 0; at < run.count; at++) {
        examine(&run, at);
        if (run.damage[at].count > 0 && damaged++ == 0)
            example = run.damage[at].items->message;
    }
    find_leftovers(&run);
    bool whole = damaged == 0 && run.count > 0;
    (asked->json ? put_steps : print_steps)(&run, whole);
    if (run.count == 0)
        complain("%s has no step, only the leftovers of unfinished saves", asked->path);
    if (damaged > 0)
        complain("%s of %s cannot be restored: %s", counted(damaged, "step").text, asked->path,
                 example);
    for (size_t at = 0; at < run.count; at++)
        clear_damage(&run.damage[at]);
    free(run.damage);
    free(run.metrics.items);
    free(run.left);
    return whole;
}
