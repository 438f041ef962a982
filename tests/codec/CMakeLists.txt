# The codec has only private headers, so its benchmark is here and not in tools/.
add_executable(bench-codec bench_codec.c ${PROJECT_SOURCE_DIR}/tools/bench/measure.c)
target_include_directories(bench-codec PRIVATE ${PROJECT_SOURCE_DIR}/tools/bench
  $<TARGET_PROPERTY:ckpt_format,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(bench-codec PRIVATE ckpt_static m)
