/* ckpt-save: converts checkpoints, and lays them out for another number of devices. */
#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/steps.h"
#include "cli/terminal.h"
#include "cli/text.h"
#include "save/choices.h"

#include <ckpt/delta.h>
#include <errno.h>
#include <string.h>

/* Other formats are for weights, and several sources could not share the optimizer's names. */
static bool takes_training_state(const request *asked)
{
    static const char *const exports[] = {".safetensors", ".npz", ".h5", ".onnx"};
    const char *ending = strrchr(asked->destination, '.');
    for (size_t i = 0; ending && i < COUNT(exports); i++)
        if (strcmp(ending, exports[i]) == 0)
            return false;
    return asked->sources.count == 1 && !(asked->convert.flags & CKPT_CONVERT_PUBLISH);
}

/* The base is that of the sources that are deltas or, if none is, that of the result. */
static void give_base(request *asked, const char *base, ckpt_reader **readers, char **paths)
{
    asked->save.base = base;
    for (size_t i = 0; i < asked->sources.count; i++) {
        if (!ckpt_reader_base(readers[i]))
            continue;
        must(ckpt_reader_set_base(readers[i], base));
        asked->save.base = NULL;
        if (!asked->quiet)
            note("%s is a delta, so --base says where its base is, and %s will be whole", paths[i],
                 asked->destination);
    }
}

/* `base` may be NULL. */
static ckpt_conversion *open_sources(request *asked, const char *base)
{
    size_t count = asked->sources.count;
    ckpt_reader **readers = allocate(count, sizeof *readers);
    char **paths = allocate(count, sizeof *paths);
    uint32_t flags =
        asked->open_flags | (takes_training_state(asked) ? CKPT_OPEN_TRAINING_STATE : 0);
    ckpt_conversion *conversion;
    for (size_t i = 0; i < count; i++) {
        paths[i] = checkpoint_path(asked->sources.items[i], asked->quiet);
        must(ckpt_reader_open(paths[i], flags, &readers[i]));
    }
    if (base)
        give_base(asked, base, readers, paths);
    must(ckpt_conversion_new(readers, (const char *const *)paths, count, &conversion));
    for (size_t i = 0; i < count; i++) {
        ckpt_reader_free(readers[i]);
        free(paths[i]);
    }
    free(readers);
    free(paths);
    return conversion;
}

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void add_extras(const request *asked, ckpt_conversion *conversion)
{
    for (size_t i = 0; i < asked->metadata.count; i++) {
        const text_pair *pair = &asked->metadata.items[i];
        must(ckpt_conversion_set_note(conversion, CKPT_METADATA, pair->from, pair->to));
    }
    for (size_t i = 0; i < asked->assets.count; i++) {
        const char *path = asked->assets.items[i], *name = file_name(path);
        must(ckpt_conversion_attach_file(conversion, CKPT_ASSET, name, path));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(file_name(asked->assets.items[earlier]), name) == 0)
                fail("two assets would be named '%s'", name);
    }
}

static _Noreturn void explain_failure(const request *asked, int status)
{
    if (status == CKPT_ERR_CANCELLED) {
        complain("interrupted; %s is as it was", asked->destination);
        resume_interrupt();
    }
    /* Not even --force puts a folder in a file's place. */
    if (status == CKPT_ERR_EXISTS && !(asked->save.flags & CKPT_SAVE_OVERWRITE) &&
        !strstr(ckpt_last_error(), "not a folder"))
        fail("%s; --force replaces it", ckpt_last_error());
    if (status == CKPT_ERR_UNMATCHED)
        fail("%s: --remap first, cycle or a list", ckpt_last_error());
    fail("%s", ckpt_last_error());
}

/* The result is committed by now, so a summary that cannot be written is no failure. */
static void summarise(const request *asked, const ckpt_save_stats *stats)
{
    print_styled(STYLE_GOOD, "Saved");
    print_styled(STYLE_PLAIN, " %s: %s, %s (%s on disk) in %s", asked->destination,
                 counted(stats->variables, "variable").text, size_text(stats->bytes).text,
                 size_text(stats->stored_bytes).text, duration_text(stats->seconds).text);
    if (asked->save.base)
        print_styled(STYLE_PLAIN, ", as a delta that needs %s", asked->save.base);
    putchar('\n');
    if (fflush(stdout) != 0 && errno != EPIPE)
        warning("%s is saved, but standard output cannot be written: %s", asked->destination,
                strerror(errno));
}

int main(int argc, char **argv)
{
    request asked;
    note_list notes = {0};
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    command_start("ckpt-save");
    request_parse(&asked, argc, argv);
    if (steps_in(asked.destination))
        fail("%s is a manager's folder; name a step in it, or another place", asked.destination);
    char *base = asked.base ? checkpoint_path(asked.base, asked.quiet) : NULL;
    ckpt_conversion *conversion = open_sources(&asked, base);
    make_choices(&asked, conversion, &notes);
    add_extras(&asked, conversion);

    asked.save.progress = progress_update;
    asked.save.stats = &stats;
    if (!asked.quiet)
        progress_start("Saving");
    catch_interrupts();
    int status = ckpt_conversion_write(conversion, asked.destination, &asked.convert);
    if (status != CKPT_OK)
        explain_failure(&asked, status);
    progress_erase();

    for (size_t i = 0; i < notes.count; i++) {
        if (!asked.quiet)
            note("%s", notes.items[i]);
        free(notes.items[i]);
    }
    for (size_t i = 0; ckpt_conversion_warning(conversion, i); i++)
        warning("%s", ckpt_conversion_warning(conversion, i));
    say_library_warnings();
    if (!asked.quiet)
        summarise(&asked, &stats);
    free(notes.items);
    free(base);
    ckpt_conversion_free(conversion);
    request_clear(&asked);
    return EXIT_SUCCESS;
}
