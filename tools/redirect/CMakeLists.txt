add_library(redirect MODULE redirect.cpp)
target_compile_options(redirect PRIVATE
  -ffreestanding -fno-exceptions -fno-stack-protector -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)
# CMake adds the C++ runtime, which every process of a job would then load a second time.
target_link_options(redirect PRIVATE -nostdlib -fno-sanitize=all LINKER:--no-undefined,--as-needed)
set_target_properties(redirect PROPERTIES PREFIX "" LINKER_LANGUAGE C
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dunlin)
install(TARGETS redirect DESTINATION lib/dunlin)
add_dependencies(mpiexec redirect)
