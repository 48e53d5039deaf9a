cmake_minimum_required(VERSION 3.21)

file(STRINGS include/loquo.h version_line REGEX "^#define LQ_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(loquo VERSION ${version} LANGUAGES C
        DESCRIPTION "Runs text models from their published checkpoints")

option(LOQUO_TESTS "Build the unit tests" OFF)
set(LOQUO_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
# The arithmetic contract: the compiler fuses and reorders nothing.
add_compile_options(-ffp-contract=off -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wno-format-nonliteral
                    -Wstrict-prototypes -Wmissing-prototypes
                    -Werror=implicit-function-declaration)
if(LOQUO_SANITIZE)
  set(CMAKE_C_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer")
  add_compile_options(-fsanitize=${LOQUO_SANITIZE} -fno-sanitize-recover=all)
  add_compile_definitions(SANITIZED)
  add_link_options(-fsanitize=${LOQUO_SANITIZE})
endif()
if(LOQUO_SANITIZE MATCHES fuzzer)
  add_compile_options(-fsanitize-recover=pointer-overflow) # see tests/fuzz/fuzz.c
endif()

include(cmake/Dependencies.cmake)
include(cmake/Sources.cmake)
include(cmake/Cuda.cmake)

find_dependency_library(yajl yajl/yajl_parse.h libyajl-dev)
find_dependency_library(onig oniguruma.h libonig-dev)
find_dependency_library(utf8proc utf8proc.h libutf8proc-dev)
find_dependency_library(z zlib.h zlib1g-dev)
find_package(Threads REQUIRED)
set(library_dependencies yajl onig utf8proc z)
list(TRANSFORM library_dependencies PREPEND dependency:: OUTPUT_VARIABLE dependency_targets)

collect_sources(library_sources src)
write_registry(architectures src/models)
add_library(loquo_objects OBJECT ${library_sources} ${cuda_images})
add_dependencies(loquo_objects cuda_kernels)
target_include_directories(loquo_objects PUBLIC include src ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(loquo_objects PUBLIC ${dependency_targets} Threads::Threads m ${CMAKE_DL_LIBS})

# For the command, the Python module and the unit tests, which use internal names too.
add_library(loquo_static STATIC)
target_link_libraries(loquo_static PUBLIC loquo_objects)
set_target_properties(loquo_static PROPERTIES OUTPUT_NAME loquo_internal)

add_library(loquo SHARED)
target_link_libraries(loquo PRIVATE loquo_objects)
target_include_directories(loquo PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(loquo PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

find_dependency_library(nettle nettle/sha2.h nettle-dev)
add_subdirectory(hub)
add_subdirectory(server)
add_subdirectory(cli)

if(SKBUILD)
  add_subdirectory(python)
else()
  include(cmake/Install.cmake)
endif()

if(LOQUO_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/faults)
  add_subdirectory(tests/driver)
  if(LOQUO_CUDA)
    add_subdirectory(tests/cuda EXCLUDE_FROM_ALL)
  endif()
endif()
if(LOQUO_SANITIZE MATCHES fuzzer)
  add_subdirectory(tests/fuzz)
endif()
