dunlin_mpi_test(partitioned_test SOURCES partitioned_test.cpp RANKS 1 2 3 SPLIT_RANKS 2 STRICT_RANKS 2 THREADS)

add_executable(deny_cma deny_cma.c)
add_dependencies(partitioned_test deny_cma)

# The same traffic with the other protocols: pulled at every size, and without CMA.
set(program $<TARGET_FILE:partitioned_test> --threads)
add_test(NAME partitioned_test.pulled COMMAND mpiexec -n 2 -genv DUNLIN_COPY direct ${program})
add_test(NAME partitioned_test.no_cma COMMAND mpiexec -n 2 $<TARGET_FILE:deny_cma> ${program})
set_tests_properties(partitioned_test.pulled partitioned_test.no_cma PROPERTIES
  TIMEOUT 180 PROCESSORS 2 LABELS "mpi;threads")
# ThreadSanitizer's runtime does not load under LD_AUDIT, which mpiexec would set for deny_cma.
set_tests_properties(partitioned_test.no_cma PROPERTIES ENVIRONMENT DUNLIN_REDIRECT=0)
