// The monitor of the registration cache. Like libfabric's, it sees munmap and madvise, and evicts
// the cached registrations there. It aborts if pages leave a file while a registration is cached
// on them, since a real NIC would go on using the old pages.
//
// It replaces those C library functions, so a test program links it to get this check.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" [[gnu::weak, gnu::visibility("default")]] void strict_pin_pages(std::uintptr_t base,
                                                                           std::size_t size);
