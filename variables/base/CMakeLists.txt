ckpt_layer(base)
target_link_libraries(ckpt_base PUBLIC Threads::Threads m)
set_source_files_properties(error.c PROPERTIES COMPILE_DEFINITIONS CKPT_VERSION="${PROJECT_VERSION}")
