dunlin_unit_test(memory_unit_test buffer_access_test.cpp choice_tuner_test.cpp
  copy_kernel_test.cpp copy_method_tuner_test.cpp heap_test.cpp
  shared_chunk_counter_test.cpp single_copy_test.cpp)
dunlin_mpi_test(memory_test SOURCES shared_memory_test.cpp RANKS 3 SPLIT_RANKS 2)
# The calibration decides which algorithm a failed collective runs, so each is forced.
foreach(method ring direct)
  add_test(NAME memory_test.${method} COMMAND mpiexec -n 3 -genv DUNLIN_COPY ${method}
    ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:memory_test> --gtest_filter=FailedCollective.*)
  set_tests_properties(memory_test.${method} PROPERTIES TIMEOUT 180 PROCESSORS 2 LABELS mpi)
endforeach()
