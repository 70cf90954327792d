#pragma once

namespace dunlin {

// Keeps an object's handle valid while it is passed to the program's callbacks, even if the program
// has freed its own handle or has not received one yet.
template <class T>
class CallbackHandle {
 public:
  explicit CallbackHandle(const T& object) : object_(object) { object_.add_handle(); }
  CallbackHandle(const CallbackHandle&) = delete;
  CallbackHandle& operator=(const CallbackHandle&) = delete;
  ~CallbackHandle() { object_.release_handle(); }

 private:
  const T& object_;
};

}  // namespace dunlin
