// Named event counters for the report, MPI_T and tests. Each is defined at namespace scope in the
// file that increments it.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace dunlin {

class Counter {
 public:
  Counter(const char* name, const char* description) : name_(name), description_(description) {
    first_ = this;
  }

  // A locked add would stall the fast path, so concurrent increments may be lost.
  void add(std::uint64_t increment = 1) {
    value_.store(get_value() + increment, std::memory_order_relaxed);
  }
  std::uint64_t get_value() const { return value_.load(std::memory_order_relaxed); }
  std::string_view get_name() const { return name_; }
  std::string_view get_description() const { return description_; }

  static const Counter* get_first() { return first_; }
  const Counter* get_next() const { return next_; }

 private:
  static inline constinit const Counter* first_ = nullptr;
  const char* name_;
  const char* description_;
  const Counter* next_{first_};
  std::atomic<std::uint64_t> value_ = 0;
};

}  // namespace dunlin
