dunlin_unit_test(datatype_test random_type.cpp layout_test.cpp reduction_test.cpp)
dunlin_mpi_test(datatype_mpi_test SOURCES mpi_test.cpp RANKS 2 SPLIT_RANKS 2)
