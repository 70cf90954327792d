#include "coll/network_simulation.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "support/allocated_bytes.hpp"

namespace dunlin::test {

class NetworkSimulation::Process final : public SimulatedProcess {
 public:
  Process(Network& network, int rank);

  coll::Team team;
  Task task;
  double cpu_free_time = 0;

 private:
  Request& send(Vci& vci, const Envelope& to, const ConstBuffer& data) override;
  Request& receive(Vci& vci, const MatchKey& from, const Buffer& target) override;

  Network& network_;
};

class NetworkSimulation::Network {
 public:
  Network(Cluster simulated_cluster, Extent extent)
      : cluster(std::move(simulated_cluster)),
        memory(cluster, cluster.get_ranks_per_node()),
        is_folded_(extent == Extent::folded),
        nodes_(is_folded_ ? 1 : cluster.nodes) {
    for (int rank = 0; rank < std::ssize(nodes_) * cluster.get_ranks_per_node(); ++rank) {
      nodes_[cluster.get_node(rank)].processes.emplace_back(*this, rank);
    }
  }

  NetworkCost run(const std::function<Task(coll::Team&)>& program) {
    cost_ = {};
    time_ = 0;
    initial_heap_bytes_ = static_cast<Bytes>(get_allocated_bytes());
    for (Node& node : nodes_) {
      node.round = 0;
      node.send_free_times = node.receive_free_times = std::vector<double>(cluster.nics_per_node);
      for (Process& process : node.processes) {
        process.cpu_free_time = 0;
        process.task = program(process.team);
      }
      advance_node(node);
      // Afterwards the heap also holds the state of other nodes.
      if (!is_folded_) initial_heap_bytes_.reset();
    }
    while (!arrivals_.empty()) deliver_next_arrivals();
    for (Node& node : nodes_) {
      for (Process& process : node.processes) {
        if (!process.task.advance()) {
          throw std::runtime_error(format_text("deadlock of rank {}", process.get_rank()));
        }
        std::exchange(process.task, {}).rethrow_if_failed();
      }
    }
    cost_.seconds = time_;
    return cost_;
  }

  void send(Process& sender, const Envelope& to, Message message) {
    const int receiver = to_index(to.destination);
    const int receiver_node = cluster.get_node(receiver);
    Node& node = nodes_[cluster.get_node(sender.get_rank())];
    const MessageAddress address = make_address(receiver, sender.get_rank(), to.context, to.tag);
    if (receiver_node == cluster.get_node(sender.get_rank())) {
      return match_message(node, address, std::move(message));
    }
    const int weight = is_folded_ ? cluster.nodes : 1;
    cost_.message_count += weight;
    cost_.byte_count += weight * message.data.size();

    sender.cpu_free_time = std::max(sender.cpu_free_time, time_) + NetworkModel::send_overhead;
    double& nic_free_time = node.send_free_times[cluster.get_nic(sender.get_rank())];
    const double start_time = std::max(nic_free_time, sender.cpu_free_time);
    nic_free_time = start_time + get_transfer_time(message);
    arrivals_.emplace(start_time + NetworkModel::latency,
                      Arrival{&nodes_[is_folded_ ? 0 : receiver_node], cluster.get_nic(receiver),
                              node.round + 1, address, std::move(message)});
  }

  void receive(int receiver, const MatchKey& from, Request& request, const Buffer& target) {
    Node& node = nodes_[cluster.get_node(receiver)];
    const MessageAddress address =
        make_address(receiver, to_index(from.peer), from.context, from.tag);
    const auto found = node.unexpected_messages.lower_bound(address);
    if (found == node.unexpected_messages.end() || found->first != address) {
      node.posted_receives.emplace(address, std::pair(&request, target));
    } else {
      node.unexpected_messages.extract(found).mapped().deliver(request, target, from.tag);
    }
  }

  const Cluster cluster;
  SimulatedMemory memory;

 private:
  struct Node {
    std::deque<Process> processes;
    std::multimap<MessageAddress, Message> unexpected_messages;
    std::multimap<MessageAddress, std::pair<Request*, Buffer>> posted_receives;
    int round = 0;                        // the latest of the messages that have arrived
    std::vector<double> send_free_times;  // by NIC
    std::vector<double> receive_free_times;
  };

  // It is queued twice: for the arrival of its first byte, and of its last.
  struct Arrival {
    Node* node;
    int nic;
    int round;
    MessageAddress address;
    Message message;
    bool is_complete = false;
  };

  static double get_transfer_time(const Message& message) {
    return static_cast<double>(message.data.size()) / NetworkModel::nic_bandwidth;
  }

  MessageAddress make_address(int receiver, int sender, Context context, Tag tag) const {
    const int distance = std::abs(cluster.get_node(receiver) - cluster.get_node(sender));
    if (!is_folded_ || distance == 0) return {receiver, sender, context, tag};
    return {-1, std::min(distance, cluster.nodes - distance), context, tag};
  }

  static void match_message(Node& node, const MessageAddress& address, Message message) {
    const auto found = node.posted_receives.lower_bound(address);
    if (found == node.posted_receives.end() || found->first != address) {
      node.unexpected_messages.emplace(address, std::move(message));
    } else {
      const auto [request, target] = node.posted_receives.extract(found).mapped();
      message.deliver(*request, target, std::get<3>(address));
    }
  }

  // Handles all events of the next point in time.
  void deliver_next_arrivals() {
    time_ = arrivals_.begin()->first;
    std::set<Node*> changed_nodes;
    while (!arrivals_.empty() && arrivals_.begin()->first == time_) {
      auto entry = arrivals_.extract(arrivals_.begin());
      Arrival& arrival = entry.mapped();
      Node& node = *arrival.node;
      if (std::exchange(arrival.is_complete, true)) {
        node.round = std::max(node.round, arrival.round);
        cost_.round_count = std::max(cost_.round_count, arrival.round);
        match_message(node, arrival.address, std::move(arrival.message));
        changed_nodes.insert(&node);
      } else {
        double& nic_free_time = node.receive_free_times[arrival.nic];
        nic_free_time = std::max(nic_free_time, time_) + get_transfer_time(arrival.message);
        entry.key() = nic_free_time;
        arrivals_.insert(std::move(entry));
      }
    }
    for (Node* node : changed_nodes) advance_node(*node);
  }

  // Until all of its ranks wait for the network.
  void advance_node(Node& node) {
    for (std::uint32_t resume_count = Task::resume_count - 1;
         std::exchange(resume_count, Task::resume_count) != Task::resume_count;) {
      for (Process& process : node.processes) process.task.advance();
      if (!initial_heap_bytes_) continue;
      const Bytes growth =
          std::max(static_cast<Bytes>(get_allocated_bytes()), *initial_heap_bytes_) -
          *initial_heap_bytes_;
      cost_.peak_bytes_per_rank =
          std::max(cost_.peak_bytes_per_rank, growth / node.processes.size());
    }
  }

  const bool is_folded_;
  std::vector<Node> nodes_;
  std::multimap<double, Arrival> arrivals_;  // by time
  double time_ = 0;
  std::optional<Bytes> initial_heap_bytes_;  // while the heap is being sampled
  NetworkCost cost_;
};

NetworkSimulation::Process::Process(Network& network, int rank)
    : SimulatedProcess(network.cluster, network.memory, rank),
      team({Proc{0}, network.cluster.ranks}, rank, 0, get_idle_vci(), {}, get_environment()),
      network_(network) {}

Request& NetworkSimulation::Process::send(Vci& /*vci*/, const Envelope& to,
                                          const ConstBuffer& data) {
  network_.send(*this, to, {data, to.source});
  return Request::get_completed();
}

Request& NetworkSimulation::Process::receive(Vci& /*vci*/, const MatchKey& from,
                                             const Buffer& target) {
  Request& request = make_request();
  network_.receive(get_rank(), from, request, target);
  return request;
}

NetworkSimulation::NetworkSimulation(Cluster cluster, Extent extent)
    : network_(std::make_unique<Network>(std::move(cluster), extent)) {}

NetworkSimulation::~NetworkSimulation() = default;

NetworkCost NetworkSimulation::run(const std::function<Task(coll::Team&)>& program) {
  return network_->run(program);
}

}  // namespace dunlin::test
