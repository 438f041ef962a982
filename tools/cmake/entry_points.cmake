# A call that succeeds must leave ckpt_last_error() alone, although failures are met and dealt with
# on its way: a file that is not there, a format that does not fit. So that no function can forget
# this, each is entered through a wrapper, which is made here from its declaration.
#
# Within the library, ckpt_NAME is compiled as ckpt__ckpt_NAME. The exported ckpt_NAME remembers the
# thread's message, calls that, and puts the message back unless the call returned a failure.

# Appends to the variables `renames` and `wrappers` for one declaration.
function(ckpt_entry_point declaration)
  string(REGEX REPLACE "[ \n]+" " " declaration "${declaration}")
  if(NOT declaration MATCHES "^ CKPT_API (([^(]*[ *])(ckpt_[a-z0-9_]+)\\(([^(]*)\\))$")
    message(FATAL_ERROR "Cannot make an entry point for${declaration}")
  endif()
  set(signature "${CMAKE_MATCH_1}")
  set(type "${CMAKE_MATCH_2}")
  set(name "${CMAKE_MATCH_3}")
  set(parameters "${CMAKE_MATCH_4}")
  string(REGEX REPLACE "^void$|\\[[A-Za-z0-9_]*\\]" "" arguments "${parameters}")
  string(REGEX REPLACE "[^,]*[ *]([a-z0-9_]+)" "\\1" arguments "${arguments}")
  set(call "ckpt__${name}(${arguments})")
  if(type STREQUAL "void ")
    set(body "${call};\n    ckpt__leave(&before, CKPT_OK);")
  elseif(type STREQUAL "int ")
    set(body "return ckpt__leave(&before, ${call});")
  else()
    set(body "${type}returned = ${call};\n    ckpt__leave(&before, CKPT_OK);\n    return returned;")
  endif()
  set(renames "${renames}#define ${name} ckpt__${name}\n" PARENT_SCOPE)
  set(wrappers "${wrappers}
${type}ckpt__${name}(${parameters});
${signature}
{
    ckpt__error before;
    ckpt__enter(&before);
    ${body}
}
" PARENT_SCOPE)
endfunction()

# Makes the object library ckpt_entry_points, for the public headers of these layers.
function(ckpt_entry_points)
  set(folder ${PROJECT_BINARY_DIR}/entry_points)
  add_library(ckpt_entry_points OBJECT)
  set(renames "#include <ckpt/status.h>\n#undef CKPT_API\n#define CKPT_API\n")
  foreach(layer ${ARGN})
    target_link_libraries(ckpt_entry_points PRIVATE ckpt_${layer})
    target_compile_options(ckpt_${layer} PRIVATE "SHELL:-include \"${folder}/renames.h\"")
    file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${layer}/include/ckpt/*.h)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
    foreach(header ${headers})
      cmake_path(GET header STEM stem)
      file(READ ${header} text)
      string(REGEX MATCHALL "\nCKPT_API [^;]*" declarations "${text}")
      set(wrappers "#include \"base/error.h\"\n\n#include <ckpt/${stem}.h>\n")
      foreach(declaration ${declarations})
        ckpt_entry_point("${declaration}")
      endforeach()
      file(CONFIGURE OUTPUT ${folder}/enter_${stem}.c CONTENT "${wrappers}" @ONLY)
      target_sources(ckpt_entry_points PRIVATE ${folder}/enter_${stem}.c)
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT ${folder}/renames.h CONTENT "${renames}" @ONLY)
endfunction()
