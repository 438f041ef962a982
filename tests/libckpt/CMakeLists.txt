ckpt_suites(libckpt libckpt ckpt_libckpt)
target_link_options(test-libckpt PRIVATE LINKER:--wrap=mmap64,--wrap=munmap)
