#include "api/communicators.hpp"

namespace dunlin::api {

void store_all(std::span<const int> values, std::span<int> destination, const char* capacity_name) {
  if (destination.size() < values.size()) {
    fail(ErrorClass::arg, "{} is {}, expected at least {}", capacity_name, destination.size(),
         values.size());
  }
  store_prefix(values, destination);
}

Count sum_degrees(std::span<const int> degrees) {
  Count sum = 0;
  for (std::size_t i = 0; i < degrees.size(); ++i) {
    if (degrees[i] < 0) {
      fail(ErrorClass::arg, "degrees[{}] is {}, expected at least 0", i, degrees[i]);
    }
    sum += degrees[i];
  }
  return sum;
}

void check_stringtag(std::string_view tag, std::size_t max_length) {
  if (tag.size() > max_length) {
    fail(ErrorClass::arg, "stringtag has {} characters, expected at most {}", tag.size(),
         max_length);
  }
}

Ref<Info> get_pset_info(std::string_view name) {
  return make_ref<Info>(
      Info::Entries{{"mpi_size", std::to_string(Session::get_pset_members(name).size())}});
}

}  // namespace dunlin::api
