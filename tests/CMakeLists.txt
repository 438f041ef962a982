pkg_check_modules(CUNIT REQUIRED IMPORTED_TARGET cunit)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

set_property(DIRECTORY APPEND PROPERTY
  TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/support/environment.cmake)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support PUBLIC TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(test_support PUBLIC PkgConfig::CUNIT ckpt_static Threads::Threads m)

# Builds the C files of the current folder into the program test-NAME, which may include the
# private headers of LAYER. Each test_SUITE.c is one CUnit suite and one CTest test.
function(ckpt_suites name label layer)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  if(NOT sources)
    return()
  endif()
  add_executable(test-${name} ${sources})
  target_link_libraries(test-${name} PRIVATE test_support)
  target_include_directories(test-${name} PRIVATE
    $<TARGET_PROPERTY:${layer},INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(test-${name} PRIVATE
    $<$<BOOL:${CKPT_WITH_NPZ}>:CKPT_WITH_NPZ> $<$<BOOL:${CKPT_WITH_ONNX}>:CKPT_WITH_ONNX>)
  set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  foreach(source ${sources})
    if(source MATCHES "/test_([a-z0-9_]+)\\.c$")
      add_test(NAME ${name}.${CMAKE_MATCH_1} COMMAND test-${name} ${CMAKE_MATCH_1})
      set_tests_properties(${name}.${CMAKE_MATCH_1} PROPERTIES LABELS ${label} TIMEOUT 600)
    endif()
  endforeach()
endfunction()

# Tests that check our files and commands against other people's packages are written in Python.
set(CKPT_TEST_PYTHON "" CACHE FILEPATH "A Python that has tests/requirements.txt; empty: C tests only")

# Runs pytest on the further arguments, in one process. A test has the label `packages` unless it is
# marked NUMPY_ONLY, which means that tests/requirements-quick.txt is enough for it. Without a
# Python, CTest lists it among the tests that did not run.
function(ckpt_pytest name label)
  cmake_parse_arguments(PARSE_ARGV 2 arg NUMPY_ONLY "" "")
  foreach(file ${arg_UNPARSED_ARGUMENTS})
    get_filename_component(file ${file} ABSOLUTE)
    set_property(GLOBAL APPEND PROPERTY CKPT_PYTEST_FILES ${file})
  endforeach()
  set(labels ${label} pytest)
  if(NOT arg_NUMPY_ONLY)
    list(APPEND labels packages)
  endif()
  add_test(NAME ${name}
    COMMAND "$<IF:$<BOOL:${CKPT_TEST_PYTHON}>,${CKPT_TEST_PYTHON},false>"
      -m pytest -q -p no:cacheprovider ${arg_UNPARSED_ARGUMENTS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment CKPT_BIN=${PROJECT_BINARY_DIR}/bin CKPT_BUILD=${PROJECT_BINARY_DIR})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 900 ENVIRONMENT "${environment}")
  if(NOT CKPT_TEST_PYTHON)
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(file ${folders})
  get_filename_component(folder ${file} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

# A file of Python tests that no ckpt_pytest() names would never run.
if(TARGET ckpt-run AND TARGET ckpt_mpi AND CKPT_WITH_CURL AND NOT CKPT_SANITIZE)
  file(GLOB unlisted CONFIGURE_DEPENDS */test_*.py)
  get_property(listed GLOBAL PROPERTY CKPT_PYTEST_FILES)
  list(REMOVE_ITEM unlisted ${listed})
  if(unlisted)
    message(SEND_ERROR "No ckpt_pytest() runs ${unlisted}")
  endif()
endif()
