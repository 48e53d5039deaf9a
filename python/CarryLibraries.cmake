# Copies into the wheel each library that `module` or `command` needs, but for those that every
# Linux system has. The command opens those in `loaded` at run time. On Debian, licences come too.
file(GET_RUNTIME_DEPENDENCIES MODULES ${module} EXECUTABLES ${command} LIBRARIES ${loaded}
     RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|gcc_s|z)\\.so")
set(folder ${CMAKE_INSTALL_PREFIX}/loquo/libraries)

foreach(library IN LISTS libraries loaded)
  get_filename_component(soname ${library} NAME)
  get_filename_component(real ${library} REALPATH)
  file(INSTALL ${real} DESTINATION ${folder} RENAME ${soname})

  execute_process(COMMAND dpkg-query --search */${soname} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  get_filename_component(licence /usr/share/doc/${package}/copyright REALPATH)
  if(package AND EXISTS ${licence})
    file(INSTALL ${licence} DESTINATION ${folder}/licences RENAME ${package})
  endif()
endforeach()
