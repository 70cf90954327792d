// Waits and progress of a Runtime whose failure policy lets the job continue.

#include "engine/runtime.hpp"

#include <gmock/gmock.h>

#include <optional>
#include <thread>

#include "boot/job.hpp"
#include "engine/progress/wait.hpp"
#include "engine/request/task_request.hpp"
#include "os/shared_file.hpp"
#include "os/signal_blocked_thread.hpp"

namespace dunlin {
namespace {

using testing::HasSubstr;

constexpr Proc failed_peer{1};
constexpr Proc live_peer{2};

std::string get_thrown_message(const auto& function) {
  try {
    function();
  } catch (const Error& error) {
    return error.message;
  }
  return "";
}

class RuntimeTest : public testing::Test {
 protected:
  static inline int policy_call_count = 0;

  RuntimeTest() { policy_call_count = 0; }

  const os::Fd node_memory = os::make_shared_file("dunlin-test");
  const boot::Placement placement{.size = 3, .local_ranks = {0}, .node_memory = node_memory.get()};
  Runtime runtime{placement, [](const Error& /*error*/) { ++policy_call_count; }};
  FailureState& failure_state = runtime.get_failure_state();
  Vci& vci = runtime.get_vci(0);
};

TEST_F(RuntimeTest, KeepsTheFirstFailureOfAProcess) {
  failure_state.record_process_failure(failed_peer, {ErrorClass::proc_aborted, "first"});
  failure_state.record_process_failure(failed_peer, {ErrorClass::proc_aborted, "second"});
  EXPECT_EQ(policy_call_count, 1);
  EXPECT_EQ(failure_state.find_process_failure(failed_peer).value().message, "first");
  EXPECT_FALSE(failure_state.find_process_failure(live_peer));
}

TEST_F(RuntimeTest, OnlyAWaitForAFailedPeerThrows) {
  failure_state.record_process_failure(failed_peer, {ErrorClass::proc_aborted, "unreachable"});
  const auto is_never_true = [] { return false; };
  const MatchKey match_key{8, failed_peer, 0};
  for (const WaitTarget& target :
       {WaitTarget{.peer = failed_peer, .context = 8}, WaitTarget{.match_key = &match_key}}) {
    EXPECT_EQ(get_thrown_message([&] { wait_until(vci, is_never_true, target); }),
              "waiting for process 1 in context 8: unreachable");
    EXPECT_THROW(spin_until(vci, is_never_true, target), Error);
  }
  int poll_count = 0;
  EXPECT_NO_THROW(wait_until(vci, [&] { return ++poll_count > 256; }, {.peer = live_peer}));
}

TEST_F(RuntimeTest, AnExceptionFromPollingIsRecorded) {
  EXPECT_FALSE(failure_state.guard_progress([]() -> bool { fail(ErrorClass::intern, "cause"); }));
  EXPECT_EQ(policy_call_count, 1);
  EXPECT_EQ(get_thrown_message([&] { wait_until(vci, [] { return false; }); }),
            "rank 0, making progress: cause");
}

TEST(FailureStateDeathTest, TheDefaultPolicyAbortsTheJob) {
  FailureState failure_state(0, FailureState::abort_job);
  EXPECT_EXIT(failure_state.record_process_failure(failed_peer, {.message = "unreachable"}),
              testing::ExitedWithCode(1), HasSubstr("dunlin: unreachable\n"));
}

// Suspends until the progress thread advances it.
Task await_progress_thread() {
  co_await ConditionAwaiter{[] { return is_progress_thread; }};
}

TEST(AsyncProgress, CompletesABackgroundRequestWithoutApplicationCalls) {
  start_runtime(ThreadLevel::single);
  Vci& vci = get_runtime().get_vci(0);
  Request& foreground = start_task(vci, {}, await_progress_thread());
  EXPECT_EQ(os::internal_thread_count, 0);

  Request& background = start_task(vci, {}, await_progress_thread(), TaskMode::background);
  while (!background.is_complete()) std::this_thread::yield();
  background.release();
  EXPECT_FALSE(foreground.is_complete());
  stop_runtime();
  EXPECT_EQ(os::internal_thread_count, 0);
}

}  // namespace
}  // namespace dunlin
