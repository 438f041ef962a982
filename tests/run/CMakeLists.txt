if(NOT TARGET ckpt_run)
  return()
endif()

# Against the shared libraries, as a user's program is, so that the tests show that the two share
# one error message.
ckpt_suites(run run ckpt_base)
target_link_libraries(test-run PRIVATE ckpt_run)

if(CKPT_BUILD_TOOLS)
  ckpt_pytest(run.operators run test_operators.py)
  ckpt_pytest(run.models run test_models.py test_interchange.py test_command.py)
endif()
