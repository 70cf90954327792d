find_package(CLI11 REQUIRED)

# dunlin_program(NAME DIRECTORY): an installed program from the sources in DIRECTORY. It links the
# C++ runtime statically, since loading one takes longer than starting a small job.
function(dunlin_program name directory)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE dunlin_core CLI11::CLI11)
  target_compile_options(${name} PRIVATE -Og)  # CLI11 takes long to optimize, and runs once
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${DUNLIN_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
  target_link_options(${name} PRIVATE
    -static-libstdc++ -static-libgcc LINKER:--gc-sections ${strip_runtime_debug_info})
  install(TARGETS ${name} DESTINATION bin)
endfunction()

dunlin_program(dunlin-info info)
target_sources(dunlin-info PRIVATE mpiexec/redirection.cpp)
add_dependencies(dunlin-info redirect)
target_link_libraries(dunlin-info PRIVATE nlohmann_json::nlohmann_json)

dunlin_program(mpiexec mpiexec)
add_custom_command(TARGET mpiexec POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink mpiexec $<TARGET_FILE_DIR:mpiexec>/mpirun)
install(FILES $<TARGET_FILE_DIR:mpiexec>/mpirun DESTINATION bin)

add_subdirectory(redirect)
