# Every C file under a folder. One whose name ends in an instruction set is compiled for that set,
# and left out on the other CPU family.
function(collect_sources result folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(FILTER sources EXCLUDE REGEX "neon\\.c$")
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    list(FILTER sources EXCLUDE REGEX "avx(2|512)\\.c$")
  else()
    message(FATAL_ERROR "loquo runs on x86-64 and 64-bit Arm, not on ${CMAKE_SYSTEM_PROCESSOR}")
  endif()

  set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  # GCC's early scheduling spills a tile's sums.
  set(neon $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  # Inlined, this set takes half a minute to instrument.
  if(LOQUO_SANITIZE)
    set(portable -fno-inline)
  endif()
  foreach(source IN LISTS sources)
    if(source MATCHES "(avx2|avx512|neon|portable)\\.c$")
      set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${${CMAKE_MATCH_1}}")
    endif()
  endforeach()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Writes generated/<name>.inc, with a line ENTRY(stem) for each C file directly in the folder, so
# that adding an architecture or a command is adding one file.
function(write_registry name folder)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
  set(entries "")
  foreach(file IN LISTS files)
    get_filename_component(stem ${file} NAME_WE)
    string(APPEND entries "ENTRY(${stem})\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${name}.inc CONTENT "${entries}")
endfunction()
