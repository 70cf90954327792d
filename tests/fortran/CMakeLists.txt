if(NOT TARGET mpifort OR DUNLIN_SANITIZE)
  return()
endif()

set(renamed_flags -fno-underscoring)

# Each program checks itself, and stops with a number that tells where it failed.
foreach(source legacy.f module.f90 modern.F90 sections.f90 components.f90 renamed.f90)
  cmake_path(GET source STEM name)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fortran_${name})
  add_custom_command(OUTPUT ${program}
    COMMAND ${PROJECT_BINARY_DIR}/bin/mpifort -w -DDUNLIN ${${name}_flags}
      ${CMAKE_CURRENT_SOURCE_DIR}/${source}
      $<TARGET_OBJECTS:fortran_profiler> -o ${program}
    DEPENDS ${source} mpifort fortran_profiler $<TARGET_OBJECTS:fortran_profiler>)
  add_custom_target(fortran_${name}_test ALL DEPENDS ${program})
  add_dependencies(fortran_${name}_test mpiexec)
  add_test(NAME fortran_${name} COMMAND mpiexec -n 2 ${program})
  set_tests_properties(fortran_${name} PROPERTIES TIMEOUT 60 LABELS mpi)
endforeach()

add_library(fortran_profiler OBJECT profiler.c)
target_link_libraries(fortran_profiler PRIVATE mpi)
add_dependencies(fortran_profiler api_table)
