ckpt_suites(golden_model run ckpt_base)
target_link_libraries(test-golden_model PRIVATE ckpt_run)
