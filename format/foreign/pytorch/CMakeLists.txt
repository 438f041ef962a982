# PyTorch's files are zip archives, so they come and go with the others.
file(GLOB sources CONFIGURE_DEPENDS *.c)
if(CKPT_WITH_NPZ)
  list(FILTER sources EXCLUDE REGEX "/absent\\.c$")
else()
  list(FILTER sources INCLUDE REGEX "/(absent|recognise)\\.c$")
endif()
target_sources(ckpt_format PRIVATE ${sources})
