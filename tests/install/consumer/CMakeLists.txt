# A project that finds an installed libckpt.
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES ${LANGUAGE})

# A component may be asked for later, and an optional one may be missing.
find_package(ckpt 1.0 REQUIRED OPTIONAL_COMPONENTS unheard_of)
if(ckpt_unheard_of_FOUND)
  message(FATAL_ERROR "A component that does not exist was found")
endif()
list(TRANSFORM PARTS APPEND _static OUTPUT_VARIABLE archives)
find_package(ckpt ${WANTED} REQUIRED COMPONENTS ${PARTS} ${archives} static ${EXTRA})

include(programs.cmake)
