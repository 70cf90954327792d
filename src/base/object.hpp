// The objects that handles refer to: reference-counted, with an index in a table for each kind.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

namespace dunlin {

// Maps indexes to objects. Entries never move, and `find` takes no lock. Indexes below
// `first_dynamic_index` belong to predefined objects.
class IndexTable {
 public:
  static constexpr std::uint32_t first_dynamic_index = 256;
  static constexpr std::uint32_t index_limit = 1 << 24;

  [[gnu::always_inline]] void* find(std::uint32_t index) const {
    if (index < chunk_size) [[likely]] {
      return first_chunk_[index].load(std::memory_order_acquire);
    }
    if (index >= index_limit) return nullptr;
    const Chunk* chunk = chunks_[index / chunk_size].load(std::memory_order_acquire);
    return chunk ? (*chunk)[index % chunk_size].load(std::memory_order_acquire) : nullptr;
  }
  // An upper bound of all indexes allocated so far.
  std::uint32_t get_end_index() const;
  std::uint32_t add_object(void* object);
  void set_object(std::uint32_t index, void* object);
  // Freed indexes are quarantined before reuse, so that stale handles are detected.
  void remove_object(std::uint32_t index);

 private:
  static constexpr std::uint32_t chunk_size = 1 << 14;
  using Chunk = std::array<std::atomic<void*>, chunk_size>;
  struct FreedIndexQueue;

  Chunk first_chunk_{};
  std::array<std::atomic<Chunk*>, index_limit / chunk_size> chunks_{};  // entry 0 is unused
  std::uint32_t dynamic_index_count_ = 0;                               // including freed ones
  FreedIndexQueue* freed_indexes_ = nullptr;
};

// The base of T, a kind of MPI object. It starts with one reference, which `make_ref` adopts.
// User handles are counted separately from internal references: once the last handle is freed
// `find` returns null, while pending operations keep the object alive.
template <class T>
class Object {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  // The object with `index`, or null if it has no user handle.
  [[gnu::always_inline]] static T* find(std::uint32_t index) {
    T* object = static_cast<T*>(table_.find(index));
    return object && object->handle_count_.load(std::memory_order_relaxed) > 0 ? object : nullptr;
  }

  static std::uint32_t get_end_index() { return table_.get_end_index(); }

  std::uint32_t get_index() const { return index_; }
  bool is_predefined() const { return index_ < IndexTable::first_dynamic_index; }

  void retain() const {
    if (!is_predefined()) reference_count_.fetch_add(1, std::memory_order_relaxed);
  }
  void release() const {
    if (!is_predefined() && reference_count_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      destroy();
    }
  }

  // Increment and decrement the count of user handles. Each handle holds a reference.
  void add_handle() const {
    if (is_predefined()) return;
    handle_count_.fetch_add(1, std::memory_order_relaxed);
    retain();
  }
  void release_handle() const {
    if (is_predefined()) return;
    handle_count_.fetch_sub(1, std::memory_order_relaxed);
    release();
  }
  bool has_one_handle() const { return handle_count_.load(std::memory_order_relaxed) == 1; }

  // Makes `find` return null for a predefined object.
  void invalidate_handle() const { handle_count_.store(0, std::memory_order_relaxed); }

 protected:
  Object() : index_(table_.add_object(static_cast<T*>(this))) {}
  // A predefined object is not reference-counted; its owner controls its lifetime.
  explicit Object(std::uint32_t predefined_index) : index_(predefined_index), handle_count_(1) {
    table_.set_object(index_, static_cast<T*>(this));
  }
  ~Object() { table_.remove_object(index_); }

 private:
  [[gnu::noinline]] void destroy() const { delete static_cast<const T*>(this); }

  static inline constinit IndexTable table_;
  const std::uint32_t index_;
  mutable std::atomic<std::int32_t> handle_count_ = 0;
  mutable std::atomic<std::int32_t> reference_count_ = 1;
};

// A counted reference to anything with `retain` and `release`.
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* object) : object_(object) {
    if (object_) object_->retain();
  }
  Ref(T& object) : Ref(&object) {}
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  template <class U>
  Ref(const Ref<U>& other) : Ref(other.get()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_) object_->release();
  }

  static Ref adopt(T* object) {
    Ref ref;
    ref.object_ = object;
    return ref;
  }

  T* get() const { return object_; }
  T& operator*() const { return *object_; }
  T* operator->() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

template <class T, class... Args>
Ref<T> make_ref(Args&&... arguments) {
  return Ref<T>::adopt(new T(std::forward<Args>(arguments)...));
}

}  // namespace dunlin
