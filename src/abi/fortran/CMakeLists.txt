# The shims follow gfortran's calling convention, so no other compiler will do.

# dunlin_fortran_library(NAME ABI C_LIBRARY SOVERSION MODULE_SOURCE MODULE_DIRECTORY [MODULE...])
function(dunlin_fortran_library name abi c_library soversion module_source module_directory)
  add_custom_command(OUTPUT ${abi}_modules.o
    BYPRODUCTS ${ARGN}
    COMMAND ${DUNLIN_GFORTRAN} -O1 -fPIC -ffree-line-length-none -J${module_directory}
      -c ${generated}/${module_source} -o ${abi}_modules.o
    DEPENDS ${generated}/${module_source} api_table
    COMMENT "Compiling the Fortran modules of the ${abi} ABI")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${abi}/*.cpp)
  set_property(SOURCE ${generated}/${abi}_fortran_shims.cpp PROPERTY GENERATED ON)
  add_library(${name} SHARED ${generated}/${abi}_fortran_shims.cpp ${abi}_modules.o ${sources})
  add_dependencies(${name} api_table)
  target_compile_definitions(${name} PRIVATE
    DUNLIN_FORTRAN_CONVENTIONS_HEADER="abi/fortran/${abi}/conventions.hpp")
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_BINARY_DIR})
  target_compile_options(${name} PRIVATE -O1 -ffunction-sections -fno-exceptions -Wno-unused-parameter)
  target_link_libraries(${name} PUBLIC ${c_library})
  dunlin_shared_library(${name} ${abi} ${soversion} ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endfunction()

set(modules mpi.mod mpi_f08.mod mpi_f08_types.mod mpi_f08_link_constants.mod)
list(TRANSFORM modules PREPEND ${PROJECT_BINARY_DIR}/include/)
dunlin_fortran_library(mpifort mpich mpi 12 modules.f90 ${PROJECT_BINARY_DIR}/include ${modules})
dunlin_library_alias(libmpichfort.so.12 mpifort)
install(FILES ${modules} ${PROJECT_BINARY_DIR}/include/mpif.h DESTINATION include)

# gfortran reads modules from its working directory first, where the other ABI's must not find these.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/openmpi_modules)
dunlin_fortran_library(mpi_mpifh openmpi mpi_openmpi 40 openmpi_modules.f90 openmpi_modules)
dunlin_library_alias(libmpi_usempi_ignore_tkr.so.40 mpi_mpifh)
dunlin_library_alias(libmpi_usempif08.so.40 mpi_mpifh)

# Programs that include mpif.h pass buffers of several types to one procedure.
foreach(name mpifort mpif90 mpif77)
  dunlin_wrapper(${name} FC gfortran include "mpifort mpi" -fallow-argument-mismatch)
endforeach()
