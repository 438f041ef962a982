/* The limits that take gigabytes to reach. CTest leaves these out: run build/tests/test-largest. */
#include "capped.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MILLION = 1000000,
    LARGEST_TEXT = 256 << 20
};

static const caps refusal = {.mebibytes = 1024, .seconds = 10};
static const caps work = {.mebibytes = 2048, .seconds = 120};

static int32_t numbers[MILLION + 1];

static void add_number(ckpt_checkpoint *state, int32_t number)
{
    char name[32];
    snprintf(name, sizeof name, "layers.%d.weight", number);
    numbers[number] = number;
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.dtype = CKPT_INT32, .component_count = 1,
                           .components = &CKPT_COMPONENT(.data = &numbers[number]));
    CHECK_OK(ckpt_checkpoint_create(state, name, &spec, NULL));
}

static int restore_numbers(void *state)
{
    memset(numbers, 0, sizeof numbers);
    int status = ckpt_checkpoint_restore(state, "saved", &CKPT_RESTORE_OPTIONS(.threads = 2), NULL);
    for (int32_t i = 0; status == CKPT_OK && i < MILLION; i++)
        if (numbers[i] != i)
            status = ckpt_set_error(CKPT_ERR_STATE, "number %d is wrong", i);
    return status;
}

TEST(a_checkpoint_has_up_to_a_million_variables)
{
    ckpt_checkpoint *state = new_state();
    for (int32_t i = 0; i <= MILLION; i++)
        add_number(state, i);
    CHECK_FAILS(save_capped(refusal, state), CKPT_ERR_LIMIT, "1000000");
    CHECK_INT(test_count_files("*"), 0);
    CHECK_OK(ckpt_checkpoint_untrack(state, "layers.1000000.weight"));
    CHECK_OK(save_capped(work, state));
    CHECK_OK(run_capped(work, restore_numbers, state));
    ckpt_checkpoint_free(state);
    edit_manifest("{\"name\":\"layers.",
                  "{\"name\":\"more\",\"kind\":\"plain\",\"dtype\":\"int32\",\"shape\":[],"
                  "\"placement\":0},{\"name\":\"layers.");
    CHECK_FAILS(open_capped(refusal, "saved"), CKPT_ERR_LIMIT, "1000000");
}

static int save_note(size_t length)
{
    ckpt_checkpoint *state = new_state();
    char *note = repeated("n", length);
    CHECK_OK(ckpt_checkpoint_set_note(state, CKPT_METADATA, "note", note));
    free(note);
    int status = save_capped(work, state);
    ckpt_checkpoint_free(state);
    return status;
}

TEST(a_manifest_has_up_to_256_mib)
{
    struct stat empty;
    ckpt_reader *reader;
    CHECK_OK(save_note(0));
    CHECK(stat("saved/manifest.json", &empty) == 0);
    CHECK_OK(ckpt_delete("saved"));
    size_t room = LARGEST_TEXT - (size_t)empty.st_size;
    CHECK_FAILS(save_note(room + 1), CKPT_ERR_LIMIT, "268435457 bytes; the limit is 268435456");
    CHECK_INT(test_count_files("*"), 0);
    CHECK_OK(save_note(room));
    CHECK_OK(open_capped(work, "saved"));
    CHECK_OK(ckpt_reader_open("saved", 0, &reader));
    CHECK_INT(strspn(ckpt_reader_note(reader, CKPT_METADATA, "note"), "n"), room);
    ckpt_reader_free(reader);
}

TEST(a_safetensors_header_has_up_to_100_million_bytes)
{
    static const char start[] =
        "\0\xe1\xf5\x05\0\0\0\0{\"v\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1]}}";
    size_t size = 8 + 100 * MILLION + 1;
    char *file = repeated(" ", size), value = 0;
    memcpy(file, start, sizeof start - 1);
    file[size - 1] = 7;
    test_write_file("large.safetensors", file, size);
    free(file);
    CHECK_OK(open_capped(work, "large.safetensors"));
    read_stored("large.safetensors", "v", &value, 1);
    CHECK_INT(value, 7);
}
