# What a wheel holds beside the Python files: the extension module, the command, and the libraries
# that those two need.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "Python's header Python.h is missing: install python3-dev")
endif()

file(GLOB headers ${PROJECT_SOURCE_DIR}/include/*.h)
add_custom_command(OUTPUT module.c
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/write_module.py module.c
  DEPENDS write_module.py helpers.h ${headers} ${PROJECT_SOURCE_DIR}/src/base/request_fields.h
          ${PROJECT_SOURCE_DIR}/hub/hub.h)
Python_add_library(_capi MODULE module.c helpers.c)
target_include_directories(_capi PRIVATE .)
target_link_libraries(_capi PRIVATE loquo_hub loquo_static)
target_link_options(_capi PRIVATE LINKER:--exclude-libs,ALL)
set_source_files_properties(module.c PROPERTIES COMPILE_OPTIONS -w)
set_target_properties(_capi PROPERTIES SUFFIX .abi3.so)

# The older kind of run path is inherited, so the carried libraries find each other too.
set_target_properties(_capi loquo_command PROPERTIES INSTALL_RPATH $ORIGIN/libraries)
set_property(TARGET _capi loquo_command APPEND PROPERTY LINK_OPTIONS LINKER:--disable-new-dtags)

install(TARGETS _capi loquo_command DESTINATION loquo)
install(PROGRAMS launcher DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME loquo)
install(CODE "set(module \"$<TARGET_FILE:_capi>\")
              set(command \"$<TARGET_FILE:loquo_command>\")
              set(loaded \"${curl_LIBRARY}.4;${microhttpd_LIBRARY}.12;${edit_LIBRARY}.2\")
              include(\"${CMAKE_CURRENT_SOURCE_DIR}/CarryLibraries.cmake\")")
