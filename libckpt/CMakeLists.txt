ckpt_layer(libckpt)
target_link_libraries(ckpt_libckpt PUBLIC ckpt_variables ckpt_format)
ckpt_folder(read)
# A checkpoint object holds its restores, whose pending values fill the variables that it tracks.
ckpt_folder(checkpoint restore USES read)
ckpt_folder(save USES checkpoint)
ckpt_folder(background USES save)
ckpt_folder(manager USES background)
ckpt_folder(convert USES save)
ckpt_folder(model USES checkpoint)

include(${PROJECT_SOURCE_DIR}/tools/cmake/entry_points.cmake)
ckpt_entry_points(variables libckpt)

add_library(ckpt SHARED)
add_library(ckpt_static STATIC)
foreach(layer ckpt_base ckpt_variables ckpt_format ckpt_libckpt ckpt_entry_points)
  target_link_libraries(ckpt PRIVATE ${layer})
  target_link_libraries(ckpt_static PRIVATE $<BUILD_INTERFACE:${layer}>)
endforeach()
get_target_property(needs ckpt_format CKPT_NEEDS)
ckpt_library(ckpt SHARED ckpt STATIC static DESCRIPTION ${PROJECT_DESCRIPTION}
  INCLUDES ${CKPT_PUBLIC_INCLUDES} NEEDS ${needs} m pthread ${CMAKE_DL_LIBS})

add_subdirectory(mpi)
add_subdirectory(run)
