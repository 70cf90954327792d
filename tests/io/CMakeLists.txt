dunlin_unit_test(io_unit_test file_domains_test.cpp lustre_test.cpp)

dunlin_mpi_test(file_test SOURCES file_test.cpp RANKS 1 2 5 SPLIT_RANKS 3)
dunlin_mpi_test(striped_file_test SOURCES striped_file_test.cpp lustre_mock.cpp
  RANKS 1 5 SPLIT_RANKS 3)
