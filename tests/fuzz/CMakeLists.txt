# Each fuzz_NAME.c is the program fuzz-NAME. With CKPT_LIBFUZZER, which run.sh sets, it is a fuzzer.
# Otherwise it replays files, and the test fuzz.NAME gives it those in corpus/NAME.
option(CKPT_LIBFUZZER "Link the fuzz targets with libFuzzer, which needs clang" OFF)
mark_as_advanced(CKPT_LIBFUZZER)

file(GLOB shared CONFIGURE_DEPENDS *.c)
list(FILTER shared EXCLUDE REGEX "/(fuzz_[a-z]+|nested|replay)\\.c$")
add_library(fuzz_shared STATIC ${shared})
target_include_directories(fuzz_shared PUBLIC
  $<TARGET_PROPERTY:ckpt_libckpt,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(fuzz_shared PUBLIC ckpt_static PkgConfig::JANSSON m)
if(CKPT_LIBFUZZER)
  target_compile_definitions(fuzz_shared PRIVATE WITH_LIBFUZZER)
  target_link_options(fuzz_shared INTERFACE -fsanitize=fuzzer)
  # Tracing each comparison in the loops over a chunk's bytes would be most of fuzz-frame's time.
  set(loops histogram.c huffman_decode.c huffman_encode.c shuffle.c)
  list(TRANSFORM loops PREPEND ${PROJECT_SOURCE_DIR}/format/codec/)
  set_source_files_properties(${loops} ${CMAKE_CURRENT_SOURCE_DIR}/fuzz_frame.c
    DIRECTORY . TARGET_DIRECTORY ckpt_format
    PROPERTIES COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
else()
  target_sources(fuzz_shared PRIVATE replay.c)
endif()

# Further arguments are libraries to link.
function(ckpt_fuzz_target name)
  add_executable(fuzz-${name} fuzz_${name}.c)
  target_link_libraries(fuzz-${name} PRIVATE ${ARGN} fuzz_shared)
  set_target_properties(fuzz-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  file(GLOB inputs CONFIGURE_DEPENDS corpus/${name}/*)
  add_test(NAME fuzz.${name} COMMAND fuzz-${name} ${inputs})
  set_tests_properties(fuzz.${name} PROPERTIES LABELS fuzz TIMEOUT 600)
endfunction()

foreach(name json manifest table frame differences safetensors numpy)
  ckpt_fuzz_target(${name})
endforeach()
if(CKPT_WITH_CURL)
  ckpt_fuzz_target(remote)
endif()
if(TARGET ckpt_cli)
  ckpt_fuzz_target(text ckpt_cli)
endif()
if(CKPT_WITH_NPZ)
  ckpt_fuzz_target(pytorch)
endif()
ckpt_fuzz_target(tensorflow)
target_sources(fuzz-tensorflow PRIVATE nested.c)
if(TARGET ckpt_run_static)
  ckpt_fuzz_target(onnx ckpt_run_static)
  target_sources(fuzz-onnx PRIVATE nested.c)
  ckpt_fuzz_target(evaluator ckpt_run_static)
endif()
