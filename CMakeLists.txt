cmake_minimum_required(VERSION 3.21)
project(ckpt VERSION 1.1.0 LANGUAGES NONE
  DESCRIPTION "Checkpoints for training jobs on many devices")

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
endif()

option(CKPT_BUILD_TESTS "Build the tests, which need CUnit" ${PROJECT_IS_TOP_LEVEL})
option(CKPT_BUILD_TOOLS "Build the commands, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(CKPT_INSTALL "Install libckpt with `cmake --install`" ${PROJECT_IS_TOP_LEVEL})
option(CKPT_WERROR "Treat compiler warnings as errors" OFF)
set(CKPT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

include(tools/cmake/dependencies.cmake)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wformat=2 -Wvla $<$<BOOL:${CKPT_WERROR}>:-Werror>)
if(CKPT_SANITIZE)
  add_compile_options(-fsanitize=${CKPT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${CKPT_SANITIZE})
endif()

include(GNUInstallDirs)

set(CKPT_PUBLIC_INCLUDES ${PROJECT_SOURCE_DIR}/variables/base/include
    ${PROJECT_SOURCE_DIR}/variables/include ${PROJECT_SOURCE_DIR}/libckpt/include)

include(tools/cmake/targets.cmake)

add_subdirectory(variables)
add_subdirectory(format)
add_subdirectory(libckpt)

if(CKPT_BUILD_TOOLS)
  add_subdirectory(tools)
  add_subdirectory(examples)
endif()

if(SKBUILD)
  add_subdirectory(python)
endif()

if(CKPT_INSTALL)
  include(tools/cmake/install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(tools/cmake/package.cmake)
  endif()
endif()

if(CKPT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
