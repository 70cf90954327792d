// The engines of two local ranks in one process, which a test progresses one step at a time.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "base/counters.hpp"
#include "boot/job.hpp"
#include "engine/runtime.hpp"
#include "os/shared_file.hpp"

namespace dunlin::test {

using Data = std::vector<std::byte>;

inline std::uint64_t read_counter(std::string_view name) {
  const Counter* counter = Counter::get_first();
  while (counter->get_name() != name) counter = counter->get_next();
  return counter->get_value();
}

class RankPair : public testing::Test {
 protected:
  static constexpr Context context = 0;

  RankPair() {
    for (int rank = 0; rank < 2; ++rank) {
      placements_[rank] = {.rank = rank,
                           .size = 2,
                           .local_ranks = {0, 1},
                           .local_index = rank,
                           .node_memory = file_.get()};
      runtimes_[rank] = std::make_unique<Runtime>(placements_[rank], [](const Error& /*error*/) {});
    }
    Request::create_completed(get_vci(0));
  }

  Runtime& get_rank_runtime(int rank) { return *runtimes_[rank]; }
  Vci& get_vci(int rank) { return runtimes_[rank]->get_vci(0); }

  // Both communicate with the other rank. The fixture releases the requests.
  Request& send(int rank, Tag tag, std::span<const std::byte> data,
                SendMode mode = SendMode::standard) {
    Request& request = Request::create(Request::Kind::send, get_vci(rank));
    get_vci(rank).start_send(request, {context, get_other(rank), tag, rank},
                             make_byte_buffer(data.data(), data.size()), mode);
    return *requests_.emplace_back(&request);
  }
  Request& receive(int rank, Tag tag, Data& data) {
    return receive(rank, get_other(rank), tag, data);
  }
  Request& receive(int rank, Proc source, Tag tag, Data& data) {
    return *requests_.emplace_back(
        &get_vci(rank).receive({context, source, tag}, make_byte_buffer(data.data(), data.size())));
  }

  void progress_until_idle() {
    for (bool made_progress = true; made_progress;) {
      made_progress = get_vci(0).progress();
      made_progress |= get_vci(1).progress();
    }
  }

  void TearDown() override {
    for (Request* request : requests_) {
      EXPECT_TRUE(request->is_complete()) << "tag " << request->match_key.tag;
      request->release();
    }
  }

 private:
  static Proc get_other(int rank) { return static_cast<Proc>(1 - rank); }

  os::Fd file_ = os::make_shared_file("test");
  std::array<boot::Placement, 2> placements_;
  std::array<std::unique_ptr<Runtime>, 2> runtimes_;
  std::vector<Request*> requests_;
};

}  // namespace dunlin::test
