dunlin_unit_test(os_test affinity_test.cpp biased_lock_test.cpp internal_threads_test.cpp
  descriptor_limit_test.cpp system_calls_test.cpp)
