find_package(HDF5 1.10.5 REQUIRED COMPONENTS C)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd>=1.4)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.11)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash>=0.8)

ckpt_layer(format native hdf5 numpy safetensors tensorflow)
target_include_directories(ckpt_format SYSTEM PRIVATE ${HDF5_C_INCLUDE_DIRS})
target_link_libraries(ckpt_format PUBLIC ckpt_base
  PRIVATE ${HDF5_C_LIBRARIES} PkgConfig::ZSTD PkgConfig::JANSSON PkgConfig::XXHASH)

# Only some builds of xxHash choose their vector code at run time.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::XXHASH)
check_symbol_exists(XXH3_128bits_dispatch xxh_x86dispatch.h CKPT_HAVE_XXH_DISPATCH)
unset(CMAKE_REQUIRED_LIBRARIES)
if(CKPT_HAVE_XXH_DISPATCH)
  target_compile_definitions(ckpt_format PRIVATE CKPT_HAVE_XXH_DISPATCH)
endif()

add_subdirectory(npz)
add_subdirectory(onnx)
