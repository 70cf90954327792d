#include "base/pool.hpp"

#include <bit>
#include <utility>

namespace dunlin {
namespace {

using namespace pool_tuning;

bool is_cacheable(Bytes size) {
  return size <= max_cached_block_bytes && max_cached_block_count > 0;
}
int get_size_class(Bytes size) { return std::bit_width(size - 1); }

}  // namespace

struct Pool::LargeSizeClassLists {
  Block* pop_block(int size_class) {
    cached_bytes -= Bytes{1} << size_class;
    return std::exchange(heads[size_class], heads[size_class]->next);
  }

  std::array<Block*, std::bit_width(max_cached_block_bytes)> heads{};
  Bytes cached_bytes = 0;
};

void* Pool::allocate_large(Bytes size) {
  if (!is_cacheable(size)) return ::operator new(size);
  LargeSizeClassLists& lists = PerThread<LargeSizeClassLists>::get();
  const int size_class = get_size_class(size);
  return lists.heads[size_class] ? lists.pop_block(size_class)
                                 : ::operator new(std::bit_ceil(size));
}

// Evicts blocks of other sizes first, so that the sizes of an earlier phase cannot keep the cache
// full.
void Pool::free_large(void* memory, Bytes size) {
  if (!is_cacheable(size)) return ::operator delete(memory);
  LargeSizeClassLists& lists = PerThread<LargeSizeClassLists>::get();
  const int size_class = get_size_class(size);
  lists.cached_bytes += std::bit_ceil(size);
  for (int evicted_class = size_class + 1; lists.cached_bytes > max_cached_bytes;) {
    evicted_class %= static_cast<int>(lists.heads.size());
    if (lists.heads[evicted_class]) {
      ::operator delete(lists.pop_block(evicted_class));
    } else {
      ++evicted_class;
    }
  }
  lists.heads[size_class] = new (memory) Block{lists.heads[size_class]};
}

}  // namespace dunlin
