#include "pins.h"

#include <ckpt/ckpt.h>

/* <ckpt/background.h> */
HANDLE(ckpt_saver);
VALUE(CKPT_SAVER_LIVE, 1);
STRUCT(ckpt_saver_options, 24);
FIELD(ckpt_saver_options, 0, struct_size, uint64_t);
FIELD(ckpt_saver_options, 8, flags, uint32_t);
FIELD(ckpt_saver_options, 12, reserved, uint32_t);
FIELD(ckpt_saver_options, 16, snapshot_bytes, uint64_t);
MAKER(CKPT_SAVER_OPTIONS(), ckpt_saver_options);
FUNCTION(ckpt_saver_new, int(const ckpt_saver_options *, ckpt_saver **));
FUNCTION(ckpt_saver_close, int(ckpt_saver *));
FUNCTION(ckpt_saver_start,
         int(ckpt_saver *, ckpt_checkpoint *, const char *, const ckpt_save_options *));
FUNCTION(ckpt_saver_wait_taken, void(ckpt_saver *));
FUNCTION(ckpt_saver_done, bool(ckpt_saver *));
FUNCTION(ckpt_saver_cancel, void(ckpt_saver *));
FUNCTION(ckpt_saver_wait, int(ckpt_saver *));
FUNCTION(ckpt_saver_stats, int(const ckpt_saver *, ckpt_save_stats *));

/* <ckpt/checkpoint.h> */
HANDLE(ckpt_checkpoint);
FUNCTION(ckpt_checkpoint_new, int(ckpt_checkpoint **));
FUNCTION(ckpt_checkpoint_free, void(ckpt_checkpoint *));
FUNCTION(ckpt_checkpoint_set_group, int(ckpt_checkpoint *, ckpt_group *));
FUNCTION(ckpt_checkpoint_track, int(ckpt_checkpoint *, const char *, ckpt_variable *));
FUNCTION(ckpt_checkpoint_track_scope, int(ckpt_checkpoint *, ckpt_scope *));
FUNCTION(ckpt_checkpoint_create,
         int(ckpt_checkpoint *, const char *, const ckpt_variable_spec *, ckpt_variable **));
FUNCTION(ckpt_checkpoint_untrack, int(ckpt_checkpoint *, const char *));
FUNCTION(ckpt_checkpoint_find, ckpt_variable *(ckpt_checkpoint *, const char *));
FUNCTION(ckpt_checkpoint_count, size_t(const ckpt_checkpoint *));
FUNCTION(ckpt_checkpoint_name, const char *(const ckpt_checkpoint *, size_t));
ENUM(ckpt_notes);
VALUE(CKPT_METADATA, 0);
VALUE(CKPT_ANNOTATIONS, 1);
FUNCTION(ckpt_checkpoint_set_note, int(ckpt_checkpoint *, ckpt_notes, const char *, const char *));
ENUM(ckpt_attachment_kind);
VALUE(CKPT_ASSET, 0);
VALUE(CKPT_FUNCTION, 1);
FUNCTION(ckpt_checkpoint_attach,
         int(ckpt_checkpoint *, ckpt_attachment_kind, const char *, const void *, size_t));
FUNCTION(ckpt_checkpoint_attach_file,
         int(ckpt_checkpoint *, ckpt_attachment_kind, const char *, const char *));

/* <ckpt/convert.h> */
HANDLE(ckpt_conversion);
FUNCTION(ckpt_conversion_new,
         int(ckpt_reader *const *, const char *const *, size_t, ckpt_conversion **));
FUNCTION(ckpt_conversion_free, void(ckpt_conversion *));
FUNCTION(ckpt_conversion_name, const char *(const ckpt_conversion *, size_t));
FUNCTION(ckpt_conversion_drop, int(ckpt_conversion *, const char *));
FUNCTION(ckpt_conversion_rename, int(ckpt_conversion *, const char *, const char *));
FUNCTION(ckpt_conversion_cast, int(ckpt_conversion *, const char *, ckpt_dtype));
FUNCTION(ckpt_conversion_shard, int(ckpt_conversion *, const char *, int));
FUNCTION(ckpt_conversion_concat, int(ckpt_conversion *, const char *, int));
FUNCTION(ckpt_conversion_set_note, int(ckpt_conversion *, ckpt_notes, const char *, const char *));
FUNCTION(ckpt_conversion_attach_file,
         int(ckpt_conversion *, ckpt_attachment_kind, const char *, const char *));
VALUE(CKPT_CONVERT_PER_REPLICA, 1);
STRUCT(ckpt_convert_options, 56);
FIELD(ckpt_convert_options, 0, struct_size, uint64_t);
FIELD(ckpt_convert_options, 8, flags, uint32_t);
FIELD(ckpt_convert_options, 12, device_count, uint32_t);
FIELD(ckpt_convert_options, 16, remap, ckpt_remap);
FIELD(ckpt_convert_options, 20, remap_count, uint32_t);
FIELD(ckpt_convert_options, 24, remap_list, const uint32_t *);
FIELD(ckpt_convert_options, 32, save, const ckpt_save_options *);
FIELD(ckpt_convert_options, 40, max_shard_bytes, uint64_t);
FIELD(ckpt_convert_options, 48, function, const char *);
MAKER(CKPT_CONVERT_OPTIONS(), ckpt_convert_options);
FUNCTION(ckpt_conversion_write, int(ckpt_conversion *, const char *, const ckpt_convert_options *));
FUNCTION(ckpt_conversion_warning, const char *(const ckpt_conversion *, size_t));

/* <ckpt/cursor.h> */
HANDLE(ckpt_cursor);
VALUE(CKPT_CURSOR_SHUFFLE, 1);
VALUE(CKPT_CURSOR_DROP_REMAINDER, 2);
STRUCT(ckpt_cursor_spec, 64);
FIELD(ckpt_cursor_spec, 0, struct_size, uint64_t);
FIELD(ckpt_cursor_spec, 8, sample_count, uint64_t);
FIELD(ckpt_cursor_spec, 16, samples, const int64_t *);
FIELD(ckpt_cursor_spec, 24, batch_size, uint64_t);
FIELD(ckpt_cursor_spec, 32, seed, uint64_t);
FIELD(ckpt_cursor_spec, 40, devices, ckpt_devices *);
FIELD(ckpt_cursor_spec, 48, name, const char *);
FIELD(ckpt_cursor_spec, 56, flags, uint32_t);
FIELD(ckpt_cursor_spec, 60, reserved, uint32_t);
MAKER(CKPT_CURSOR_SPEC(), ckpt_cursor_spec);
STRUCT(ckpt_batch, 48);
FIELD(ckpt_batch, 0, struct_size, uint64_t);
FIELD(ckpt_batch, 8, count, uint64_t);
FIELD(ckpt_batch, 16, global_count, uint64_t);
FIELD(ckpt_batch, 24, epoch, uint64_t);
FIELD(ckpt_batch, 32, position, uint64_t);
FIELD(ckpt_batch, 40, remaining, uint64_t);
MAKER(CKPT_BATCH(), ckpt_batch);
FUNCTION(ckpt_cursor_new, int(const ckpt_cursor_spec *, ckpt_cursor **));
FUNCTION(ckpt_cursor_free, void(ckpt_cursor *));
FUNCTION(ckpt_cursor_state, ckpt_variable *(const ckpt_cursor *));
FUNCTION(ckpt_cursor_next, int(ckpt_cursor *, int64_t *, size_t, ckpt_batch *));
FUNCTION(ckpt_cursor_pack, int(ckpt_devices *, ckpt_cursor *const *, size_t, ckpt_cursor **));
FUNCTION(ckpt_cursor_unpack, int(const ckpt_cursor *, size_t, ckpt_cursor **));

/* <ckpt/devices.h> */
HANDLE(ckpt_devices);
FUNCTION(ckpt_devices_cpu, int(size_t, ckpt_devices **));
FUNCTION(ckpt_devices_new, int(const char *const *, size_t, ckpt_devices **));
FUNCTION(ckpt_devices_span, int(ckpt_group *, const ckpt_devices *, ckpt_devices **));
FUNCTION(ckpt_devices_select, int(const ckpt_devices *, const size_t *, size_t, ckpt_devices **));
FUNCTION(ckpt_devices_free, void(ckpt_devices *));
FUNCTION(ckpt_devices_count, size_t(const ckpt_devices *));
FUNCTION(ckpt_devices_name, const char *(const ckpt_devices *, size_t));
FUNCTION(ckpt_devices_find, int(const ckpt_devices *, const char *, size_t *));
FUNCTION(ckpt_devices_local_count, size_t(const ckpt_devices *));
FUNCTION(ckpt_devices_local_replica, size_t(const ckpt_devices *, size_t));
FUNCTION(ckpt_set_current_device, int(const char *));
FUNCTION(ckpt_current_device, const char *(void));

/* <ckpt/dlpack.h> */
FUNCTION(ckpt_variable_from_dlpack,
         int(const ckpt_variable_spec *, struct DLManagedTensorVersioned *const *, size_t,
             ckpt_variable **));
FUNCTION(ckpt_variable_from_legacy_dlpack,
         int(const ckpt_variable_spec *, struct DLManagedTensor *const *, size_t,
             ckpt_variable **));
FUNCTION(ckpt_variable_to_dlpack, int(ckpt_variable *, size_t, struct DLManagedTensorVersioned **));
FUNCTION(ckpt_variable_to_legacy_dlpack, int(ckpt_variable *, size_t, struct DLManagedTensor **));

/* <ckpt/generator.h> */
HANDLE(ckpt_generator);
VALUE(CKPT_GENERATOR_SAME, 1);
STRUCT(ckpt_generator_spec, 48);
FIELD(ckpt_generator_spec, 0, struct_size, uint64_t);
FIELD(ckpt_generator_spec, 8, seed, uint64_t);
FIELD(ckpt_generator_spec, 16, key, uint64_t);
FIELD(ckpt_generator_spec, 24, devices, ckpt_devices *);
FIELD(ckpt_generator_spec, 32, name, const char *);
FIELD(ckpt_generator_spec, 40, flags, uint32_t);
FIELD(ckpt_generator_spec, 44, reserved, uint32_t);
MAKER(CKPT_GENERATOR_SPEC(), ckpt_generator_spec);
FUNCTION(ckpt_generator_new, int(const ckpt_generator_spec *, ckpt_generator **));
FUNCTION(ckpt_generator_free, void(ckpt_generator *));
FUNCTION(ckpt_generator_state, ckpt_variable *(const ckpt_generator *));
FUNCTION(ckpt_generator_bits, int(ckpt_generator *, const ckpt_tensor *));
FUNCTION(ckpt_generator_uniform, int(ckpt_generator *, double, double, const ckpt_tensor *));
FUNCTION(ckpt_generator_normal, int(ckpt_generator *, double, double, const ckpt_tensor *));

/* <ckpt/group.h> */
HANDLE(ckpt_group);
STRUCT(ckpt_group_spec, 88);
FIELD(ckpt_group_spec, 0, struct_size, uint64_t);
FIELD(ckpt_group_spec, 8, rank, uint32_t);
FIELD(ckpt_group_spec, 12, size, uint32_t);
FIELD(ckpt_group_spec, 16, timeout, double);
FIELD(ckpt_group_spec, 24, context, void *);
FIELD(ckpt_group_spec, 32, all_gather, int (*)(void *, const void *, void *, uint64_t, double));
FIELD(ckpt_group_spec, 40, gather,
      int (*)(void *, const void *, uint64_t, void *, const uint64_t *, double));
FIELD(ckpt_group_spec, 48, scatter,
      int (*)(void *, const void *, const uint64_t *, void *, uint64_t, double));
FIELD(ckpt_group_spec, 56, duplicate, int (*)(void *, void **, double));
FIELD(ckpt_group_spec, 64, release, void (*)(void *, bool));
FIELD(ckpt_group_spec, 72, broadcast, int (*)(void *, void *, uint64_t, uint32_t, double));
FIELD(ckpt_group_spec, 80, all_to_all, int (*)(void *, const void *, void *, uint64_t, double));
MAKER(CKPT_GROUP_SPEC(), ckpt_group_spec);
FUNCTION(ckpt_group_new, int(const ckpt_group_spec *, ckpt_group **));
FUNCTION(ckpt_group_free, void(ckpt_group *));
FUNCTION(ckpt_group_rank, uint32_t(const ckpt_group *));
FUNCTION(ckpt_group_size, uint32_t(const ckpt_group *));
FUNCTION(ckpt_group_agree, int(ckpt_group *, int));

/* <ckpt/initializer.h> */
ENUM(ckpt_initializer_kind);
VALUE(CKPT_INIT_CONSTANT, 0);
VALUE(CKPT_INIT_UNIFORM, 1);
VALUE(CKPT_INIT_NORMAL, 2);
VALUE(CKPT_INIT_GLOROT_UNIFORM, 3);
VALUE(CKPT_INIT_GLOROT_NORMAL, 4);
VALUE(CKPT_INIT_TENSOR, 5);
VALUE(CKPT_INIT_CALLBACK, 6);
CALLBACK(ckpt_component_fn, int (*)(void *, const ckpt_tensor *, const int64_t *, size_t));
STRUCT(ckpt_initializer, 80);
FIELD(ckpt_initializer, 0, struct_size, uint64_t);
FIELD(ckpt_initializer, 8, kind, ckpt_initializer_kind);
FIELD(ckpt_initializer, 12, flags, uint32_t);
FIELD(ckpt_initializer, 16, seed, uint64_t);
FIELD(ckpt_initializer, 24, value, double);
FIELD(ckpt_initializer, 32, deviation, double);
FIELD(ckpt_initializer, 40, low, double);
FIELD(ckpt_initializer, 48, high, double);
FIELD(ckpt_initializer, 56, tensor, const ckpt_tensor *);
FIELD(ckpt_initializer, 64, callback, ckpt_component_fn);
FIELD(ckpt_initializer, 72, context, void *);
MAKER(CKPT_INITIALIZER(), ckpt_initializer);
MAKER(CKPT_CONSTANT(1), ckpt_initializer);
MAKER(CKPT_UNIFORM(0, 1, 7), ckpt_initializer);
MAKER(CKPT_NORMAL(0, 1, 7), ckpt_initializer);
MAKER(CKPT_GLOROT_UNIFORM(7), ckpt_initializer);
MAKER(CKPT_GLOROT_NORMAL(7), ckpt_initializer);
MAKER(CKPT_COPY_OF(NULL), ckpt_initializer);
MAKER(CKPT_FILLED_BY(NULL, NULL), ckpt_initializer);

/* <ckpt/manager.h> */
HANDLE(ckpt_manager);
VALUE(CKPT_MANAGER_BACKGROUND, 1);
VALUE(CKPT_MANAGER_LIVE, 2);
VALUE(CKPT_MANAGER_LINK_UNCHANGED, 4);
VALUE(CKPT_MANAGER_READ_ONLY, 8);
VALUE(CKPT_MANAGER_TRUST_PENDING, 16);
STRUCT(ckpt_manager_options, 112);
FIELD(ckpt_manager_options, 0, struct_size, uint64_t);
FIELD(ckpt_manager_options, 8, flags, uint32_t);
FIELD(ckpt_manager_options, 12, keep_last, uint32_t);
FIELD(ckpt_manager_options, 16, keep_every, int64_t);
FIELD(ckpt_manager_options, 24, keep_hours, double);
FIELD(ckpt_manager_options, 32, keep_best, uint32_t);
FIELD(ckpt_manager_options, 36, best_goal, ckpt_goal);
FIELD(ckpt_manager_options, 40, best_metric, const char *);
FIELD(ckpt_manager_options, 48, save_steps, int64_t);
FIELD(ckpt_manager_options, 56, save_seconds, double);
FIELD(ckpt_manager_options, 64, poll_calls, uint64_t);
FIELD(ckpt_manager_options, 72, snapshot_bytes, uint64_t);
FIELD(ckpt_manager_options, 80, save, const ckpt_save_options *);
FIELD(ckpt_manager_options, 88, group, ckpt_group *);
MAKER(CKPT_MANAGER_OPTIONS(), ckpt_manager_options);
FUNCTION(ckpt_manager_new, int(const char *, const ckpt_manager_options *, ckpt_manager **));
FUNCTION(ckpt_manager_close, int(ckpt_manager *));
STRUCT(ckpt_resumed, 40);
FIELD(ckpt_resumed, 0, struct_size, uint64_t);
FIELD(ckpt_resumed, 8, step, int64_t);
FIELD(ckpt_resumed, 16, path, const char *);
FIELD(ckpt_resumed, 24, skipped, uint64_t);
FIELD(ckpt_resumed, 32, warning, const char *);
MAKER(CKPT_RESUMED(), ckpt_resumed);
FUNCTION(ckpt_manager_restore_latest,
         int(ckpt_manager *, ckpt_checkpoint *, const ckpt_restore_options *, ckpt_resumed *,
             ckpt_restore **));
FUNCTION(ckpt_manager_restore, int(ckpt_manager *, ckpt_checkpoint *, int64_t,
                                   const ckpt_restore_options *, ckpt_restore **));
CALLBACK(ckpt_restore_fn, int (*)(void *, int64_t, const char *, ckpt_reader *, ckpt_restore **));
FUNCTION(ckpt_manager_restore_with,
         int(ckpt_manager *, int64_t, ckpt_restore_fn, void *, ckpt_resumed *, ckpt_restore **));
VALUE(CKPT_DUE_STEPS, 1);
VALUE(CKPT_DUE_SECONDS, 2);
VALUE(CKPT_DUE_REQUESTED, 4);
FUNCTION(ckpt_manager_should_save, int(ckpt_manager *, int64_t, uint32_t *));
FUNCTION(ckpt_manager_request_save, void(ckpt_manager *));
FUNCTION(ckpt_manager_save,
         int(ckpt_manager *, ckpt_checkpoint *, int64_t, const ckpt_metric *, size_t));
FUNCTION(ckpt_manager_wait_taken, void(ckpt_manager *));
FUNCTION(ckpt_manager_done, bool(ckpt_manager *));
FUNCTION(ckpt_manager_cancel, void(ckpt_manager *));
FUNCTION(ckpt_manager_wait, int(ckpt_manager *));
FUNCTION(ckpt_manager_stats, int(const ckpt_manager *, ckpt_save_stats *));
FUNCTION(ckpt_manager_steps, int(ckpt_manager *, ckpt_steps **));
FUNCTION(ckpt_manager_delete, int(ckpt_manager *, int64_t));

/* <ckpt/model.h> */
HANDLE(ckpt_function);
FUNCTION(ckpt_function_parse, int(const void *, size_t, ckpt_function **));
FUNCTION(ckpt_function_free, void(ckpt_function *));
FUNCTION(ckpt_function_bytes, const void *(const ckpt_function *, size_t *));
FUNCTION(ckpt_function_signature, const char *(const ckpt_function *));
ENUM(ckpt_role);
VALUE(CKPT_INPUT, 0);
VALUE(CKPT_OUTPUT, 1);
VALUE(CKPT_WEIGHT, 2);
STRUCT(ckpt_parameter, 48);
FIELD(ckpt_parameter, 0, struct_size, uint64_t);
FIELD(ckpt_parameter, 8, name, const char *);
FIELD(ckpt_parameter, 16, type, const char *);
FIELD(ckpt_parameter, 24, dtype, ckpt_dtype);
FIELD(ckpt_parameter, 28, rank, int32_t);
FIELD(ckpt_parameter, 32, shape, const int64_t *);
FIELD(ckpt_parameter, 40, symbols, const char *const *);
MAKER(CKPT_PARAMETER(), ckpt_parameter);
FUNCTION(ckpt_function_parameter_count, size_t(const ckpt_function *, ckpt_role));
FUNCTION(ckpt_function_parameter, int(const ckpt_function *, ckpt_role, size_t, ckpt_parameter *));
HANDLE(ckpt_builder);
MAKER(CKPT_NAMES("x"), const char *const[2]);
FUNCTION(ckpt_builder_new, int(uint32_t, ckpt_builder **));
FUNCTION(ckpt_builder_input, int(ckpt_builder *, const char *, const char *));
FUNCTION(ckpt_builder_output, int(ckpt_builder *, const char *, const char *));
FUNCTION(ckpt_builder_variable, int(ckpt_builder *, const char *, const ckpt_variable *));
FUNCTION(ckpt_builder_constant, int(ckpt_builder *, const char *, const ckpt_tensor *));
FUNCTION(ckpt_builder_node,
         int(ckpt_builder *, const char *, const char *const *, const char *const *));
FUNCTION(ckpt_builder_set_int, int(ckpt_builder *, const char *, int64_t));
FUNCTION(ckpt_builder_set_ints, int(ckpt_builder *, const char *, const int64_t *, size_t));
FUNCTION(ckpt_builder_set_float, int(ckpt_builder *, const char *, float));
FUNCTION(ckpt_builder_set_floats, int(ckpt_builder *, const char *, const float *, size_t));
FUNCTION(ckpt_builder_set_text, int(ckpt_builder *, const char *, const char *));
FUNCTION(ckpt_builder_set_tensor, int(ckpt_builder *, const char *, const ckpt_tensor *));
FUNCTION(ckpt_builder_finish, int(ckpt_builder *, ckpt_function **));
HANDLE(ckpt_model);
FUNCTION(ckpt_model_new, int(ckpt_model **));
FUNCTION(ckpt_model_free, void(ckpt_model *));
FUNCTION(ckpt_model_checkpoint, ckpt_checkpoint *(const ckpt_model *));
FUNCTION(ckpt_model_add_function, int(ckpt_model *, const char *, ckpt_function *));
FUNCTION(ckpt_model_function, int(const ckpt_model *, const char *, ckpt_function **));
FUNCTION(ckpt_model_attachment_name,
         const char *(const ckpt_model *, ckpt_attachment_kind, size_t));
FUNCTION(ckpt_model_asset, int(const ckpt_model *, const char *, const void **, size_t *));
FUNCTION(ckpt_model_save, int(ckpt_model *, const char *, const ckpt_save_options *));
STRUCT(ckpt_load_options, 24);
FIELD(ckpt_load_options, 0, struct_size, uint64_t);
FIELD(ckpt_load_options, 8, devices, ckpt_devices *);
FIELD(ckpt_load_options, 16, restore, const ckpt_restore_options *);
MAKER(CKPT_LOAD_OPTIONS(), ckpt_load_options);
FUNCTION(ckpt_model_load,
         int(const char *, const ckpt_load_options *, ckpt_model **, ckpt_restore **));

/* <ckpt/packed.h> */
FUNCTION(ckpt_variable_pack,
         int(ckpt_devices *, const char *, const ckpt_tensor *, size_t, ckpt_variable **));
FUNCTION(ckpt_variable_pack_handles,
         int(ckpt_devices *, const char *, ckpt_variable *const *, size_t, ckpt_variable **));
FUNCTION(ckpt_variable_pack_replica_ids, int(ckpt_devices *, ckpt_variable **));
FUNCTION(ckpt_variable_is_packed_handle, bool(const ckpt_variable *));
FUNCTION(ckpt_variable_unpack, int(const ckpt_variable *, size_t, ckpt_variable **));
FUNCTION(ckpt_variable_bind, int(ckpt_variable *, size_t, ckpt_variable **));
VALUE(CKPT_UNKNOWN_EXTENT, (-1));
FUNCTION(ckpt_variable_common_shape, int(const ckpt_variable *, uint32_t *, int64_t *));
FUNCTION(ckpt_variable_reduce, int(ckpt_variable *, ckpt_aggregation, const ckpt_tensor *));
FUNCTION(ckpt_variable_format, int(const ckpt_variable *, char *, size_t));

/* <ckpt/reader.h> */
HANDLE(ckpt_reader);
VALUE(CKPT_OPEN_RAW_NAMES, 1);
FUNCTION(ckpt_reader_open, int(const char *, uint32_t, ckpt_reader **));
FUNCTION(ckpt_reader_from_tensors,
         int(const char *const *, const ckpt_tensor *, size_t, ckpt_reader **));
FUNCTION(ckpt_reader_free, void(ckpt_reader *));
STRUCT(ckpt_reader_info, 56);
FIELD(ckpt_reader_info, 0, struct_size, uint64_t);
FIELD(ckpt_reader_info, 8, format, const char *);
FIELD(ckpt_reader_info, 16, variable_count, uint64_t);
FIELD(ckpt_reader_info, 24, attachment_count, uint64_t);
FIELD(ckpt_reader_info, 32, warning_count, uint64_t);
FIELD(ckpt_reader_info, 40, stored_bytes, uint64_t);
FIELD(ckpt_reader_info, 48, checksummed, uint32_t);
FIELD(ckpt_reader_info, 52, reserved, uint32_t);
MAKER(CKPT_READER_INFO(), ckpt_reader_info);
STRUCT(ckpt_stored_variable, 96);
FIELD(ckpt_stored_variable, 0, struct_size, uint64_t);
FIELD(ckpt_stored_variable, 8, name, const char *);
FIELD(ckpt_stored_variable, 16, aliases, const char *const *);
FIELD(ckpt_stored_variable, 24, alias_count, uint64_t);
FIELD(ckpt_stored_variable, 32, kind, ckpt_kind);
FIELD(ckpt_stored_variable, 36, aggregation, ckpt_aggregation);
FIELD(ckpt_stored_variable, 40, dtype, ckpt_dtype);
FIELD(ckpt_stored_variable, 44, rank, uint32_t);
FIELD(ckpt_stored_variable, 48, shape, const int64_t *);
FIELD(ckpt_stored_variable, 56, component_count, uint64_t);
FIELD(ckpt_stored_variable, 64, replica_count, uint64_t);
FIELD(ckpt_stored_variable, 72, bytes, uint64_t);
FIELD(ckpt_stored_variable, 80, diverged, uint32_t);
FIELD(ckpt_stored_variable, 84, tiled, uint32_t);
FIELD(ckpt_stored_variable, 88, dataset, const char *);
MAKER(CKPT_STORED_VARIABLE(), ckpt_stored_variable);
STRUCT(ckpt_stored_component, 576);
FIELD(ckpt_stored_component, 0, struct_size, uint64_t);
FIELD(ckpt_stored_component, 8, device, const char *);
FIELD(ckpt_stored_component, 16, file, const char *);
FIELD(ckpt_stored_component, 24, rank, uint32_t);
FIELD(ckpt_stored_component, 28, reserved, uint32_t);
FIELD(ckpt_stored_component, 32, offset, int64_t[32]);
FIELD(ckpt_stored_component, 288, shape, int64_t[32]);
FIELD(ckpt_stored_component, 544, suffix, char[32]);
MAKER(CKPT_STORED_COMPONENT(), ckpt_stored_component);
STRUCT(ckpt_stored_attachment, 40);
FIELD(ckpt_stored_attachment, 0, struct_size, uint64_t);
FIELD(ckpt_stored_attachment, 8, name, const char *);
FIELD(ckpt_stored_attachment, 16, file, const char *);
FIELD(ckpt_stored_attachment, 24, size, uint64_t);
FIELD(ckpt_stored_attachment, 32, kind, ckpt_attachment_kind);
FIELD(ckpt_stored_attachment, 36, reserved, uint32_t);
MAKER(CKPT_STORED_ATTACHMENT(), ckpt_stored_attachment);
FUNCTION(ckpt_reader_describe, int(const ckpt_reader *, ckpt_reader_info *));
FUNCTION(ckpt_reader_variable, int(const ckpt_reader *, size_t, ckpt_stored_variable *));
FUNCTION(ckpt_reader_component, int(const ckpt_reader *, size_t, size_t, ckpt_stored_component *));
FUNCTION(ckpt_reader_attachment, int(const ckpt_reader *, size_t, ckpt_stored_attachment *));
FUNCTION(ckpt_reader_warning, const char *(const ckpt_reader *, size_t));
FUNCTION(ckpt_reader_note, const char *(const ckpt_reader *, ckpt_notes, const char *));
FUNCTION(ckpt_reader_note_key, const char *(const ckpt_reader *, ckpt_notes, size_t));
VALUE(CKPT_VALUE, SIZE_MAX);
FUNCTION(ckpt_reader_find, int(const ckpt_reader *, const char *, size_t *, size_t *));
STRUCT(ckpt_read_options, 40);
FIELD(ckpt_read_options, 0, struct_size, uint64_t);
FIELD(ckpt_read_options, 8, threads, uint32_t);
FIELD(ckpt_read_options, 12, dtype, ckpt_dtype);
FIELD(ckpt_read_options, 16, offset, const int64_t *);
FIELD(ckpt_read_options, 24, shape, const int64_t *);
FIELD(ckpt_read_options, 32, strides, const int64_t *);
MAKER(CKPT_READ_OPTIONS(), ckpt_read_options);
FUNCTION(ckpt_reader_read,
         int(ckpt_reader *, size_t, size_t, const ckpt_read_options *, void *, size_t));
FUNCTION(ckpt_reader_read_attachment, int(ckpt_reader *, size_t, void *, size_t));
FUNCTION(ckpt_reader_locate, int(ckpt_reader *, size_t, size_t, const char **, uint64_t *));
VALUE(CKPT_VERIFY_SIZES_ONLY, 1);
STRUCT(ckpt_verify_options, 40);
FIELD(ckpt_verify_options, 0, struct_size, uint64_t);
FIELD(ckpt_verify_options, 8, flags, uint32_t);
FIELD(ckpt_verify_options, 12, threads, uint32_t);
FIELD(ckpt_verify_options, 16, on_damage, void (*)(void *, const char *, const char *));
FIELD(ckpt_verify_options, 24, progress, ckpt_progress_fn);
FIELD(ckpt_verify_options, 32, context, void *);
MAKER(CKPT_VERIFY_OPTIONS(), ckpt_verify_options);
FUNCTION(ckpt_reader_verify, int(ckpt_reader *, const ckpt_verify_options *));

/* <ckpt/replicas.h> */
CALLBACK(ckpt_replica_fn, int (*)(void *, size_t));
FUNCTION(ckpt_replicas_run, int(ckpt_devices *, ckpt_replica_fn, void *, ckpt_variable **));
FUNCTION(ckpt_in_replica, bool(void));
FUNCTION(ckpt_replica_id, size_t(void));
FUNCTION(ckpt_replica_count, size_t(void));
FUNCTION(ckpt_replica_argument, int(const ckpt_variable *, ckpt_tensor *));
FUNCTION(ckpt_replica_return, int(const ckpt_tensor *));
CALLBACK(ckpt_merge_fn, int (*)(void *const *, size_t, void **));
FUNCTION(ckpt_merge_call, int(ckpt_merge_fn, void *, void **));
FUNCTION(ckpt_all_reduce, int(ckpt_aggregation, const ckpt_tensor *, const ckpt_tensor *));
FUNCTION(ckpt_broadcast, int(size_t, const ckpt_tensor *));

/* <ckpt/restore.h> */
ENUM(ckpt_remap);
VALUE(CKPT_REMAP_DEFAULT, 0);
VALUE(CKPT_REMAP_FIRST, 1);
VALUE(CKPT_REMAP_CYCLE, 2);
VALUE(CKPT_REMAP_LIST, 3);
VALUE(CKPT_RESTORE_CAST, 1);
VALUE(CKPT_RESTORE_PARTIAL, 2);
VALUE(CKPT_RESTORE_STRICT, 4);
VALUE(CKPT_RESTORE_BUFFERED_IO, 8);
STRUCT(ckpt_restore_options, 56);
FIELD(ckpt_restore_options, 0, struct_size, uint64_t);
FIELD(ckpt_restore_options, 8, flags, uint32_t);
FIELD(ckpt_restore_options, 12, threads, uint32_t);
FIELD(ckpt_restore_options, 16, remap, ckpt_remap);
FIELD(ckpt_restore_options, 20, remap_count, uint32_t);
FIELD(ckpt_restore_options, 24, remap_list, const uint32_t *);
FIELD(ckpt_restore_options, 32, progress, ckpt_progress_fn);
FIELD(ckpt_restore_options, 40, progress_context, void *);
MAKER(CKPT_RESTORE_OPTIONS(), ckpt_restore_options);
HANDLE(ckpt_restore);
FUNCTION(ckpt_checkpoint_restore,
         int(ckpt_checkpoint *, const char *, const ckpt_restore_options *, ckpt_restore **));
FUNCTION(ckpt_checkpoint_restore_from,
         int(ckpt_checkpoint *, ckpt_reader *, const ckpt_restore_options *, ckpt_restore **));
FUNCTION(ckpt_restore_free, void(ckpt_restore *));
FUNCTION(ckpt_restore_expect_partial, void(ckpt_restore *));
ENUM(ckpt_finding);
VALUE(CKPT_MATCHED, 0);
VALUE(CKPT_UNMATCHED, 1);
VALUE(CKPT_UNMATCHED_COMPONENTS, 2);
VALUE(CKPT_UNCONSUMED, 3);
VALUE(CKPT_UNCONSUMED_COMPONENTS, 4);
VALUE(CKPT_REPEATED, 5);
VALUE(CKPT_OVERWRITTEN, 6);
FUNCTION(ckpt_restore_names, int(ckpt_restore *, ckpt_finding, const char *const **, size_t *));
FUNCTION(ckpt_restore_assert_consumed, int(ckpt_restore *));
FUNCTION(ckpt_restore_assert_existing_objects_matched, int(ckpt_restore *));
FUNCTION(ckpt_restore_assert_nontrivial_match, int(ckpt_restore *));
FUNCTION(ckpt_restore_gather, int(ckpt_restore *));
FUNCTION(ckpt_restore_bytes_read, uint64_t(const ckpt_restore *));

/* <ckpt/save.h> */
VALUE(CKPT_COMPRESS_FAST, 0);
VALUE(CKPT_COMPRESS_NONE, -1);
VALUE(CKPT_SAVE_OVERWRITE, 1);
VALUE(CKPT_SAVE_BUFFERED_IO, 2);
STRUCT(ckpt_save_stats, 96);
FIELD(ckpt_save_stats, 0, struct_size, uint64_t);
FIELD(ckpt_save_stats, 8, variables, uint64_t);
FIELD(ckpt_save_stats, 16, carried, uint64_t);
FIELD(ckpt_save_stats, 24, diverged, uint64_t);
FIELD(ckpt_save_stats, 32, bytes, uint64_t);
FIELD(ckpt_save_stats, 40, stored_bytes, uint64_t);
FIELD(ckpt_save_stats, 48, linked_bytes, uint64_t);
FIELD(ckpt_save_stats, 56, seconds, double);
FIELD(ckpt_save_stats, 64, pause_seconds, double);
FIELD(ckpt_save_stats, 72, taken_seconds, double);
FIELD(ckpt_save_stats, 80, snapshot_bytes, uint64_t);
FIELD(ckpt_save_stats, 88, excess_bytes, uint64_t);
MAKER(CKPT_SAVE_STATS(), ckpt_save_stats);
STRUCT(ckpt_save_options, 56);
FIELD(ckpt_save_options, 0, struct_size, uint64_t);
FIELD(ckpt_save_options, 8, flags, uint32_t);
FIELD(ckpt_save_options, 12, threads, uint32_t);
FIELD(ckpt_save_options, 16, compression, int32_t);
FIELD(ckpt_save_options, 20, leftover_seconds, uint32_t);
FIELD(ckpt_save_options, 24, progress, ckpt_progress_fn);
FIELD(ckpt_save_options, 32, progress_context, void *);
FIELD(ckpt_save_options, 40, stats, ckpt_save_stats *);
MAKER(CKPT_SAVE_OPTIONS(), ckpt_save_options);
FUNCTION(ckpt_checkpoint_save, int(ckpt_checkpoint *, const char *, const ckpt_save_options *));
FUNCTION(ckpt_delete, int(const char *));

/* <ckpt/scope.h> */
HANDLE(ckpt_scope);
STRUCT(ckpt_scope_options, 24);
FIELD(ckpt_scope_options, 0, struct_size, uint64_t);
FIELD(ckpt_scope_options, 8, devices, ckpt_devices *);
FIELD(ckpt_scope_options, 16, servers, ckpt_devices *);
MAKER(CKPT_SCOPE_OPTIONS(), ckpt_scope_options);
FUNCTION(ckpt_scope_new, int(const ckpt_scope_options *, ckpt_scope **));
FUNCTION(ckpt_scope_free, void(ckpt_scope *));
FUNCTION(ckpt_scope_enter, int(ckpt_scope *, const char *));
FUNCTION(ckpt_scope_leave, int(void));
FUNCTION(ckpt_scope_find, ckpt_variable *(ckpt_scope *, const char *));
ENUM(ckpt_listing);
VALUE(CKPT_LIST_ALL, 0);
VALUE(CKPT_LIST_TRAINABLE, 1);
FUNCTION(ckpt_scope_count, size_t(ckpt_scope *, ckpt_listing));
FUNCTION(ckpt_scope_variable, ckpt_variable *(ckpt_scope *, ckpt_listing, size_t));

/* <ckpt/status.h> */
ENUM(ckpt_status);
VALUE(CKPT_OK, 0);
VALUE(CKPT_ERR_ARGUMENT, 1);
VALUE(CKPT_ERR_MEMORY, 2);
VALUE(CKPT_ERR_IO, 3);
VALUE(CKPT_ERR_NOT_FOUND, 4);
VALUE(CKPT_ERR_EXISTS, 5);
VALUE(CKPT_ERR_DAMAGED, 6);
VALUE(CKPT_ERR_FORMAT, 7);
VALUE(CKPT_ERR_UNSUPPORTED, 8);
VALUE(CKPT_ERR_SHAPE, 9);
VALUE(CKPT_ERR_DTYPE, 10);
VALUE(CKPT_ERR_LIMIT, 11);
VALUE(CKPT_ERR_CANCELLED, 12);
VALUE(CKPT_ERR_NOT_DURABLE, 13);
VALUE(CKPT_ERR_UNMATCHED, 14);
VALUE(CKPT_ERR_STATE, 15);
VALUE(CKPT_ERR_CONFLICT, 16);
VALUE(CKPT_ERR_OUTCOME_UNKNOWN, 17);
FUNCTION(ckpt_last_error, const char *(void));
FUNCTION(ckpt_last_errno, int(void));
FUNCTION(ckpt_set_error, int(int, const char *, ...));
FUNCTION(ckpt_status_name, const char *(int));
FUNCTION(ckpt_version, const char *(void));

/* <ckpt/steps.h> */
VALUE(CKPT_NO_STEP, ((int64_t)-1));
STRUCT(ckpt_metric, 16);
FIELD(ckpt_metric, 0, name, const char *);
FIELD(ckpt_metric, 8, value, double);
ENUM(ckpt_goal);
VALUE(CKPT_LOWEST, 0);
VALUE(CKPT_HIGHEST, 1);
VALUE(CKPT_STEP_ABANDONED, 1);
VALUE(CKPT_STEP_DAMAGED, 2);
VALUE(CKPT_STEP_UNREADABLE, 4);
STRUCT(ckpt_step_info, 96);
FIELD(ckpt_step_info, 0, struct_size, uint64_t);
FIELD(ckpt_step_info, 8, number, int64_t);
FIELD(ckpt_step_info, 16, sequence, int64_t);
FIELD(ckpt_step_info, 24, time_ms, int64_t);
FIELD(ckpt_step_info, 32, path, const char *);
FIELD(ckpt_step_info, 40, flags, uint32_t);
FIELD(ckpt_step_info, 44, reserved, uint32_t);
FIELD(ckpt_step_info, 48, problem, const char *);
FIELD(ckpt_step_info, 56, variable_count, uint64_t);
FIELD(ckpt_step_info, 64, stored_bytes, uint64_t);
FIELD(ckpt_step_info, 72, metrics, const ckpt_metric *);
FIELD(ckpt_step_info, 80, metric_count, uint64_t);
MAKER(CKPT_STEP_INFO(), ckpt_step_info);
HANDLE(ckpt_steps);
FUNCTION(ckpt_steps_list, int(const char *, ckpt_steps **));
FUNCTION(ckpt_steps_free, void(ckpt_steps *));
FUNCTION(ckpt_steps_count, size_t(const ckpt_steps *));
FUNCTION(ckpt_steps_at, int(const ckpt_steps *, size_t, ckpt_step_info *));
FUNCTION(ckpt_steps_latest, int64_t(const ckpt_steps *));
FUNCTION(ckpt_steps_best, int64_t(const ckpt_steps *, const char *, ckpt_goal));

/* <ckpt/tensor.h> */
STRUCT(ckpt_tensor, 40);
FIELD(ckpt_tensor, 0, struct_size, uint64_t);
FIELD(ckpt_tensor, 8, dtype, ckpt_dtype);
FIELD(ckpt_tensor, 12, rank, uint32_t);
FIELD(ckpt_tensor, 16, shape, const int64_t *);
FIELD(ckpt_tensor, 24, data, void *);
FIELD(ckpt_tensor, 32, strides, const int64_t *);
MAKER(CKPT_TENSOR(), ckpt_tensor);
MAKER(CKPT_SCALAR(CKPT_BOOL, NULL), ckpt_tensor);
MAKER(CKPT_ARRAY(CKPT_BOOL, NULL, 0), ckpt_tensor);
FUNCTION(ckpt_tensor_count, uint64_t(const ckpt_tensor *));
FUNCTION(ckpt_tensor_copy, int(const ckpt_tensor *, const ckpt_tensor *));
FUNCTION(ckpt_tensor_format, int(const ckpt_tensor *, char *, size_t));

/* <ckpt/topology.h> */
HANDLE(ckpt_topology);
HANDLE(ckpt_assignment);
STRUCT(ckpt_topology_spec, 48);
FIELD(ckpt_topology_spec, 0, struct_size, uint64_t);
FIELD(ckpt_topology_spec, 8, job, const char *);
FIELD(ckpt_topology_spec, 16, type, const char *);
FIELD(ckpt_topology_spec, 24, host_count, uint32_t);
FIELD(ckpt_topology_spec, 28, cores_per_host, uint32_t);
FIELD(ckpt_topology_spec, 32, rank, uint32_t);
FIELD(ckpt_topology_spec, 36, reserved, uint32_t);
FIELD(ckpt_topology_spec, 40, coordinates, const int32_t *);
MAKER(CKPT_TOPOLOGY_SPEC(), ckpt_topology_spec);
FUNCTION(ckpt_topology_new, int(const ckpt_topology_spec *, ckpt_topology **));
FUNCTION(ckpt_topology_free, void(ckpt_topology *));
FUNCTION(ckpt_topology_devices, ckpt_devices *(const ckpt_topology *));
FUNCTION(ckpt_assignment_new,
         int(const ckpt_topology *, const int32_t *, size_t, size_t, ckpt_assignment **));
FUNCTION(ckpt_assignment_free, void(ckpt_assignment *));
FUNCTION(ckpt_assignment_replica_count, size_t(const ckpt_assignment *));
FUNCTION(ckpt_assignment_cores_per_replica, size_t(const ckpt_assignment *));
FUNCTION(ckpt_assignment_host_count, size_t(const ckpt_assignment *));
FUNCTION(ckpt_assignment_replicas_per_host, size_t(const ckpt_assignment *));
FUNCTION(ckpt_assignment_devices, ckpt_devices *(const ckpt_assignment *, size_t));
FUNCTION(ckpt_assignment_host_device, const char *(const ckpt_assignment *, size_t));

/* <ckpt/types.h> */
VALUE(CKPT_MAX_RANK, 32);
VALUE(CKPT_MAX_NAME_BYTES, 4096);
VALUE(CKPT_MAX_VARIABLES, 1000000);
VALUE(CKPT_MAX_COMPONENTS, 65536);
VALUE(CKPT_MAX_HEADER_BYTES, (256 << 20));
VALUE(CKPT_MAX_JSON_DEPTH, 64);
ENUM(ckpt_dtype);
VALUE(CKPT_DTYPE_NONE, 0);
VALUE(CKPT_BOOL, 1);
VALUE(CKPT_INT8, 2);
VALUE(CKPT_INT16, 3);
VALUE(CKPT_INT32, 4);
VALUE(CKPT_INT64, 5);
VALUE(CKPT_UINT8, 6);
VALUE(CKPT_UINT16, 7);
VALUE(CKPT_UINT32, 8);
VALUE(CKPT_UINT64, 9);
VALUE(CKPT_FLOAT16, 10);
VALUE(CKPT_BFLOAT16, 11);
VALUE(CKPT_FLOAT32, 12);
VALUE(CKPT_FLOAT64, 13);
VALUE(CKPT_COMPLEX64, 14);
VALUE(CKPT_COMPLEX128, 15);
VALUE(CKPT_FLOAT8_E4M3FN, 16);
VALUE(CKPT_FLOAT8_E4M3FNUZ, 17);
VALUE(CKPT_FLOAT8_E5M2, 18);
VALUE(CKPT_FLOAT8_E5M2FNUZ, 19);
VALUE(CKPT_FLOAT8_E8M0FNU, 20);
ENUM(ckpt_dtype_class);
VALUE(CKPT_CLASS_NONE, 0);
VALUE(CKPT_CLASS_BOOL, 1);
VALUE(CKPT_CLASS_SIGNED, 2);
VALUE(CKPT_CLASS_UNSIGNED, 3);
VALUE(CKPT_CLASS_FLOAT, 4);
VALUE(CKPT_CLASS_COMPLEX, 5);
ENUM(ckpt_kind);
VALUE(CKPT_PLAIN, 0);
VALUE(CKPT_MIRRORED, 1);
VALUE(CKPT_SYNC_ON_READ, 2);
VALUE(CKPT_PER_REPLICA, 3);
VALUE(CKPT_SHARDED, 4);
ENUM(ckpt_aggregation);
VALUE(CKPT_AGGREGATE_NONE, 0);
VALUE(CKPT_AGGREGATE_SUM, 1);
VALUE(CKPT_AGGREGATE_MEAN, 2);
VALUE(CKPT_AGGREGATE_FIRST, 3);
FUNCTION(ckpt_dtype_name, const char *(ckpt_dtype));
FUNCTION(ckpt_kind_name, const char *(ckpt_kind));
FUNCTION(ckpt_aggregation_name, const char *(ckpt_aggregation));
FUNCTION(ckpt_dtype_parse, int(const char *, ckpt_dtype *));
FUNCTION(ckpt_dtype_size, size_t(ckpt_dtype));
FUNCTION(ckpt_dtype_classify, ckpt_dtype_class(ckpt_dtype));
FUNCTION(ckpt_cast, int(void *, ckpt_dtype, const void *, ckpt_dtype, size_t));
CALLBACK(ckpt_progress_fn, int (*)(void *, uint64_t, uint64_t));

/* <ckpt/update.h> */
MAKER(CKPT_LIKE(NULL, NULL), ckpt_tensor);
FUNCTION(ckpt_variable_read, int(ckpt_variable *, const ckpt_tensor *));
FUNCTION(ckpt_variable_assign, int(ckpt_variable *, const ckpt_tensor *));
FUNCTION(ckpt_variable_add, int(ckpt_variable *, const ckpt_tensor *));
FUNCTION(ckpt_variable_subtract, int(ckpt_variable *, const ckpt_tensor *));
FUNCTION(ckpt_variable_update, int(ckpt_variable *, ckpt_component_fn, void *));
FUNCTION(ckpt_variable_constrain, int(ckpt_variable *));

/* <ckpt/variable.h> */
HANDLE(ckpt_variable);
CALLBACK(ckpt_read_fn, int (*)(void *, const int64_t *, const int64_t *, void *));
CALLBACK(ckpt_write_fn, int (*)(void *, const int64_t *, const int64_t *, const void *));
STRUCT(ckpt_component, 96);
FIELD(ckpt_component, 0, struct_size, uint64_t);
FIELD(ckpt_component, 8, replica, uint64_t);
FIELD(ckpt_component, 16, rank, uint32_t);
FIELD(ckpt_component, 20, reserved, uint32_t);
FIELD(ckpt_component, 24, shape, const int64_t *);
FIELD(ckpt_component, 32, offset, const int64_t *);
FIELD(ckpt_component, 40, data, void *);
FIELD(ckpt_component, 48, strides, const int64_t *);
FIELD(ckpt_component, 56, read, ckpt_read_fn);
FIELD(ckpt_component, 64, write, ckpt_write_fn);
FIELD(ckpt_component, 72, context, void *);
MAKER(CKPT_COMPONENT(), ckpt_component);
VALUE(CKPT_VARIABLE_RESIZABLE, 1);
VALUE(CKPT_VARIABLE_READ_ONLY, 2);
VALUE(CKPT_VARIABLE_TRAINABLE, 4);
VALUE(CKPT_VARIABLE_NOT_TRAINABLE, 8);
VALUE(CKPT_VARIABLE_REUSE, 16);
VALUE(CKPT_VARIABLE_FROZEN, 32);
ENUM(ckpt_synchronization);
VALUE(CKPT_SYNCHRONIZE_AUTO, 0);
VALUE(CKPT_SYNCHRONIZE_NONE, 1);
VALUE(CKPT_SYNCHRONIZE_ON_WRITE, 2);
VALUE(CKPT_SYNCHRONIZE_ON_READ, 3);
STRUCT(ckpt_variable_spec, 104);
FIELD(ckpt_variable_spec, 0, struct_size, uint64_t);
FIELD(ckpt_variable_spec, 8, kind, ckpt_kind);
FIELD(ckpt_variable_spec, 12, aggregation, ckpt_aggregation);
FIELD(ckpt_variable_spec, 16, dtype, ckpt_dtype);
FIELD(ckpt_variable_spec, 20, flags, uint32_t);
FIELD(ckpt_variable_spec, 24, rank, uint32_t);
FIELD(ckpt_variable_spec, 28, shard_axis, uint32_t);
FIELD(ckpt_variable_spec, 32, shape, const int64_t *);
FIELD(ckpt_variable_spec, 40, devices, ckpt_devices *);
FIELD(ckpt_variable_spec, 48, components, const ckpt_component *);
FIELD(ckpt_variable_spec, 56, component_count, uint64_t);
FIELD(ckpt_variable_spec, 64, name, const char *);
FIELD(ckpt_variable_spec, 72, initializer, const ckpt_initializer *);
FIELD(ckpt_variable_spec, 80, constraint, ckpt_component_fn);
FIELD(ckpt_variable_spec, 88, constraint_context, void *);
FIELD(ckpt_variable_spec, 96, synchronization, ckpt_synchronization);
FIELD(ckpt_variable_spec, 100, reserved, uint32_t);
MAKER(CKPT_VARIABLE_SPEC(), ckpt_variable_spec);
FUNCTION(ckpt_variable_new, int(const ckpt_variable_spec *, ckpt_variable **));
FUNCTION(ckpt_variable_free, void(ckpt_variable *));
FUNCTION(ckpt_variable_name, const char *(const ckpt_variable *));
FUNCTION(ckpt_variable_is_trainable, bool(const ckpt_variable *));
FUNCTION(ckpt_variable_kind, ckpt_kind(const ckpt_variable *));
FUNCTION(ckpt_variable_aggregation, ckpt_aggregation(const ckpt_variable *));
FUNCTION(ckpt_variable_dtype, ckpt_dtype(const ckpt_variable *));
FUNCTION(ckpt_variable_rank, uint32_t(const ckpt_variable *));
FUNCTION(ckpt_variable_shape, const int64_t *(const ckpt_variable *));
FUNCTION(ckpt_variable_devices, ckpt_devices *(const ckpt_variable *));
VALUE(CKPT_CURRENT, (SIZE_MAX / 2));
FUNCTION(ckpt_variable_component_count, size_t(const ckpt_variable *));
FUNCTION(ckpt_variable_component, int(const ckpt_variable *, size_t, ckpt_component *));
FUNCTION(ckpt_variable_data, void *(const ckpt_variable *, size_t));
FUNCTION(ckpt_variable_tensor, int(const ckpt_variable *, size_t, ckpt_tensor *));
