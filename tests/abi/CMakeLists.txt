# The interface of a release is for ever. pinned/ states it, and compiling that checks it.
ckpt_suites(abi libckpt ckpt_base)

set(environment CC=${CMAKE_C_COMPILER} NM=${CMAKE_NM})
foreach(library ckpt ckpt_mpi ckpt_run)
  if(TARGET ${library})
    add_library(pinned_${library} OBJECT pinned/lib${library}.c)
    target_link_libraries(pinned_${library} PRIVATE ${library})
    add_dependencies(test-abi pinned_${library} ${library} ${library}_static)
    list(APPEND environment "lib${library}=$<TARGET_FILE:${library}>")
  endif()
endforeach()
file(GLOB added CONFIGURE_DEPENDS pinned/*/*.c)
target_sources(pinned_ckpt PRIVATE ${added})

ckpt_pytest(abi.symbols libckpt NUMPY_ONLY test_symbols.py)
set_property(TEST abi.symbols APPEND PROPERTY ENVIRONMENT ${environment})
ckpt_pytest(abi.cxx libckpt NUMPY_ONLY test_cxx.py)
