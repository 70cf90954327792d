#pragma once

#include <utility>

namespace dunlin {

// A static object whose destructor never runs: programs call MPI from exit handlers and from
// threads that outlive main.
template <class T>
class NoDestructor {
 public:
  template <class... Args>
  constexpr explicit NoDestructor(Args&&... arguments) : value_(std::forward<Args>(arguments)...) {}
  ~NoDestructor() {}  // NOLINT(modernize-use-equals-default): a default one would be deleted

  T& operator*() { return value_; }
  T* operator->() { return &value_; }

 private:
  union {
    T value_;
  };
};

}  // namespace dunlin
