// libfabric, loaded on first use. Its other functions are inline, and call through its objects.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>
#include <memory>
#include <string_view>

namespace dunlin::fabric {

// The oldest API version with all required features. Later libraries still support it.
constexpr std::uint32_t api_version = FI_VERSION(1, 17);

struct Library {
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) open_fabric;
  const char* (*strerror)(int);
  std::uint32_t version;
};

// Fails if it cannot be loaded. Signal handlers and the thread's binding stay as they were.
const Library& get_library();

// Throws "`operation`: " and libfabric's text, if `result` is an error.
void check_result(long result, std::string_view operation);

struct InfoDeleter {
  void operator()(fi_info* info) const { get_library().freeinfo(info); }
};
using InfoPtr = std::unique_ptr<fi_info, InfoDeleter>;

struct FidDeleter {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};
template <class Object>
using FidPtr = std::unique_ptr<Object, FidDeleter>;

}  // namespace dunlin::fabric
