#include "rma/window/zeroed_memory.hpp"

#include <sys/mman.h>

#include "base/error.hpp"
#include "os/shared_file.hpp"

namespace dunlin::rma {

ZeroedMemory::ZeroedMemory(Bytes size) : size_(size) {
  if (!is_mapping()) {
    start_ = new std::byte[size]();
    return;
  }
  start_ = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start_ == MAP_FAILED) {
    fail_with_errno(ErrorClass::no_mem, format_text("cannot map a table of {} bytes", size));
  }
  // The kernel merges adjacent mappings, so one write could otherwise allocate a huge page.
  madvise(start_, size, MADV_NOHUGEPAGE);
}

ZeroedMemory::~ZeroedMemory() {
  if (is_mapping()) {
    munmap(start_, size_);
  } else {
    delete[] static_cast<std::byte*>(start_);
  }
}

bool ZeroedMemory::is_mapping() const { return size_ > os::get_page_size(); }

}  // namespace dunlin::rma
