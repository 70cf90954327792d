// The packets of fault tolerance, which all travel on VCI 0: failure notices, revocations and
// agreements. The first two are flooded over a binomial graph of the live members, so each process
// sends O(log P) packets, and no failure of a forwarder loses one.
#pragma once

#include "engine/fault/agreement.hpp"
#include "engine/protocol/active_messages.hpp"

namespace dunlin {

class Runtime;
struct RevocableGroup;

// The lock of VCI 0 guards it.
class FaultProtocol final : public ActiveMessageHandler, AgreementTransport {
 public:
  static constexpr ActiveMessageId id = ActiveMessageId::fault;
  // A packet must hold two lists of this many ranks.
  static constexpr std::size_t max_failure_count = 2000;

  void attach_vci(Vci& vci) { vci_ = &vci; }
  AgreementTable& get_agreements() { return agreements_; }

  void handle_active_message(Vci& vci, Proc source, std::span<const std::byte> packet) override;
  void handle_failures(Vci& vci) override;

 private:
  void send_message(Proc destination, const AgreementMessage& message) override;
  const std::set<Proc>& get_failed_processes() const override { return failed_processes_; }

  std::set<Proc> list_neighbors(const RevocableGroup& group) const;
  void forward_failure_notices(std::span<const Proc> new_failures);

  Vci* vci_ = nullptr;
  std::set<Proc> failed_processes_;
  AgreementTable agreements_{*this};
};

// Records a failure that another process has reported.
void record_reported_failure(Runtime& runtime, Proc proc);

}  // namespace dunlin
