# How the layers and the libraries are declared.

# Makes the object library ckpt_NAME from the C files in the current folder and the given
# subfolders. Its private headers are included as "NAME/file.h", through a link in a folder that
# holds nothing else, so a layer cannot include one that it does not depend on.
function(ckpt_layer name)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB sources CONFIGURE_DEPENDS *.c ${ARGN})
  add_library(ckpt_${name} OBJECT ${sources})
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)
  target_include_directories(ckpt_${name} PUBLIC ${root})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(ckpt_${name} PUBLIC include)
  endif()
endfunction()

# Lets an installed TARGET find its libraries in FOLDER, which is relative to its own, and those of
# the further arguments' files that are not the system's.
function(ckpt_install_rpath target folder)
  list(FILTER ARGN EXCLUDE REGEX "^(/usr)?/lib|^[^/]")
  list(TRANSFORM ARGN REPLACE "/[^/]*$" "")
  list(REMOVE_DUPLICATES ARGN)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN${folder} ${ARGN})
endfunction()

# Makes the targets TARGET and TARGET_static into the two forms of one public library, which users
# know as ckpt::SHARED and ckpt::STATIC, and as the pkg-config module with TARGET's name.
#   INCLUDES  the folders that hold its public ckpt/ folders
#   NEEDS     the files or names of the other projects' libraries that it links privately
function(ckpt_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SHARED;STATIC;DESCRIPTION" "INCLUDES;NEEDS")
  set(forms ${target} ${target}_static)
  set(names ${arg_SHARED} ${arg_STATIC})
  foreach(form name IN ZIP_LISTS forms names)
    add_library(ckpt::${name} ALIAS ${form})
    set_target_properties(${form} PROPERTIES OUTPUT_NAME ${target} EXPORT_NAME ${name})
    target_include_directories(${form} PUBLIC "$<BUILD_INTERFACE:${arg_INCLUDES}>")
  endforeach()
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    CKPT_DESCRIPTION "${arg_DESCRIPTION}" CKPT_INCLUDES "${arg_INCLUDES}" CKPT_NEEDS "${arg_NEEDS}")
  # Whatever comes from an archive stays private.
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
  ckpt_install_rpath(${target} "" ${arg_NEEDS})
endfunction()

# Builds TARGET with the libraries that were found under each prefix, as pkg_check_modules() leaves
# them. Its property CKPT_NEEDS lists their files. No imported target is made, since a parent
# project would see its name.
function(ckpt_use target)
  foreach(prefix ${ARGN})
    target_include_directories(${target} SYSTEM PRIVATE ${${prefix}_INCLUDE_DIRS})
    target_compile_options(${target} PRIVATE ${${prefix}_CFLAGS_OTHER})
    target_link_libraries(${target} PRIVATE ${${prefix}_LINK_LIBRARIES})
    set_property(TARGET ${target} APPEND PROPERTY CKPT_NEEDS ${${prefix}_LINK_LIBRARIES})
  endforeach()
endfunction()
