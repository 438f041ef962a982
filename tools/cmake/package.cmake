# The Debian package, which `cpack` makes in the build folder.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME libckpt)
set(CPACK_PACKAGE_CONTACT "libckpt maintainers <maintainers@example.org>" CACHE STRING
  "Who answers for the Debian package")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "checkpoints for training jobs on many devices")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"libckpt saves the state of a training job that is spread over devices, and
restores it onto any other number of devices. This package has the libraries,
their development files, the commands and the manual.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian/documents.cmake)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/triggers)

# Only a static link, or a program that includes <ckpt/mpi.h>, needs any of these.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libhdf5-dev, libzstd-dev, libjansson-dev, libxxhash-dev, \
libsnappy-dev, libzip-dev, zlib1g-dev, libprotobuf-c-dev, libcurl4-openssl-dev, libssl-dev, libexpat1-dev, \
libopenblas-dev, libopenmpi-dev")

# CPack's own source package would take in the build folders; `git archive` makes a clean one.
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
