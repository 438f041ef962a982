cmake_minimum_required(VERSION 3.18)
project(ckpt VERSION 0.1.0 LANGUAGES C DESCRIPTION "Checkpoints for training jobs on many devices")

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CKPT_TOP_LEVEL ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
else()
  set(CKPT_TOP_LEVEL OFF)
endif()

option(CKPT_BUILD_TESTS "Build the tests, which need CUnit" ${CKPT_TOP_LEVEL})
option(CKPT_BUILD_TOOLS "Build the commands, examples and benchmarks" ON)
option(CKPT_WERROR "Treat compiler warnings as errors" OFF)
set(CKPT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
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
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

set(CKPT_PUBLIC_INCLUDES ${PROJECT_SOURCE_DIR}/variables/base/include
    ${PROJECT_SOURCE_DIR}/variables/include ${PROJECT_SOURCE_DIR}/libckpt/include)

# Makes the object library ckpt_NAME from the C files in the current folder and the given
# subfolders. Its private headers are included as "NAME/file.h", through a link in a folder that
# holds nothing else, so a layer cannot include one that it does not depend on.
function(ckpt_layer name)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB sources CONFIGURE_DEPENDS *.c ${ARGN})
  add_library(ckpt_${name} OBJECT ${sources})
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)
  target_include_directories(ckpt_${name} PUBLIC ${root})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(ckpt_${name} PUBLIC include)
  endif()
endfunction()

add_subdirectory(variables)
add_subdirectory(format)
add_subdirectory(libckpt)

if(SKBUILD)
  add_subdirectory(python)
endif()

if(CKPT_BUILD_TOOLS)
  add_subdirectory(tools)
  add_subdirectory(examples)
endif()

if(CKPT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
