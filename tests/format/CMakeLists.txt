ckpt_suites(format format ckpt_format)
if(CKPT_WITH_NPZ)
  target_compile_definitions(test-format PRIVATE CKPT_WITH_NPZ)
endif()
