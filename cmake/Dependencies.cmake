# Defines the target dependency::<library>, or stops and names the Debian package that provides it.
function(find_dependency_library library header package)
  find_path(${library}_INCLUDE_DIR ${header})
  find_library(${library}_LIBRARY ${library})
  if(NOT ${library}_INCLUDE_DIR OR NOT ${library}_LIBRARY)
    message(FATAL_ERROR "lib${library} or its header ${header} is missing: install ${package}")
  endif()
  add_library(dependency::${library} UNKNOWN IMPORTED GLOBAL)
  set_target_properties(dependency::${library} PROPERTIES
    IMPORTED_LOCATION ${${library}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${library}_INCLUDE_DIR})
endfunction()
