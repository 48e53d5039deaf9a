# Lets Python's tests and benchmarks reach the grammar engine and the reply parser, with no model.
add_executable(structure_driver structure_driver.c)
target_link_libraries(structure_driver PRIVATE loquo_static)
set_target_properties(structure_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
