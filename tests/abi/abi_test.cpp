#include <gmock/gmock.h>

#include <array>

#include "support/mpi_test.hpp"

namespace {
int intercepted_level = 0;
}

// Overrides the weak symbol, as a profiling library does.
int MPI_Pcontrol(int level, ...) {
  intercepted_level = level;
  return PMPI_Pcontrol(level);
}

namespace dunlin::test {
namespace {

std::string get_info_value(MPI_Info info, const char* key) {
  std::array<char, 16> value{};
  int length = value.size();
  int found = 0;
  MPI_Info_get_string(info, key, &length, value.data(), &found);
  return value.data();
}

TEST(Abi, ProfilingNamesWork) {
  EXPECT_OK(MPI_Pcontrol(3));
  EXPECT_EQ(intercepted_level, 3);
}

TEST(Abi, ReportsVersions) {
  int major = 0;
  int minor = -1;
  EXPECT_OK(MPI_Get_version(&major, &minor));
  EXPECT_EQ(std::pair(major, minor), std::pair(MPI_VERSION, MPI_SUBVERSION));
  EXPECT_OK(MPI_Abi_get_version(&major, &minor));
#ifdef MPI_ABI_VERSION
  EXPECT_EQ(std::pair(major, minor), std::pair(1, 0));
#else
  EXPECT_EQ(std::pair(major, minor), std::pair(-1, -1));
#endif
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, 'x');
  int length = 0;
  EXPECT_OK(MPI_Get_library_version(text.data(), &length));
  EXPECT_THAT(text, testing::StartsWith("Dunlin "));
  EXPECT_EQ(text.find('\0'), length);
}

TEST(Abi, DescribesItsTypes) {
  MPI_Info info = MPI_INFO_NULL;
  EXPECT_OK(MPI_Abi_get_info(&info));
  EXPECT_EQ(get_info_value(info, "mpi_aint_size"), std::to_string(sizeof(MPI_Aint)));
  MPI_Info_free(&info);

  EXPECT_OK(MPI_Abi_get_fortran_info(&info));
  EXPECT_EQ(get_info_value(info, "mpi_integer_size"), "4");
  EXPECT_OK(MPI_Abi_set_fortran_info(info));
  MPI_Info_set(info, "mpi_integer_size", "8");
  EXPECT_CLASS(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
  MPI_Info_free(&info);

  std::array<short, 2> values{7, 7};
  int is_set = 0;
  EXPECT_OK(MPI_Abi_get_fortran_booleans(sizeof(short), &values[1], values.data(), &is_set));
  EXPECT_THAT(values, testing::ElementsAre(0, 1));
  EXPECT_TRUE(is_set);
  EXPECT_OK(MPI_Abi_set_fortran_booleans(sizeof(short), &values[1], values.data()));
  EXPECT_CLASS(MPI_Abi_set_fortran_booleans(sizeof(short), values.data(), &values[1]), MPI_ERR_ABI);
}

#define EXPECT_ROUND_TRIP(Kind, handle)                          \
  EXPECT_EQ(MPI_##Kind##_f2c(MPI_##Kind##_c2f(handle)), handle); \
  EXPECT_EQ(MPI_##Kind##_fromint(MPI_##Kind##_toint(handle)), handle)

TEST(Abi, HandlesRoundTripThroughIntegers) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Info_create(&info);
  MPI_Recv_init(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
  EXPECT_ROUND_TRIP(Info, info);
  EXPECT_ROUND_TRIP(Request, request);
  EXPECT_ROUND_TRIP(Comm, MPI_COMM_WORLD);
  EXPECT_ROUND_TRIP(Errhandler, MPI_ERRORS_ABORT);
  EXPECT_ROUND_TRIP(File, MPI_FILE_NULL);
  EXPECT_ROUND_TRIP(Group, MPI_GROUP_EMPTY);
  EXPECT_ROUND_TRIP(Message, MPI_MESSAGE_NO_PROC);
  EXPECT_ROUND_TRIP(Op, MPI_SUM);
  EXPECT_ROUND_TRIP(Session, MPI_SESSION_NULL);
  EXPECT_ROUND_TRIP(Type, MPI_DOUBLE_INT);
  EXPECT_ROUND_TRIP(Win, MPI_WIN_NULL);
  MPI_Request_free(&request);
  MPI_Info_free(&info);
}

TEST(Abi, StatusKeepsEveryFieldThroughFortran) {
  constexpr MPI_Count large_count = (MPI_Count{5} << 32) + 3;
  MPI_Status status{};
  EXPECT_OK(MPI_Status_set_source(&status, MPI_PROC_NULL));
  EXPECT_OK(MPI_Status_set_tag(&status, MPI_ANY_TAG));
  EXPECT_OK(MPI_Status_set_error(&status, MPI_ERR_IO));
  EXPECT_OK(MPI_Status_set_elements_c(&status, MPI_BYTE, large_count));
  EXPECT_OK(MPI_Status_set_cancelled(&status, 1));

  std::array<std::array<MPI_Fint, MPI_F_STATUS_SIZE>, 2> arrays{};
  std::array<MPI_F08_status, 2> records{};
  std::array<MPI_Status, 2> copies{};
  EXPECT_OK(MPI_Status_c2f(&status, arrays[0].data()));
  EXPECT_EQ(arrays[0][MPI_F_ERROR], MPI_ERR_IO);
  EXPECT_OK(MPI_Status_f2f08(arrays[0].data(), records.data()));
  EXPECT_OK(MPI_Status_f082c(records.data(), copies.data()));
  EXPECT_OK(MPI_Status_c2f08(copies.data(), &records[1]));
  EXPECT_OK(MPI_Status_f082f(&records[1], arrays[1].data()));
  EXPECT_OK(MPI_Status_f2c(arrays[1].data(), &copies[1]));

  std::array<int, 4> fields{};
  MPI_Count count = 0;
  EXPECT_OK(MPI_Status_get_source(&copies[1], fields.data()));
  EXPECT_OK(MPI_Status_get_tag(&copies[1], &fields[1]));
  EXPECT_OK(MPI_Status_get_error(&copies[1], &fields[2]));
  EXPECT_OK(MPI_Test_cancelled(&copies[1], &fields[3]));
  EXPECT_OK(MPI_Get_count_c(&copies[1], MPI_BYTE, &count));
  EXPECT_THAT(fields, testing::ElementsAre(MPI_PROC_NULL, MPI_ANY_TAG, MPI_ERR_IO, 1));
  EXPECT_EQ(count, large_count);
  EXPECT_CLASS(MPI_Test_cancelled(MPI_STATUS_IGNORE, fields.data()), MPI_ERR_ARG);
}

TEST(Abi, NullHandlesHaveNamesAndAnEmptyStatus) {
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int number = 0;
  EXPECT_OK(MPI_Type_get_name(MPI_DATATYPE_NULL, name.data(), &number));
  EXPECT_STREQ(name.data(), "MPI_DATATYPE_NULL");
  EXPECT_OK(MPI_Win_get_name(MPI_WIN_NULL, name.data(), &number));
  EXPECT_STREQ(name.data(), "MPI_WIN_NULL");

  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status{};
  status.MPI_ERROR = MPI_ERR_IO;
  EXPECT_OK(MPI_Waitany(1, &request, &number, &status));
  EXPECT_EQ(status.MPI_ERROR, MPI_SUCCESS);
}

TEST(Abi, AddressArithmetic) {
  std::array<double, 3> values{};
  MPI_Aint first = 0;
  MPI_Aint last = 0;
  EXPECT_OK(MPI_Get_address(values.data(), &first));
  EXPECT_OK(MPI_Get_address(&values[2], &last));
  EXPECT_EQ(MPI_Aint_diff(first, last), -16);
  EXPECT_EQ(MPI_Aint_add(first, 16), last);
}

TEST(Deprecated, AttributesWork) {
  int key = MPI_KEYVAL_INVALID;
  int* value = nullptr;
  int found = 0;
  MPI_Comm copy = MPI_COMM_NULL;
  EXPECT_OK(MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, &key, nullptr));
  EXPECT_OK(MPI_Attr_put(MPI_COMM_SELF, key, &key));
  MPI_Comm_dup(MPI_COMM_SELF, &copy);
  EXPECT_OK(MPI_Attr_delete(MPI_COMM_SELF, key));
  EXPECT_OK(MPI_Attr_get(copy, key, static_cast<void*>(&value), &found));
  EXPECT_EQ(value, &key);
  MPI_Comm_free(&copy);
  EXPECT_OK(MPI_Keyval_free(&key));
  EXPECT_EQ(key, MPI_KEYVAL_INVALID);
}

#ifndef MPI_ABI_VERSION
TEST(Deprecated, RemovedDatatypeCallsWork) {
  const std::array<int, 2> lengths{1, 1};
  const std::array<MPI_Aint, 2> displacements{8, 24};
  const std::array<MPI_Datatype, 2> members{MPI_INT, MPI_INT};
  std::array<MPI_Datatype, 3> types{};
  EXPECT_OK(MPI_Type_hvector(2, 1, 24, MPI_INT, types.data()));
  EXPECT_OK(MPI_Type_hindexed(2, lengths.data(), displacements.data(), MPI_INT, &types[1]));
  EXPECT_OK(MPI_Type_struct(2, lengths.data(), displacements.data(), members.data(), &types[2]));
  std::array<MPI_Aint, 4> values{};
  EXPECT_OK(MPI_Type_extent(types[0], values.data()));
  EXPECT_OK(MPI_Type_lb(types[1], &values[1]));
  EXPECT_OK(MPI_Type_ub(types[2], &values[2]));
  EXPECT_OK(MPI_Address(MPI_BOTTOM, &values[3]));
  EXPECT_THAT(values, testing::ElementsAre(28, 8, 28, 0));
  for (MPI_Datatype& type : types) MPI_Type_free(&type);
}

#endif

#ifdef MPIX_GPU_SUPPORT_CUDA
TEST(Extensions, EnqueueCallsReportNoGpuStream) {
  int supported = 1;
  EXPECT_OK(MPIX_GPU_query_support(0, &supported));
  EXPECT_FALSE(supported || MPIX_Query_cuda_support() || MPIX_Query_hip_support() ||
               MPIX_Query_ze_support());
  const MPI_Comm self = MPI_COMM_SELF;
  MPI_Request request = MPI_REQUEST_NULL;
  for (const int code : {
           MPIX_Send_enqueue(nullptr, 0, MPI_INT, 0, 0, self),
           MPIX_Send_enqueue_c(nullptr, 0, MPI_INT, 0, 0, self),
           MPIX_Recv_enqueue(nullptr, 0, MPI_INT, 0, 0, self, MPI_STATUS_IGNORE),
           MPIX_Recv_enqueue_c(nullptr, 0, MPI_INT, 0, 0, self, MPI_STATUS_IGNORE),
           MPIX_Isend_enqueue(nullptr, 0, MPI_INT, 0, 0, self, &request),
           MPIX_Isend_enqueue_c(nullptr, 0, MPI_INT, 0, 0, self, &request),
           MPIX_Irecv_enqueue(nullptr, 0, MPI_INT, 0, 0, self, &request),
           MPIX_Irecv_enqueue_c(nullptr, 0, MPI_INT, 0, 0, self, &request),
           MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE),
           MPIX_Waitall_enqueue(1, &request, MPI_STATUSES_IGNORE),
           MPIX_Allreduce_enqueue(nullptr, nullptr, 0, MPI_INT, MPI_SUM, self),
           MPIX_Allreduce_enqueue_c(nullptr, nullptr, 0, MPI_INT, MPI_SUM, self),
       }) {
    EXPECT_THAT(get_error_message(code), testing::HasSubstr("no GPU stream"));
  }
}
#endif

#ifdef MPIX_COMM_TYPE_HOST
TEST(OpenMpi, HandlesHaveFixedFortranValues) {
  EXPECT_EQ(MPI_Comm_c2f(MPI_COMM_WORLD), 0);
  EXPECT_EQ(MPI_Type_f2c(17), MPI_DOUBLE_PRECISION);
  EXPECT_EQ(MPI_Request_c2f(MPI_REQUEST_NULL), 0);
  int size = 0;
  EXPECT_CLASS(MPI_Comm_size(MPI_Comm_f2c(3), &size), MPI_ERR_COMM);
  // An error code is its class, and a handle is never dereferenced.
  EXPECT_EQ(MPI_Type_size(reinterpret_cast<MPI_Datatype>(0x1000), &size), MPI_ERR_TYPE);
}

TEST(OpenMpi, SplitsByItsOwnTypes) {
  MPI_Comm host = MPI_COMM_NULL;
  EXPECT_OK(MPI_Comm_split_type(MPI_COMM_SELF, MPIX_COMM_TYPE_HOST, 0, MPI_INFO_NULL, &host));
  EXPECT_OK(MPI_Comm_free(&host));
}

TEST(OpenMpi, HasPersistentCollectivesAsExtensions) {
  int value = get_world_rank() == 0 ? 7 : 0;
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_OK(MPIX_Bcast_init(&value, 1, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request));
  EXPECT_OK(MPI_Start(&request));
  EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_EQ(value, 7);
  MPI_Request_free(&request);
}
#endif

}  // namespace
}  // namespace dunlin::test
