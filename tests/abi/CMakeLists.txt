dunlin_mpi_test(abi_test SOURCES abi_test.cpp errors_test.cpp RANKS 2)

add_executable(throwing_callback throwing_callback.cpp)
target_link_libraries(throwing_callback PRIVATE mpi)
add_dependencies(throwing_callback mpiexec)
foreach(kind errhandler op attribute)
  add_test(NAME throwing_callback.${kind} COMMAND mpiexec -n 2 $<TARGET_FILE:throwing_callback> ${kind})
  set_tests_properties(throwing_callback.${kind} PROPERTIES TIMEOUT 60 LABELS mpi)
endforeach()

function(add_unowned_error_test library expected)
  add_executable(unowned_error_${library} unowned_error.c)
  target_link_libraries(unowned_error_${library} PRIVATE ${library})
  add_test(NAME unowned_error.${library} COMMAND unowned_error_${library})
  set_tests_properties(unowned_error.${library} PROPERTIES TIMEOUT 60 LABELS mpi
    PASS_REGULAR_EXPRESSION ${expected})
endfunction()
add_unowned_error_test(mpi "^the error returned")
if(TARGET mpi_abi)
  add_unowned_error_test(mpi_abi "^dunlin: .*MPI_Type_commit")
endif()

# add_fetch_test(NAME SCRIPT DIRECTORY [ARGUMENT...]): a download that other tests need.
# Only these tests reach beyond loopback.
function(add_fetch_test name script directory)
  add_test(NAME fetch_${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR}/tests/${directory} ${ARGN})
  set_tests_properties(fetch_${name} PROPERTIES FIXTURES_SETUP fetched_${name} LABELS tree)
endfunction()

add_fetch_test(mpich fetch-debian mpich libmpich-dev libmpich12 mpich)

# These build programs of their own, which a sanitized library could not run.
if(DUNLIN_SANITIZE)
  return()
endif()

foreach(name structure generator mpich openmpi package toolchain)
  add_test(NAME ${name}_test COMMAND Python3::Interpreter -B -m unittest ${name}_test
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name}_test PROPERTIES TIMEOUT 180 LABELS tree
    ENVIRONMENT BUILD_TREE=${PROJECT_BINARY_DIR})
endforeach()
add_fetch_test(mpi4py fetch-mpi4py conda)
set_tests_properties(mpich_test PROPERTIES FIXTURES_REQUIRED "fetched_mpich;fetched_mpi4py")
add_fetch_test(gfortran fetch-gfortran gfortran)
set_tests_properties(toolchain_test PROPERTIES FIXTURES_REQUIRED fetched_gfortran)
add_fetch_test(openmpi fetch-debian openmpi libopenmpi-dev libopenmpi3)
set_tests_properties(openmpi_test PROPERTIES FIXTURES_REQUIRED fetched_openmpi)
