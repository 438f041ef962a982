/* The options and the members of the JSON reports. Scripts rely on them, so these lists only grow.
 */
#include "shell.h"

#define MAN_PAGE(command) " '" SOURCE_ROOT "/man/" command ".1'"
#define AS_A_SET " | sort -u | xargs"

#define CHECK_OPTIONS(command, expected)                                                           \
    check_options(                                                                                 \
        (const char *[]){                                                                          \
            command " --help | grep -oE '^  (-[a-z], )?--[a-z-]+' | tr -s ', ' '\\n'" AS_A_SET,    \
            "sed -n '/^.Ss JSON/q; /^.It Fl/p'" MAN_PAGE(                                          \
                command) " | "                                                                     \
                         "grep -oE '(Fl |, -)[a-z-]+' | sed 's/^Fl /-/; s/^, /-/'" AS_A_SET},      \
        expected)

static void check_options(const char *const listings[2], const char *expected)
{
    CHECK_TEXT(RUN(listings[0])->out, expected);
    CHECK_TEXT(RUN(listings[1])->out, expected);
}

TEST(the_help_and_the_man_pages_have_the_same_options)
{
    CHECK_OPTIONS(
        "ckpt-save",
        "--asset --base --cast --cast-floats --compress --concat --devices --exclude --force "
        "--function "
        "--help --max-shard-size --meta --only --output --per-replica --publish --quiet "
        "--raw-names --remap --rename --shard --threads --tied-once --version -f -h -o -q\n");
    CHECK_OPTIONS("ckpt-inspect", "--atol --base --components --diff --help --json --only --raw "
                                  "--raw-names --rtol --show --stats --threads --verify --version "
                                  "-h\n");
#ifdef CKPT_WITH_RUN
    CHECK_OPTIONS("ckpt-run", "--devices --force --help --input --inputs --max-memory --operators "
                              "--output --quiet --version -f -h -i -o -q\n");
#endif
}

/* The members at any depth are `expected`, and the man page names each. */
#define CHECK_MEMBERS(arguments, expected)                                                         \
    check_members("(ckpt-inspect --json " arguments "; true) | grep -oE '\"[a-z_]+\":' | "         \
                  "tr -d '\":'" AS_A_SET " | tee members",                                         \
                  expected "\n")

static void check_members(const char *line, const char *expected)
{
    CHECK_TEXT(RUN(line)->out, expected);
    CHECK_TEXT(RUN("for member in $(< members); do grep -qw \"^.Cm .*$member\"" MAN_PAGE(
                       "ckpt-inspect") " || echo $member; done")
                   ->out,
               "");
}

TEST(the_reports_have_the_members_that_the_man_page_names)
{
    WRITE("a", FLOATS("w", "2", 1, 2));
    WRITE("b", FLOATS("w", "2", 1, 3));
    RUN("ckpt-save a -o run/step-1");
    CHECK_MEMBERS("a --stats --verify",
                  "aggregation aliases annotations assets bytes checksummed components damaged "
                  "dataset device diverged dtype file finite format functions histogram inf kind "
                  "max mean metadata min name nan offset ok path replicas shape stats std "
                  "stored_bytes tiled variables warnings");
    CHECK_MEMBERS("a --show w", "dtype name path shape values");
    CHECK_MEMBERS("a --diff b",
                  "beyond_tolerance compared differences dtype equal max_error "
                  "max_error_at name nan_on_one_side other path shape status unequal");
    CHECK_MEMBERS("missing", "error");
    RUN("rm run/step-1/*.h5");
    CHECK_MEMBERS(
        "run --verify",
        "damaged latest leftovers message metrics name ok other_run path status step steps "
        "stored_bytes time");
#ifdef CKPT_WITH_ONNX
    save_functions();
    CHECK_MEMBERS("model | sed -n '/\"functions\"/,/^  ]/p'",
                  "bytes file functions inputs name outputs signature type");
#endif
}
