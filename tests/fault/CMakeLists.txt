dunlin_unit_test(agreement_test agreement_test.cpp)
if(DUNLIN_SANITIZE)
  set_property(TEST agreement_test PROPERTY ENVIRONMENT GTEST_FILTER=-*/5:*/6)  # the large groups
else()
  target_compile_options(agreement_test PRIVATE -O1)
  set_target_properties(agreement_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()

# No rank fails in these, so they run without `--with-ft`.
dunlin_mpi_test(revoke_test SOURCES revoke_test.cpp RANKS 1 2 5 SPLIT_RANKS 5)

# Each test kills ranks, so it needs a job of its own.
dunlin_test_program(recovery_test recovery_test.cpp semantics_test.cpp)
target_link_libraries(recovery_test PRIVATE mpi_test_main)
foreach(test Recovery.Messages Recovery.Collectives Recovery.NonblockingCollectives
    Recovery.Constructors Recovery.Locks Recovery.Fences Recovery.Partitions Recovery.Files
    Recovery.ReorderingConstructors
    Recovery.TwoPhaseIo
    Recovery.Intercommunicators Failure.StallsWildcardReceives Failure.IsReportedByAgreement
    Failure.LeavesOtherRanksConnected Failure.ByAbortOnSelfEndsOnlyThatRank)
  foreach(per_node 6 2)
    add_test(NAME ${test}.split${per_node} COMMAND
      mpiexec --with-ft ulfm -n 6 $<TARGET_FILE:recovery_test> --gtest_filter=${test} --gtest_random_seed=${per_node})
    set_tests_properties(${test}.split${per_node} PROPERTIES TIMEOUT 120 PROCESSORS 2 LABELS mpi
      ENVIRONMENT "DUNLIN_RANKS_PER_NODE=${per_node};FI_PROVIDER=tcp")
  endforeach()
  set_property(TEST ${test}.split2 APPEND PROPERTY LABELS split)
endforeach()
