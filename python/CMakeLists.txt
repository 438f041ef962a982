# What goes into the wheel beside the package's Python files. pyproject.toml names the folders.
add_custom_target(python-files)

foreach(library ckpt ckpt_run)
  if(TARGET ${library})
    add_dependencies(python-files ${library})
    # A wheel cannot hold symbolic links, so the libraries have no version in their names.
    set_property(TARGET ${library} PROPERTY VERSION)
    set_property(TARGET ${library} PROPERTY SOVERSION)
    install(TARGETS ${library} LIBRARY COMPONENT python)
    get_target_property(includes ${library} CKPT_INCLUDES)
    list(TRANSFORM includes APPEND /ckpt)
    install(DIRECTORY ${includes} TYPE INCLUDE COMPONENT python FILES_MATCHING PATTERN *.h)
  endif()
endforeach()

foreach(command ckpt-save ckpt-inspect ckpt-run)
  if(TARGET ${command})
    add_dependencies(python-files ${command})
    install(TARGETS ${command} RUNTIME COMPONENT python)
    install(FILES ../man/${command}.1 DESTINATION ${SKBUILD_DATA_DIR}/share/man/man1
      COMPONENT python)
    install(FILES ../tools/completion.bash RENAME ${command} COMPONENT python
      DESTINATION ${SKBUILD_DATA_DIR}/share/bash-completion/completions)
  endif()
endforeach()
install(FILES launcher/_ckpt_commands.py DESTINATION . COMPONENT python)
