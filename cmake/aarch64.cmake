# Cross-compiles with Clang 22 against GCC 16's aarch64 runtime, and runs tests under qemu-user.
# scripts/fetch-aarch64 provides the directories `gcc` and `root`.
cmake_path(SET gcc NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build-aarch64/gcc)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build-aarch64/root)
file(GLOB gcc_directory ${gcc}/lib/gcc/aarch64-conda-linux-gnu/16*)
set(sysroot ${gcc}/aarch64-conda-linux-gnu/sysroot)
set(libraries ${gcc}/lib:${root}/usr/lib/aarch64-linux-gnu:${root}/lib/aarch64-linux-gnu)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
set(CMAKE_LINKER_TYPE LLD)
set(DUNLIN_GFORTRAN "" CACHE STRING "")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${sysroot} -E LD_LIBRARY_PATH=${libraries})

set(CMAKE_PREFIX_PATH ${root}/usr)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
set(CMAKE_C_FLAGS_INIT "--target=aarch64-linux-gnu --sysroot=${sysroot} --gcc-install-dir=${gcc_directory}")
set(CMAKE_CXX_FLAGS_INIT
  "${CMAKE_C_FLAGS_INIT} -isystem ${root}/usr/include -isystem ${root}/usr/include/aarch64-linux-gnu")
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${root})
# The host's files substitute for those of the libraries' own dependencies, which nothing here uses.
set(ENV{PKG_CONFIG_PATH} ${root}/usr/lib/aarch64-linux-gnu/pkgconfig)
