# loquo_faulty is the command, with inject.c between it and the calls that can fail.
add_executable(loquo_faulty inject.c $<TARGET_OBJECTS:loquo_command>)
target_link_libraries(loquo_faulty PRIVATE $<TARGET_PROPERTY:loquo_command,LINK_LIBRARIES>)
set_target_properties(loquo_faulty PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_options(loquo_faulty PRIVATE LINKER:--gc-sections)

file(STRINGS inject.c wrappers REGEX "^WRAP\\(")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inject.c)
foreach(wrapper IN LISTS wrappers)
  string(REGEX REPLACE "^WRAP\\([^,]+, ([a-z_]+),.*" "\\1" name "${wrapper}")
  target_link_options(loquo_faulty PRIVATE LINKER:--wrap=${name})
endforeach()
