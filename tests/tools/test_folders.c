/* What the commands make of the other files in a folder, and of URLs. */
#include "shell.h"

TEST(a_conversion_names_the_checkpoint_files_in_its_folder_that_it_did_not_read)
{
    write_model();
    RUN("mkdir job && mv model.safetensors job && touch job/config.json job/README.md");
    CHECK_TEXT(RUN("ckpt-save job -o plain")->err, "");
    RUN("mkdir job/global_step4 && touch job/optimizer.pt job/rng_state_0.pth");
    CHECK_HAS(RUN("ckpt-save job -o part")->err,
              "left out: global_step4, optimizer.pt, rng_state_0.pth\n");
    CHECK_TEXT(RUN("ckpt-save job/model.safetensors -o named")->err, "");
    CHECK_HAS(RUN("touch named/scheduler.pt && ckpt-save named -o again")->err,
              "left out: scheduler.pt\n");
}

TEST(inspect_counts_the_leftovers_of_unfinished_saves)
{
    write_model();
    RUN("ckpt-save model.safetensors -o saved && printf half > "
        "saved/data-0123456789abcdef-00000.h5");
    CHECK_HAS(RUN("ckpt-inspect saved")->out, "leftovers of unfinished saves: 1 file, 4 B");
    CHECK_TEXT(json_at(run_json("ckpt-inspect saved --json", 0), "leftover_bytes"), "4");
}

TEST(file_urls_name_sources_and_destinations)
{
    write_model();
    RUN("ckpt-save \"file://$PWD/model.safetensors\" -o \"file://$PWD/a%20b\"");
    RUN("ckpt-save 'a b' -o \"file://$PWD/c.safetensors\"");
    RUN("ckpt-inspect \"file://$PWD/a%20b\" --diff c.safetensors");
}

TEST(replacing_the_base_of_a_delta_gets_a_warning)
{
    write_model();
    RUN("ckpt-save model.safetensors -o base && ckpt-save base --base base -o delta");
    CHECK_HAS(RUN("ckpt-save base -o base --force --cast step=int64")->err, "base of the delta");
}

TEST(publishing_beside_another_checkpoint_gets_a_warning)
{
    write_model();
    RUN("ckpt-save model.safetensors -o own && cp -r own other");
    CHECK_TEXT(RUN("ckpt-save own -o own --publish")->err, "");
    CHECK_HAS(RUN("ckpt-save own -o other --publish")->err, "still holds another checkpoint");
    CHECK_TEXT(RUN("mkdir web && echo {} > web/manifest.json && "
                   "ckpt-save model.safetensors -o web --publish")
                   ->err,
               "");
}
