# These run the package in the source tree over this build's library. Each is one process, since
# importing a framework takes longer than most tests.
if(TARGET ckpt-run)
  set(model_tests test_model.py)
endif()
ckpt_pytest(python.numpy python NUMPY_ONLY
  test_trees.py test_errors.py test_interchange.py test_manager.py test_placements.py test_exit.py
  test_api.py test_calls.py test_collectives.py test_manager_model.py
  test_containers.py test_imports.py test_parts.py test_globs.py
  test_deltas.py test_delta_model.py ${model_tests})

add_executable(python-peer peer.c)
target_link_libraries(python-peer PRIVATE ckpt)
set_target_properties(python-peer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

if(CKPT_SANITIZE MATCHES address)
  # Python is not built with the sanitizer, and leaves memory allocated when it exits.
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  set_property(TEST python.numpy APPEND PROPERTY
    ENVIRONMENT LD_PRELOAD=${runtime} ASAN_OPTIONS=detect_leaks=0)
elseif(CKPT_SANITIZE)
  set_property(TEST python.numpy PROPERTY DISABLED ON)
else()
  ckpt_pytest(python.torch python test_torch.py test_ranks.py test_dtensor.py test_abi.py
    test_manual.py test_live_tensors.py test_torch_state.py test_like_torch.py
    test_sharded_state.py test_torch_files.py test_dcp_folders.py)
  set_property(TEST python.torch APPEND PROPERTY ENVIRONMENT CC=${CMAKE_C_COMPILER})
  ckpt_pytest(python.jax python test_jax.py test_jax_transfers.py test_jax_processes.py
    test_nnx.py)
  # It builds the wheel. The cost makes it start first.
  ckpt_pytest(python.wheel wheel test_wheel.py)
  set_tests_properties(python.wheel PROPERTIES TIMEOUT 1500 COST 1000)
  find_program(CKPT_MICROMAMBA micromamba)
  if(NOT CKPT_MICROMAMBA)
    set_property(TEST python.wheel PROPERTY DISABLED ON)
  endif()
endif()
