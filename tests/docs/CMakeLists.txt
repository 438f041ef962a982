# Every C program in the README, the manual and the man pages is built, and run as the test
# docs.PAGE.N. A program is a ```c block. If a ```text block comes straight after it, that is what
# it must print. test_coverage.py refuses an example that nothing runs.

# Open MPI as any user, on this machine alone and with few cores. It leaks by design.
set(mpi_settings OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_plm=isolated
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
  OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  ASAN_OPTIONS=detect_leaks=0)

# Sets `block` to the text up to the closing fence, and moves `rest` past that.
macro(take_block)
  string(FIND "${rest}" "\n```" end)
  if(end EQUAL -1)
    message(FATAL_ERROR "${page} has a block of code that never ends")
  endif()
  math(EXPR end "${end} + 1")
  string(SUBSTRING "${rest}" 0 ${end} block)
  math(EXPR end "${end} + 3")
  string(SUBSTRING "${rest}" ${end} -1 rest)
endmacro()

# Leaves the file alone if it is unchanged, so that it is not built again.
function(update_file path text)
  file(WRITE ${path}.new "${text}")
  file(SHA1 ${path}.new new)
  if(EXISTS ${path})
    file(SHA1 ${path} old)
  endif()
  if(NOT new STREQUAL "${old}")
    file(RENAME ${path}.new ${path})
  endif()
  file(REMOVE ${path}.new)
endfunction()

function(add_program page_name number source expected)
  set(name docs-${page_name}-${number})
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(libraries ckpt m)
  foreach(part mpi run)
    if(source MATCHES "<ckpt/${part}.h>")
      if(NOT TARGET ckpt_${part})
        return()
      endif()
      list(APPEND libraries ckpt_${part})
    endif()
  endforeach()
  update_file(${stem}.c "${source}")
  update_file(${stem}.txt "${expected}")
  add_executable(${name} ${stem}.c)
  target_link_libraries(${name} PRIVATE ${libraries})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(test-docs ${name})
  if(ckpt_mpi IN_LIST libraries)
    set(launcher "${MPIEXEC_EXECUTABLE}$<SEMICOLON>-n$<SEMICOLON>2")
    set(environment ${mpi_settings})
  endif()
  add_test(NAME docs.${page_name}.${number} COMMAND ${CMAKE_COMMAND} -DPROGRAM=${stem}
    -DLAUNCHER=${launcher} -P ${CMAKE_CURRENT_SOURCE_DIR}/run_program.cmake)
  set_tests_properties(docs.${page_name}.${number} PROPERTIES LABELS libckpt TIMEOUT 120
    ENVIRONMENT "${environment}")
endfunction()

# Gives the programs of a man page, and what "It prints", the fences that they have in Markdown.
function(fence_displays)
  string(REGEX REPLACE "\n\\.Pp\nIt prints[^\n]*\n\\.Bd[^\n]*" "\n```text" rest "${rest}")
  string(REGEX REPLACE "\n\\.Bd[^\n]*\n#include" "\n```c\n#include" rest "${rest}")
  string(REPLACE "\n.Ed" "\n```" rest "${rest}")
  string(REPLACE "\\e" "\\" rest "${rest}")
  set(rest "${rest}" PARENT_SCOPE)
endfunction()

function(add_page page)
  get_filename_component(page_name ${page} NAME_WE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} rest)
  if(NOT page MATCHES "\\.md$")
    fence_displays()
  endif()
  set(number 0)
  while(rest MATCHES "\n```c\n(.*)")
    set(rest "${CMAKE_MATCH_1}")
    take_block()
    set(source "${block}")
    set(block "")
    if(rest MATCHES "^\n+```text\n(.*)")
      set(rest "${CMAKE_MATCH_1}")
      take_block()
    endif()
    math(EXPR number "${number} + 1")
    add_program(${page_name} ${number} "${source}" "${block}")
  endwhile()
endfunction()

add_custom_target(test-docs)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md
  ${PROJECT_SOURCE_DIR}/man/ckpt.3)
foreach(page ${pages})
  add_page(${page})
endforeach()

ckpt_pytest(docs.pages libckpt NUMPY_ONLY test_coverage.py test_man_pages.py test_references.py)
if(TARGET ckpt-run)
  ckpt_pytest(docs.commands tools test_commands.py)
  set_property(TEST docs.commands APPEND PROPERTY ENVIRONMENT ${mpi_settings})
endif()
