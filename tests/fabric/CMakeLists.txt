# Found before the real library through LD_LIBRARY_PATH; see strict/strict.hpp.
add_library(strict_fabric SHARED strict/library.cpp strict/domain.cpp strict/endpoint.cpp)
target_include_directories(strict_fabric SYSTEM PRIVATE ${libfabric_INCLUDE_DIRS})
target_compile_definitions(strict_fabric PRIVATE REAL_LIBFABRIC="${libfabric_LIBDIR}/libfabric.so.1")
target_link_libraries(strict_fabric PRIVATE ${CMAKE_DL_LIBS})
target_link_options(strict_fabric PRIVATE -Wl,-Bsymbolic
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/strict/exports.map)
set_target_properties(strict_fabric PROPERTIES OUTPUT_NAME fabric SOVERSION 1
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/strict)

dunlin_unit_test(wire_test wire_test.cpp)
dunlin_unit_test(tcp_endpoint_test tcp_endpoint_test.cpp)
dunlin_unit_test(failure_test failure_test.cpp runtime_test.cpp shared_rails_test.cpp
  tagged_receiver_test.cpp)
if(NOT DUNLIN_SANITIZE)  # mallinfo2 does not count the allocations of a sanitizer
  dunlin_unit_test(memory_scaling_test memory_scaling_test.cpp)
endif()

dunlin_test_program(network_test network_test.cpp registration_test.cpp)
if(NOT DUNLIN_SANITIZE)  # a sanitizer replaces the same functions
  target_sources(network_test PRIVATE strict/memory_monitor.cpp)
  target_link_options(network_test PRIVATE -Wl,--export-dynamic-symbol=strict_pin_pages)
endif()
target_link_libraries(network_test PRIVATE mpi_test_main)
add_dependencies(network_test strict_fabric)

function(add_network_test name)
  add_test(NAME network_test.${name} COMMAND mpiexec -n 3 $<TARGET_FILE:network_test> --threads)
  set_tests_properties(network_test.${name} PROPERTIES TIMEOUT 180 PROCESSORS 2 LABELS "mpi;split"
    ENVIRONMENT "DUNLIN_RANKS_PER_NODE=1;DUNLIN_NIC_CLAIMS=job;${ARGN}")
endfunction()
add_network_test(tcp FI_PROVIDER=tcp)
add_network_test(libfabric_tcp FI_PROVIDER=tcp DUNLIN_NETWORK_TCP=libfabric)
add_network_test(rxm FI_PROVIDER=tcp FI_OFI_RXM_MSG_RX_SIZE=128)
foreach(profile verbs cxi efa messages)
  add_network_test(${profile} LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/strict
    STRICT_PROFILE=${profile} STRICT_NICS=4)
endforeach()
add_network_test(efa_rma LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/strict STRICT_PROFILE=efa
  DUNLIN_NETWORK_RENDEZVOUS=rma GTEST_FILTER=Registration.*)
add_network_test(lossy LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/strict STRICT_PROFILE=verbs
  STRICT_NICS=4 STRICT_LOSSY=2)

add_network_test(memlock LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/strict STRICT_NICS=1
  STRICT_MEMLOCK=8388608 GTEST_FILTER=Registration.*Message*)
add_network_test(rxd "FI_PROVIDER=udp" GTEST_FILTER=Registration.*Atomic*)

# Each VCI but the first switches to an endpoint of its own, or fails to open that.
set(per_vci DUNLIN_NETWORK_ENDPOINTS=per_vci)
add_network_test(per_vci_tcp FI_PROVIDER=tcp ${per_vci})
add_network_test(per_vci_lossy LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/strict
  STRICT_PROFILE=verbs STRICT_NICS=4 STRICT_LOSSY=2 ${per_vci})
add_network_test(per_vci_fallback LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/strict STRICT_NICS=1
  STRICT_ENDPOINTS=1 GTEST_FILTER=*Threads*:*Atomic* ${per_vci})

dunlin_test_program(endpoint_count_test endpoint_count_test.cpp)
target_link_libraries(endpoint_count_test PRIVATE mpi_test_main)
add_test(NAME endpoint_count_test COMMAND mpiexec -n 3 $<TARGET_FILE:endpoint_count_test> --threads)
set_tests_properties(endpoint_count_test PROPERTIES TIMEOUT 180 PROCESSORS 2 LABELS "mpi;split"
  ENVIRONMENT "DUNLIN_RANKS_PER_NODE=1;FI_PROVIDER=tcp")

add_executable(network_fault network_fault.cpp)
target_link_libraries(network_fault PRIVATE mpi)
add_dependencies(network_fault strict_fabric)

# The job must print `expected`.
function(add_fault_test name expected)
  add_test(NAME network_fault.${name} COMMAND mpiexec -n 3 $<TARGET_FILE:network_fault> ${name})
  set_tests_properties(network_fault.${name} PROPERTIES TIMEOUT 60 LABELS "mpi;split"
    ENVIRONMENT "DUNLIN_RANKS_PER_NODE=1;FI_PROVIDER=tcp;${ARGN}" PASS_REGULAR_EXPRESSION ${expected})
endfunction()
add_fault_test(no_provider "no provider of .* for FI_PROVIDER=none" FI_PROVIDER=none)
add_fault_test(no_nic "DUNLIN_NICS=none matches no NIC" DUNLIN_NICS=none)
add_fault_test(vanishes_at_once "cannot reach rank 1 on .*Connection refused")
add_fault_test(vanishes_later "cannot reach rank 1 on ")
add_fault_test(inject_fails "lost a small message on strict.: Input/output error"
  LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/strict STRICT_LOSSY=1)
add_fault_test(first_send_is_lost "^ended well"
  LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/strict STRICT_LOSSY=2)
add_test(NAME network_fault.puts COMMAND mpiexec -n 11 $<TARGET_FILE:network_fault> puts)
get_test_property(network_fault.first_send_is_lost ENVIRONMENT lossy)
set_tests_properties(network_fault.puts PROPERTIES TIMEOUT 60 LABELS "mpi;split" ENVIRONMENT "${lossy}")
add_fault_test(pauses "^ended well")
add_fault_test(leaves_first "^ended well")
add_fault_test(between_sessions "^ended well")
foreach(name stops_without_sockets stops_past_timeout)
  set(timeout 0)
  set(expected "rank 1 on .*ended well")
  if(name STREQUAL stops_past_timeout)
    set(timeout 2)
    set(expected "rank 1 on .*DUNLIN_NETWORK_TIMEOUT.*aborted")
  endif()
  add_fault_test(${name} ${expected} FI_PROVIDER=udp DUNLIN_NETWORK_TIMEOUT=${timeout})
endforeach()
