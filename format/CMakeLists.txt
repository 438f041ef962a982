find_package(HDF5 1.10.5 REQUIRED COMPONENTS C)
pkg_check_modules(CKPT_ZSTD REQUIRED libzstd>=1.4)
pkg_check_modules(CKPT_JANSSON REQUIRED jansson>=2.11)
pkg_check_modules(CKPT_XXHASH REQUIRED libxxhash>=0.8)

# A shared HDF5 brings the other libraries that its compiler wrapper lists.
set(CKPT_HDF5_INCLUDE_DIRS ${HDF5_C_INCLUDE_DIRS})
set(CKPT_HDF5_LINK_LIBRARIES ${HDF5_C_LIBRARIES})
if("${HDF5_C_LIBRARIES}" MATCHES "[^;]*/libhdf5[^;/]*\\.so[^;/]*")
  set(CKPT_HDF5_LINK_LIBRARIES ${CMAKE_MATCH_0})
endif()

ckpt_layer(format native image hdf5 numpy safetensors tensorflow)
target_link_libraries(ckpt_format PUBLIC ckpt_base)
ckpt_use(ckpt_format CKPT_HDF5 CKPT_ZSTD CKPT_JANSSON CKPT_XXHASH)

# Only some builds of xxHash choose their vector code at run time.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_INCLUDES ${CKPT_XXHASH_INCLUDE_DIRS})
set(CMAKE_REQUIRED_LIBRARIES ${CKPT_XXHASH_LINK_LIBRARIES})
check_symbol_exists(XXH3_128bits_dispatch xxh_x86dispatch.h CKPT_HAVE_XXH_DISPATCH)
if(CKPT_HAVE_XXH_DISPATCH)
  target_compile_definitions(ckpt_format PRIVATE CKPT_HAVE_XXH_DISPATCH)
endif()

# Intel's Skylake family runs a loop slowly if one of its jumps touches a 32-byte boundary. The
# option is for x86 alone, and gcc and clang spell it differently.
include(CheckCCompilerFlag)
set(align_jumps -mbranches-within-32B-boundaries)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set(align_jumps -Wa,${align_jumps})
endif()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  check_c_compiler_flag(${align_jumps} CKPT_CAN_ALIGN_JUMPS)
endif()
if(CKPT_CAN_ALIGN_JUMPS)
  target_compile_options(ckpt_format PRIVATE ${align_jumps})
endif()

add_subdirectory(npz)
add_subdirectory(onnx)
