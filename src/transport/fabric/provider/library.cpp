#include "transport/fabric/provider/library.hpp"

#include "base/error.hpp"
#include "os/shared_library.hpp"
#include "transport/fabric/provider/process_state_guard.hpp"
#include "transport/fabric/provider/provider_files.hpp"

namespace dunlin::fabric {
namespace {

os::SharedLibrary open_library() {
  const ProcessStateGuard state_guard;
  try {
    return os::SharedLibrary("libfabric.so.1");
  } catch (const Error& error) {
    fail(ErrorClass::other, "ranks on different nodes need libfabric 1.17 or later: {}",
         error.message);
  }
}

// The symbols' default versions, in later libraries, take larger structures.
Library load_library() {
  disable_provider_shared_memory();
  const os::SharedLibrary file = open_library();
  const std::uint32_t version =
      file.get_function<decltype(fi_version)>("fi_version", "FABRIC_1.0")();
  if (version < api_version) {
    fail(ErrorClass::other, "libfabric is version {}.{}; 1.17 or later is needed",
         FI_MAJOR(version), FI_MINOR(version));
  }
  return {file.get_function<decltype(fi_getinfo)>("fi_getinfo", "FABRIC_1.3"),
          file.get_function<decltype(fi_dupinfo)>("fi_dupinfo", "FABRIC_1.3"),
          file.get_function<decltype(fi_freeinfo)>("fi_freeinfo", "FABRIC_1.3"),
          file.get_function<decltype(fi_fabric)>("fi_fabric", "FABRIC_1.1"),
          file.get_function<const char*(int)>("fi_strerror", "FABRIC_1.0"),
          version};
}

}  // namespace

const Library& get_library() {
  static const Library loaded = load_library();
  return loaded;
}

void check_result(long result, std::string_view operation) {
  if (result >= 0) return;
  fail(ErrorClass::other, "libfabric: {}: {}", operation,
       get_library().strerror(static_cast<int>(-result)));
}

}  // namespace dunlin::fabric
