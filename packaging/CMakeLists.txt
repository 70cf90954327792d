# What build systems look for, and the packages. Every file finds the installation from where it is.
include(CMakePackageConfigHelpers)

set(package ${PROJECT_BINARY_DIR}/lib/cmake/Dunlin)
configure_file(DunlinConfig.cmake ${package}/DunlinConfig.cmake COPYONLY)
write_basic_package_version_file(${package}/DunlinConfigVersion.cmake COMPATIBILITY SameMajorVersion)

function(dunlin_pkg_config headers libraries)
  foreach(name IN LISTS ARGN)
    configure_file(dunlin.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/${name}.pc @ONLY)
  endforeach()
endfunction()

# The names that begin with mpi are those that Debian gives its default MPI.
dunlin_pkg_config(include -lmpi dunlin mpi mpi-c mpi-cxx)
dunlin_pkg_config(include/mpi_abi -lmpi_abi dunlin-abi)
if(TARGET mpifort)
  dunlin_pkg_config(include "-lmpifort -lmpi" dunlin-fortran mpi-fort)
endif()

install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/cmake ${PROJECT_BINARY_DIR}/lib/pkgconfig DESTINATION lib)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples
  DESTINATION share/dunlin OPTIONAL PATTERN CMakeLists.txt EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md
  ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/dunlin OPTIONAL)

# dunlin_man_page(PROGRAM DEPENDENCY HELP_OPTION)
function(dunlin_man_page program dependency help_option)
  set(page ${PROJECT_BINARY_DIR}/share/man/man1/${program}.1)
  add_custom_command(OUTPUT ${page}
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/man_page.py ${page}
      ${PROJECT_BINARY_DIR}/bin/${program} ${help_option}
    DEPENDS man_page.py ${dependency})
  add_custom_target(${program}_man_page ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION share/man/man1)
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  dunlin_man_page(mpiexec mpiexec --help)
  dunlin_man_page(dunlin-info dunlin-info --help-all)
  install(FILES ${PROJECT_BINARY_DIR}/share/man/man1/mpiexec.1 DESTINATION share/man/man1 RENAME mpirun.1)
  foreach(wrapper mpicc mpicxx mpifort)
    if(EXISTS ${PROJECT_BINARY_DIR}/bin/${wrapper})
      dunlin_man_page(${wrapper} ${PROJECT_BINARY_DIR}/bin/${wrapper} --showme:help)
    endif()
  endforeach()
endif()

set(CPACK_GENERATOR DEB TGZ External)
set(CPACK_EXTERNAL_ENABLE_STAGING ON)
set(CPACK_EXTERNAL_PACKAGE_SCRIPT ${CMAKE_CURRENT_SOURCE_DIR}/wheel.cmake)
set(CPACK_DUNLIN_PYTHON ${Python3_EXECUTABLE})
set(CPACK_PACKAGE_NAME dunlin)
set(CPACK_PACKAGE_CONTACT "The Dunlin maintainers")
set(CPACK_PACKAGE_VENDOR "The Dunlin maintainers")
set(CPACK_PACKAGE_DESCRIPTION "It runs programs built for MPICH, Intel MPI or Open MPI without a recompile.")
set(CPACK_PACKAGE_FILE_NAME dunlin-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/prefix.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libhwloc15)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc, libc6-dev, libfabric1")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "g++, gfortran, libpmix2")
include(CPack)
