# Exactly one of the two implements cuda/cuda_driver.hpp.
if(NOT DUNLIN_HAS_CUDA)
  set_property(SOURCE cuda/cuda_driver.cpp TARGET_DIRECTORY dunlin_core PROPERTY HEADER_FILE_ONLY ON)
  return()
endif()
set_property(SOURCE cuda/unsupported.cpp TARGET_DIRECTORY dunlin_core PROPERTY HEADER_FILE_ONLY ON)
target_include_directories(dunlin_core SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

# Without contraction, a kernel rounds as the host does.
set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
add_custom_command(OUTPUT ${image}
  COMMAND ${DUNLIN_NVCC} --fatbin --std=c++20 --expt-relaxed-constexpr --fmad=false
    "--generate-code=arch=compute_75,code=[compute_75,${DUNLIN_CUDA_ARCHITECTURES}]"
    -I${PROJECT_SOURCE_DIR}/src -MD -MF ${image}.d -o ${image} ${CMAKE_CURRENT_SOURCE_DIR}/cuda/kernels.cu
  DEPENDS cuda/kernels.cu
  DEPFILE ${image}.d
  VERBATIM)
file(CONFIGURE OUTPUT kernel_image.c CONTENT
  "alignas(16) const unsigned char dunlin_cuda_kernel_image[] = {\n#embed \"${image}\"\n};\n")
add_library(dunlin_kernel_image STATIC ${CMAKE_CURRENT_BINARY_DIR}/kernel_image.c ${image})
set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/kernel_image.c PROPERTY OBJECT_DEPENDS ${image})
target_link_libraries(dunlin_core INTERFACE dunlin_kernel_image)
