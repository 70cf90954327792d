// MPI_T events. Each is defined at namespace scope in the file that raises it, and costs one load
// while it has no listener.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace dunlin {

class Vci;

class Event {
 public:
  using Values = std::array<std::int64_t, 4>;
  using Listener = void (*)(const Event& event, const Values& values, Vci* locked_vci);

  // `fields` names the values, separated by |.
  Event(const char* name, const char* fields, const char* description)
      : name_(name), fields_(fields), description_(description) {
    first_ = this;
  }

  // Call it under the lock of `locked_vci`, or else on an application thread with no lock held.
  void raise_event(const Values& values, Vci* locked_vci = nullptr) const {
    if (const Listener listener = listener_.load(std::memory_order_acquire)) [[unlikely]] {
      listener(*this, values, locked_vci);
    }
  }
  void set_listener(Listener listener) { listener_.store(listener, std::memory_order_release); }

  std::string_view get_name() const { return name_; }
  std::string_view get_fields() const { return fields_; }
  std::string_view get_description() const { return description_; }

  static Event* get_first() { return first_; }
  Event* get_next() const { return next_; }

 private:
  static inline constinit Event* first_ = nullptr;
  const char* name_;
  const char* fields_;
  const char* description_;
  Event* next_{first_};
  std::atomic<Listener> listener_ = nullptr;
};

}  // namespace dunlin
