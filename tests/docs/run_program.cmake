# Runs PROGRAM in an empty folder, under any LAUNCHER. It must print what PROGRAM.txt has, if anything.
set(folder ${PROGRAM}.work)
file(REMOVE_RECURSE ${folder})
file(MAKE_DIRECTORY ${folder})
execute_process(COMMAND ${LAUNCHER} ${PROGRAM} WORKING_DIRECTORY ${folder}
  RESULT_VARIABLE status OUTPUT_VARIABLE printed)
file(REMOVE_RECURSE ${folder})
file(READ ${PROGRAM}.txt expected)

if(NOT status EQUAL 0)
  message(FATAL_ERROR "${PROGRAM}.c ended with ${status}, after printing:\n${printed}")
elseif(NOT expected STREQUAL "" AND NOT printed STREQUAL expected)
  message(FATAL_ERROR "${PROGRAM}.c printed:\n${printed}\nbut the page says:\n${expected}")
endif()
