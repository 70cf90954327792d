#include <cstdlib>

#include "base/error.hpp"
#include "boot/pmi_wire.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  namespace pmi = dunlin::boot::pmi;
  const std::string_view text(data, size);
  if (pmi::unescape(pmi::escape(text)) != text) std::abort();
  pmi::unescape(text);

  constexpr int rank_count = 37;
  const std::vector<int> hosts =
      pmi::parse_mapping("(vector," + std::string(text) + ")", rank_count);
  if (!hosts.empty() && hosts.size() != rank_count) std::abort();

  try {
    const pmi::Reply reply(text);
    if (reply.is_success()) reply.get_number("size");
  } catch (const dunlin::Error&) {
    // Rejecting the input is correct.
  }
  return 0;
}
