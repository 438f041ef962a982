option(CKPT_WITH_ONNX "Read and write ONNX and the functions of saved models, with protobuf-c" ON)

file(GLOB sources CONFIGURE_DEPENDS *.c)
if(NOT CKPT_WITH_ONNX)
  list(FILTER sources INCLUDE REGEX "/(absent|recognise)\\.c$")
  target_sources(ckpt_format PRIVATE ${sources})
  return()
endif()

pkg_check_modules(CKPT_PROTOBUF_C libprotobuf-c>=1.3)
find_program(CKPT_PROTOC_C protoc-c)
if(NOT CKPT_PROTOBUF_C_FOUND OR NOT CKPT_PROTOC_C)
  message(FATAL_ERROR "ONNX needs protobuf-c and its compiler, protoc-c (on Debian, "
    "libprotobuf-c-dev and protobuf-c-compiler). Install them, or pass -DCKPT_WITH_ONNX=OFF.")
endif()

# Generated while configuring, so that linters find the header before anything is built.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/onnx.pb-c.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS onnx.proto)
if(${CMAKE_CURRENT_SOURCE_DIR}/onnx.proto IS_NEWER_THAN ${generated})
  execute_process(COMMAND ${CKPT_PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} onnx.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "protoc-c failed on onnx.proto")
  endif()
endif()

list(FILTER sources EXCLUDE REGEX "/absent\\.c$")
target_sources(ckpt_format PRIVATE ${sources} ${generated})
target_include_directories(ckpt_format SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
ckpt_use(ckpt_format CKPT_PROTOBUF_C)
