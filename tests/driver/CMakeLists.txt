# Each lets Python's tests and benchmarks reach a part of the library, with no model running.
foreach(driver structure_driver tensor_driver)
  add_executable(${driver} ${driver}.c)
  target_link_libraries(${driver} PRIVATE loquo_static)
  set_target_properties(${driver} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
