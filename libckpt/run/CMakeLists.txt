set(CKPT_WITH_RUN AUTO CACHE STRING "Build libckpt_run and ckpt-run, which need CBLAS: ON, OFF or AUTO")
set_property(CACHE CKPT_WITH_RUN PROPERTY STRINGS ON OFF AUTO)
if(NOT CKPT_WITH_RUN)
  return()
endif()

pkg_search_module(CKPT_CBLAS openblas cblas)
if(NOT CKPT_CBLAS_FOUND OR NOT CKPT_WITH_ONNX)
  set(reason "libckpt_run needs CKPT_WITH_ONNX, and OpenBLAS or another CBLAS (libopenblas-dev)")
  string(TOUPPER "${CKPT_WITH_RUN}" choice)
  if(NOT choice STREQUAL "AUTO")
    message(FATAL_ERROR ${reason})
  endif()
  message(STATUS "Not building ckpt-run: ${reason}")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/error_prefix\\.c$")
add_library(ckpt_run_objects OBJECT ${sources})
target_include_directories(ckpt_run_objects PRIVATE include)
target_link_libraries(ckpt_run_objects PRIVATE ckpt_libckpt)
ckpt_use(ckpt_run_objects CKPT_CBLAS)
# Neither changes a result. Without them, loops with a comparison or a root are not vectorised.
target_compile_options(ckpt_run_objects PRIVATE -fno-trapping-math -fno-math-errno)

# The linker takes public symbols from the shared libckpt, which comes first, and from the archive
# only the private code that is still wanted. weight.c is compiled again, so that it calls the shared
# libckpt's entry points and not the archive's own functions.
add_library(ckpt_run SHARED error_prefix.c ../model/weight.c $<TARGET_OBJECTS:ckpt_run_objects>)
target_include_directories(ckpt_run PRIVATE $<TARGET_PROPERTY:ckpt_libckpt,INTERFACE_INCLUDE_DIRECTORIES>)
set(needs ${CKPT_CBLAS_LINK_LIBRARIES} ${CKPT_PROTOBUF_C_LINK_LIBRARIES} m)
target_link_libraries(ckpt_run PUBLIC ckpt PRIVATE $<TARGET_FILE:ckpt_static> ${needs})
add_dependencies(ckpt_run ckpt_static)

add_library(ckpt_run_static STATIC $<TARGET_OBJECTS:ckpt_run_objects>)
target_link_libraries(ckpt_run_static PUBLIC ckpt_static PRIVATE "$<BUILD_INTERFACE:${needs}>")

ckpt_library(ckpt_run SHARED run STATIC run_static
  DESCRIPTION "Evaluates the functions of libckpt's saved models"
  INCLUDES ${CMAKE_CURRENT_SOURCE_DIR}/include NEEDS ${needs})
