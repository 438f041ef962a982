pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

# The linker takes the seam from seam.c here, and so leaves the library's own in its archive.
ckpt_suites(faults libckpt ckpt_libckpt)
target_link_libraries(test-faults PRIVATE PkgConfig::JANSSON)
foreach(function malloc calloc realloc posix_memalign free pthread_create)
  target_link_options(test-faults PRIVATE LINKER:--wrap=${function})
endforeach()
