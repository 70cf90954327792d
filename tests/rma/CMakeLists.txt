dunlin_unit_test(rma_unit_test epoch_lock_test.cpp)
if(NOT DUNLIN_SANITIZE)  # a sanitizer has its own allocator and shadow memory
  target_sources(rma_unit_test PRIVATE memory_bound_test.cpp)
endif()
target_sources(coll_simulation_test PRIVATE descriptor_exchange_test.cpp)

if(NOT TARGET mpi)
  return()
endif()

add_compile_options(-Wno-dangling-else)  # an EXPECT after an if
dunlin_mpi_test(rma_test RANKS 1 2 4 SPLIT_RANKS 3 STRICT_RANKS 2
  SOURCES test_window.cpp operations_test.cpp paths_test.cpp contention_test.cpp windows_test.cpp)
dunlin_mpi_test(rma_threads_test THREADS RANKS 2 SPLIT_RANKS 2 STRICT_RANKS 2
  SOURCES test_window.cpp threads_test.cpp)

function(add_rma_test name ranks environment)
  add_test(NAME rma_test.${name} COMMAND mpiexec -n ${ranks} $<TARGET_FILE:rma_test> ${ARGN})
  set_tests_properties(rma_test.${name} PROPERTIES TIMEOUT 180 PROCESSORS 2 LABELS "mpi;split"
    ENVIRONMENT "${environment}")
endfunction()

set(strict DUNLIN_RANKS_PER_NODE=1 LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/strict)
add_rma_test(only_messages 2 DUNLIN_RMA=messages)
add_rma_test(no_provider_rma 2 "${strict};STRICT_PROFILE=messages")
add_rma_test(rxm 2 "DUNLIN_RANKS_PER_NODE=1;FI_PROVIDER=tcp;FI_OFI_RXM_MSG_RX_SIZE=128")
add_rma_test(few_regions 2 "${strict};STRICT_REGIONS=20" --gtest_filter=Fallbacks.*)
add_rma_test(report 2 "${strict};DUNLIN_REPORT=1" --gtest_filter=Fallbacks.*)
set_property(TEST rma_test.report PROPERTY PASS_REGULAR_EXPRESSION
  "dynamic window .fallback.[^\n]*provider verbs.ofi_rxm has no atomic MPI_PROD on MPI_DOUBLE")
