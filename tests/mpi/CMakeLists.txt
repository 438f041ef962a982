if(NOT TARGET ckpt_mpi OR NOT CKPT_BUILD_TOOLS)
  return()
endif()

# The program that each rank runs.
file(GLOB sources CONFIGURE_DEPENDS ranks/*.c)
add_executable(mpi-ranks ${sources})
target_link_libraries(mpi-ranks PRIVATE test_support ckpt_mpi_static)
target_include_directories(mpi-ranks PRIVATE
  $<TARGET_PROPERTY:ckpt_variables,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(mpi-ranks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# The suites launch it and look at what it leaves. They are not linked with MPI.
ckpt_suites(mpi mpi ckpt_variables)
target_compile_definitions(test-mpi PRIVATE LAUNCHER="${MPIEXEC_EXECUTABLE}"
  RANKS_PROGRAM="$<TARGET_FILE:mpi-ranks>" PROGRAMS="${PROJECT_BINARY_DIR}/bin")
add_dependencies(test-mpi mpi-ranks train-example train-example-mpi ckpt-inspect)
