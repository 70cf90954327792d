// A datatype from another process is rejected, or else stays within its footprint.
#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "datatype/blocks.hpp"
#include "datatype/buffer.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace dunlin;
  try {
    const Ref<Datatype> type = deserialize_type(std::as_bytes(std::span(data, size)));
    const Block span = compute_footprint(*type, 3);
    if (span.size > 64_KiB || type->size() > 64_KiB) return 0;
    std::vector<std::byte> memory(span.size);
    std::vector<std::byte> packed(3 * type->size());
    const auto base = reinterpret_cast<std::uintptr_t>(memory.data()) - span.offset;
    unpack({reinterpret_cast<std::byte*>(base), 3, type.get()}, 0, packed);
    for_each_block(*type, 0, packed.size(), [&](Block block) {
      if (block.offset < span.offset || block.offset - span.offset + block.size > span.size) {
        std::abort();
      }
    });
  } catch (const Error& error) {
    if (error.error_class != ErrorClass::type && error.error_class != ErrorClass::count) {
      std::abort();
    }
  }
  return 0;
}
