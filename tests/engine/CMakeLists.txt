dunlin_unit_test(engine_test match_queues_test.cpp proc_map_test.cpp rank_map_test.cpp
  rendezvous_budget_test.cpp select_test.cpp shm_queues_test.cpp task_test.cpp vci_test.cpp)

dunlin_mpi_test(p2p_test SOURCES p2p_test.cpp requests_test.cpp cancel_test.cpp load_test.cpp
  RANKS 1 2 7 SPLIT_RANKS 3)

foreach(copy_method ring direct)
  add_test(NAME p2p_test.${copy_method} COMMAND mpiexec -n 2 $<TARGET_FILE:p2p_test>)
  set_tests_properties(p2p_test.${copy_method} PROPERTIES
    ENVIRONMENT DUNLIN_COPY=${copy_method} TIMEOUT 180 PROCESSORS 2 LABELS mpi)
endforeach()

# With this many ranks, the first medium-sized messages of a pair open no ring.
add_test(NAME p2p_test.many COMMAND mpiexec -n 17 $<TARGET_FILE:p2p_test>
  --gtest_filter=Load.MediumSends*:Sendrecv.*:Cancel.CancelsOnlyOne*)
set_tests_properties(p2p_test.many PROPERTIES TIMEOUT 180 PROCESSORS 2 LABELS mpi)
