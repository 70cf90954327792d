#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include <atomic>

#include "os/descriptor_relay.hpp"
#include "os/timer_thread.hpp"

namespace dunlin::os {
namespace {

constexpr Nanoseconds hour = 3600 * second;

class CallCounter {
 public:
  auto make_callback() {
    return [this] {
      ++count_;
      count_.notify_all();
    };
  }
  int wait_for_change(int old_count) const {
    count_.wait(old_count);
    return count_;
  }
  int get_count() const { return count_; }

 private:
  std::atomic<int> count_ = 0;
};

TEST(TimerThread, CallsItsFunctionOnlyWhenTheTimerExpires) {
  CallCounter calls;
  TimerThread thread("test", calls.make_callback());
  for (int round = 0; round < 2; ++round) {
    ASSERT_TRUE(thread.try_start_thread());
    const Nanoseconds now = get_monotonic_time();
    EXPECT_TRUE(thread.arm_timer(now, hour));
    EXPECT_FALSE(thread.arm_timer(now, 2 * hour));
    EXPECT_TRUE(thread.arm_timer(now, microsecond));
    EXPECT_EQ(calls.wait_for_change(round), round + 1);
    EXPECT_FALSE(thread.is_armed());
    thread.stop_thread();
    EXPECT_EQ(calls.get_count(), round + 1);
  }
}

TEST(TimerThread, LeavesALongTimerRunningInAQuickLoop) {
  TimerThread thread("test", [] {});
  ASSERT_TRUE(thread.try_start_thread());
  Nanoseconds now = get_monotonic_time();
  for (const Nanoseconds interval : {second, microsecond, second}) {
    thread.renew_timer(now, hour);
    thread.disarm_timer(now += interval);
    EXPECT_EQ(thread.is_armed(), interval == microsecond);
  }
}

TEST(DescriptorRelay, ReportsAReadableDescriptorOnceForEachRequest) {
  CallCounter calls;
  DescriptorRelay relay("test", calls.make_callback());
  const Fd readable(eventfd(1, 0));
  for (int round = 0; round < 3; ++round) {
    ASSERT_TRUE(relay.try_watch_once(readable.get()));
    EXPECT_EQ(calls.wait_for_change(round), round + 1);
  }
  EXPECT_FALSE(relay.try_watch_once(-1));
  relay.stop_thread();
  EXPECT_EQ(calls.get_count(), 3);
}

}  // namespace
}  // namespace dunlin::os
