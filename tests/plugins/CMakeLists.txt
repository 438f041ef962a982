# The plug-ins, each in its framework. One process, since the imports take longer than most tests.
file(GLOB tests CONFIGURE_DEPENDS test_*.py)
if(tests AND NOT CKPT_SANITIZE)
  ckpt_pytest(python.plugins python ${tests})
endif()
