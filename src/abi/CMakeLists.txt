# One library for each ABI. They share the core and src/api, and differ in their entry points.
set(table ${PROJECT_SOURCE_DIR}/api)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB chapters CONFIGURE_DEPENDS ${table}/*.api)
file(GLOB inputs CONFIGURE_DEPENDS ${table}/generate/*.py ${table}/*.toml ${table}/*.txt
  */*.in */*/*.in)
file(GLOB bodies CONFIGURE_DEPENDS ../api/*.cpp)

# Each ABI has a directory here, a column in constants.txt, and a call of dunlin_library below.
file(STRINGS ${table}/constants.txt abi_lines REGEX "^abi ")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table}/constants.txt)
list(TRANSFORM abi_lines REPLACE "^abi +([^ ]+).*" "${generated}/\\1_tables.cpp"
  OUTPUT_VARIABLE abi_tables)
list(TRANSFORM abi_lines REPLACE "^abi +[^ ]+ +(.*)" "${PROJECT_BINARY_DIR}/\\1"
  OUTPUT_VARIABLE abi_headers)

list(TRANSFORM chapters REPLACE ".*/(.*)\\.api" "${generated}/\\1.cpp" OUTPUT_VARIABLE entry_points)
add_custom_command(OUTPUT ${generated}/stamp
  BYPRODUCTS ${entry_points} ${abi_tables} ${abi_headers}
    ${generated}/mpich_fortran_shims.cpp ${generated}/modules.f90 ${PROJECT_BINARY_DIR}/include/mpif.h
    ${generated}/openmpi_fortran_shims.cpp ${generated}/openmpi_modules.f90
    ${generated}/openmpi_objects.inc ${generated}/openmpi_fortran_values.inc
  COMMAND Python3::Interpreter -B ${table}/generate ${PROJECT_BINARY_DIR}
  COMMAND ${CMAKE_COMMAND} -E touch ${generated}/stamp
  DEPENDS ${chapters} ${inputs}
  COMMENT "Generating from the API table")
add_custom_target(api_table DEPENDS ${generated}/stamp)

# In a large unit GCC stops inlining, which adds a tenth to the instructions of a small send.
# `tools` repeats a table of `environment`, and an ABI's tables specialize what chapters use.
foreach(chapter p2p requests collectives rma partitioned tools)
  set_property(SOURCE ${generated}/${chapter}.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
endforeach()
set_property(SOURCE ${abi_tables} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

# The precompiled header uses what these specialize, and Clang rejects that order.
set_property(SOURCE ${abi_tables} PROPERTY SKIP_PRECOMPILE_HEADERS ON)

add_library(dunlin_api OBJECT ${bodies})
target_link_libraries(dunlin_api PUBLIC dunlin_core)
target_precompile_headers(dunlin_api REUSE_FROM dunlin_core)
set_target_properties(dunlin_api PROPERTIES UNITY_BUILD ${DUNLIN_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)

# Loading a C++ runtime would take a third of a small job's time, so it is linked statically.
function(dunlin_shared_library name abi soversion exports)
  # Two ABIs have a libmpi.so, so Open MPI's has a directory of its own.
  set(directory lib)
  if(abi STREQUAL openmpi)
    set(directory lib/openmpi)
  endif()
  target_link_options(${name} PRIVATE
    LINKER:--gc-sections,--as-needed,-O1,-z,nodelete,--version-script=${exports})
  if(NOT DUNLIN_SANITIZE)
    target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc LINKER:--no-undefined
      ${strip_runtime_debug_info})
  endif()
  set_target_properties(${name} PROPERTIES SOVERSION ${soversion} INSTALL_RPATH $ORIGIN
    BUILD_WITH_INSTALL_RPATH ON LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${directory})
  install(TARGETS ${name} DESTINATION ${directory})
endfunction()

function(dunlin_library name abi headers soversion)
  file(GLOB sources CONFIGURE_DEPENDS common/*.cpp ${abi}/*.cpp)
  add_library(${name} SHARED ${entry_points} ${sources} ${generated}/${abi}_tables.cpp)
  string(TOUPPER DUNLIN_ABI_${abi} abi_macro)
  target_compile_definitions(${name} PRIVATE ${abi_macro}
    DUNLIN_ABI_TRAITS_HEADER="abi/${abi}/traits.hpp")
  add_dependencies(${name} api_table)
  target_include_directories(${name} PUBLIC ${PROJECT_BINARY_DIR}/${headers} PRIVATE ${PROJECT_BINARY_DIR})
  # A row's statements need not use every parameter.
  target_compile_options(${name} PRIVATE -Wno-unused-variable -Wno-unused-parameter
    -Wno-unused-but-set-variable $<$<CXX_COMPILER_ID:GNU>:-Wno-missing-attributes>
    -fno-semantic-interposition)
  # These entry points only check and convert arguments.
  set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.dir/Unity/unity_0_cxx.cxx
    ${generated}/tools.cpp PROPERTY COMPILE_OPTIONS ${cold_code_options})
  target_link_libraries(${name} PRIVATE dunlin_api dunlin_core)
  # Chapters share most of their template instantiations, so one unit compiles fastest.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${DUNLIN_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
  target_precompile_headers(${name} PRIVATE common/entry.hpp)
  dunlin_shared_library(${name} ${abi} ${soversion} ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  install(FILES ${PROJECT_BINARY_DIR}/${headers}/mpi.h ${PROJECT_BINARY_DIR}/${headers}/mpi-ext.h
    DESTINATION ${headers})
endfunction()

dunlin_library(mpi mpich include 12)

# A sanitized build serves only the tests, and one ABI and one language reach all of the core.
if(DUNLIN_SANITIZE)
  target_compile_options(mpi PRIVATE -O0)
  return()
endif()

dunlin_library(mpi_abi standard include/mpi_abi 1)
dunlin_library(mpi_openmpi openmpi include/openmpi_abi 40)
target_sources(mpi_openmpi PRIVATE cxx/bindings.cpp)
set_target_properties(mpi_openmpi PROPERTIES OUTPUT_NAME mpi)

# dunlin_library_alias(NAME TARGET): the library of TARGET under another name, such as Debian's.
function(dunlin_library_alias name target)
  get_target_property(directory ${target} LIBRARY_OUTPUT_DIRECTORY)
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:${target}> ${name}
    WORKING_DIRECTORY ${directory})
  cmake_path(RELATIVE_PATH directory BASE_DIRECTORY ${PROJECT_BINARY_DIR} OUTPUT_VARIABLE destination)
  install(FILES ${directory}/${name} DESTINATION ${destination})
endfunction()

dunlin_library_alias(libmpi_cxx.so.40 mpi_openmpi)
dunlin_library_alias(libmpich.so.12 mpi)

# MPICH's mpicxx links every program to the C++ bindings, which MPI-3 removed.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(mpicxx SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
target_link_libraries(mpicxx PRIVATE mpi)
target_link_options(mpicxx PRIVATE LINKER:--no-as-needed)
set_target_properties(mpicxx PROPERTIES SOVERSION 12 INSTALL_RPATH $ORIGIN
  BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS mpicxx DESTINATION lib)
dunlin_library_alias(libmpichcxx.so.12 mpicxx)

# dunlin_wrapper(NAME LANGUAGE COMPILER HEADERS LIBRARIES [FLAG]): a compiler wrapper.
function(dunlin_wrapper name language compiler headers libraries)
  set(flag "${ARGN}")
  configure_file(${PROJECT_SOURCE_DIR}/tools/wrapper.in ${PROJECT_BINARY_DIR}/bin/${name} @ONLY)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/${name} DESTINATION bin)
endfunction()

dunlin_wrapper(mpicc CC cc include mpi)
dunlin_wrapper(mpicxx CXX c++ include mpi)
dunlin_wrapper(mpic++ CXX c++ include mpi)
dunlin_wrapper(mpicc_abi CC cc include/mpi_abi mpi_abi)
dunlin_wrapper(mpicxx_abi CXX c++ include/mpi_abi mpi_abi)

find_program(DUNLIN_GFORTRAN gfortran DOC "The Fortran compiler for the modules mpi and mpi_f08")
if(DUNLIN_GFORTRAN)
  add_subdirectory(fortran)
else()
  message(STATUS "No gfortran: building without the Fortran bindings")
endif()
