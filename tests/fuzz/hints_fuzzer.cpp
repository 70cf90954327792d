#include <cstdlib>

#include "comm/hints.hpp"

// The first byte picks a hint, and the rest is its value. No value may fail a call, and the
// effective value must be accepted unchanged.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace dunlin;
  if (size == 0) return 0;
  const Hint& hint = get_all_hints()[static_cast<unsigned char>(data[0]) % get_all_hints().size()];
  const auto get_effective_value = [&](const std::string& value) {
    Hints hints(hint.target);
    hints.update_from_info(make_ref<Info>(Info::Entries{{std::string(hint.key), value}}).get(),
                           Hints::Phase::creation);
    if (hint.type == Hint::Type::number && hints.get_number(hint.key) < -1) std::abort();
    return hints.get_text(hint.key);
  };
  const std::string value(data + 1, size - 1);
  const std::string accepted = get_effective_value(value);
  if (get_effective_value(accepted) != accepted) std::abort();
  get_supported_memory_kinds(value);
  return 0;
}
