// The memory of a dynamic window: the regions that this rank has attached.
//
// Local peers search the owner's table in shared memory. Ranks on other nodes cache the regions
// that they use, with their keys. They fetch a region on first use, and a detach waits until each
// cached copy is revoked. With the hint coll_attach, attach and detach exchange the regions
// instead.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "rma/window/target.hpp"

namespace dunlin::rma {

class Attachments {
 public:
  explicit Attachments(WindowState& window);

  void attach(Aint base, Aint size);
  void detach(Aint base);

  // Returns the region at `address`, or an empty one, and records that `caching_rank` caches it.
  // Hold the VCI lock.
  Region export_region(Aint address, Rank caching_rank);

 private:
  struct AttachedRegion {
    Region region;
    std::unique_ptr<transport::MemoryRegion> registration;  // null if the window's covers it
    std::vector<Rank> caching_ranks;
  };

  Region add_region(Aint base, Aint size);
  AttachedRegion remove_region(Aint base);
  void revoke_region(const AttachedRegion& attached);
  template <class Change, class Apply>
  void exchange_regions(Change change, Apply apply);

  WindowState& window_;
  RegionTableWriter table_;
  std::map<Aint, AttachedRegion> regions_;
  std::multiset<Aint> empty_regions_;
};

// Fails unless the window is dynamic.
Attachments& get_attachments(WindowState& window);

}  // namespace dunlin::rma
