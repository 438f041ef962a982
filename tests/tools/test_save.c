#include "shell.h"

/* The variables of write_model(), in natural order. */
#define BIAS "variables/0/"
#define WEIGHT "variables/1/"
#define NORM "variables/2/"

TEST(a_model_goes_to_4_devices_then_3_then_1_and_back)
{
    write_model();
    CHECK_HAS(RUN("ckpt-save model.safetensors -o four --devices 4 --shard '*.weight=0'")->out,
              "Saved four: 4 variables, 56 B");
    json_t *four = run_json("ckpt-inspect four --json", 0);
    CHECK_TEXT(json_at(four, BIAS "kind"), "\"mirrored\"");
    CHECK_TEXT(json_at(four, BIAS "replicas"), "4");
    CHECK_TEXT(json_at(four, WEIGHT "components/3/shape"), "[0,3]");
    CHECK_HAS(json_at(four, WEIGHT "components/3/device"), "CPU:3");
    CHECK_RAW("four --raw a.weight@shard_1", 4, 5, 6);

    CHECK_HAS(RUN("ckpt-save four -o three --devices 3 --shard '*.weight=1'")->err,
              "passes over 1 variable with no axis 1: norm.weight");
    CHECK_RAW("three --raw a.weight@shard_2", 3, 6);
    CHECK_RAW("three --raw norm.weight@shard_0", 10, 11);

    CHECK_TEXT(RUN("ckpt-save three -o one --devices 1 --quiet")->out, "");
    RUN("ckpt-save one -o back.safetensors");
    CHECK_RAW("back.safetensors --raw a.weight", 1, 2, 3, 4, 5, 6);
    RUN("ckpt-inspect back.safetensors --diff model.safetensors");
}

TEST(the_layout_stays_unless_asked_and_shards_keep_their_axis)
{
    write_model();
    RUN("ckpt-save model.safetensors -o three --devices 3 --shard a.weight=-1");
    RUN("ckpt-save three -o same && ckpt-save three -o two --devices 2");
    CHECK_RAW("same --raw a.weight@shard_2", 3, 6);
    CHECK_RAW("two --raw a.weight@shard_0", 1, 2, 4, 5);
    RUN("ckpt-save three -o more --shard a.bias=0");
    CHECK_RAW("more --raw a.bias@shard_2", 9);
}

TEST(the_last_glob_that_fits_wins)
{
    write_model();
    RUN("ckpt-save model.safetensors -o out --devices 2 --shard '*=0' --shard '*.weight=1' "
        "--cast '*=int64' --cast 'a.*=int8'");
    json_t *out = run_json("ckpt-inspect out --json", 0);
    CHECK_TEXT(json_at(out, WEIGHT "components/1/offset"), "[0,2]");
    CHECK_TEXT(json_at(out, NORM "components/1/offset"), "[2]");
    CHECK_TEXT(json_at(out, WEIGHT "dtype"), "\"int8\"");
    CHECK_TEXT(json_at(out, NORM "dtype"), "\"int64\"");
    CHECK_TEXT(RUN("ckpt-inspect out --raw a.bias")->out, "\7\10\11");
}

TEST(variables_are_chosen_and_renamed)
{
    write_model();
    RUN("ckpt-save model.safetensors -o out --only 'a.*' --only step --exclude '*bias' "
        "--rename a.=x/ --rename =old/ --cast 'x/*=int16'");
    json_t *out = run_json("ckpt-inspect out --json", 0);
    CHECK_TEXT(json_at(out, "variables/0/name"), "\"old/step\"");
    CHECK_TEXT(json_at(out, "variables/1/name"), "\"x/weight\"");
    CHECK_TEXT(json_at(out, "variables/1/dtype"), "\"int16\"");
    CHECK_TEXT(json_at(out, "variables/2"), "absent");
}

#define SAVE "ckpt-save model.safetensors -o out "

TEST(a_choice_that_means_nothing_is_refused)
{
    write_model();
    REFUSES(SAVE "--only a.wieght", 1, "did you mean 'a.weight'");
    REFUSES(SAVE "--exclude weight", 1, "did you mean '*weight'");
    REFUSES(SAVE "--exclude '*'", 1, "no variable");
    REFUSES(SAVE "--shard 'z*=0'", 1, "'z*' matches no variable");
    REFUSES(SAVE "--shard a.bias=1", 1, "a.bias has the shape [3], and so no axis 1");
    REFUSES(SAVE "--only step --cast 'a.*=int8'", 1, "left out");
    REFUSES(SAVE "--rename z=y", 1, "no name starts with 'z'");
    REFUSES(SAVE "--rename step=", 1, "empty");
    REFUSES(SAVE "--rename norm=a", 1, "'a.weight'");
    REFUSES(SAVE "--function f", 1, "'f'");
    CHECK_INT(test_count_files("out"), 0);
}

TEST(a_cast_that_may_lose_integers_says_so)
{
    WRITE("model.safetensors", INTS("step", "", 1000));
    CHECK_HAS(RUN(SAVE "--cast '*=bfloat16' --quiet")->err, "step is cast from int32 to bfloat16");
    REFUSES(SAVE "--force --cast '*=int8'", 1, "step");
}

TEST(metadata_and_assets_are_added_and_carried)
{
    write_model();
    RUN("mkdir d; echo words > d/vocab.txt; " SAVE "--meta a=b=c --meta k=1 --asset d/vocab.txt");
    RUN("rm -r d; ckpt-save out -o next --devices 2 --meta k=2 --compress 3 --threads 1");
    json_t *next = run_json("ckpt-inspect next --json --verify", 0);
    CHECK_TEXT(json_at(next, "metadata"), "{\"a\":\"b=c\",\"k\":\"2\"}");
    CHECK_TEXT(json_at(next, "assets/0/name"), "\"vocab.txt\"");
    RUN("grep -qrx words next");
    CHECK_HAS(RUN("ckpt-save next -o next.safetensors")->err, "'vocab.txt' is left out");
    REFUSES(SAVE "--force --asset missing", 1, "missing");
    REFUSES(SAVE "--force --asset model.safetensors --asset ./model.safetensors", 1, "two assets");
}

TEST(compression_can_be_turned_off)
{
    WRITE("model.safetensors", ((tensor){"zeros", "U8", "1000000", NULL, 1000000}));
    RUN(SAVE "&& test $(cat out/*.h5 | wc -c) -lt 100000");
    RUN(SAVE "--force --compress none && test $(cat out/*.h5 | wc -c) -gt 1000000");
}

TEST(safetensors_are_cut_into_shards)
{
    write_model();
    RUN("ckpt-save model.safetensors -o cut/model.safetensors --max-shard-size 24");
    CHECK_INT(test_count_files("cut/model-*-of-00003.safetensors"), 3);
    RUN("ckpt-inspect cut/model.safetensors.index.json --diff model.safetensors");
}

TEST(a_source_can_be_replaced_by_its_conversion)
{
    write_model();
    RUN(SAVE "&& ckpt-save out -o out --force --devices 2 --shard a.weight=0");
    CHECK_RAW("out --raw a.weight@shard_1", 4, 5, 6);
    CHECK_INT(test_count_files("out/*"), 2);
    RUN("ckpt-save model.safetensors -o model.safetensors --force --rename a.=b.");
    CHECK_RAW("model.safetensors --raw b.bias", 7, 8, 9);
}

static void write_ranks(void)
{
    WRITE("r0", INTS("w", "2,1", 1, 4), INTS("same", "", 7), INTS("seed", "", 10));
    WRITE("r1", INTS("w", "2,2", 2, 3, 5, 6), INTS("same", "", 7), INTS("seed", "", 11));
}

TEST(several_sources_are_merged_unless_names_clash)
{
    write_model();
    write_ranks();
    RUN("ckpt-save r0 model.safetensors -o out");
    CHECK_RAW("out --raw seed", 10);
    CHECK_RAW("out --raw step", 14);
    REFUSES("ckpt-save r0 r1 -o both", 1, "is in both r0 and r1");
}

TEST(each_source_can_be_a_replica)
{
    write_model();
    write_ranks();
    RUN("ckpt-save r1 r0 --per-replica -o out");
    CHECK_RAW("out --raw seed", 11);
    CHECK_RAW("out --raw w@parallel_component_1", 1, 4);
    CHECK_HAS(RUN("ckpt-inspect out --only w")->out, "2 replicas, shapes differ");
    REFUSES("ckpt-save r0 model.safetensors --per-replica -o bad", 1, "not in model.safetensors");
    REFUSES("ckpt-save out out --per-replica -o bad", 1, "2 replicas");
}

TEST(each_source_can_hold_a_shard)
{
    write_ranks();
    const outcome *joined = RUN("ckpt-save r0 r1 --concat w=1 -o out");
    CHECK_HAS(joined->err, "seed is not concatenated, but differs");
    CHECK_LACKS(joined->err, "same");
    CHECK_RAW("out --raw w", 1, 2, 3, 4, 5, 6);
    CHECK_RAW("out --raw w@shard_0", 1, 4);
    CHECK_RAW("out --raw seed@parallel_component_1", 11);
    RUN("ckpt-save r1 r0 --concat w=1 --devices 3 --only w -o three");
    CHECK_RAW("three --raw w@shard_2", 1, 4);
    REFUSES("ckpt-save r0 r1 --concat w=0 -o bad", 1, "[2, 1] in r0 and [2, 2] in r1");
}

TEST(replica_state_shrinks_with_a_warning_and_grows_only_by_a_remap)
{
    save_replica_state();
    const outcome *two = RUN("ckpt-save state -o two --devices 2 --quiet");
    CHECK_HAS(two->err, "rng@parallel_component_2 is left out");
    CHECK_HAS(two->err, "drifted@parallel_component_1 and drifted@parallel_component_2");
    CHECK_RAW("two --raw rng@parallel_component_1", 2);
    CHECK_RAW("two --raw sum", 6);
    REFUSES("ckpt-save state -o five --devices 5", 1, "--remap");
    RUN("ckpt-save state -o five --devices 5 --remap cycle");
    CHECK_RAW("five --raw rng@parallel_component_4", 2);
    RUN("ckpt-save state -o five -f --devices 5 --remap first");
    CHECK_RAW("five --raw rng@parallel_component_2", 1);
    RUN("ckpt-save state -o swapped --remap 2,1,0");
    CHECK_RAW("swapped --raw rng", 3);
    REFUSES("ckpt-save state -o bad --devices 2 --remap 0,3", 1, "component 3");
}

#ifdef CKPT_WITH_NPZ
TEST(a_name_that_an_npz_cannot_hold_is_named)
{
    write_model();
    REFUSES("ckpt-save model.safetensors -o out.npz --rename step=$'odd\\e'", 1, "'odd\\x1b'");
    RUN("ckpt-save model.safetensors -o out.npz --rename step=$'tab\\t'");
}
#endif
