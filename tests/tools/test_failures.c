/* Each failure is one line and status 1, and leaves what was there untouched. */
#include "shell.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Every file's name and contents, but for the test's own. */
#define SNAPSHOT                                                                                   \
    "(find . ! -name '.out' ! -name '.err' ! -name .before | sort; "                               \
    "find * -type f -size -2000 -exec cksum {} + | sort)"

static void remember_files(void)
{
    RUN(SNAPSHOT " > .before");
}

static void check_files_unchanged(void)
{
    RUN(SNAPSHOT " | diff .before - >&2");
}

static void save_model(void)
{
    write_model();
    RUN("ckpt-save model.safetensors -o good --compress none");
    RUN("ckpt-save model.safetensors -o good.safetensors");
}

TEST(a_missing_foreign_cut_or_damaged_source_changes_nothing)
{
    save_model();
    RUN("echo 'not a checkpoint' > foreign; head -c -3 model.safetensors > cut; "
        "cp -r good short; truncate -s -1 short/*.h5; cp -r good lost; rm lost/*.h5; "
        "cp -r good edited; sed -i s/int32/uint32/ edited/manifest.json; cp -r good flipped");
    DAMAGE("flipped", 10, 11, 12, 13);
    remember_files();
    static const char *const cases[][2] = {
        {"missing", "missing"},    {"foreign", "foreign"}, {"cut", "cut"},
        {"short", ".h5"},          {"lost", ".h5"},        {"edited", "manifest.json"},
        {"flipped", "norm.weight"}};
    static const char *const uses[] = {
        "ckpt-save %s -o new/folder",        "ckpt-save %s -o good --force",
        "ckpt-save %s -o new.safetensors",   "ckpt-save %s -o good.safetensors --force",
        "ckpt-inspect %s --verify",          "ckpt-inspect %s --stats",
        "ckpt-inspect %s --raw norm.weight", "ckpt-inspect good --diff %s"};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        for (size_t use = 0; use < sizeof uses / sizeof *uses; use++) {
            char line[128];
            const char *hole = strstr(uses[use], "%s");
            snprintf(line, sizeof line, "%.*s%s%s", (int)(hole - uses[use]), uses[use], cases[i][0],
                     hole + 2);
            check_refusal(run(line), 1, cases[i][1], line, __LINE__);
        }
    }
    check_files_unchanged();
}

TEST(a_destination_is_replaced_only_by_force)
{
    save_model();
    remember_files();
    REFUSES("ckpt-save model.safetensors -o good --only step", 1, "--force");
    REFUSES("ckpt-save model.safetensors -o good.safetensors --only step", 1, "--force");
    REFUSES("ckpt-save good -o .before --force", 1, "not a folder");
    CHECK_LACKS(REFUSES("ckpt-save good -o .before", 1, "not a folder")->err, "--force");
    check_files_unchanged();
}

TEST(a_limit_on_the_size_of_files_is_an_ordinary_failure)
{
    save_model();
    WRITE("big", ((tensor){"zeros", "U8", "8000000", NULL, 8000000}));
    remember_files();
    REFUSES("ulimit -f 100; ckpt-save big -o good --force --compress none", 1, "File too large");
    REFUSES("ulimit -f 100; ckpt-save big -o good.safetensors --force", 1, "File too large");
    REFUSES("ulimit -f 100; ckpt-inspect big --raw zeros", 1, "File too large");
    check_files_unchanged();
}

/* The source is a hole of 8 GiB, which takes far longer to save than the signal to arrive. */
static void interrupt(const char *line, const char *unfinished, size_t files, int signal_number)
{
    pid_t child = start(line);
    for (int i = 0; i < 20000 && test_count_files(unfinished) < files; i++)
        usleep(1000);
    kill(child, signal_number);
    check_refusal(finish(child), 128 + signal_number, "interrupted", line, __LINE__);
    check_files_unchanged();
}

TEST(a_signal_cancels_a_save_and_leaves_nothing_behind)
{
    save_model();
    WRITE("huge", ((tensor){"zeros", "U8", "8589934592", NULL, (size_t)8 << 30}));
    remember_files();
    interrupt("exec ckpt-save huge -o new/folder", "new/folder/*", 1, SIGINT);
    interrupt("exec ckpt-save huge -o good --force", "good/*", 3, SIGTERM);
    interrupt("exec ckpt-save huge -o good.safetensors --force", ".*.tmp", 1, SIGHUP);
}

TEST(output_that_cannot_be_written_is_a_failure)
{
    save_model();
    REFUSES("ckpt-inspect good > /dev/full", 1, "No space left");
    REFUSES("ckpt-inspect good --json > /dev/full", 1, "No space left");
    REFUSES("ckpt-inspect good --raw step > /dev/full", 1, "No space left");
    REFUSES("ckpt-inspect good >&-", 1, "standard output");
    REFUSES("ckpt-save --help > /dev/full", 1, "No space left");
}

TEST(a_closed_pipe_ends_a_report_without_a_message)
{
    WRITE("big", ((tensor){"zeros", "U8", "8000000", NULL, 8000000}));
    CHECK_TEXT(run("ckpt-inspect big --raw zeros | head -c 1")->err, "");
    const outcome *ended = run("ckpt-inspect big --show zeros --json | head -c 1");
    CHECK_INT(ended->status, 1);
    CHECK_TEXT(ended->err, "");
}

TEST(a_save_succeeds_wherever_its_messages_go)
{
    write_model();
    CHECK_HAS(RUN("ckpt-save model.safetensors -o a > /dev/full")->err, "a is saved");
    RUN("ckpt-save model.safetensors -o b --shard '*=1' <&- >&- 2>&-");
    RUN("ckpt-inspect a --verify && ckpt-inspect b --verify");
}

TEST(json_is_valid_after_a_failure)
{
    save_model();
    DAMAGE("good", 10, 11, 12, 13);
    CHECK_HAS(json_at(run_json("ckpt-inspect $'no\\xff' --json", 1), "error"), "no\ufffd");
    CHECK_HAS(json_at(run_json("ckpt-inspect good --json --show norm.weight", 1), "error"), "norm");
    json_t *stats = run_json("ckpt-inspect good --json --stats", 1);
    CHECK_HAS(json_at(stats, "variables/2/error"), "norm.weight");
    CHECK_TEXT(json_at(stats, "variables/3/stats/max"), "14");
    json_t *diff = run_json("ckpt-inspect good --json --diff model.safetensors", 1);
    CHECK_TEXT(json_at(diff, "differences/0/status"), "\"unreadable\"");
}

TEST(a_listing_fails_where_a_file_is_missing_or_cut)
{
    save_model();
    RUN("cp -r good short; truncate -s -1 short/*.h5; cp -r good lost; rm lost/*.h5");
    CHECK_HAS(REFUSES("ckpt-inspect lost", 1, ".h5 is missing")->out, "a.weight");
    REFUSES("ckpt-inspect short --components", 1, "but should have");
    CHECK_HAS(json_at(run_json("ckpt-inspect lost --json", 1), "error"), ".h5 is missing");
}
