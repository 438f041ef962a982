set(golden ${CMAKE_CURRENT_SOURCE_DIR}/v1)
add_compile_definitions(GOLDEN="${golden}")

ckpt_suites(golden format ckpt_base)
if(TARGET ckpt_run)
  add_subdirectory(model)
endif()
if(NOT CKPT_SANITIZE)
  ckpt_pytest(golden.python python test_python.py test_version_1_1.py)
  set_property(TEST golden.python APPEND PROPERTY ENVIRONMENT
    PYTHONPATH=${PROJECT_SOURCE_DIR}/python CKPT_LIBRARY_DIR=$<TARGET_FILE_DIR:ckpt>)
endif()

add_test(NAME golden.unchanged COMMAND sha256sum --check --quiet --strict ../v1.sha256
  WORKING_DIRECTORY ${golden})
add_test(NAME golden.unchanged_1_1 COMMAND sha256sum --check --quiet --strict ../v1.1.sha256
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/v1.1)
set_tests_properties(golden.unchanged golden.unchanged_1_1 PROPERTIES LABELS format)

# No test runs this.
add_executable(make-golden make/make_golden.c recipe.c)
target_link_libraries(make-golden PRIVATE test_support)
set_target_properties(make-golden PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
