find_package(GTest REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
set(CMAKE_CXX_FLAGS_RELEASE "-O0")
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

if(DUNLIN_SANITIZE)
  add_compile_options(-O0)
endif()

# One precompiled header serves all test programs, so they must all have its code model.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(test_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(test_headers PRIVATE GTest::gmock)
target_precompile_headers(test_headers PRIVATE
  ${PROJECT_SOURCE_DIR}/src/precompiled.hpp <gmock/gmock.h> <gtest/gtest.h> <random>)

function(dunlin_test_program name)
  add_executable(${name} ${ARGN})
  target_precompile_headers(${name} REUSE_FROM test_headers)
endfunction()

# The programs of the tests labelled `threads`: all that a build for ThreadSanitizer needs.
add_custom_target(threaded_tests)

# In a cross build, the tests labelled `emulated` and their programs. An emulator runs only the
# program that it is given, so those that start others or load libfabric are left out.
add_custom_target(emulated_tests)
function(dunlin_emulate test program)
  if(CMAKE_CROSSCOMPILING_EMULATOR AND NOT program MATCHES "^(mpiexec|spawn|failure)_test$")
    add_dependencies(emulated_tests ${program})
    set_property(TEST ${test} APPEND PROPERTY LABELS emulated)
    set_property(TEST ${test} PROPERTY TIMEOUT 900)
    # qemu-user ignores MADV_DONTDUMP.
    set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT GTEST_FILTER=-CoreDump.*)
  endif()
endfunction()

if(TARGET mpi_abi)
  set(other_abis abi openmpi)
endif()

# dunlin_unit_test(NAME SOURCE...): tests of the core, in one process.
function(dunlin_unit_test name)
  dunlin_test_program(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE dunlin_core GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 120 LABELS unit)
  dunlin_emulate(${name} ${name})
endfunction()

# dunlin_mpi_test(NAME SOURCES file... RANKS n... [SPLIT_RANKS n...] [STRICT_RANKS n...] [THREADS]):
# tests through mpi.h, run under mpiexec at each rank count. The same sources are built as NAME_abi
# and NAME_openmpi for the other ABIs, and run at the last count.
# SPLIT_RANKS run again as nodes of one and of two
# ranks, over libfabric. STRICT_RANKS run as nodes of one rank over the mocks of RDMA hardware
# in fabric/strict. THREADS requests MPI_THREAD_MULTIPLE.
function(dunlin_mpi_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg THREADS "" "SOURCES;RANKS;SPLIT_RANKS;STRICT_RANKS")
  set(labels mpi)
  set(flags)
  if(arg_THREADS)
    list(APPEND labels threads)
    set(flags --threads)
    add_dependencies(threaded_tests ${name})
  endif()
  macro(add_job test program ranks)
    add_test(NAME ${test} COMMAND
      mpiexec -n ${ranks} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}> ${flags})
    set_tests_properties(${test} PROPERTIES TIMEOUT 180 PROCESSORS 2 LABELS "${labels}")
  endmacro()

  dunlin_test_program(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE mpi_test_main)
  foreach(ranks IN LISTS arg_RANKS)
    add_job(${name}.n${ranks} ${name} ${ranks})
    dunlin_emulate(${name}.n${ranks} ${name})
  endforeach()
  foreach(abi IN LISTS other_abis)
    dunlin_test_program(${name}_${abi} ${arg_SOURCES})
    target_link_libraries(${name}_${abi} PRIVATE mpi_test_main_${abi})
    set_target_properties(${name}_${abi} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # lint them once
    list(GET arg_RANKS -1 max_ranks)
    add_job(${name}.${abi} ${name}_${abi} ${max_ranks})
  endforeach()

  list(APPEND labels split)
  foreach(ranks IN LISTS arg_SPLIT_RANKS)
    foreach(per_node 1 2)
      if(ranks GREATER per_node)
        add_job(${name}.n${ranks}.split${per_node} ${name} ${ranks})
        set_property(TEST ${name}.n${ranks}.split${per_node} PROPERTY ENVIRONMENT
          DUNLIN_RANKS_PER_NODE=${per_node} FI_PROVIDER=tcp)
      endif()
    endforeach()
  endforeach()
  foreach(ranks IN LISTS arg_STRICT_RANKS)
    add_dependencies(${name} strict_fabric)
    foreach(profile verbs cxi efa)
      add_job(${name}.n${ranks}.${profile} ${name} ${ranks})
      set_property(TEST ${name}.n${ranks}.${profile} PROPERTY ENVIRONMENT DUNLIN_RANKS_PER_NODE=1
        LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/strict STRICT_PROFILE=${profile})
    endforeach()
  endforeach()
endfunction()

add_library(test_memory STATIC support/test_memory.cpp)
target_link_libraries(test_memory PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(test_memory PRIVATE -O1)
if(DUNLIN_HAS_CUDA)
  target_compile_definitions(test_memory PRIVATE DUNLIN_HAS_CUDA)
  target_include_directories(test_memory SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

foreach(suffix "" _abi _openmpi)
  if(TARGET mpi${suffix})
    add_library(mpi_test_main${suffix} STATIC support/mpi_main.cpp)
    target_link_libraries(mpi_test_main${suffix} PUBLIC mpi${suffix} test_memory GTest::gmock GTest::gtest)
    target_precompile_headers(mpi_test_main${suffix} REUSE_FROM test_headers)
    add_dependencies(mpi_test_main${suffix} mpiexec)
  endif()
endforeach()

file(GLOB directories CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(directory IN LISTS directories)
  cmake_path(GET directory PARENT_PATH directory)
  add_subdirectory(${directory})
endforeach()
