pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.11)

# What the commands share. Like them, it sees only the library's public headers.
file(GLOB sources CONFIGURE_DEPENDS cli/*.c)
add_library(ckpt_cli STATIC ${sources})
target_include_directories(ckpt_cli PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${CKPT_PUBLIC_INCLUDES})
target_link_libraries(ckpt_cli PUBLIC PkgConfig::JANSSON m)

file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

# Builds and installs ckpt-NAME from the C files in the folder NAME, with its man page and its
# completion for bash. Further arguments are libraries to link.
function(ckpt_command name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c)
  add_executable(ckpt-${name} ${sources})
  target_link_libraries(ckpt-${name} PRIVATE ckpt_cli ckpt ${ARGN})
  set_target_properties(ckpt-${name} PROPERTIES INSTALL_RPATH "$ORIGIN/${libraries_from_programs}")
  install(TARGETS ckpt-${name})
  install(FILES ${PROJECT_SOURCE_DIR}/man/ckpt-${name}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES completion.bash RENAME ckpt-${name}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endfunction()

ckpt_command(save)
ckpt_command(inspect)
if(TARGET ckpt_run)
  ckpt_command(run ckpt_run)
endif()

add_subdirectory(bench)
