cmake_minimum_required(VERSION 4.4)
project(Dunlin VERSION 0.1.0 DESCRIPTION "An MPI-5.0 library" LANGUAGES C CXX)

option(DUNLIN_TESTS "Build the tests" OFF)
option(DUNLIN_CUDA "Support CUDA device buffers, if the toolkit is found" ON)
option(DUNLIN_UNITY_BUILD "Compile groups of files as one translation unit, which is faster" ON)
set(DUNLIN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
add_subdirectory(tools)

if(NOT DUNLIN_SANITIZE)
  foreach(directory examples bench packaging)
    if(EXISTS ${PROJECT_SOURCE_DIR}/${directory}/CMakeLists.txt)
      add_subdirectory(${directory})
    endif()
  endforeach()
endif()

if(DUNLIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
