# A program that has loaded this library finds it when it opens libcuda.so.1.
add_library(simulated_cuda SHARED driver/calls.c driver/machine.c)
target_link_libraries(simulated_cuda PRIVATE Threads::Threads)
set_target_properties(simulated_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/simulated)

ckpt_suites(cuda libckpt ckpt_libckpt)
target_link_libraries(test-cuda PRIVATE simulated_cuda)
target_compile_options(test-cuda PRIVATE -Wno-missing-field-initializers)

# The sweeps make and remove many small checkpoints, which is far quicker in memory.
if(IS_DIRECTORY /dev/shm)
  set_tests_properties(cuda.cuda_failures cuda.cuda_strides PROPERTIES ENVIRONMENT TMPDIR=/dev/shm)
endif()

# It has a process of its own, since PyTorch too would find the simulated driver.
if(NOT CKPT_SANITIZE)
  ckpt_pytest(python.cuda python ../python/test_cuda_torch.py)
endif()
