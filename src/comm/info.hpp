#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/object.hpp"

namespace dunlin {

enum class InfoId : std::uint32_t { null, env };

// Pairs of strings, in the order in which their keys were first set. Any thread may use it.
class Info : public Object<Info> {
 public:
  using Entries = std::vector<std::pair<std::string, std::string>>;

  static constexpr std::size_t max_key_length = 255;
  static constexpr std::size_t max_value_length = 1024;

  Info() = default;
  explicit Info(Entries entries) : entries_(std::move(entries)) {}
  // MPI_INFO_ENV, which is populated on first access.
  explicit Info(InfoId id) : Object(static_cast<std::uint32_t>(id)) {}

  void set(std::string_view key, std::string_view value);
  void erase(std::string_view key);
  std::optional<std::string> get(std::string_view key) const;

  int size() const;
  std::string get_key(int index) const;
  Entries get_entries() const;

 private:
  std::unique_lock<std::mutex> lock_entries() const;

  mutable std::mutex mutex_;
  mutable Entries entries_;
};

// The value of `key`, for an info argument that may be MPI_INFO_NULL.
inline std::optional<std::string> get_info_value(const Info* info, std::string_view key) {
  return info ? info->get(key) : std::nullopt;
}

// The launch parameters that are known before the process joins its job. An empty `command_line`
// selects the process's own.
Info::Entries describe_launch(std::vector<std::string> command_line = {});

}  // namespace dunlin
