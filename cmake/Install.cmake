# What `cmake --install` and the Debian package hold.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The static library is one object whose internal names are local, so none can clash with a
# program's own.
set(combined ${PROJECT_BINARY_DIR}/loquo.o)
add_custom_command(OUTPUT ${combined}
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o ${combined} $<TARGET_OBJECTS:loquo_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${combined}
  DEPENDS loquo_objects $<TARGET_OBJECTS:loquo_objects>
  COMMENT "Combining the library's objects"
  COMMAND_EXPAND_LISTS)
add_library(loquo_archive STATIC ${combined})
set(static_dependencies ${library_dependencies} pthread m ${CMAKE_DL_LIBS})
target_link_libraries(loquo_archive INTERFACE ${static_dependencies})
set_target_properties(loquo_archive PROPERTIES
  OUTPUT_NAME loquo EXPORT_NAME static LINKER_LANGUAGE C)

add_custom_target(product ALL)
add_dependencies(product loquo_command loquo loquo_archive)

install(TARGETS loquo_command)
install(TARGETS loquo loquo_archive EXPORT loquo INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY docs examples TYPE DOC)
install(FILES README.md TYPE DOC OPTIONAL)
install(FILES LICENSE TYPE DOC RENAME copyright)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/loquo)
write_basic_package_version_file(loquo-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT loquo NAMESPACE loquo:: FILE loquo-config.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/loquo-config-version.cmake DESTINATION ${package_folder})

# Its paths are relative, since the prefix may be chosen at install time.
set(pkgconfig_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pkgconfig_to_include ${pkgconfig_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_dependencies " -l" private_libraries)
file(CONFIGURE OUTPUT loquo.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${pcfiledir}/@pkgconfig_to_include@

Name: loquo
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lloquo
Libs.private: -l@private_libraries@
]])
install(FILES ${PROJECT_BINARY_DIR}/loquo.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT CMAKE_CROSSCOMPILING)
  install(CODE "set(loquo \"$<TARGET_FILE:loquo_command>\")
                set(page \"${PROJECT_BINARY_DIR}/loquo.1\")
                include(\"${CMAKE_CURRENT_LIST_DIR}/ManPage.cmake\")")
  install(FILES ${PROJECT_BINARY_DIR}/loquo.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The loquo project" CACHE STRING "The Debian package's maintainer")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "The loquo command and the C library behind it, with its header. They tokenize,
generate, classify, embed, translate, score and export to ONNX, on the CPU or
an NVIDIA GPU.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # which also has ldconfig run
# These are loaded at run time, where dpkg-shlibdeps can't see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl4, libmicrohttpd12, libedit2")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS openmpi-bin)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
include(CPack)
