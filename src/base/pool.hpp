// Memory for short-lived objects, such as coroutine frames and unexpected messages. Each thread
// caches a bounded number of freed blocks of each size class.
#pragma once

#include <array>
#include <memory>
#include <new>
#include <vector>

#include "base/per_thread.hpp"
#include "base/tuning.hpp"
#include "base/types.hpp"

namespace dunlin {

class Pool {
 public:
  static void* allocate(Bytes size) {
    if (size > pool_tuning::max_small_block_bytes) return allocate_large(size);
    FreeList& free_list = get_free_list(size);
    Block* block = free_list.head;
    if (!block) return ::operator new(round_up(size, pool_tuning::size_class_bytes));
    free_list.head = block->next;
    --free_list.count;
    return block;
  }

  static void free(void* memory, Bytes size) {
    if (size > pool_tuning::max_small_block_bytes) return free_large(memory, size);
    FreeList& free_list = get_free_list(size);
    if (free_list.count == pool_tuning::max_cached_block_count) return ::operator delete(memory);
    free_list.head = new (memory) Block{free_list.head};
    ++free_list.count;
  }

 private:
  struct Block {
    Block* next;
  };
  struct FreeList {
    Block* head = nullptr;
    int count = 0;
  };
  static constexpr Bytes small_class_count =
      pool_tuning::max_small_block_bytes / pool_tuning::size_class_bytes + 1;
  struct SizeClassLists : std::array<FreeList, small_class_count> {};

  struct LargeSizeClassLists;

  static void* allocate_large(Bytes size);
  static void free_large(void* memory, Bytes size);
  static FreeList& get_free_list(Bytes size) {
    return PerThread<SizeClassLists>::get()[divide_round_up(size, pool_tuning::size_class_bytes)];
  }
};

// Makes `new` and `delete` of the derived class use the pool.
struct Pooled {
  static void* operator new(std::size_t size) { return Pool::allocate(size); }
  static void operator delete(void* memory, std::size_t size) { Pool::free(memory, size); }
};

// A pool allocator for containers and `std::allocate_shared`.
template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class U>
  PoolAllocator(PoolAllocator<U> /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(Pool::allocate(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t count) { Pool::free(memory, count * sizeof(T)); }
  bool operator==(const PoolAllocator&) const = default;
};

template <class T>
using PooledVector = std::vector<T, PoolAllocator<T>>;

template <class T, class... Args>
std::shared_ptr<T> make_pooled(Args&&... arguments) {
  return std::allocate_shared<T>(PoolAllocator<T>(), std::forward<Args>(arguments)...);
}

}  // namespace dunlin
