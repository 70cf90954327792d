dunlin_mpi_test(async_test SOURCES async_test.cpp RANKS 2 4 SPLIT_RANKS 3 THREADS)

add_test(NAME async_test.off COMMAND mpiexec -n 3 -genv DUNLIN_PROGRESS off
  ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:async_test>)
set_tests_properties(async_test.off PROPERTIES TIMEOUT 180 PROCESSORS 2 LABELS mpi)
