# How the layers and the libraries are declared.

# Private headers are included by their path from the top, such as "format/codec/codec.h". Each
# include root holds one link and nothing else, so code cannot include what it does not depend on.
# This makes the root that shows FOLDER, which is relative to the current one, under PATH.
function(ckpt_include_root out path folder)
  string(REPLACE "/" "." root ${path})
  set(root ${PROJECT_BINARY_DIR}/layers/${root})
  cmake_path(GET path PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${root}/${path} SYMBOLIC)
  set(${out} ${root} PARENT_SCOPE)
endfunction()

# Makes the object library ckpt_NAME from the current folder's C files, and the subfolders that
# ckpt_folder() then adds. A layer above it may include any of its headers.
function(ckpt_layer name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(ckpt_${name} OBJECT ${sources})
  ckpt_include_root(root ${name} "")
  target_include_directories(ckpt_${name} INTERFACE ${root})
  set_source_files_properties(${sources} PROPERTIES INCLUDE_DIRECTORIES ${root})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(ckpt_${name} PUBLIC include)
  endif()
  set(CKPT_LAYER ${name} PARENT_SCOPE)
endfunction()

# Adds subfolders to the current layer. Within the layer, their files may include only their own
# headers and those of the earlier folders in USES, along with whatever those use.
# A folder with a CMakeLists.txt chooses its sources itself.
function(ckpt_folder)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" USES)
  foreach(used ${arg_USES})
    if(NOT DEFINED CKPT_ROOTS_${CKPT_LAYER}/${used})
      message(FATAL_ERROR "${CKPT_LAYER}/${used} is used before it is declared")
    endif()
    list(APPEND roots ${CKPT_ROOTS_${CKPT_LAYER}/${used}})
  endforeach()
  foreach(folder ${arg_UNPARSED_ARGUMENTS})
    ckpt_include_root(root ${CKPT_LAYER}/${folder} ${folder})
    list(APPEND roots ${root})
  endforeach()
  list(REMOVE_DUPLICATES roots)
  foreach(folder ${arg_UNPARSED_ARGUMENTS})
    set(CKPT_ROOTS_${CKPT_LAYER}/${folder} ${roots} PARENT_SCOPE)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
    set_source_files_properties(${sources} PROPERTIES INCLUDE_DIRECTORIES "${roots}")
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
      add_subdirectory(${folder})
    else()
      target_sources(ckpt_${CKPT_LAYER} PRIVATE ${sources})
    endif()
  endforeach()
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
