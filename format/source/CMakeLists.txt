file(GLOB sources CONFIGURE_DEPENDS *.c)
if(NOT CKPT_HAVE_XXH_DISPATCH AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_definitions(ckpt_format PRIVATE CKPT_XXH_AVX2)
  set_source_files_properties(hash_avx2.c TARGET_DIRECTORY ckpt_format
    PROPERTIES COMPILE_OPTIONS -mavx2)
else()
  list(FILTER sources EXCLUDE REGEX "/hash_avx2\\.c$")
endif()
target_sources(ckpt_format PRIVATE ${sources})
