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
set(sources collectives.c mpi.c waiting.c)
add_library(ckpt_mpi SHARED ${sources})
add_library(ckpt_mpi_static STATIC ${sources})
target_link_libraries(ckpt_mpi PUBLIC ckpt MPI::MPI_C)
target_link_libraries(ckpt_mpi_static PUBLIC ckpt_static MPI::MPI_C)
foreach(library ckpt_mpi ckpt_mpi_static)
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME ckpt_mpi)
endforeach()
set_target_properties(ckpt_mpi PROPERTIES VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH "$ORIGIN")
add_library(ckpt::mpi ALIAS ckpt_mpi)

install(TARGETS ckpt_mpi ckpt_mpi_static)
install(DIRECTORY include/ckpt TYPE INCLUDE)
