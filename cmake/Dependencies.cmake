find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

# Only the headers of these are needed: a job opens them with dlopen when it first needs them.
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.4)
pkg_check_modules(libfabric REQUIRED libfabric>=1.17)
pkg_check_modules(pmix REQUIRED pmix)

# The CUDA toolkit is optional, and needed only at build time. nvcc rejects GCC 16, so it gets an
# older compiler for its preprocessing.
set(DUNLIN_CUDA_ARCHITECTURES sm_80,sm_90,sm_100 CACHE STRING
  "The GPUs to embed machine code for. Others compile the embedded PTX when they first use it.")
if(DUNLIN_CUDA AND NOT CMAKE_CROSSCOMPILING)
  find_package(CUDAToolkit 12.8 QUIET)
  find_program(DUNLIN_CUDA_HOST_COMPILER NAMES g++-14 g++-13 g++-12 g++-15
    DOC "A host compiler that nvcc supports")
endif()
if(DUNLIN_CUDA AND CUDAToolkit_NVCC_EXECUTABLE AND CUDAToolkit_FOUND AND DUNLIN_CUDA_HOST_COMPILER)
  set(DUNLIN_HAS_CUDA ON)
  set(DUNLIN_NVCC ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${DUNLIN_CUDA_HOST_COMPILER})
elseif(DUNLIN_CUDA)
  message(STATUS "No CUDA toolkit 12.8 or later, or no DUNLIN_CUDA_HOST_COMPILER: building without GPU support")
endif()
