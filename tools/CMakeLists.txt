# What the commands share. Like them, it sees only the library's public headers.
file(GLOB sources CONFIGURE_DEPENDS cli/*.c)
add_library(ckpt_cli STATIC ${sources})
target_include_directories(ckpt_cli PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${CKPT_PUBLIC_INCLUDES})
target_include_directories(ckpt_cli SYSTEM PUBLIC ${CKPT_JANSSON_INCLUDE_DIRS})
target_link_libraries(ckpt_cli PUBLIC ${CKPT_JANSSON_LINK_LIBRARIES} m)

file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

# Builds ckpt-NAME from the C files in the folder NAME. Further arguments are libraries to link.
function(ckpt_command name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c)
  add_executable(ckpt-${name} ${sources})
  target_link_libraries(ckpt-${name} PRIVATE ckpt_cli ckpt ${ARGN})
  ckpt_install_rpath(ckpt-${name} /${libraries_from_programs} ${CKPT_JANSSON_LINK_LIBRARIES})
endfunction()

ckpt_command(save)
ckpt_command(inspect)
# It cuts values by the library's rule. That is only arithmetic, so it is compiled in, not exported.
target_sources(ckpt-inspect PRIVATE ../format/source/chunking.c ../variables/base/box.c)
target_include_directories(ckpt-inspect PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/variables)
if(TARGET ckpt_run)
  ckpt_command(run ckpt_run)
endif()

add_subdirectory(bench)
