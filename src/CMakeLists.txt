# The core, which knows no ABI. A directory includes only directories before it in this list.
set(layers base os topo boot datatype device memory transport engine coll comm part rma io spawn tool)

# Each layer compiles as one translation unit, in half the time, so the names in its anonymous
# namespaces must be distinct. These subdirectories are units of their own.
set(separate_directories engine/protocol coll/p2p coll/shm rma/window rma/sync rma/path
  tool/source tool/report)
# These files have per-message code whose inlining is tuned by file, or include themselves.
set(separate_files datatype/buffer.cpp datatype/vector_kernels.cpp memory/copy_kernels.cpp
  engine/matching/receive.cpp
  engine/matching/receive_inline.cpp engine/protocol/dispatch.cpp engine/protocol/send.cpp
  coll/collectives.cpp rma/accumulate.cpp rma/operation.cpp)

find_package(nlohmann_json REQUIRED GLOBAL)

add_library(dunlin_core STATIC)
set_target_properties(dunlin_core PROPERTIES UNITY_BUILD ${DUNLIN_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  target_sources(dunlin_core PRIVATE ${sources})
endforeach()
foreach(directory IN LISTS layers separate_directories)
  file(GLOB_RECURSE sources ${directory}/*.cpp)
  string(MAKE_C_IDENTIFIER ${directory} group)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
endforeach()
# These run once in a job, or serve only diagnostics.
foreach(layer topo boot spawn tool tool_source tool_report)
  set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/dunlin_core.dir/Unity/unity_${layer}_cxx.cxx
    PROPERTY COMPILE_OPTIONS ${cold_code_options})
endforeach()
set_property(SOURCE ${separate_files} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(dunlin_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(dunlin_core SYSTEM PUBLIC ${hwloc_INCLUDE_DIRS} ${libfabric_INCLUDE_DIRS} ${pmix_INCLUDE_DIRS})
target_compile_options(dunlin_core PUBLIC
  "$<$<COMPILE_LANGUAGE:CXX>:-ftls-model=initial-exec;-ffunction-sections;-fdata-sections>")
# Much code builds a small structure field by field and passes it on at once. Merged into vector
# loads, those reads would wait for the stores.
target_compile_options(dunlin_core PRIVATE -fno-tree-slp-vectorize)
target_link_libraries(dunlin_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(dunlin_core PRIVATE nlohmann_json::nlohmann_json)
target_link_options(dunlin_core INTERFACE LINKER:--as-needed)
target_precompile_headers(dunlin_core PRIVATE precompiled.hpp)
set_property(SOURCE base/version.cpp PROPERTY COMPILE_DEFINITIONS DUNLIN_VERSION="${PROJECT_VERSION}")

foreach(directory IN LISTS layers ITEMS api abi)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${directory}/CMakeLists.txt)
    add_subdirectory(${directory})
  endif()
endforeach()
