if(NOT CKPT_BUILD_TOOLS)
  return()
endif()

ckpt_suites(tools tools ckpt_cli)
target_link_libraries(test-tools PRIVATE ckpt_cli)
target_compile_definitions(test-tools PRIVATE COMMANDS="${PROJECT_BINARY_DIR}/bin"
  SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
add_dependencies(test-tools ckpt-save ckpt-inspect)
if(TARGET ckpt-run)
  target_compile_definitions(test-tools PRIVATE WITH_RUN)
  add_dependencies(test-tools ckpt-run)
endif()
