collect_sources(command_sources cli)
write_registry(commands cli/commands)

find_dependency_library(edit histedit.h libedit-dev) # loaded for a chat at a terminal

add_executable(loquo_command ${command_sources})
target_include_directories(loquo_command PRIVATE . ${edit_INCLUDE_DIR})
target_link_libraries(loquo_command PRIVATE loquo_hub loquo_server loquo_static)
set_target_properties(loquo_command PROPERTIES
  OUTPUT_NAME loquo
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Only the header is needed: the library is loaded when a launcher starts several ranks.
option(LOQUO_MPI "Let jobs spread over ranks, if Open MPI is installed" ON)
find_path(OPEN_MPI_INCLUDE_DIR mpi_portable_platform.h
          HINTS ENV MPI_HOME ENV MPI_ROOT PATH_SUFFIXES include openmpi)
if(LOQUO_MPI AND OPEN_MPI_INCLUDE_DIR)
  set_source_files_properties(bulk/ranks.c PROPERTIES
    COMPILE_DEFINITIONS HAVE_OPEN_MPI
    COMPILE_OPTIONS "-isystem;${OPEN_MPI_INCLUDE_DIR}")
endif()

target_compile_options(loquo_command PRIVATE -ffunction-sections -fdata-sections)
target_link_options(loquo_command PRIVATE LINKER:--gc-sections)
