add_library(xpmem_mock MODULE xpmem_mock.cpp)

dunlin_unit_test(coll_simulation_test collective_test_case.cpp network_simulation.cpp
  simulated_process.cpp simulated_programs.cpp simulation.cpp
  call_tuner_test.cpp critical_path_test.cpp scale_test.cpp selection_test.cpp simulation_test.cpp)
add_dependencies(coll_simulation_test xpmem_mock)
set_property(TEST coll_simulation_test PROPERTY TIMEOUT 600)
if(DUNLIN_SANITIZE)
  # These count the reads of hundreds of ranks, in code that the other tests cover too.
  set_property(TEST coll_simulation_test PROPERTY ENVIRONMENT
    GTEST_FILTER=-*CriticalPaths*:Scale.*:*.ABroadcastEntersEachDomainOnce:*.TheHierarchyCrossesFewerBoundariesThanAFlatTree)
endif()
target_compile_definitions(coll_simulation_test PRIVATE XPMEM_MOCK="$<TARGET_FILE:xpmem_mock>")
set_source_files_properties(collective_test_case.cpp simulation.cpp PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

dunlin_mpi_test(coll_test SOURCES mpi_test.cpp RANKS 1 2 3 10 SPLIT_RANKS 5 THREADS)
add_test(NAME coll_test.levels COMMAND mpiexec -n 7 $<TARGET_FILE:coll_test> --threads)
set_property(TEST coll_test.levels PROPERTY ENVIRONMENT
  "HWLOC_SYNTHETIC=pack:2 l3:2 core:2 pu:1" DUNLIN_COPY=direct)
set_property(TEST coll_test.levels PROPERTY LABELS mpi)

add_executable(two_roots two_roots.c)
target_link_libraries(two_roots PRIVATE mpi)
foreach(preceding_call_count 0 20)
  add_test(NAME two_roots.after${preceding_call_count} COMMAND mpiexec -n 3 $<TARGET_FILE:two_roots> ${preceding_call_count})
  set_property(TEST two_roots.after${preceding_call_count} PROPERTY PASS_REGULAR_EXPRESSION
    "MPI_Finalize: collective mismatch.*MPI_Bcast with root")
  set_property(TEST two_roots.after${preceding_call_count} PROPERTY LABELS mpi)
endforeach()

# A point-to-point and a shared-memory selection, with algorithms that fall back in some calls.
set(forced_p2p barrier:dissemination bcast:double_tree gather:binomial scatter:binomial
  allgather:bruck alltoall:bruck reduce:binomial allreduce:rabenseifner scan:recursive_doubling)
set(forced_shm barrier:tree bcast:tree scatter:packed alltoall:packed alltoallv:packed reduce:ring
  allreduce:ring scan:chain exscan:chain reduce_scatter:ring)
foreach(name forced_p2p forced_shm)
  list(JOIN ${name} "," algorithms)
  add_test(NAME coll_test.${name} COMMAND mpiexec -n 4 $<TARGET_FILE:coll_test> --threads)
  set_tests_properties(coll_test.${name} PROPERTIES
    ENVIRONMENT DUNLIN_COLL_ALGORITHM=${algorithms} TIMEOUT 180 LABELS mpi)
endforeach()

# A sanitizer's runtime must be the first library that is loaded.
if(NOT DUNLIN_SANITIZE)
  add_library(affinity_mock MODULE affinity_mock.cpp)
  add_dependencies(coll_test affinity_mock)
  foreach(rank_count 3 6)
    add_test(NAME coll_test.dedicated${rank_count}
      COMMAND mpiexec -n ${rank_count} $<TARGET_FILE:coll_test> --threads)
    set_tests_properties(coll_test.dedicated${rank_count} PROPERTIES TIMEOUT 180 PROCESSORS 2 LABELS mpi
      ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:affinity_mock>;HWLOC_SYNTHETIC=pack:2 l3:2 core:8 pu:1")
  endforeach()
endif()
