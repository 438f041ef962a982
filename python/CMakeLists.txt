# What goes into the wheel beside the Python files. A wheel cannot hold symbolic links, so the
# libraries have no version in their names.
foreach(library ckpt ckpt_run)
  if(TARGET ${library})
    set_property(TARGET ${library} PROPERTY VERSION)
    set_property(TARGET ${library} PROPERTY SOVERSION)
    install(TARGETS ${library} LIBRARY DESTINATION ckpt COMPONENT python)
    list(APPEND libraries ${library})
  endif()
endforeach()
add_custom_target(python-libraries DEPENDS ${libraries})
