# The simulation of many ranks needs private headers, so its benchmark is here and not in tools/.
add_library(simulation STATIC simulation/ranks.c simulation/simulation.c)
target_link_libraries(simulation PUBLIC ckpt_static)
target_include_directories(simulation PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}
  PRIVATE $<TARGET_PROPERTY:ckpt_libckpt,INTERFACE_INCLUDE_DIRECTORIES>)

ckpt_suites(scale libckpt ckpt_libckpt)
target_link_libraries(test-scale PRIVATE simulation)

# Too slow for CTest; see docs/safety.md.
add_executable(test-largest largest/test_largest.c capped.c)
target_link_libraries(test-largest PRIVATE test_support)
target_include_directories(test-largest PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}
  $<TARGET_PROPERTY:ckpt_libckpt,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(test-largest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(bench-scale simulation/bench_scale.c ${PROJECT_SOURCE_DIR}/tools/bench/measure.c)
target_include_directories(bench-scale PRIVATE ${PROJECT_SOURCE_DIR}/tools/bench)
target_link_libraries(bench-scale PRIVATE simulation m)
