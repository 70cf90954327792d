#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <vector>

#include "coll/shm/device_check_schedule.hpp"
#include "coll/shm/shm_context.hpp"
#include "coll/subteam.hpp"

namespace dunlin::coll {

// Where one collective may take the path of small_message.hpp.
struct SmallMessagePath {
  ShmContext* context = nullptr;
  Bytes max_bytes = 0;  // that a rank publishes
};

// A team's shared-memory context on this node. A team creates it once it has made enough calls to
// justify the cost. A branch has its own, since its calls are not ordered with those of its parent.
struct TeamShmState {
  // Collective within `call`. Afterwards either all ranks of the team have a context, or none has.
  // Defined in coll/shm_setup.cpp.
  Task create_context(CollectiveCall call);

  bool has_no_deferred_calls() const {
    return begun_count.load(std::memory_order_acquire) == deferred_count;
  }

  // Calls that start before `create_context` has finished, or before a deferred call has begun,
  // begin afterwards, in order. The thread that starts such a call counts it as deferred, and a
  // release store of `begun_count` transfers this state to the next call.
  std::uint32_t deferred_count = 0;
  std::atomic<std::uint32_t> begun_count = 0;

  std::array<SmallMessagePath, kind_count> small_message_paths{};  // by Kind
  DeviceCheckSchedule device_checks;
  bool supports_device_direct = false;
  std::optional<ShmContext> context;
  // Set in place of `context` if some rank could not allocate or map its memory.
  std::optional<ShmShape> fallback_shape;
  std::vector<NicLeaders> nic_leaders;  // empty unless every node has several
};

}  // namespace dunlin::coll
