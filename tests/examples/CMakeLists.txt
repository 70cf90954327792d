if(DUNLIN_SANITIZE)
  return()
endif()

# add_example_test(NAME RANKS n... FLAGS flag... [OPTIONS option...] [ARGUMENTS argument...]):
# builds an example as a user would, and runs it. Each example checks its own result.
function(add_example_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "RANKS;FLAGS;OPTIONS;ARGUMENTS")
  add_test(NAME ${name}.build COMMAND ${PROJECT_BINARY_DIR}/bin/mpicc -O2 -Wall -Wextra -Werror
    ${PROJECT_SOURCE_DIR}/examples/${name}.c -o ${name} ${arg_FLAGS})
  set_tests_properties(${name}.build PROPERTIES FIXTURES_SETUP ${name} LABELS tree)
  foreach(ranks IN LISTS arg_RANKS)
    add_test(NAME ${name}.n${ranks} COMMAND mpiexec ${arg_OPTIONS} -n ${ranks} ./${name} ${arg_ARGUMENTS})
    set_tests_properties(${name}.n${ranks} PROPERTIES FIXTURES_REQUIRED ${name} TIMEOUT 180
      PROCESSORS 2 LABELS tree)
  endforeach()
endfunction()

add_example_test(heat RANKS 2 16 FLAGS -lm ARGUMENTS 256 1000)
add_example_test(partitioned_halo RANKS 4 FLAGS -pthread)
add_example_test(resilient_heat RANKS 2 5 FLAGS -lm OPTIONS --with-ft ulfm ARGUMENTS 3)
