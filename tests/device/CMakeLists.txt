if(NOT DUNLIN_HAS_CUDA)
  return()
endif()

option(DUNLIN_TEST_GPU "Run the tests labelled `device` on this host's GPU instead of the mock" OFF)
set(DUNLIN_TEST_GPU_WRAPPER "" CACHE STRING "A command to run each of their ranks under, as a list")

add_library(mock_cuda SHARED mock/context.cpp mock/memory.cpp mock/stream.cpp)
target_include_directories(mock_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(mock_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(mock_cuda PRIVATE -O1 -fno-sanitize=all)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/mock_cuda)

dunlin_test_program(device_kernels_test kernels_test.cpp ../datatype/random_type.cpp)
target_link_libraries(device_kernels_test PRIVATE dunlin_core test_memory GTest::gmock GTest::gtest_main)
dunlin_test_program(device_test mpi_test.cpp)
target_link_libraries(device_test PRIVATE mpi_test_main)
add_dependencies(device_test mock_cuda)

set(mock_driver LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/mock_cuda)

# add_device_test(NAME PROGRAM RANKS [ENVIRONMENT variable...] [ARGUMENTS argument...])
function(add_device_test name program ranks)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "ENVIRONMENT;ARGUMENTS")
  if(NOT DUNLIN_TEST_GPU)
    list(APPEND arg_ENVIRONMENT ${mock_driver})
  elseif(arg_ENVIRONMENT MATCHES MOCK_CUDA)
    return()
  endif()
  add_test(NAME device.${name} COMMAND
    mpiexec -n ${ranks} ${DUNLIN_TEST_GPU_WRAPPER} $<TARGET_FILE:${program}> ${arg_ARGUMENTS})
  set(labels device mpi)
  if(arg_ENVIRONMENT MATCHES RANKS_PER_NODE)
    list(APPEND labels split)
  endif()
  set_tests_properties(device.${name} PROPERTIES TIMEOUT 300 PROCESSORS 2 LABELS "${labels}"
    ENVIRONMENT "TEST_DEVICE_BUFFERS=1;${arg_ENVIRONMENT}")
endfunction()

set(network DUNLIN_RANKS_PER_NODE=1 FI_PROVIDER=tcp)
set(collectives --threads --gtest_filter=All/*)
set(operations --gtest_filter=*MatchTheModelOnWords*:*MatchTheModelOnWideElements*)

add_device_test(kernels device_kernels_test 1)
add_device_test(one_gpu device_test 2)
add_device_test(two_gpus device_test 3 ENVIRONMENT MOCK_CUDA_DEVICES=2)
add_device_test(no_peer_access device_test 2 ENVIRONMENT MOCK_CUDA_DEVICES=2 MOCK_CUDA_PEER_ACCESS=0)
add_device_test(network device_test 2 ENVIRONMENT ${network})
add_device_test(datatypes datatype_mpi_test 2 ARGUMENTS --gtest_filter=Constructors.*)
add_device_test(collectives coll_test 3 ARGUMENTS ${collectives})
add_device_test(collectives.two_gpus coll_test 4 ENVIRONMENT MOCK_CUDA_DEVICES=2 ARGUMENTS ${collectives})
add_device_test(collectives.network coll_test 4
  ENVIRONMENT DUNLIN_RANKS_PER_NODE=2 FI_PROVIDER=tcp ARGUMENTS ${collectives})
add_device_test(rma rma_test 2 ARGUMENTS ${operations})
add_device_test(rma.network rma_test 2 ENVIRONMENT ${network} ARGUMENTS ${operations})
add_device_test(partitioned partitioned_test 2 ARGUMENTS --threads)
add_device_test(partitioned.network partitioned_test 2 ENVIRONMENT ${network} ARGUMENTS --threads)

add_test(NAME device.gpus_per_proc COMMAND
  mpiexec -n 2 --gpus-per-proc 2 sh -c "test $CUDA_VISIBLE_DEVICES = $(echo 7,5 6,4 | cut -d' ' -f$((PMI_RANK + 1)))")
set_tests_properties(device.gpus_per_proc PROPERTIES LABELS tree
  ENVIRONMENT "${mock_driver};MOCK_CUDA_DEVICES=4;CUDA_VISIBLE_DEVICES=7,6,5,4")
