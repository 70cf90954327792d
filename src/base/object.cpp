#include "base/object.hpp"

#include <deque>
#include <mutex>

#include "base/error.hpp"

namespace dunlin {
namespace {

constexpr std::size_t quarantine_count = 256;
constinit std::mutex tables_mutex;

}  // namespace

struct IndexTable::FreedIndexQueue : std::deque<std::uint32_t> {};

std::uint32_t IndexTable::get_end_index() const {
  const std::scoped_lock lock(tables_mutex);
  return first_dynamic_index + dynamic_index_count_;
}

std::uint32_t IndexTable::add_object(void* object) {
  const std::scoped_lock lock(tables_mutex);
  std::uint32_t index = first_dynamic_index + dynamic_index_count_;
  if (freed_indexes_ && freed_indexes_->size() > (index < index_limit ? quarantine_count : 0)) {
    index = freed_indexes_->front();
    freed_indexes_->pop_front();
  } else if (index < index_limit) {
    ++dynamic_index_count_;
    if (index % chunk_size == 0) {
      chunks_[index / chunk_size].store(new Chunk{}, std::memory_order_release);
    }
  } else {
    fail(ErrorClass::no_mem, "{} objects of this kind exist, which is the maximum",
         dynamic_index_count_);
  }
  set_object(index, object);
  return index;
}

void IndexTable::set_object(std::uint32_t index, void* object) {
  Chunk& chunk = index < chunk_size ? first_chunk_
                                    : *chunks_[index / chunk_size].load(std::memory_order_relaxed);
  chunk[index % chunk_size].store(object, std::memory_order_release);
}

void IndexTable::remove_object(std::uint32_t index) {
  set_object(index, nullptr);
  if (index < first_dynamic_index) return;
  const std::scoped_lock lock(tables_mutex);
  if (!freed_indexes_) freed_indexes_ = new FreedIndexQueue;
  freed_indexes_->push_back(index);
}

}  // namespace dunlin
