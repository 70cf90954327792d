# find_package(Dunlin) gives Dunlin::mpi, Dunlin::mpi_abi, Dunlin::mpiexec and, if it was built,
# Dunlin::mpifort.
get_filename_component(Dunlin_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(TARGET Dunlin::mpi)
  return()
endif()

function(_dunlin_import name soversion headers)
  set(file lib${name}.so.${soversion})
  if(EXISTS "${Dunlin_PREFIX}/lib/${file}")
    add_library(Dunlin::${name} SHARED IMPORTED)
    set_target_properties(Dunlin::${name} PROPERTIES
      IMPORTED_LOCATION "${Dunlin_PREFIX}/lib/${file}"
      IMPORTED_SONAME ${file}
      INTERFACE_INCLUDE_DIRECTORIES "${Dunlin_PREFIX}/${headers}"
      INTERFACE_LINK_LIBRARIES "${ARGN}")
  endif()
endfunction()

_dunlin_import(mpi 12 include)
_dunlin_import(mpi_abi 1 include/mpi_abi)
_dunlin_import(mpifort 12 include Dunlin::mpi)

add_executable(Dunlin::mpiexec IMPORTED)
set_target_properties(Dunlin::mpiexec PROPERTIES IMPORTED_LOCATION "${Dunlin_PREFIX}/bin/mpiexec")
