#include "coll/mismatch/mismatch_detector.hpp"

#include "coll/call.hpp"
#include "coll/tuning.hpp"
#include "engine/progress/wait.hpp"
#include "engine/runtime.hpp"
#include "engine/vci.hpp"

namespace dunlin::coll {
namespace {

// Two ranks that each pass the other as the root send nothing. So after a long wait a rank sends a
// mismatch probe to the awaited rank, with its signature code and the tag of its call.
constexpr Tag probe_tag = tag_upper_bound;

// Receives the team's probes. Returns the code of one that has the tag of `call` but not its code.
std::optional<std::uint32_t> receive_mismatch_probes(const Team& team, const CollectiveCall* call) {
  std::optional<std::uint32_t> mismatch_code;
  while (Request* probe =
             team.get_vci().match_probe({team.get_context(), any_proc, probe_tag}, {})) {
    Tag tag = 0;
    team.get_vci().receive_matched(*probe, make_byte_buffer(&tag, sizeof tag));
    const auto code = static_cast<std::uint32_t>(probe->status.source);
    if (call && tag == call->get_tag() &&
        !Signature::is_match(code, call->get_signature().get_code())) {
      mismatch_code = code;
    }
    probe->abandon();
  }
  return mismatch_code;
}

class ProbingMismatchDetector final : public MismatchDetector {
 public:
  // A program that only calls MPI_Test never prepares to sleep.
  bool is_wait_long(WaitState& wait_state) override {
    return ++wait_state.poll_count % tuning::polls_per_mismatch_check == 0 ||
           get_runtime().get_local_self().get_control_block().wakeup_event.has_waiters();
  }

  std::optional<std::uint32_t> find_mismatch(const CollectiveCall& call, Proc awaited,
                                             WaitState& wait_state) override {
    if (call.get_name() == current_call.name) blocking_peer = {awaited};
    const Team& team = call.get_team();
    if (!team.has_tag_per_call()) return {};
    const os::Nanoseconds now = os::get_monotonic_time();
    if (wait_state.start_time == 0) wait_state.start_time = now;
    if (now - wait_state.start_time < tuning::first_probe_delay) return {};

    const std::uint32_t local_code = call.get_signature().get_code();
    if (wait_state.probe_count < tuning::max_probe_count &&
        now - wait_state.start_time >= tuning::first_probe_delay << wait_state.probe_count) {
      ++wait_state.probe_count;
      const Tag tag = call.get_tag();
      team.get_vci().try_send(
          {team.get_context(), awaited, probe_tag, static_cast<Rank>(local_code)},
          make_byte_buffer(&tag, sizeof tag));
    }
    std::optional<std::uint32_t> remote_code = receive_mismatch_probes(team, &call);
    if (const auto message = team.get_vci().probe({team.get_context(), any_proc, call.get_tag()});
        message && !Signature::is_match(message->source, local_code)) {
      remote_code = message->source;
    }
    return remote_code;
  }

  void discard_mismatch_probes(const Team& team) override {
    receive_mismatch_probes(team, nullptr);
  }

  CheckResult check_no_unmatched_messages() override {
    CheckResult result;
    get_runtime().for_each_open_vci([&](Vci& vci) {
      vci.progress();
      vci.for_each_unexpected([&](const MatchKey& key, const Status& status) {
        if (key.context % contexts_per_owner != collective_context || key.tag == probe_tag) {
          return;
        }
        // Other ranks may already be in the last barrier.
        const Signature signature = Signature::decode(status.source);
        if (signature.kind == Kind::finalize) return;
        result = std::unexpected(Error{
            ErrorClass::not_same,
            format_text("collective mismatch: rank {} of its job called {}, but this rank made "
                        "a different call, passed a different root, or made no call",
                        get_runtime().get_process_table().get_name(key.peer).rank,
                        signature.describe())});
      });
    });
    return result;
  }
};

}  // namespace

MismatchDetector& get_process_mismatch_detector() {
  static constinit ProbingMismatchDetector detector;
  return detector;
}

}  // namespace dunlin::coll
