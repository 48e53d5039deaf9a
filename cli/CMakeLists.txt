collect_sources(command_sources cli)
write_registry(commands cli/commands)

add_executable(loquo_command ${command_sources})
target_include_directories(loquo_command PRIVATE .)
target_link_libraries(loquo_command PRIVATE loquo_static)
set_target_properties(loquo_command PROPERTIES
  OUTPUT_NAME loquo
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(loquo_command PRIVATE -ffunction-sections -fdata-sections)
target_link_options(loquo_command PRIVATE LINKER:--gc-sections)
