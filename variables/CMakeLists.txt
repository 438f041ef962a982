add_subdirectory(base)

ckpt_layer(variables)
target_link_libraries(ckpt_variables PUBLIC ckpt_base)
