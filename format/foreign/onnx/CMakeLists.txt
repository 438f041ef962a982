file(GLOB sources CONFIGURE_DEPENDS *.c)
if(NOT CKPT_WITH_ONNX)
  list(FILTER sources INCLUDE REGEX "/(absent|recognise)\\.c$")
  target_sources(ckpt_format PRIVATE ${sources})
  return()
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
