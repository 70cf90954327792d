dunlin_mpi_test(threads_test SOURCES sharing_test.cpp soak_test.cpp RANKS 2 3 SPLIT_RANKS 3 THREADS)

# The soak with one thread, which takes the paths of programs that ask for no threads.
add_test(NAME soak_test COMMAND mpiexec -n 4 $<TARGET_FILE:threads_test> --gtest_filter=Soak.*)
set_tests_properties(soak_test PROPERTIES TIMEOUT 180 PROCESSORS 2 LABELS mpi)
