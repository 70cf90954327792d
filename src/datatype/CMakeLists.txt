# Highway's headers only: vector_kernels.cpp says why its library is not linked.
pkg_check_modules(highway REQUIRED libhwy>=1.0)
target_include_directories(dunlin_core SYSTEM PRIVATE ${highway_INCLUDE_DIRS})
