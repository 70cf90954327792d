#include <algorithm>
#include <cstdint>

#include "handles.hpp"

namespace dunlin::test {
namespace {

// MPI_T returns bare classes.
#define EXPECT_T_OK(call) EXPECT_EQ(call, MPI_SUCCESS)

// A string that a call fills in.
struct StringBuffer {
  std::array<char, 4096> data{};
  int length = data.size();
  std::string str() const { return data.data(); }
};

TEST(ToolInitialization, CallsNest) {
  int provided = -1, count = 0;
  EXPECT_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
  for (int i = 0; i < 2; ++i) EXPECT_T_OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
  EXPECT_EQ(provided, MPI_THREAD_MULTIPLE);
  EXPECT_T_OK(MPI_T_finalize());
  EXPECT_T_OK(MPI_T_cvar_get_num(&count));
  EXPECT_T_OK(MPI_T_finalize());
  EXPECT_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
}

class Tool : public testing::Test {
 protected:
  void SetUp() override {
    int provided = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
  }
  void TearDown() override { MPI_T_finalize(); }

  static MPI_T_cvar_handle open_setting(const char* name, MPI_Datatype expected_type) {
    int index = -1, count = 0;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;
    StringBuffer returned_name, description;
    EXPECT_T_OK(MPI_T_cvar_get_index(name, &index));
    EXPECT_T_OK(MPI_T_cvar_get_info(index, returned_name.data.data(), &returned_name.length,
                                    nullptr, &type, nullptr, nullptr, &description.length, nullptr,
                                    nullptr));
    EXPECT_EQ(returned_name.str(), name);
    EXPECT_GT(description.length, 1);
    EXPECT_EQ(type, expected_type);
    EXPECT_T_OK(MPI_T_cvar_handle_alloc(index, nullptr, &handle, &count));
    return handle;
  }

  static void agree_on_hints(int call_count) {
    for (int i = 0; i < call_count; ++i) MPI_Comm_set_info(MPI_COMM_SELF, MPI_INFO_NULL);
  }
};

TEST_F(Tool, SettingsAreReadAndWritten) {
  MPI_T_cvar_handle kinds = open_setting("DUNLIN_MEMORY_ALLOC_KINDS", MPI_CHAR);
  StringBuffer text;
  EXPECT_T_OK(MPI_T_cvar_write(kinds, "mpi:alloc_mem"));
  EXPECT_T_OK(MPI_T_cvar_read(kinds, text.data.data()));
  EXPECT_EQ(text.str(), "mpi:alloc_mem");
  EXPECT_EQ(get_comm_hint(MPI_COMM_SELF, "mpi_memory_alloc_kinds"), "mpi,system,mpi:alloc_mem");
  const MPI_T_cvar_handle stale = kinds;
  EXPECT_T_OK(MPI_T_cvar_handle_free(&kinds));
  EXPECT_EQ(kinds, MPI_T_CVAR_HANDLE_NULL);
  EXPECT_EQ(MPI_T_cvar_read(stale, text.data.data()), MPI_T_ERR_INVALID_HANDLE);

  int number = -1;
  const MPI_T_cvar_handle per_node = open_setting("DUNLIN_RANKS_PER_NODE", MPI_INT);
  EXPECT_EQ(MPI_T_cvar_write(per_node, &number), MPI_T_ERR_INVALID);
  EXPECT_T_OK(MPI_T_cvar_read(per_node, &number));
  EXPECT_EQ(number, 0);
  EXPECT_EQ(MPI_T_cvar_write(open_setting("DUNLIN_COPY", MPI_CHAR), "invalid"), MPI_T_ERR_INVALID);
  EXPECT_EQ(MPI_T_cvar_get_index("DUNLIN_UNKNOWN", &number), MPI_T_ERR_INVALID_NAME);
}

TEST_F(Tool, EachHandleCountsOnlyWhileItRuns) {
  int index = -1, count = 0, var_class = -1, continuous = 1;
  EXPECT_T_OK(MPI_T_pvar_get_index("hint_reductions", MPI_T_PVAR_CLASS_COUNTER, &index));
  EXPECT_EQ(MPI_T_pvar_get_index("hint_reductions", MPI_T_PVAR_CLASS_TIMER, &count),
            MPI_T_ERR_INVALID_NAME);
  MPI_Datatype type = MPI_DATATYPE_NULL;
  EXPECT_T_OK(MPI_T_pvar_get_info(index, nullptr, nullptr, nullptr, &var_class, &type, nullptr,
                                  nullptr, nullptr, nullptr, nullptr, &continuous, nullptr));
  EXPECT_TRUE(var_class == MPI_T_PVAR_CLASS_COUNTER && type == MPI_UNSIGNED_LONG_LONG &&
              !continuous);

  MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
  MPI_T_pvar_handle a = MPI_T_PVAR_HANDLE_NULL, b = a;
  EXPECT_T_OK(MPI_T_pvar_session_create(&session));
  for (auto* handle : {&a, &b}) {
    EXPECT_T_OK(MPI_T_pvar_handle_alloc(session, index, nullptr, handle, &count));
  }
  unsigned long long value = 100;
  const auto read = [&](MPI_T_pvar_handle handle) {
    EXPECT_T_OK(MPI_T_pvar_read(session, handle, &value));
    return value;
  };
  agree_on_hints(1);
  EXPECT_T_OK(MPI_T_pvar_write(session, b, &value));
  EXPECT_T_OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
  agree_on_hints(2);
  EXPECT_T_OK(MPI_T_pvar_stop(session, a));
  agree_on_hints(4);
  EXPECT_EQ(read(a), 2U);
  EXPECT_T_OK(MPI_T_pvar_readreset(session, b, &value));
  EXPECT_EQ(value, 106U);
  EXPECT_T_OK(MPI_T_pvar_reset(session, a));
  EXPECT_EQ(read(a) + read(b), 0U);
  EXPECT_EQ(MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &value), MPI_T_ERR_INVALID_HANDLE);
  EXPECT_T_OK(MPI_T_pvar_handle_free(session, &a));
  EXPECT_T_OK(MPI_T_pvar_session_free(&session));
  EXPECT_EQ(MPI_T_pvar_read(session, b, &value), MPI_T_ERR_INVALID_SESSION);
}

TEST_F(Tool, CategoriesCoverAllVariablesAndEvents) {
  int count = 0, update_number = -1;
  EXPECT_T_OK(MPI_T_category_get_num(&count));
  EXPECT_T_OK(MPI_T_category_changed(&update_number));
  EXPECT_EQ(update_number, 0);
  const std::array getters = {MPI_T_category_get_cvars, MPI_T_category_get_pvars,
                              MPI_T_category_get_events, MPI_T_category_get_categories};
  std::array<Ints, 4> found;
  for (int i = 0; i < count; ++i) {
    StringBuffer name;
    std::array<int, 4> sizes{};
    int index = -1;
    EXPECT_T_OK(MPI_T_category_get_info(i, name.data.data(), &name.length, nullptr, nullptr,
                                        sizes.data(), &sizes[1], &sizes[3]));
    EXPECT_T_OK(MPI_T_category_get_num_events(i, &sizes[2]));
    EXPECT_T_OK(MPI_T_category_get_index(name.data.data(), &index));
    EXPECT_EQ(index, i);
    for (int kind = 0; kind < 4; ++kind) {
      Ints members(sizes[kind], -1);
      EXPECT_T_OK(getters[kind](i, sizes[kind], members.data()));
      found[kind].insert(found[kind].end(), members.begin(), members.end());
    }
  }
  const std::array counters = {MPI_T_cvar_get_num, MPI_T_pvar_get_num, MPI_T_event_get_num};
  for (int kind = 0; kind < 3; ++kind) {
    int total = 0;
    EXPECT_T_OK(counters[kind](&total));
    EXPECT_EQ(found[kind], make_sequence(total));
  }
  EXPECT_EQ(found[3], (Ints{1, 2, 3}));
  EXPECT_EQ(MPI_T_category_get_num_events(count, &update_number), MPI_T_ERR_INVALID_INDEX);
}

struct RecordedEvents {
  std::vector<std::array<std::int64_t, 4>> events;
  MPI_Count last_time = 0;
  MPI_Count dropped = 0;
  bool freed = false;
};

void record_event(MPI_T_event_instance event, MPI_T_event_registration /*registration*/,
                  MPI_T_cb_safety /*safety*/, void* data) {
  RecordedEvents& recorded = *static_cast<RecordedEvents*>(data);
  std::int64_t third = -1;
  int source = -1;
  EXPECT_T_OK(MPI_T_event_copy(event, recorded.events.emplace_back().data()));
  EXPECT_T_OK(MPI_T_event_read(event, 2, &third));
  EXPECT_EQ(third, recorded.events.back()[2]);
  EXPECT_EQ(MPI_T_event_read(event, 4, &third), MPI_T_ERR_INVALID_INDEX);
  EXPECT_T_OK(MPI_T_event_get_source(event, &source));
  EXPECT_EQ(source, 0);
  EXPECT_T_OK(MPI_T_event_get_timestamp(event, &recorded.last_time));
}

MPI_T_event_registration register_callback(const char* name, MPI_T_cb_safety safety,
                                           RecordedEvents& recorded) {
  int index = -1;
  MPI_T_event_registration registration{};
  EXPECT_T_OK(MPI_T_event_get_index(name, &index));
  EXPECT_T_OK(MPI_T_event_handle_alloc(index, nullptr, MPI_INFO_NULL, &registration));
  EXPECT_T_OK(
      MPI_T_event_register_callback(registration, safety, MPI_INFO_NULL, &recorded, record_event));
  return registration;
}

void free_registration(MPI_T_event_registration registration, RecordedEvents& recorded) {
  EXPECT_T_OK(MPI_T_event_handle_free(registration, &recorded, [](auto, auto, void* data) {
    static_cast<RecordedEvents*>(data)->freed = true;
  }));
  EXPECT_TRUE(recorded.freed);
}

TEST_F(Tool, EventsDescribeThemselves) {
  int index = -1, count = 1, items = 0, value = -1, sources = 0;
  std::array<MPI_Datatype, 2> types = {MPI_BYTE, MPI_BYTE};
  MPI_T_enum fields = MPI_T_ENUM_NULL;
  MPI_T_event_get_index("unexpected_message", &index);
  EXPECT_T_OK(MPI_T_event_get_info(index, nullptr, nullptr, nullptr, types.data(), nullptr, &count,
                                   &fields, nullptr, nullptr, nullptr, nullptr));
  EXPECT_TRUE(types[0] == MPI_INT64_T && types[1] == MPI_BYTE);
  StringBuffer name;
  EXPECT_T_OK(MPI_T_enum_get_info(fields, &items, nullptr, nullptr));
  EXPECT_EQ(items, count);
  EXPECT_T_OK(MPI_T_enum_get_item(fields, 2, &value, name.data.data(), &name.length));
  EXPECT_EQ(name.str() + std::to_string(value), "tag2");

  MPI_Count ticks = 0;
  EXPECT_T_OK(MPI_T_source_get_num(&sources));
  EXPECT_T_OK(MPI_T_source_get_info(sources - 1, nullptr, nullptr, nullptr, nullptr, nullptr,
                                    &ticks, nullptr, nullptr));
  EXPECT_EQ(ticks, 1'000'000'000);
}

TEST_F(Tool, ReceivesCommunicatorCreationEvents) {
  RecordedEvents recorded;
  MPI_Count before = 0;
  EXPECT_T_OK(MPI_T_source_get_timestamp(0, &before));
  const auto registration =
      register_callback("communicator_created", MPI_T_CB_REQUIRE_NONE, recorded);
  const Info unknown{{"unknown_key", "value"}};
  Info handle_info, callback_info;
  EXPECT_T_OK(MPI_T_event_handle_set_info(registration, unknown));
  EXPECT_T_OK(MPI_T_event_callback_set_info(registration, MPI_T_CB_REQUIRE_NONE, unknown));
  EXPECT_T_OK(MPI_T_event_handle_get_info(registration, handle_info.get_address()));
  EXPECT_T_OK(MPI_T_event_callback_get_info(registration, MPI_T_CB_REQUIRE_NONE,
                                            callback_info.get_address()));
  EXPECT_FALSE(get_info_value(handle_info, "unknown_key") ||
               get_info_value(callback_info, "unknown_key"));

  Comm observed_comm, unobserved_comm;
  MPI_Comm_dup(MPI_COMM_WORLD, observed_comm.get_address());
  free_registration(registration, recorded);
  MPI_Comm_dup(MPI_COMM_WORLD, unobserved_comm.get_address());
  ASSERT_EQ(recorded.events.size(), 1U);
  EXPECT_EQ(recorded.events[0][1], get_world_rank());
  EXPECT_EQ(recorded.events[0][2], get_world_size());
  EXPECT_GE(recorded.last_time, before);
}

TEST_F(Tool, ReceivesOrDropsUnexpectedMessageEvents) {
  const int other = 1 - get_world_rank();
  const auto receive_unexpected = [&](int tag) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(&tag, 1, MPI_INT, other, tag, MPI_COMM_WORLD, &request);
    MPI_Probe(other, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int value = 0, found = 0;
    MPI_Recv(&value, 1, MPI_INT, other, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Iprobe(other, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);  // makes progress
  };
  RecordedEvents recorded;
  // An insufficient safety level for an event that is raised within the engine.
  const auto registration =
      register_callback("unexpected_message", MPI_T_CB_REQUIRE_NONE, recorded);
  EXPECT_T_OK(MPI_T_event_set_dropped_handler(
      registration, [](MPI_Count count, auto, int, auto, void* data) {
        static_cast<RecordedEvents*>(data)->dropped += count;
      }));
  receive_unexpected(5);
  MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL,
                                &recorded, record_event);
  receive_unexpected(6);
  free_registration(registration, recorded);
  EXPECT_EQ(recorded.dropped, 1);
  ASSERT_EQ(recorded.events.size(), 1U);
  EXPECT_EQ(recorded.events[0], (std::array<std::int64_t, 4>{0, other, 6, sizeof(int)}));
}

}  // namespace
}  // namespace dunlin::test
