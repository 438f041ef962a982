set(CKPT_WITH_MPI AUTO CACHE STRING "Build libckpt_mpi: ON, OFF, or AUTO for wherever MPI is found")
set_property(CACHE CKPT_WITH_MPI PROPERTY STRINGS AUTO ON OFF)

string(TOUPPER "${CKPT_WITH_MPI}" choice)
if(choice STREQUAL "AUTO")
  find_package(MPI 3.0 COMPONENTS C)
elseif(CKPT_WITH_MPI)
  find_package(MPI 3.0 REQUIRED COMPONENTS C)
endif()
if(NOT CKPT_WITH_MPI OR NOT MPI_C_FOUND)
  message(STATUS "Not building libckpt_mpi")
  return()
endif()

# Like an application, it sees only the public headers of libckpt.
add_library(ckpt_mpi SHARED)
add_library(ckpt_mpi_static STATIC)
target_link_libraries(ckpt_mpi PUBLIC ckpt)
target_link_libraries(ckpt_mpi_static PUBLIC ckpt_static)
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(library ckpt_mpi ckpt_mpi_static)
  target_sources(${library} PRIVATE ${sources})
  # Once installed, ckpt-config.cmake adds MPI for whichever language its user has.
  target_link_libraries(${library} PUBLIC $<BUILD_INTERFACE:MPI::MPI_C>)
  # Otherwise <mpi.h> declares MPI's old C++ bindings, which need another library.
  target_compile_definitions(${library} INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:OMPI_SKIP_MPICXX> $<$<COMPILE_LANGUAGE:CXX>:MPICH_SKIP_MPICXX>)
endforeach()
ckpt_library(ckpt_mpi SHARED mpi STATIC mpi_static
  DESCRIPTION "Groups for libckpt over MPI; compile with mpicc"
  INCLUDES ${CMAKE_CURRENT_SOURCE_DIR}/include)
ckpt_install_rpath(ckpt_mpi "" ${MPI_C_LIBRARIES})
