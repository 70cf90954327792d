#include "tool/report/units.hpp"

#include <algorithm>

#include "base/format.hpp"

namespace dunlin::tool {
namespace {

// Three digits and a unit.
std::string format_scaled(std::uint64_t value, std::uint64_t step,
                          std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  std::uint64_t divisor = 1;
  for (; value / divisor >= step && unit + 1 != units.end(); ++unit) divisor *= step;
  const std::uint64_t hundredths = value % divisor * 100 / divisor;
  const std::uint64_t integer_part = value / divisor;
  if (integer_part >= 100 || value % divisor == 0) return format_text("{} {}", integer_part, *unit);
  if (integer_part >= 10) return format_text("{}.{} {}", integer_part, hundredths / 10, *unit);
  return format_text("{}.{:02} {}", integer_part, hundredths, *unit);
}

}  // namespace

std::string format_duration(std::uint64_t nanoseconds) {
  return format_scaled(nanoseconds, 1000, {"ns", "us", "ms", "s"});
}

std::string format_bytes(std::uint64_t bytes) {
  return format_scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string format_size_range(Bytes min_bytes, Bytes max_bytes) {
  const std::string min_text = format_bytes(min_bytes);
  const std::string max_text = format_bytes(max_bytes);
  return min_text == max_text ? min_text : format_text("{} to {}", min_text, max_text);
}

std::string format_percentage(std::uint64_t part, std::uint64_t total) {
  const double fraction =
      static_cast<double>(part) / static_cast<double>(std::max<std::uint64_t>(total, 1));
  return format_text("{}%", (static_cast<int>(200 * fraction) + 1) / 2);
}

}  // namespace dunlin::tool
