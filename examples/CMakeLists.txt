# Builds against an installed loquo:  cmake -S examples -B /tmp/examples && cmake --build /tmp/examples
cmake_minimum_required(VERSION 3.21)
project(loquo_examples LANGUAGES C)

find_package(loquo 0.1 REQUIRED)

foreach(name generate classify tokenize)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE loquo::loquo) # or loquo::static
endforeach()
