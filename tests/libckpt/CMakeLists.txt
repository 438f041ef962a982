ckpt_suites(libckpt libckpt ckpt_libckpt)
if(CKPT_WITH_ONNX)
  target_compile_definitions(test-libckpt PRIVATE CKPT_WITH_ONNX)
endif()
