# libFuzzer comes with clang. Other compilers only compile the targets.
add_custom_target(fuzzers)

# dunlin_fuzzer(NAME SOURCE...): SOURCE lists the files of src/ whose branches guide the fuzzer.
function(dunlin_fuzzer name)
  if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
    add_library(${name} OBJECT ${name}.cpp)
    target_link_libraries(${name} PRIVATE dunlin_core)
    return()
  endif()
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/)
  add_executable(${name} ${name}.cpp ${ARGN})
  target_compile_options(${name} PRIVATE -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  # The instrumented files come first, and replace their copies in the core's unity objects.
  target_link_options(${name} PRIVATE -fsanitize=fuzzer,address,undefined LINKER:-z,muldefs)
  target_link_libraries(${name} PRIVATE dunlin_core)
  add_dependencies(fuzzers ${name})
  add_test(NAME ${name} COMMAND ${name} -seed=1 -runs=200000)
  set_tests_properties(${name} PROPERTIES TIMEOUT 120 LABELS fuzz)
endfunction()

dunlin_fuzzer(wire_fuzzer transport/fabric/wire.cpp)
dunlin_fuzzer(pmi_fuzzer boot/pmi_wire.cpp)
dunlin_fuzzer(hostfile_fuzzer ../tools/mpiexec/hostfile.cpp ../tools/mpiexec/user_file.cpp)
target_include_directories(hostfile_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/tools)
dunlin_fuzzer(hints_fuzzer comm/hints.cpp)
dunlin_fuzzer(datatype_fuzzer datatype/serialize.cpp datatype/layout.cpp datatype/buffer.cpp)
