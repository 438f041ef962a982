if(NOT CKPT_WITH_CURL)
  return()
endif()

ckpt_suites(remote format ckpt_format)
if(NOT TARGET ckpt-save)
  return()
endif()

if(CKPT_SANITIZE)
  add_test(NAME remote.sanitized COMMAND python3 -B sanitized.py ${PROJECT_BINARY_DIR}/bin
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(remote.sanitized PROPERTIES LABELS format TIMEOUT 600)
  return()
endif()

add_executable(remote-ranks ranks/main.c)
target_link_libraries(remote-ranks PRIVATE test_support)
set_target_properties(remote-ranks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

ckpt_pytest(remote.mock python test_faults.py test_access.py test_requests.py test_formats.py
  test_deltas.py test_examples.py)
ckpt_pytest(remote.moto python test_real_stores.py -k moto)

# CI gives MinIO's program in the environment. Without it, CTest lists the test as not run.
ckpt_pytest(remote.minio python test_real_stores.py -k minio)
if(DEFINED ENV{CKPT_TEST_MINIO})
  set_property(TEST remote.minio APPEND PROPERTY ENVIRONMENT CKPT_TEST_MINIO=$ENV{CKPT_TEST_MINIO})
else()
  set_property(TEST remote.minio PROPERTY DISABLED ON)
endif()
