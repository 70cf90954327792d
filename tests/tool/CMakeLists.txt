dunlin_unit_test(selection_table_test selection_table_test.cpp)

add_executable(scenarios scenarios.c)
target_compile_options(scenarios PRIVATE -g -O0)
target_link_libraries(scenarios PRIVATE mpi Threads::Threads)
add_dependencies(scenarios mpiexec)

add_test(NAME diagnostics_test COMMAND Python3::Interpreter -B -m unittest diagnostics_test
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(diagnostics_test PROPERTIES TIMEOUT 300 LABELS mpi
  ENVIRONMENT "MPIEXEC=$<TARGET_FILE:mpiexec>;SCENARIOS=$<TARGET_FILE:scenarios>;SANITIZERS=${DUNLIN_SANITIZE}")

if(TARGET mpifort)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/unmatched_receive)
  add_custom_command(OUTPUT ${program}
    COMMAND ${PROJECT_BINARY_DIR}/bin/mpifort -g ${CMAKE_CURRENT_SOURCE_DIR}/unmatched_receive.f90 -o ${program}
    DEPENDS unmatched_receive.f90 mpifort)
  add_custom_target(fortran_scenario ALL DEPENDS ${program})
  set_property(TEST diagnostics_test APPEND PROPERTY ENVIRONMENT FORTRAN_SCENARIO=${program})
endif()
