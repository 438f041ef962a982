/* The rules of <ckpt/status.h>, which hold for all calls. */
#include "support/harness.h"

#include <ckpt/ckpt.h>
#include <stdio.h>

TEST(the_headers_have_the_version_of_the_library)
{
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", CKPT_VERSION_MAJOR, CKPT_VERSION_MINOR,
             CKPT_VERSION_PATCH);
    CHECK_TEXT(ckpt_version(), version);
}

TEST(freeing_null_does_nothing)
{
    ckpt_set_error(CKPT_OK, "untouched");
    ckpt_assignment_free(NULL), ckpt_checkpoint_free(NULL), ckpt_conversion_free(NULL);
    ckpt_cursor_free(NULL), ckpt_devices_free(NULL), ckpt_function_free(NULL);
    ckpt_generator_free(NULL), ckpt_group_free(NULL), ckpt_model_free(NULL);
    ckpt_reader_free(NULL), ckpt_restore_free(NULL), ckpt_scope_free(NULL);
    ckpt_steps_free(NULL), ckpt_topology_free(NULL), ckpt_variable_free(NULL);
    CHECK_OK(ckpt_saver_close(NULL));
    CHECK_OK(ckpt_manager_close(NULL));
    CHECK_TEXT(ckpt_last_error(), "untouched");
}

TEST(a_null_handle_is_an_empty_one)
{
    CHECK(!ckpt_checkpoint_count(NULL) && !ckpt_checkpoint_name(NULL, 0) &&
          !ckpt_checkpoint_find(NULL, "v"));
    CHECK(!ckpt_reader_warning(NULL, 0) && !ckpt_reader_note(NULL, CKPT_METADATA, "key") &&
          !ckpt_reader_note_key(NULL, CKPT_METADATA, 0));
    CHECK(!ckpt_conversion_name(NULL, 0) && !ckpt_conversion_warning(NULL, 0));
    CHECK(!ckpt_steps_count(NULL) && ckpt_steps_latest(NULL) == CKPT_NO_STEP &&
          ckpt_steps_best(NULL, "loss", CKPT_LOWEST) == CKPT_NO_STEP);
    CHECK(ckpt_saver_done(NULL) && ckpt_manager_done(NULL) && !ckpt_restore_bytes_read(NULL));
    CHECK(!ckpt_model_checkpoint(NULL) && !ckpt_model_attachment_name(NULL, CKPT_ASSET, 0) &&
          !ckpt_function_signature(NULL) && !ckpt_function_parameter_count(NULL, CKPT_INPUT));
    CHECK(!ckpt_variable_name(NULL) && !ckpt_variable_rank(NULL) && !ckpt_variable_data(NULL, 0));
    CHECK(!ckpt_devices_count(NULL) && !ckpt_devices_name(NULL, 0) && !ckpt_cursor_state(NULL));
    CHECK(!ckpt_scope_find(NULL, "v") && !ckpt_scope_variable(NULL, CKPT_LIST_ALL, 0));
    CHECK(!ckpt_topology_devices(NULL) && !ckpt_assignment_devices(NULL, 0));
}

TEST(a_reserved_field_must_be_zero)
{
    const char *words = "`reserved` must be 0";
    ckpt_variable *variable;
    ckpt_variable_spec spec = CKPT_VARIABLE_SPEC(.dtype = CKPT_BOOL, .reserved = 1);
    CHECK_FAILS(ckpt_variable_new(&spec, &variable), CKPT_ERR_ARGUMENT, words);
    spec = CKPT_VARIABLE_SPEC(.dtype = CKPT_BOOL, .components = &CKPT_COMPONENT(.reserved = 1),
                              .component_count = 1);
    CHECK_FAILS(ckpt_variable_new(&spec, &variable), CKPT_ERR_ARGUMENT, words);
    CHECK_FAILS(ckpt_cursor_new(&CKPT_CURSOR_SPEC(.reserved = 1), &(ckpt_cursor *){0}),
                CKPT_ERR_ARGUMENT, words);
    CHECK_FAILS(ckpt_generator_new(&CKPT_GENERATOR_SPEC(.reserved = 1), &(ckpt_generator *){0}),
                CKPT_ERR_ARGUMENT, words);
    CHECK_FAILS(ckpt_saver_new(&CKPT_SAVER_OPTIONS(.reserved = 1), &(ckpt_saver *){0}),
                CKPT_ERR_ARGUMENT, words);
    ckpt_topology_spec mesh =
        CKPT_TOPOLOGY_SPEC(.host_count = 1, .cores_per_host = 1, .reserved = 1);
    CHECK_FAILS(ckpt_topology_new(&mesh, &(ckpt_topology *){0}), CKPT_ERR_ARGUMENT, words);
}

/* As a program that was compiled against a later version has it. */
struct later_tensor {
    ckpt_tensor tensor;
    uint64_t added;
};

TEST(a_later_program_works_unless_it_uses_a_later_field)
{
    int32_t values[] = {5, 6}, read = 0;
    struct later_tensor later[] = {{CKPT_SCALAR(CKPT_INT32, &values[0]), 0},
                                   {CKPT_SCALAR(CKPT_INT32, &values[1]), 0}};
    later[0].tensor.struct_size = later[1].tensor.struct_size = sizeof *later;
    ckpt_reader *reader;
    CHECK_OK(ckpt_reader_from_tensors(CKPT_NAMES("a", "b"), &later->tensor, 2, &reader));
    CHECK_OK(ckpt_reader_read(reader, 1, CKPT_VALUE, NULL, &read, sizeof read));
    CHECK_INT(read, 6);

    struct {
        ckpt_reader_info info;
        uint64_t added;
    } filled = {{.struct_size = sizeof filled}, 99};
    CHECK_OK(ckpt_reader_describe(reader, &filled.info));
    CHECK(filled.info.struct_size == sizeof filled && filled.info.variable_count == 2);
    CHECK_INT(filled.added, 0);
    ckpt_reader_free(reader);

    later[1].added = 1;
    CHECK_FAILS(ckpt_reader_from_tensors(CKPT_NAMES("a", "b"), &later->tensor, 2, &reader),
                CKPT_ERR_UNSUPPORTED, "ckpt_tensor sets a field");
}

TEST(an_earlier_programs_struct_is_not_overrun)
{
    ckpt_reader *reader;
    CHECK_OK(ckpt_reader_from_tensors(CKPT_NAMES("a"), &CKPT_SCALAR(CKPT_BOOL, &(bool){true}), 1,
                                      &reader));
    ckpt_reader_info info = {.struct_size = offsetof(ckpt_reader_info, attachment_count),
                             .attachment_count = 99};
    CHECK_OK(ckpt_reader_describe(reader, &info));
    CHECK_TEXT(info.format, "memory");
    CHECK(info.variable_count == 1 && info.attachment_count == 99);
    CHECK_FAILS(ckpt_reader_describe(reader, &(ckpt_reader_info){0}), CKPT_ERR_ARGUMENT,
                "set struct_size");
    ckpt_reader_free(reader);
}
