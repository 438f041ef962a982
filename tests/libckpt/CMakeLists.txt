ckpt_suites(libckpt libckpt ckpt_libckpt)
