# Each bench_NAME.c is the program bench-NAME.
file(GLOB benchmarks CONFIGURE_DEPENDS bench_*.c)
foreach(source ${benchmarks})
  get_filename_component(name ${source} NAME_WE)
  string(REPLACE "_" "-" name ${name})
  add_executable(${name} ${source} measure.c)
  target_link_libraries(${name} PRIVATE ckpt m Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

if(TARGET ckpt_mpi)
  add_executable(bench-mpi mpi_traffic.c measure.c)
  target_link_libraries(bench-mpi PRIVATE ckpt_mpi m)
endif()
