dunlin_unit_test(boot_test boot_test.cpp ${PROJECT_SOURCE_DIR}/tools/mpiexec/hostfile.cpp
  ${PROJECT_SOURCE_DIR}/tools/mpiexec/user_file.cpp)
target_include_directories(boot_test PRIVATE ${PROJECT_SOURCE_DIR}/tools)

add_executable(boot_rank rank.c)
target_link_libraries(boot_rank PRIVATE mpi)

dunlin_unit_test(mpiexec_test mpiexec_test.cpp job_script_test.cpp)
add_dependencies(mpiexec_test boot_rank mpiexec dunlin-info strict_fabric)
target_compile_definitions(mpiexec_test PRIVATE
  BIN_DIRECTORY="$<TARGET_FILE_DIR:mpiexec>" RANK_PROGRAM="$<TARGET_FILE:boot_rank>"
  STRICT_DIRECTORY="${PROJECT_BINARY_DIR}/tests/strict"
  SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}" HYDRA_DIRECTORY="${PROJECT_BINARY_DIR}/tests/mpich/usr/bin")
set_tests_properties(mpiexec_test PROPERTIES FIXTURES_REQUIRED fetched_mpich)
