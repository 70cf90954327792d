dunlin_mpi_test(comm_test
  SOURCES attribute_test.cpp communicator_test.cpp hint_test.cpp topology_test.cpp
    reordering_test.cpp
  RANKS 1 2 5 8 SPLIT_RANKS 4)
dunlin_mpi_test(comm_threads_test SOURCES threads_test.cpp RANKS 3 THREADS)
dunlin_mpi_test(mpi_t_test SOURCES mpi_t_test.cpp RANKS 2)

# Two packages of two NUMA nodes of two cores, with a rank on each core.
add_test(NAME comm_test.large_machine
  COMMAND mpiexec -n 8 $<TARGET_FILE:comm_test> --gtest_filter=SplitType.*)
set_tests_properties(comm_test.large_machine PROPERTIES TIMEOUT 60 LABELS mpi
  ENVIRONMENT "HWLOC_SYNTHETIC=pack:2 numa:2 core:2 pu:1")

function(add_reordering_test name)
  add_test(NAME comm_test.reorder_${name}
    COMMAND mpiexec -n 8 $<TARGET_FILE:comm_test> --gtest_filter=Reordering.*)
  set_tests_properties(comm_test.reorder_${name} PROPERTIES TIMEOUT 180 LABELS mpi
    ENVIRONMENT "FI_PROVIDER=tcp;${ARGN}")
  if(ARGN MATCHES DUNLIN_RANKS_PER_NODE)
    set_property(TEST comm_test.reorder_${name} APPEND PROPERTY LABELS split)
  endif()
endfunction()
set(one_domain "HWLOC_SYNTHETIC=pack:2 core:4 pu:1")
set(four_domains "HWLOC_SYNTHETIC=pack:2 numa:2 core:2 pu:1")
add_reordering_test(one_domain ${one_domain} REORDER_DOMAIN_SIZE=0)
add_reordering_test(numa ${four_domains} REORDER_DOMAIN_SIZE=2)
add_reordering_test(only_nodes ${four_domains} DUNLIN_REORDER=nodes REORDER_DOMAIN_SIZE=0)
add_reordering_test(uneven_nodes ${one_domain} DUNLIN_RANKS_PER_NODE=6 REORDER_DOMAIN_SIZE=6)
add_reordering_test(both_levels ${four_domains} DUNLIN_RANKS_PER_NODE=4 REORDER_DOMAIN_SIZE=2)
add_reordering_test(off DUNLIN_RANKS_PER_NODE=4 DUNLIN_REORDER=off REORDER_DOMAIN_SIZE=0)

# It initializes and finalizes MPI itself.
foreach(suffix "" _abi)
  if(NOT TARGET mpi${suffix})
    continue()
  endif()
  add_executable(lifecycle_test${suffix} lifecycle_test.cpp)
  target_link_libraries(lifecycle_test${suffix} PRIVATE mpi${suffix} GTest::gtest_main)
  add_dependencies(lifecycle_test${suffix} mpiexec)
  add_test(NAME lifecycle_test${suffix} COMMAND mpiexec -n 3 -initial-errhandler mpi_errors_return
    $<TARGET_FILE:lifecycle_test${suffix}>)
  set_tests_properties(lifecycle_test${suffix} PROPERTIES TIMEOUT 60 LABELS mpi)
endforeach()
add_test(NAME lifecycle_test.abort COMMAND mpiexec -n 3 $<TARGET_FILE:lifecycle_test>
  --gtest_also_run_disabled_tests --gtest_filter=*Abort)
set_tests_properties(lifecycle_test.abort PROPERTIES TIMEOUT 60 LABELS mpi
  PASS_REGULAR_EXPRESSION "rank 1 called MPI_Abort\\(MPI_COMM_WORLD, 42\\)")
foreach(per_node 1 2)
  add_test(NAME lifecycle_test.cancel${per_node} COMMAND mpiexec -n 2 $<TARGET_FILE:lifecycle_test>
    --gtest_also_run_disabled_tests --gtest_filter=*ReceiverTerminated)
  set_tests_properties(lifecycle_test.cancel${per_node} PROPERTIES TIMEOUT 60 LABELS "mpi;split"
    ENVIRONMENT "DUNLIN_RANKS_PER_NODE=${per_node};FI_PROVIDER=tcp")
endforeach()

# `cmake --build build --target hints_page` rewrites the tables of docs/hints.md.
add_executable(print_hints print_hints.cpp)
target_link_libraries(print_hints PRIVATE dunlin_core)
set(page ${PROJECT_SOURCE_DIR}/docs/hints.md)
add_custom_target(hints_page COMMAND print_hints < ${page} > hints.md
  COMMAND ${CMAKE_COMMAND} -E copy hints.md ${page})
add_test(NAME hints_page_is_current
  COMMAND sh -c "\"$0\" < \"$1\" | diff \"$1\" -" $<TARGET_FILE:print_hints> ${page})
set_tests_properties(hints_page_is_current PROPERTIES LABELS unit)
