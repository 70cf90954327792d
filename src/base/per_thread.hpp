#pragma once

#include <pthread.h>

#include <mutex>

namespace dunlin {

// One T for each thread. When a thread exits, its T is retained unchanged for the next new thread,
// so pointers to it stay valid and its resources do not leak.
template <class T>
class PerThread {
 public:
  static T& get() { return current_slot_ ? *current_slot_ : acquire_slot(); }
  // For a thread that has called `get`.
  static T& get_existing() { return *current_slot_; }

 private:
  struct Slot : T {
    Slot* next_free = nullptr;
  };

  [[gnu::noinline, gnu::cold]] static T& acquire_slot() {
    static const pthread_key_t key = [] {
      pthread_key_t new_key{};
      pthread_key_create(&new_key, release_slot);
      return new_key;
    }();
    const std::scoped_lock lock(mutex_);
    current_slot_ = free_slots_ ? free_slots_ : new Slot{};
    free_slots_ = current_slot_->next_free;
    pthread_setspecific(key, current_slot_);
    return *current_slot_;
  }

  static void release_slot(void* /*slot*/) {
    const std::scoped_lock lock(mutex_);
    current_slot_->next_free = free_slots_;
    free_slots_ = current_slot_;
    current_slot_ = nullptr;
  }

  static inline constinit thread_local Slot* current_slot_ = nullptr;
  static inline constinit Slot* free_slots_ = nullptr;
  static inline constinit std::mutex mutex_;
};

}  // namespace dunlin
