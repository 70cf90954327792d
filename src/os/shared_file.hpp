// Anonymous shared memory: a sparse file with no name, which the kernel frees with its last user.
#pragma once

#include <optional>
#include <span>

#include "base/types.hpp"
#include "os/fd.hpp"

namespace dunlin::os {

Bytes get_page_size();

// An empty, close-on-exec file. `label` shows in /proc/PID/maps.
Fd make_shared_file(const char* label);

// Makes the file at least `size` bytes long. Several processes may do so at once.
void grow_file(int fd, Bytes size);

// Maps a part of the file. Core dumps omit it, since the kernel would allocate each page of it.
std::byte* map_file(int fd, Bytes offset, Bytes size);
void include_in_core_dump(std::byte* start, Bytes size);

// The soft RLIMIT_AS (ulimit -v), unless it is unlimited.
std::optional<Bytes> get_address_space_limit();

// Prefaults the pages of a page-aligned range. Failure is ignored.
void populate_pages(std::byte* start, Bytes size);

// Removes the pages of a range of a shared mapping from this process's page table, which also
// invalidates a provider's cached registrations of them. The contents stay. Fails on locked memory.
bool unmap_pages(std::byte* start, Bytes size);

// Frees the whole pages of a range of the file, which is mapped at `start`. All of the range reads
// as zero afterwards, unless this returns false.
bool discard_pages(int fd, Bytes offset, std::byte* start, Bytes size);

// Both resume after short transfers, and return false on an error.
bool read_file(int fd, Bytes offset, std::span<std::byte> destination);
bool write_file(int fd, Bytes offset, std::span<const std::byte> source);

// Replaces the mapping at `start` by private memory with the same contents. It allocates no page
// for a hole of the file, and is async-signal-safe.
bool make_mapping_private(int fd, Bytes offset, std::byte* start, Bytes size);

}  // namespace dunlin::os
