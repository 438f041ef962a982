set(CKPT_WITH_RUN AUTO CACHE STRING "Build libckpt_run and ckpt-run, which need CBLAS: ON, OFF or AUTO")
set_property(CACHE CKPT_WITH_RUN PROPERTY STRINGS ON OFF AUTO)
if(NOT CKPT_WITH_RUN)
  return()
endif()

pkg_search_module(CBLAS IMPORTED_TARGET GLOBAL openblas cblas)
if(NOT CBLAS_FOUND OR NOT CKPT_WITH_ONNX)
  set(reason "libckpt_run needs CKPT_WITH_ONNX, and OpenBLAS or another CBLAS (libopenblas-dev)")
  if(NOT CKPT_WITH_RUN STREQUAL "AUTO")
    message(FATAL_ERROR ${reason})
  endif()
  message(STATUS "Not building ckpt-run: ${reason}")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/blame\\.c$")
add_library(ckpt_run_objects OBJECT ${sources})
target_include_directories(ckpt_run_objects PRIVATE include)
target_link_libraries(ckpt_run_objects PRIVATE ckpt_libckpt PkgConfig::CBLAS)
# Neither changes a result. Without them, loops with a comparison or a root are not vectorised.
target_compile_options(ckpt_run_objects PRIVATE -fno-trapping-math -fno-math-errno)

# The linker takes public symbols from the shared libckpt, which comes first, and from the archive
# only the private code that is still wanted.
add_library(ckpt_run SHARED blame.c $<TARGET_OBJECTS:ckpt_run_objects>)
target_include_directories(ckpt_run PRIVATE $<TARGET_PROPERTY:ckpt_base,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(ckpt_run PUBLIC ckpt
  PRIVATE $<TARGET_FILE:ckpt_static> PkgConfig::PROTOBUF_C PkgConfig::CBLAS m)
add_dependencies(ckpt_run ckpt_static)
target_link_options(ckpt_run PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(ckpt_run PROPERTIES VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)
add_library(ckpt::run ALIAS ckpt_run)

add_library(ckpt_run_static STATIC $<TARGET_OBJECTS:ckpt_run_objects>)
target_link_libraries(ckpt_run_static PUBLIC ckpt_static PRIVATE PkgConfig::CBLAS m)
set_target_properties(ckpt_run_static PROPERTIES OUTPUT_NAME ckpt_run)

foreach(library ckpt_run ckpt_run_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endforeach()
install(TARGETS ckpt_run ckpt_run_static)
install(DIRECTORY include/ckpt TYPE INCLUDE)
