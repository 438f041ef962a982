# What `cmake --install` installs. No file records the prefix, so the whole may be moved.
include(CMakePackageConfigHelpers)

set(templates ${CMAKE_CURRENT_LIST_DIR})
set(generated ${PROJECT_BINARY_DIR}/package)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ckpt)

function(ckpt_install_pkg_config target)
  get_target_property(description ${target} CKPT_DESCRIPTION)
  get_property(needs TARGET ${target} PROPERTY CKPT_NEEDS)
  set(requires "")
  if(NOT target STREQUAL "ckpt")
    set(requires "ckpt = ${PROJECT_VERSION}")
  endif()
  # Not Requires.private, which would ask for their development files in a shared link too.
  set(private "")
  foreach(need ${needs})
    if(need MATCHES "^(.*)/lib([^/]*)\\.(so|a)(\\.[0-9]+)*$")
      set(need ${CMAKE_MATCH_2})
      if(NOT CMAKE_MATCH_1 IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
        string(APPEND private " -L${CMAKE_MATCH_1}")
      endif()
    endif()
    string(APPEND private " -l${need}")
  endforeach()
  set(prefix ${CMAKE_INSTALL_PREFIX})
  cmake_path(RELATIVE_PATH prefix BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  foreach(folder LIBDIR INCLUDEDIR)
    file(RELATIVE_PATH ${folder} ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_${folder}})
  endforeach()
  string(REPLACE _ - module ${target})
  configure_file(${templates}/ckpt.pc.in ${generated}/${module}.pc @ONLY)
  install(FILES ${generated}/${module}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# Each form of each library is a component of find_package(), with a file of its own.
function(ckpt_install_library target)
  foreach(form ${target} ${target}_static)
    get_target_property(name ${form} EXPORT_NAME)
    install(TARGETS ${form} EXPORT ckpt-target-${name}
      INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(EXPORT ckpt-target-${name} NAMESPACE ckpt:: FILE ckpt-${name}-target.cmake
      DESTINATION ${config_folder})
  endforeach()
  get_target_property(includes ${target} CKPT_INCLUDES)
  list(TRANSFORM includes APPEND /ckpt)
  install(DIRECTORY ${includes} TYPE INCLUDE FILES_MATCHING PATTERN *.h)
  ckpt_install_pkg_config(${target})
endfunction()

foreach(target ckpt ckpt_mpi ckpt_run)
  if(TARGET ${target})
    ckpt_install_library(${target})
    get_property(${target}_needs TARGET ${target} PROPERTY CKPT_NEEDS)
  endif()
endforeach()

configure_file(${templates}/ckpt-config.cmake.in ${generated}/ckpt-config.cmake @ONLY)
write_basic_package_version_file(${generated}/ckpt-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/ckpt-config.cmake ${generated}/ckpt-config-version.cmake
  DESTINATION ${config_folder})

foreach(command ckpt-save ckpt-inspect ckpt-run)
  if(TARGET ${command})
    install(TARGETS ${command})
    install(FILES man/${command}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
    install(FILES tools/completion.bash RENAME ${command}
      DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  endif()
endforeach()

add_subdirectory(man)

install(FILES README.md DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/libckpt)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/libckpt)
