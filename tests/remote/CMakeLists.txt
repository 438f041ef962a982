if(NOT CKPT_WITH_CURL)
  return()
endif()

ckpt_suites(remote format ckpt_format)
if(NOT TARGET ckpt-save OR CKPT_SANITIZE)
  return()
endif()

ckpt_pytest(remote.mock python test_faults.py)
ckpt_pytest(remote.moto python test_real_stores.py -k moto)

# CI gives MinIO's program in the environment. Without it, CTest lists the test as not run.
ckpt_pytest(remote.minio python test_real_stores.py -k minio)
if(DEFINED ENV{CKPT_TEST_MINIO})
  set_property(TEST remote.minio APPEND PROPERTY ENVIRONMENT CKPT_TEST_MINIO=$ENV{CKPT_TEST_MINIO})
else()
  set_property(TEST remote.minio PROPERTY DISABLED ON)
endif()
