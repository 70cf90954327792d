# Clang serves the fuzzers and clang-tidy, with the standard library of GCC 16.
set(minimum_version_GNU 16)
set(minimum_version_Clang 22)
foreach(language C CXX)
  set(id ${CMAKE_${language}_COMPILER_ID})
  set(version ${CMAKE_${language}_COMPILER_VERSION})
  if(NOT DEFINED minimum_version_${id} OR version VERSION_LESS minimum_version_${id})
    message(FATAL_ERROR " Dunlin needs GCC 16 or later; ${CMAKE_${language}_COMPILER} is ${id} ${version}")
  endif()
endforeach()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# For code that is seldom run, which -O1 compiles a third faster. The other two are x86 defaults of
# -O2, without which GCC rejects the precompiled header.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT DUNLIN_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU
   AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(cold_code_options -O1 -munroll-only-small-loops -mvzeroupper)
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # there are none, and the scan preprocesses each file again
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installation, so its bin/mpicc and bin/mpiexec work in place.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The static C++ runtime brings 7 MB of debug information to each binary. Symbols stay, for profilers.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT DUNLIN_SANITIZE)
  set(strip_runtime_debug_info LINKER:--strip-debug)
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
if(DUNLIN_UNITY_BUILD)
  # GCC takes each file that a unity source includes for a header.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()
if(DUNLIN_SANITIZE)
  add_compile_options(-fsanitize=${DUNLIN_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  if(DUNLIN_SANITIZE MATCHES address)
    # Optimising this much instrumentation takes longer than it saves.
    add_compile_options(-Og)
  endif()
  if(DUNLIN_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # ThreadSanitizer ignores fences. Ours order only atomics, or memory of other processes, so it
    # loses no ordering that it could have used.
    add_compile_options(-Wno-tsan)
  endif()
  add_link_options(-fsanitize=${DUNLIN_SANITIZE})
endif()
