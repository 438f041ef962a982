ckpt_suites(format format ckpt_format)
get_directory_property(CKPT_HDF5_INCLUDE_DIRS DIRECTORY ${PROJECT_SOURCE_DIR}/format
  DEFINITION CKPT_HDF5_INCLUDE_DIRS)
target_include_directories(test-format SYSTEM PRIVATE ${CKPT_HDF5_INCLUDE_DIRS})
