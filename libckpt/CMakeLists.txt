ckpt_layer(libckpt background manager restore save convert model)
target_link_libraries(ckpt_libckpt PUBLIC ckpt_variables ckpt_format)

set(layers ckpt_base ckpt_variables ckpt_format ckpt_libckpt)
add_library(ckpt SHARED)
add_library(ckpt_static STATIC)
foreach(library ckpt ckpt_static)
  target_link_libraries(${library} PRIVATE ${layers})
  target_include_directories(${library} INTERFACE "$<BUILD_INTERFACE:${CKPT_PUBLIC_INCLUDES}>")
  set_target_properties(${library} PROPERTIES OUTPUT_NAME ckpt)
endforeach()
set_target_properties(ckpt PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
add_library(ckpt::ckpt ALIAS ckpt)

add_subdirectory(mpi)

install(TARGETS ckpt ckpt_static)
foreach(folder ${CKPT_PUBLIC_INCLUDES})
  install(DIRECTORY ${folder}/ckpt TYPE INCLUDE)
endforeach()

add_subdirectory(run)
