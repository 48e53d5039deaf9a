find_dependency_library(cmocka cmocka.h libcmocka-dev)

# Each test_*.c is one program. It may use the library's internal headers.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE loquo_static dependency::cmocka)
  target_compile_definitions(${name} PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures"
                                             TEST_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
  # The scheduler is the same on every CPU, and emulating its many seeds takes minutes.
  set(seeds)
  if(CMAKE_CROSSCOMPILING AND name STREQUAL test_scheduler)
    set(seeds 2)
  endif()
  add_test(NAME ${name} COMMAND ${name} ${seeds})
endforeach()
