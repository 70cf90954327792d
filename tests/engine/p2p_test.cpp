#include <gmock/gmock.h>

#include <cstring>
#include <functional>

#include "engine/p2p_support.hpp"

namespace dunlin::test {
namespace {

using Data = std::vector<std::uint8_t>;
using testing::HasSubstr;

// Posts the receive first, as the ready mode needs, and then calls `send`.
void check_ring_send(const std::function<void(const void* data, int size, int dest)>& send) {
  for (const int size : boundary_sizes) {
    Data received(size + 1, 0xee);
    MPI_Request request;
    MPI_Status status;
    EXPECT_OK(MPI_Irecv(received.data(), size + 1, MPI_BYTE, get_previous_rank(), 5, MPI_COMM_WORLD,
                        &request));
    MPI_Barrier(MPI_COMM_WORLD);
    send(make_test_data(size, get_world_rank()).data(), size, get_next_rank());
    EXPECT_OK(MPI_Wait(&request, &status));
    EXPECT_EQ(status.MPI_SOURCE, get_previous_rank());
    EXPECT_EQ(status.MPI_TAG, 5);
    EXPECT_EQ(get_count(status), size);
    EXPECT_EQ(received.back(), 0xee);
    received.pop_back();
    EXPECT_TRUE(received == make_test_data(size, get_previous_rank())) << size;
  }
}

template <class... Send>
void check_blocking_sends(Send... send) {
  (check_ring_send([&](const void* data, int size, int dest) {
     EXPECT_OK(send(data, size, MPI_BYTE, dest, 5, MPI_COMM_WORLD));
   }),
   ...);
}

template <class... StartFunction>
void check_nonblocking_sends(bool is_persistent, StartFunction... start_send) {
  (check_ring_send([&](const void* data, int size, int dest) {
     MPI_Request request;
     EXPECT_OK(start_send(data, size, MPI_BYTE, dest, 5, MPI_COMM_WORLD, &request));
     if (is_persistent) MPI_Start(&request);
     EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
     if (is_persistent) MPI_Request_free(&request);
     EXPECT_EQ(request, MPI_REQUEST_NULL);
   }),
   ...);
}

TEST(Send, EveryModeAndFormDeliversEverySize) {
  EXPECT_OK(MPI_Buffer_attach_c(MPI_BUFFER_AUTOMATIC, 0));
  check_blocking_sends(MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend, MPI_Send_c, MPI_Ssend_c,
                       MPI_Rsend_c, MPI_Bsend_c);
  check_nonblocking_sends(false, MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend, MPI_Isend_c,
                          MPI_Issend_c, MPI_Irsend_c, MPI_Ibsend_c);
  check_nonblocking_sends(true, MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init, MPI_Bsend_init,
                          MPI_Send_init_c, MPI_Ssend_init_c, MPI_Rsend_init_c, MPI_Bsend_init_c);
  void* detached = nullptr;
  MPI_Count size = -1;
  EXPECT_OK(MPI_Buffer_detach_c(&detached, &size));
  EXPECT_EQ(detached, MPI_BUFFER_AUTOMATIC);
}

// Sends and probes first, so that the message is unexpected when `receive` matches it.
void check_unexpected_receive(
    const std::function<void(void* buffer, int size, MPI_Status* status)>& receive) {
  for (const int size : boundary_sizes) {
    const Data send_data = make_test_data(size, get_world_rank());
    Data received(size);
    MPI_Request request;
    MPI_Status status;
    MPI_Issend(send_data.data(), size, MPI_BYTE, get_next_rank(), 6, MPI_COMM_WORLD, &request);
    EXPECT_OK(MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status));
    EXPECT_EQ(get_count(status), size);
    int sent = 1;
    MPI_Test(&request, &sent, MPI_STATUS_IGNORE);
    EXPECT_FALSE(sent) << "a synchronous send completed before its receive was posted";
    MPI_Barrier(MPI_COMM_WORLD);
    receive(received.data(), size, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(status.MPI_SOURCE, get_previous_rank());
    EXPECT_TRUE(received == make_test_data(size, get_previous_rank())) << size;
  }
}

TEST(Receive, EveryFormMatchesUnexpectedMessage) {
  const auto check_receives = [](auto recv, auto irecv, auto recv_init) {
    check_unexpected_receive([&](void* buffer, int size, MPI_Status* status) {
      EXPECT_OK(
          recv(buffer, size, MPI_BYTE, get_previous_rank(), MPI_ANY_TAG, MPI_COMM_WORLD, status));
    });
    check_unexpected_receive([&](void* buffer, int size, MPI_Status* status) {
      MPI_Request request;
      EXPECT_OK(irecv(buffer, size, MPI_BYTE, MPI_ANY_SOURCE, 6, MPI_COMM_WORLD, &request));
      MPI_Wait(&request, status);
    });
    check_unexpected_receive([&](void* buffer, int size, MPI_Status* status) {
      MPI_Request request;
      EXPECT_OK(
          recv_init(buffer, size, MPI_BYTE, get_previous_rank(), 6, MPI_COMM_WORLD, &request));
      MPI_Startall(1, &request);
      MPI_Wait(&request, status);
      MPI_Request_free(&request);
    });
  };
  check_receives(MPI_Recv, MPI_Irecv, MPI_Recv_init);
  check_receives(MPI_Recv_c, MPI_Irecv_c, MPI_Recv_init_c);

  const auto check_matched_receives = [](auto mrecv, auto imrecv) {
    check_unexpected_receive([&](void* buffer, int size, MPI_Status* status) {
      MPI_Message message;
      EXPECT_OK(MPI_Mprobe(get_previous_rank(), 6, MPI_COMM_WORLD, &message, status));
      int found_again = 1;
      EXPECT_OK(
          MPI_Iprobe(get_previous_rank(), 6, MPI_COMM_WORLD, &found_again, MPI_STATUS_IGNORE));
      EXPECT_FALSE(found_again);
      EXPECT_OK(mrecv(buffer, size, MPI_BYTE, &message, status));
      EXPECT_EQ(message, MPI_MESSAGE_NULL);
    });
    check_unexpected_receive([&](void* buffer, int size, MPI_Status* status) {
      MPI_Message message;
      MPI_Request request;
      int found = 0;
      EXPECT_OK(MPI_Improbe(MPI_ANY_SOURCE, 6, MPI_COMM_WORLD, &found, &message, status));
      EXPECT_TRUE(found);
      EXPECT_OK(imrecv(buffer, size, MPI_BYTE, &message, &request));
      MPI_Wait(&request, status);
    });
  };
  check_matched_receives(MPI_Mrecv, MPI_Imrecv);
  check_matched_receives(MPI_Mrecv_c, MPI_Imrecv_c);
}

template <class Result, class Sendrecv, class SendrecvReplace>
void check_ring_shift(Sendrecv sendrecv, SendrecvReplace sendrecv_replace) {
  const auto get_final_status = [](Result& result) {
    if constexpr (std::is_same_v<Result, MPI_Request>) {
      MPI_Status status;
      EXPECT_OK(MPI_Wait(&result, &status));
      return status;
    } else {
      return result;
    }
  };
  for (const int size : boundary_sizes) {
    Data local_data = make_test_data(size, get_world_rank());
    Data received(size);
    Result result;
    EXPECT_OK(sendrecv(local_data.data(), size, MPI_BYTE, get_next_rank(), 1, received.data(), size,
                       MPI_BYTE, get_previous_rank(), 1, MPI_COMM_WORLD, &result));
    EXPECT_EQ(get_count(get_final_status(result)), size);
    EXPECT_OK(sendrecv_replace(local_data.data(), size, MPI_BYTE, get_next_rank(), 2,
                               get_previous_rank(), 2, MPI_COMM_WORLD, &result));
    EXPECT_EQ(get_final_status(result).MPI_TAG, 2);
    EXPECT_TRUE(received == make_test_data(size, get_previous_rank()) && local_data == received)
        << size;
  }
}

TEST(Sendrecv, ShiftsAroundTheRing) {
  check_ring_shift<MPI_Status>(MPI_Sendrecv, MPI_Sendrecv_replace);
  check_ring_shift<MPI_Status>(MPI_Sendrecv_c, MPI_Sendrecv_replace_c);
  check_ring_shift<MPI_Request>(MPI_Isendrecv, MPI_Isendrecv_replace);
  check_ring_shift<MPI_Request>(MPI_Isendrecv_c, MPI_Isendrecv_replace_c);
}

TEST(Receive, TruncatesWithoutWritingPastTheBuffer) {
  for (const int size : boundary_sizes) {
    if (size == 0) continue;
    Data received(size, 0xee);
    MPI_Status status;
    const int code = MPI_Sendrecv(make_test_data(size, 1).data(), size, MPI_BYTE, get_next_rank(),
                                  0, received.data(), size / 2, MPI_BYTE, get_previous_rank(), 0,
                                  MPI_COMM_WORLD, &status);
    EXPECT_CLASS(code, MPI_ERR_TRUNCATE);
    EXPECT_THAT(get_error_message(code), HasSubstr(std::to_string(size) + " bytes"));
    EXPECT_EQ(get_count(status), size / 2);
    Data expected = make_test_data(size / 2, 1);
    expected.resize(size, 0xee);
    EXPECT_TRUE(received == expected) << size;
  }
}

TEST(Send, ErrorsNameInvalidArguments) {
  int value = 0;
  const int code = MPI_Send(&value, 1, MPI_INT, get_world_size(), 0, MPI_COMM_WORLD);
  EXPECT_CLASS(code, MPI_ERR_RANK);
  EXPECT_THAT(get_error_message(code), testing::AllOf(HasSubstr("MPI_Send"), HasSubstr("dest")));
  EXPECT_CLASS(MPI_Send(&value, -1, MPI_INT, 0, 0, MPI_COMM_WORLD), MPI_ERR_COUNT);
  EXPECT_CLASS(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD), MPI_ERR_TAG);
  EXPECT_CLASS(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_WORLD), MPI_ERR_TYPE);
  EXPECT_OK(MPI_Send(nullptr, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, MPI_COMM_WORLD));
  EXPECT_CLASS(MPI_Send(nullptr, 1, MPI_INT, 0, 0, MPI_COMM_WORLD), MPI_ERR_BUFFER);
  EXPECT_CLASS(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
  EXPECT_CLASS(MPI_Bsend(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD), MPI_ERR_BUFFER);
  EXPECT_CLASS(MPI_Free_mem(&value), MPI_ERR_BASE);
}

TEST(AllocMem, MessagesMoveBetweenMappedAndPrivateMemory) {
  constexpr int size = 1 << 20;
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
  std::uint8_t* mapped = nullptr;
  EXPECT_OK(MPI_Alloc_mem(2 * size, info, &mapped));
  MPI_Info_free(&info);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(mapped) % 65536, 0U);
  Data check_receives(2 * size);
  for (int round = 0; round < 48; ++round) {
    std::uint8_t* source = round & 1 ? mapped : check_receives.data();
    std::uint8_t* destination = (round & 2 ? mapped : check_receives.data()) + size;
    const int count = round & 4 ? size - 3 : 40000;
    std::memcpy(source, make_test_data(count, round).data(), count);
    EXPECT_OK(MPI_Sendrecv(source, count, MPI_BYTE, get_next_rank(), 0, destination, count,
                           MPI_BYTE, get_previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    EXPECT_EQ(std::memcmp(source, destination, count), 0) << round;
  }
  EXPECT_OK(MPI_Free_mem(mapped));
}

// `attach` and the rest take the communicator or session first, if there is one.
template <class Size>
void check_attached_buffer(MPI_Comm comm, auto attach, auto detach, auto flush, auto iflush,
                           auto... owner) {
  constexpr int size = 500000;
  Data memory(size + MPI_BSEND_OVERHEAD);
  Data received(size);
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  EXPECT_OK(attach(owner..., memory.data(), memory.size()));
  EXPECT_CLASS(attach(owner..., memory.data(), memory.size()), MPI_ERR_BUFFER);
  EXPECT_OK(MPI_Bsend(make_test_data(size, 3).data(), size, MPI_BYTE, rank, 0, comm));
  EXPECT_CLASS(MPI_Bsend(received.data(), size, MPI_BYTE, rank, 0, comm), MPI_ERR_BUFFER);
  MPI_Request flushed;
  int done = 1;
  EXPECT_OK(iflush(owner..., &flushed));
  MPI_Test(&flushed, &done, MPI_STATUS_IGNORE);
  EXPECT_FALSE(done);
  MPI_Recv(received.data(), size, MPI_BYTE, rank, 0, comm, MPI_STATUS_IGNORE);
  EXPECT_TRUE(received == make_test_data(size, 3));
  EXPECT_OK(MPI_Wait(&flushed, MPI_STATUS_IGNORE));
  EXPECT_OK(flush(owner...));
  void* address = nullptr;
  Size length = 0;
  EXPECT_OK(detach(owner..., &address, &length));
  EXPECT_EQ(address, memory.data());
  EXPECT_EQ(length, size + MPI_BSEND_OVERHEAD);
}

TEST(Bsend, FillsItsBufferWhateverTheOrderOfTheReceives) {
  constexpr int size = 500001;  // above the eager limit
  constexpr int slot_count = 3;
  Data buffer(slot_count * size + 1, 0xee);
  MPI_Buffer_attach(buffer.data(), slot_count * size);
  const auto send = [](int tag) {
    return MPI_Bsend(make_test_data(size, tag).data(), size, MPI_BYTE, 0, tag, MPI_COMM_SELF);
  };
  const auto receive = [](int tag) {
    Data received(size);
    MPI_Recv(received.data(), size, MPI_BYTE, 0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    EXPECT_TRUE(received == make_test_data(size, tag)) << tag;
  };
  std::vector<int> pending_tags;
  for (int tag = 0; tag < 20; ++tag) {
    EXPECT_OK(send(tag));
    pending_tags.push_back(tag);
    if (pending_tags.size() < slot_count) continue;
    EXPECT_CLASS(send(99), MPI_ERR_BUFFER);
    receive(pending_tags[tag * tag % slot_count]);
    pending_tags.erase(pending_tags.begin() + tag * tag % slot_count);
  }
  for (const int tag : pending_tags) receive(tag);
  void* address = nullptr;
  int bytes = 0;
  MPI_Buffer_detach(&address, &bytes);
  EXPECT_EQ(buffer.back(), 0xee);
}

TEST(Bsend, UsesTheBufferOfItsCommunicatorSessionOrProcess) {
  check_attached_buffer<int>(MPI_COMM_WORLD, MPI_Buffer_attach, MPI_Buffer_detach, MPI_Buffer_flush,
                             MPI_Buffer_iflush);
  check_attached_buffer<int>(MPI_COMM_WORLD, MPI_Comm_attach_buffer, MPI_Comm_detach_buffer,
                             MPI_Comm_flush_buffer, MPI_Comm_iflush_buffer, MPI_COMM_WORLD);
  check_attached_buffer<MPI_Count>(MPI_COMM_WORLD, MPI_Comm_attach_buffer_c,
                                   MPI_Comm_detach_buffer_c, MPI_Comm_flush_buffer,
                                   MPI_Comm_iflush_buffer, MPI_COMM_WORLD);
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
  MPI_Group_from_session_pset(session, "mpi://SELF", &group);
  MPI_Comm_create_from_group(group, "buffers", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
  check_attached_buffer<int>(comm, MPI_Session_attach_buffer, MPI_Session_detach_buffer,
                             MPI_Session_flush_buffer, MPI_Session_iflush_buffer, session);
  check_attached_buffer<MPI_Count>(comm, MPI_Session_attach_buffer_c, MPI_Session_detach_buffer_c,
                                   MPI_Session_flush_buffer, MPI_Session_iflush_buffer, session);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
}

}  // namespace
}  // namespace dunlin::test
