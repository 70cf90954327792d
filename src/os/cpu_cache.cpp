#include "os/cpu_cache.hpp"

#include <cstdlib>

#include "os/text_file.hpp"

namespace dunlin::os {

// sysconf would report the sum of all L3 caches of an AMD socket.
Bytes get_last_level_cache_bytes() {
  static const Bytes size = [] {
    const auto kibibytes = read_text_file("/sys/devices/system/cpu/cpu0/cache/index3/size");
    return kibibytes ? std::strtoul(kibibytes->c_str(), nullptr, 10) * 1_KiB : 32_MiB;
  }();
  return size;
}

}  // namespace dunlin::os
