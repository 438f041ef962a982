# Installs the pages of the library and the format. Each function gets a page that leads to its
# header's.
file(GLOB pages CONFIGURE_DEPENDS *.3)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
set(links "")
foreach(page ${pages})
  get_filename_component(file ${page} NAME)
  file(STRINGS ${page} names REGEX "^\\.Nm ckpt")
  list(TRANSFORM names REPLACE "^\\.Nm ([a-z0-9_]+).*" "\\1.3")
  list(REMOVE_ITEM names ${file})
  foreach(name ${names})
    file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/${name} ".so man3/${file}\n")
    list(APPEND links ${CMAKE_CURRENT_BINARY_DIR}/${name})
  endforeach()
endforeach()

install(FILES ${pages} ${links} DESTINATION ${CMAKE_INSTALL_MANDIR}/man3)
install(FILES ckpt.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
