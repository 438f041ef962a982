# A project that builds libckpt as a part of itself, and checks that it is otherwise left alone.
cmake_minimum_required(VERSION 3.21)
project(parent LANGUAGES ${LANGUAGE})

include(FetchContent)
FetchContent_Declare(ckpt GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT})
FetchContent_MakeAvailable(ckpt)
include(../consumer/programs.cmake)

foreach(setting CMAKE_BUILD_TYPE CMAKE_C_STANDARD CMAKE_EXPORT_COMPILE_COMMANDS CPACK_GENERATOR
    CMAKE_RUNTIME_OUTPUT_DIRECTORY ZSTD_FOUND JANSSON_FOUND CKPT_BUILD_TESTS CKPT_BUILD_TOOLS)
  if(${setting})
    message(FATAL_ERROR "libckpt set ${setting} to ${${setting}}")
  endif()
endforeach()

function(check_target_names folder)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^ckpt($|_)")
  if(targets)
    message(FATAL_ERROR "libckpt took the target names ${targets}")
  endif()
  get_property(children DIRECTORY ${folder} PROPERTY SUBDIRECTORIES)
  foreach(child ${children})
    check_target_names(${child})
  endforeach()
endfunction()
check_target_names(${ckpt_SOURCE_DIR})

# Only the command of this project's own source is recorded, for the test to read.
set_property(TARGET consumer-static PROPERTY EXPORT_COMPILE_COMMANDS ON)
