# CTest reads this, so that tests which are scripts also get the settings of environment.txt.
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/environment.txt settings REGEX "^[A-Z]")
foreach(setting ${settings})
  string(REGEX MATCH "^([^=]*)=(.*)$" setting "${setting}")
  set(ENV{${CMAKE_MATCH_1}} "${CMAKE_MATCH_2}")
endforeach()
unset(ENV{AWS_ENDPOINT_URL_S3})
unset(ENV{AWS_IGNORE_CONFIGURED_ENDPOINT_URLS})
