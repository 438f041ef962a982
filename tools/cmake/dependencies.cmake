# Finds the libraries that libckpt needs. Whatever is missing is named in one message, with the
# commands that install it. A new library also goes in tools/install-packages.sh, and in
# tools/wheel/libraries.txt.

option(CKPT_WITH_NPZ "Read and write .npz archives, and read .keras and PyTorch ones, with libzip" ON)
option(CKPT_WITH_ONNX "Read and write ONNX and the functions of saved models, with protobuf-c" ON)
option(CKPT_WITH_CURL "Reach s3://, gs:// and http(s):// URLs, with libcurl" ON)

# Notes that WHAT is missing, with its packages in Debian and in conda-forge. A further argument is
# the option that needs it.
macro(ckpt_missing what debian conda)
  list(APPEND missing "${what}")
  list(APPEND missing_debian ${debian})
  list(APPEND missing_conda ${conda})
  foreach(option ${ARGN})
    list(APPEND missing_options -D${option}=OFF)
  endforeach()
endmacro()

# Finds a pkg-config MODULE for ckpt_use(... PREFIX), or passes the rest to ckpt_missing().
macro(ckpt_require prefix module)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${prefix} QUIET ${module})
  endif()
  if(NOT ${prefix}_FOUND)
    ckpt_missing(${module} ${ARGN})
  endif()
endmacro()

function(ckpt_report_missing)
  foreach(list missing_debian missing_conda missing_options)
    list(REMOVE_DUPLICATES ${list})
    list(JOIN ${list} " " ${list})
  endforeach()
  list(JOIN missing ", " missing)
  # CMake leaves an indented line as it is.
  string(CONCAT text "libckpt cannot find: ${missing}.\n"
    "On Debian or Ubuntu:\n  sudo apt install ${missing_debian}\n"
    "Without root, in a conda environment:\n  conda install -c conda-forge ${missing_conda}\n")
  if(missing_options)
    string(APPEND text "To build without the optional ones, give CMake:\n  ${missing_options}\n")
  endif()
  message(FATAL_ERROR "${text}")
endfunction()

foreach(list missing missing_debian missing_conda missing_options)
  set(${list} "")
endforeach()

# Without a compiler, enable_language() would stop before the rest is looked for.
find_program(CKPT_ANY_COMPILER NAMES cc gcc clang)
mark_as_advanced(CKPT_ANY_COMPILER)
if(CMAKE_C_COMPILER OR DEFINED ENV{CC} OR CKPT_ANY_COMPILER)
  enable_language(C)
  find_package(Threads REQUIRED)
  find_package(HDF5 1.10.5 QUIET COMPONENTS C)
else()
  ckpt_missing("a C compiler" build-essential c-compiler)
endif()
if(NOT HDF5_FOUND)
  ckpt_missing(hdf5>=1.10.5 libhdf5-dev hdf5)
endif()

find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
  ckpt_missing(pkg-config pkg-config pkg-config)
endif()

ckpt_require(CKPT_ZSTD libzstd>=1.4 libzstd-dev zstd)
ckpt_require(CKPT_JANSSON jansson>=2.11 libjansson-dev jansson)
ckpt_require(CKPT_XXHASH libxxhash>=0.8 libxxhash-dev xxhash)

# Not every package of Snappy has a pkg-config module.
find_library(CKPT_SNAPPY_LINK_LIBRARIES snappy)
find_path(CKPT_SNAPPY_INCLUDE_DIRS snappy-c.h)
mark_as_advanced(CKPT_SNAPPY_LINK_LIBRARIES CKPT_SNAPPY_INCLUDE_DIRS)
if(NOT CKPT_SNAPPY_LINK_LIBRARIES OR NOT CKPT_SNAPPY_INCLUDE_DIRS)
  ckpt_missing(snappy libsnappy-dev snappy)
endif()

if(CKPT_WITH_NPZ)
  ckpt_require(CKPT_LIBZIP libzip>=1.5 libzip-dev libzip CKPT_WITH_NPZ)
  ckpt_require(CKPT_ZLIB zlib>=1.2.9 zlib1g-dev zlib CKPT_WITH_NPZ)
endif()

if(CKPT_WITH_ONNX)
  ckpt_require(CKPT_PROTOBUF_C libprotobuf-c>=1.3 libprotobuf-c-dev protobuf-c CKPT_WITH_ONNX)
  # Some packages of protobuf-c have only a plug-in for protoc.
  find_program(CKPT_PROTOC_C NAMES protoc-c protoc)
  find_program(CKPT_PROTOC_GEN_C protoc-gen-c)
  if(NOT CKPT_PROTOC_C OR NOT CKPT_PROTOC_GEN_C)
    ckpt_missing(protoc-c protobuf-c-compiler protobuf-c CKPT_WITH_ONNX)
  endif()
endif()

if(CKPT_WITH_CURL)
  ckpt_require(CKPT_CURL libcurl>=7.61 libcurl4-openssl-dev libcurl CKPT_WITH_CURL)
  ckpt_require(CKPT_EXPAT expat>=2.2 libexpat1-dev expat CKPT_WITH_CURL)
endif()

if(CKPT_WITH_CURL OR CKPT_WITH_ONNX)
  ckpt_require(CKPT_CRYPTO libcrypto>=1.1 libssl-dev openssl CKPT_WITH_CURL CKPT_WITH_ONNX)
endif()

if(missing)
  ckpt_report_missing()
endif()
