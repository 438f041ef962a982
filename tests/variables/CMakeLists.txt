ckpt_suites(variables variables ckpt_variables)
target_link_options(test-variables PRIVATE
  LINKER:--wrap=calloc,--wrap=malloc,--wrap=realloc,--wrap=posix_memalign)
ckpt_pytest(variables.peers variables test_peers.py)
