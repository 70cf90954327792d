#include "coll/simulation.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <stdexcept>

namespace dunlin::test {
namespace {

// A larger send completes only once it has been received, as does every send with
// `has_synchronous_sends`.
constexpr Bytes max_eager_bytes = 4_KiB;

RankMap make_rank_map(const std::vector<int>& ranks) {
  if (ranks.empty()) return {};
  std::vector<Proc> procs;
  procs.reserve(ranks.size());
  for (const int rank : ranks) procs.push_back(static_cast<Proc>(rank));
  return RankMap(std::move(procs));
}

}  // namespace

struct Simulation::World : SimulatedMemory {
  using SimulatedMemory::SimulatedMemory;

  std::map<MessageAddress, MatchQueue> match_queues;
  std::vector<MessageAddress> changed_queues;  // queues that may contain a match

  MatchQueue& get_match_queue(const MessageAddress& address) {
    changed_queues.push_back(address);
    return match_queues[address];
  }

  void deliver(const MessageAddress& address, std::optional<CriticalPath>& critical_path) {
    const auto found = match_queues.find(address);
    if (found == match_queues.end()) return;
    const auto [receiver, sender, context, tag] = address;
    auto& [messages, receives] = found->second;
    for (; !messages.empty() && !receives.empty(); messages.pop_front(), receives.pop_front()) {
      const Message& message = messages.front();
      const auto& [receive, target] = receives.front();
      message.deliver(*receive, target, tag);
      if (critical_path) {
        critical_path->record_receive(receiver, message.send_time, message.data.size());
      }
      local_peers[receiver].notify_waiters();
      local_peers[sender].notify_waiters();
    }
    if (messages.empty() && receives.empty()) match_queues.erase(found);
  }
};

class Simulation::Process final : public SimulatedProcess, coll::ReadObserver {
 public:
  Process(Simulation& simulation, int rank)
      : SimulatedProcess(simulation.cluster_, *simulation.world_, rank), simulation_(simulation) {
    get_environment().read_observer = this;
  }

 private:
  Request& send(Vci& /*vci*/, const Envelope& to, const ConstBuffer& data) override {
    const Cluster& cluster = simulation_.cluster_;
    const int receiver = to_index(to.destination);
    Message message(data, to.source);
    if (data.size() > max_eager_bytes || cluster.has_synchronous_sends) {
      message.send = &make_request();
    }
    if (auto& path = simulation_.critical_path) message.send_time = path->record_send(get_rank());
    Request& request = message.send ? *message.send : Request::get_completed();
    simulation_.world_->get_match_queue({receiver, get_rank(), to.context, to.tag})
        .messages.push_back(std::move(message));
    ++simulation_.sent_message_count;
    if (cluster.get_node(receiver) != cluster.get_node(get_rank())) {
      simulation_.connections.emplace(get_rank(), receiver);
    }
    return request;
  }
  Request& receive(Vci& /*vci*/, const MatchKey& from, const Buffer& target) override {
    Request& request = make_request();
    simulation_.world_->get_match_queue({get_rank(), to_index(from.peer), from.context, from.tag})
        .receives.emplace_back(&request, target);
    return request;
  }

  void record_publication(const void* slot) override {
    if (auto& path = simulation_.critical_path) path->record_publication(get_rank(), slot);
  }
  void record_flag_read(const void* slot) override {
    if (auto& path = simulation_.critical_path) path->record_flag_read(get_rank(), slot);
  }
  void record_read(Proc from, Bytes size) override {
    if (static_cast<int>(from) == get_rank()) return;
    simulation_.reads.push_back({get_rank(), static_cast<int>(from), size});
    if (auto& path = simulation_.critical_path) path->record_read(get_rank(), size);
  }

  Simulation& simulation_;
};

Simulation::Simulation(Cluster cluster, std::uint64_t seed)
    : cluster_(std::move(cluster)),
      random_(seed),
      world_(std::make_unique<World>(cluster_, cluster_.ranks)) {
  for (int rank = 0; rank < cluster_.ranks; ++rank) {
    processes_.push_back(std::make_unique<Process>(*this, rank));
  }
}

Simulation::~Simulation() = default;

std::vector<std::string> Simulation::run(const std::function<Task(coll::Team&)>& program,
                                         std::vector<int> ranks,
                                         const std::vector<int>& remote_ranks) {
  if (ranks.empty()) {
    ranks.resize(cluster_.ranks);
    std::ranges::iota(ranks, 0);
  }
  const std::array groups{make_rank_map(ranks), make_rank_map(remote_ranks)};
  next_context_ += contexts_per_owner;

  struct SimulatedRank {
    coll::Team team;
    os::EventCount& event_count;
    Task task;
    std::uint32_t ticket = 0;  // while it sleeps
  };
  std::deque<SimulatedRank> simulated_ranks;
  std::vector<SimulatedRank*> unfinished;
  for (const int group : {0, 1}) {
    const RankMap& members = groups[group];
    for (Rank rank = 0; rank < members.size(); ++rank) {
      Process& process = *processes_[to_index(members[rank])];
      simulated_ranks.push_back({{members, rank, next_context_, get_idle_vci(), groups[1 - group],
                                  process.get_environment()},
                                 process.get_event_count()});
      simulated_ranks.back().task = program(simulated_ranks.back().team);
      unfinished.push_back(&simulated_ranks.back());
    }
  }

  const auto pop_random = [&](auto& from) {
    std::swap(from[random_() % from.size()], from.back());
    const auto element = from.back();
    from.pop_back();
    return element;
  };
  const auto is_asleep = [](const SimulatedRank* simulated_rank) {
    return simulated_rank->ticket != 0 &&
           !simulated_rank->event_count.is_notified_since(simulated_rank->ticket);
  };
  while (!unfinished.empty()) {
    if (!world_->changed_queues.empty() && random_() % 2 == 0) {
      world_->deliver(pop_random(world_->changed_queues), critical_path);
      continue;
    }
    SimulatedRank* simulated_rank = pop_random(unfinished);
    if (!is_asleep(simulated_rank)) {
      simulated_rank->ticket = random_() % 4 == 0 ? simulated_rank->event_count.prepare_wait() : 0;
      const std::uint32_t steps = Task::resume_count;
      if (simulated_rank->task.advance()) continue;
      if (steps != Task::resume_count) simulated_rank->ticket = 0;
    }
    unfinished.push_back(simulated_rank);
    if (world_->changed_queues.empty() && is_asleep(simulated_rank) &&
        std::ranges::all_of(unfinished, is_asleep)) {
      throw std::runtime_error(format_text("deadlock: {} ranks are blocked, including rank {}",
                                           unfinished.size(), simulated_rank->team.get_rank()));
    }
  }

  std::vector<std::string> errors;
  for (const SimulatedRank& simulated_rank : simulated_ranks) {
    try {
      simulated_rank.task.rethrow_if_failed();
      errors.emplace_back();
    } catch (const Error& error) {
      errors.push_back(error.message);
    }
  }
  return errors;
}

void Simulation::wake_all_ranks() {
  for (const shm::LocalPeer& peer : world_->local_peers) peer.notify_waiters();
}

int Simulation::get_object_index(int rank, topo::ObjectType type) const {
  return cluster_.get_node(rank) * CPU_SETSIZE +
         cluster_.machine.find_enclosing_object(type, cluster_.get_cpus(rank)).value();
}

std::byte* Simulation::allocate_shared_memory(Bytes size) { return world_->heap.allocate(size); }

}  // namespace dunlin::test
