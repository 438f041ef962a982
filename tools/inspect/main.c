/* ckpt-inspect: lists, checks, summarises, prints and compares checkpoints. */
#include "cli/json.h"
#include "cli/messages.h"
#include "cli/steps.h"
#include "inspect/reports.h"

static bool compare_with_other(const subject *stored)
{
    subject other;
    subject_open(&other, stored->asked, stored->asked->diff);
    check_only(stored, &other);
    subject_warn(stored);
    subject_warn(&other);
    bool equal = report_differences(stored, &other);
    subject_close(&other);
    return equal;
}

/* A listing comes from the manifest alone, and must not pass for that of a whole checkpoint. */
static void require_files(const subject *stored)
{
    must(ckpt_reader_verify(stored->reader, &CKPT_VERIFY_OPTIONS(.flags = CKPT_VERIFY_SIZES_ONLY)));
}

static bool survey(const subject *stored)
{
    const request *asked = stored->asked;
    bool well = true;
    check_only(stored, NULL);
    subject_warn(stored);
    if (asked->stats)
        well = report_stats(stored);
    else if (asked->json)
        put_listing(stored, NULL, NULL);
    else if (!asked->verify || asked->components)
        print_listing(stored);
    if (!asked->stats && !asked->verify)
        require_files(stored);
    return asked->verify ? report_damage(stored) && well : well;
}

static bool inspect(const request *asked)
{
    subject stored;
    bool well = true;
    subject_open(&stored, asked, asked->path);
    if (asked->raw)
        write_raw(&stored);
    else if (asked->show)
        show_values(&stored);
    else
        well = asked->diff ? compare_with_other(&stored) : survey(&stored);
    subject_close(&stored);
    return well;
}

static bool concerns_variables(const request *asked)
{
    return asked->components || asked->stats || asked->only.count > 0 || asked->show ||
           asked->raw || asked->diff;
}

int main(int argc, char **argv)
{
    request asked;
    command_start("ckpt-inspect");
    request_parse(&asked, argc, argv);
    if (asked.json)
        report_begin();
    ckpt_steps *steps = concerns_variables(&asked) ? NULL : steps_in(asked.path);
    bool well = steps ? report_steps(&asked, steps) : inspect(&asked);
    ckpt_steps_free(steps);
    free(asked.only.items);
    return command_finish(well ? EXIT_SUCCESS : EXIT_FAILURE);
}
