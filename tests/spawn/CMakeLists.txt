add_executable(spawn_child child.c)
target_link_libraries(spawn_child PRIVATE mpi)

dunlin_mpi_test(spawn_test SOURCES spawn_test.cpp RANKS 1 3 SPLIT_RANKS 3)
add_dependencies(spawn_test spawn_child)
add_compile_definitions(CHILD_PROGRAM="$<TARGET_FILE:spawn_child>")
add_test(NAME spawn_test.alone COMMAND spawn_test)
set_tests_properties(spawn_test.alone PROPERTIES TIMEOUT 180 LABELS mpi)

add_executable(spawn_multi_host multi_host.c)
target_link_libraries(spawn_multi_host PRIVATE mpi)
add_test(NAME spawn_multi_host_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/multi_host_test.sh
  ${PROJECT_SOURCE_DIR}/bench/with-hosts $<TARGET_FILE:spawn_multi_host>)
set_tests_properties(spawn_multi_host_test PROPERTIES
  TIMEOUT 180 PROCESSORS 2 LABELS tree SKIP_RETURN_CODE 77 FIXTURES_REQUIRED fetched_mpich
  ENVIRONMENT_MODIFICATION PATH=path_list_append:${PROJECT_BINARY_DIR}/tests/mpich/usr/bin)
