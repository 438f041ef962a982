# The linker takes the seam from seam.c here, and so leaves the library's own in its archive.
ckpt_suites(faults libckpt ckpt_libckpt)
target_link_libraries(test-faults PRIVATE PkgConfig::JANSSON simulated_cuda)
foreach(function malloc calloc realloc posix_memalign free mmap64 munmap pthread_create)
  target_link_options(test-faults PRIVATE LINKER:--wrap=${function})
endforeach()
# With a sanitizer, the linker takes the simulated driver to call the wrappers too.
set_target_properties(test-faults PROPERTIES C_VISIBILITY_PRESET default)

# The sweeps make and remove files by the hundred thousand, which is far quicker in memory.
if(IS_DIRECTORY /dev/shm)
  get_property(tests DIRECTORY PROPERTY TESTS)
  set_tests_properties(${tests} PROPERTIES ENVIRONMENT TMPDIR=/dev/shm)
endif()
