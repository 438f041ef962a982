# A sanitized library links only with sanitized programs.
if(CKPT_SANITIZE)
  return()
endif()

set(PARTS "")
foreach(part mpi run)
  if(TARGET ckpt_${part})
    list(APPEND PARTS ${part})
  endif()
endforeach()

# The consumer is built here too, so that warnings and linters reach it.
set(LANGUAGE C)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
include(consumer/programs.cmake)

function(add_script name)
  add_test(NAME install.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.sh ${ARGN})
  set_tests_properties(install.${name} PROPERTIES LABELS install TIMEOUT 600
    RESOURCE_LOCK install_manifest)
endfunction()

add_script(missing)
add_script(subproject ${PARTS})
if(NOT CKPT_INSTALL OR NOT CKPT_BUILD_TOOLS OR IS_ABSOLUTE ${CMAKE_INSTALL_LIBDIR})
  return()
endif()
add_script(prefix ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR} ${PARTS})

# A package can depend only on libraries that are the system's.
find_program(CKPT_DPKG_SHLIBDEPS dpkg-shlibdeps)
find_program(CKPT_FILE file)
get_target_property(folders ckpt INSTALL_RPATH)
if(CKPT_DPKG_SHLIBDEPS AND CKPT_FILE AND folders STREQUAL "$ORIGIN")
  add_script(deb ${PROJECT_BINARY_DIR})
endif()
