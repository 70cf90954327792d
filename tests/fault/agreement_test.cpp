// Simulates agreements, with a random order of events and failures at chosen steps.
#include "engine/fault/agreement.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>

namespace dunlin {
namespace {

constexpr int agreement_count = 3;  // consecutive, so that old decisions are discarded

std::uint32_t make_flag(Rank rank, int index) { return ~(1U << (rank * 7 + index) % 31); }

struct Event {
  enum class Kind { start, message, failure_notice };
  Kind kind;
  Rank source;
  Rank destination;
};

class Simulation {
 public:
  Simulation(int size, unsigned seed) : random_(seed) {
    std::vector<Proc> members;
    for (Rank rank = 0; rank < size; ++rank) {
      members.push_back(static_cast<Proc>(rank));
      processes_.emplace_back(*this, rank);
      events_.push_back({Event::Kind::start, rank, rank});
    }
    members_ = RankMap(std::move(members));
  }

  // Returns false if no event is left.
  bool try_run_step() {
    if (events_.empty()) return false;
    std::swap(events_[random_() % events_.size()], events_.back());
    const Event event = events_.back();
    events_.pop_back();
    Process& process = processes_[event.destination];
    if (!process.is_alive) return true;
    last_rank_ = event.destination;
    const std::size_t decided_count = process.count_decisions();
    deliver_event(process, event);
    if (process.count_decisions() > decided_count && process.results.size() < agreement_count) {
      events_.push_back({Event::Kind::start, process.rank, process.rank});
    }
    return true;
  }

  // The messages that `rank` has sent are delivered only in part.
  void kill_process(Rank rank) {
    if (!std::exchange(processes_[rank].is_alive, false)) return;
    std::erase_if(events_, [&](const Event& event) {
      return event.kind == Event::Kind::message && event.source == rank && random_() % 2 == 0;
    });
    for (const Process& process : processes_) {
      events_.push_back({Event::Kind::failure_notice, rank, process.rank});
    }
  }

  Rank get_last_rank() const { return last_rank_; }
  Rank find_coordinator() const {
    return static_cast<Rank>(std::ranges::find(processes_, true, &Process::is_alive) -
                             processes_.begin()) %
           members_.size();
  }
  int get_max_depth() const {
    return std::ranges::max_element(processes_, {}, &Process::depth)->depth;
  }

  void check_decisions() const {
    const Process& coordinator = processes_[find_coordinator()];
    for (const Process& process : processes_) {
      if (!process.is_alive) continue;
      ASSERT_EQ(process.count_decisions(), agreement_count) << "rank " << process.rank;
      for (int index = 0; index < agreement_count; ++index) {
        ASSERT_EQ(process.results[index]->value, coordinator.results[index]->value)
            << "rank " << process.rank;
      }
    }
    for (int index = 0; coordinator.is_alive && index < agreement_count; ++index) {
      check_validity(coordinator.results[index]->value, index);
    }
  }

 private:
  struct Process final : AgreementTransport {
    Process(Simulation& simulation, Rank rank) : simulation(simulation), rank(rank) {}

    void send_message(Proc destination, const AgreementMessage& message) override {
      const auto destination_rank = static_cast<Rank>(destination);
      simulation.channels_[{rank, destination_rank}].emplace_back(message, depth + 1);
      simulation.events_.push_back({Event::Kind::message, rank, destination_rank});
    }
    const std::set<Proc>& get_failed_processes() const override { return failed_processes; }
    std::size_t count_decisions() const {
      return std::ranges::count_if(results,
                                   [](const auto& result) { return result->is_decided.load(); });
    }

    Simulation& simulation;
    Rank rank;
    bool is_alive = true;
    int depth = 0;  // of the longest chain of messages that ends here
    std::set<Proc> failed_processes;
    AgreementTable table{*this};
    std::vector<std::shared_ptr<const AgreementResult>> results;
  };

  void deliver_event(Process& process, const Event& event) {
    if (event.kind == Event::Kind::start) {
      AgreementValue value;
      value.scalars.flags[0] = make_flag(process.rank, static_cast<int>(process.results.size()));
      value.scalars.proposal = {static_cast<std::uint64_t>(process.rank), process.results.size()};
      process.results.push_back(process.table.start_agreement(0, members_, process.rank, value));
    } else if (event.kind == Event::Kind::failure_notice) {
      process.failed_processes.insert(static_cast<Proc>(event.source));
      process.table.handle_failures();
    } else {
      auto& channel = channels_[{event.source, event.destination}];
      const auto [message, depth] = std::move(channel.front());
      channel.pop_front();
      process.depth = std::max(process.depth, depth);
      process.table.handle_message(static_cast<Proc>(event.source), message);
    }
  }

  // A shrink keeps the ranks that `decision` does not list as failed, under its proposal.
  void check_validity(const AgreementValue& decision, int index) const {
    EXPECT_EQ(decision.scalars.proposal[1], index);
    std::uint32_t all_flags = ~0U;
    for (const Process& process : processes_) {
      if (std::ssize(process.results) > index) all_flags &= make_flag(process.rank, index);
      if (std::ranges::binary_search(decision.failed, process.rank)) {
        ASSERT_FALSE(process.is_alive) << "rank " << process.rank;
      } else {
        ASSERT_GT(std::ssize(process.results), index)
            << "rank " << process.rank << " did not take part";
        ASSERT_EQ(decision.scalars.flags[0] & ~make_flag(process.rank, index), 0U)
            << "rank " << process.rank;
      }
    }
    EXPECT_EQ(decision.scalars.flags[0] & all_flags, all_flags);
  }

  std::mt19937 random_;
  RankMap members_;
  std::deque<Process> processes_;
  std::vector<Event> events_;
  std::map<std::pair<Rank, Rank>, std::deque<std::pair<AgreementMessage, int>>> channels_;
  Rank last_rank_ = 0;
};

class AgreementAmong : public testing::TestWithParam<int> {};

TEST_P(AgreementAmong, TakesLogarithmicRoundsWithoutFailures) {
  Simulation simulation(GetParam(), 1);
  while (simulation.try_run_step()) {
  }
  simulation.check_decisions();
  EXPECT_LE(simulation.get_max_depth(),
            agreement_count * (std::bit_width(static_cast<unsigned>(GetParam())) + 1));
}

// The first failure is at each step in turn, and up to four more follow during the recovery.
TEST_P(AgreementAmong, SurvivesFailuresAtEveryStep) {
  const int size = GetParam();
  const int step_count = agreement_count * (3 * size - 2);
  const int seed_count = std::max(1, 200 / size);
  for (int trial = 0; trial < step_count * seed_count && !HasFailure(); ++trial) {
    SCOPED_TRACE(testing::Message() << "trial " << trial);
    Simulation simulation(size, trial);
    std::mt19937 random(trial);
    int failure_step = trial % step_count;
    int failure_count = 1 + static_cast<int>(random() % 5);
    for (int step = 0; simulation.try_run_step(); ++step) {
      while (step == failure_step && failure_count-- > 0) {
        const std::array victims{simulation.find_coordinator(), simulation.get_last_rank(),
                                 static_cast<Rank>(random() % size)};
        simulation.kill_process(victims[random() % victims.size()]);
        failure_step += static_cast<int>(random() % 4 == 0 ? 0 : random() % (2 * size));
      }
    }
    simulation.check_decisions();
  }
}

INSTANTIATE_TEST_SUITE_P(Ranks, AgreementAmong, testing::Values(1, 2, 3, 6, 22, 70, 256));

}  // namespace
}  // namespace dunlin
