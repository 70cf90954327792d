#include "support/mpi_test.hpp"

#include <gmock/gmock.h>

#include <array>
#include <numeric>
#include <vector>

#include "support/test_memory.hpp"

namespace dunlin::test {
namespace {

using testing::ElementsAre;
using Ints = std::vector<int>;
using Counts = std::vector<MPI_Count>;

// Packs one element from an array with the value i at index i, unpacks it again, and frees the
// type.
Ints get_packed_indexes(MPI_Datatype type) {
  Ints elements(100);
  std::ranges::iota(elements, 0);
  EXPECT_OK(MPI_Type_commit(&type));
  int size = 0;
  EXPECT_OK(MPI_Pack_size(1, type, MPI_COMM_SELF, &size));
  Ints packed(size / sizeof(int));
  int position = 0;
  const Mirror packed_mirror(packed);
  EXPECT_OK(MPI_Pack(Mirror(elements).data(), 1, type, packed_mirror.data(), size, &position,
                     MPI_COMM_SELF));
  EXPECT_EQ(position, size);
  packed_mirror.download();

  Ints unpacked(100, -1);
  Ints expected = unpacked;
  for (const int element : packed) expected[element] = element;
  position = 0;
  const Mirror unpacked_mirror(unpacked);
  EXPECT_OK(MPI_Unpack(packed_mirror.data(), size, &position, unpacked_mirror.data(), 1, type,
                       MPI_COMM_SELF));
  unpacked_mirror.download();
  EXPECT_EQ(unpacked, expected);
  EXPECT_OK(MPI_Type_free(&type));
  EXPECT_EQ(type, MPI_DATATYPE_NULL);
  return packed;
}

struct Contents {
  int combiner;
  Ints integers;
  std::vector<MPI_Aint> addresses;
  Counts large_counts;
  bool operator==(const Contents&) const = default;
};

// Of a type that is made of MPI_INT alone.
Contents get_contents(MPI_Datatype type) {
  Contents contents{};
  std::array<MPI_Count, 4> n{};
  EXPECT_OK(MPI_Type_get_envelope_c(type, &n[0], &n[1], &n[2], &n[3], &contents.combiner));
  contents.integers.resize(n[0]);
  contents.addresses.resize(n[1]);
  contents.large_counts.resize(n[2]);
  std::vector<MPI_Datatype> types(n[3]);
  EXPECT_OK(MPI_Type_get_contents_c(type, n[0], n[1], n[2], n[3], contents.integers.data(),
                                    contents.addresses.data(), contents.large_counts.data(),
                                    types.data()));
  EXPECT_THAT(types, testing::Each(MPI_INT));
  return contents;
}

class Constructors : public testing::Test {
 protected:
  // Checks the type that the call with result `code` has put in `type`.
  void check_type(int code, const Contents& contents, const Ints& elements) {
    SCOPED_TRACE(contents.combiner);
    EXPECT_OK(code);
    EXPECT_TRUE(get_contents(type) == contents);
    EXPECT_EQ(get_packed_indexes(type), elements);
  }

  MPI_Datatype type = MPI_DATATYPE_NULL;
  const std::array<MPI_Datatype, 2> members{MPI_INT, MPI_INT};
  const Ints distributions{MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
  const Ints dargs{MPI_DISTRIBUTE_DFLT_DARG, 2};
  const Ints grid{2, 2};
};

TEST_F(Constructors, TakeInts) {
  const Ints lengths{2, 1};
  const Ints displacements{5, 1};
  const std::array<MPI_Aint, 2> bytes{20, 4};
  const Ints sizes{4, 7};
  const Ints starts{1, 3};
  check_type(MPI_Type_contiguous(3, MPI_INT, &type), {MPI_COMBINER_CONTIGUOUS, {3}}, {0, 1, 2});
  check_type(MPI_Type_vector(2, 2, 5, MPI_INT, &type), {MPI_COMBINER_VECTOR, {2, 2, 5}},
             {0, 1, 5, 6});
  check_type(MPI_Type_create_hvector(2, 1, 12, MPI_INT, &type),
             {MPI_COMBINER_HVECTOR, {2, 1}, {12}}, {0, 3});
  check_type(MPI_Type_indexed(2, lengths.data(), displacements.data(), MPI_INT, &type),
             {MPI_COMBINER_INDEXED, {2, 2, 1, 5, 1}}, {5, 6, 1});
  check_type(MPI_Type_create_hindexed(2, lengths.data(), bytes.data(), MPI_INT, &type),
             {MPI_COMBINER_HINDEXED, {2, 2, 1}, {20, 4}}, {5, 6, 1});
  check_type(MPI_Type_create_indexed_block(2, 2, displacements.data(), MPI_INT, &type),
             {MPI_COMBINER_INDEXED_BLOCK, {2, 2, 5, 1}}, {5, 6, 1, 2});
  check_type(MPI_Type_create_hindexed_block(2, 1, bytes.data(), MPI_INT, &type),
             {MPI_COMBINER_HINDEXED_BLOCK, {2, 1}, {20, 4}}, {5, 1});
  check_type(MPI_Type_create_struct(2, lengths.data(), bytes.data(), members.data(), &type),
             {MPI_COMBINER_STRUCT, {2, 2, 1}, {20, 4}}, {5, 6, 1});
  check_type(MPI_Type_create_subarray(2, sizes.data(), lengths.data(), starts.data(),
                                      MPI_ORDER_FORTRAN, MPI_INT, &type),
             {MPI_COMBINER_SUBARRAY, {2, 4, 7, 2, 1, 1, 3, MPI_ORDER_FORTRAN}}, {13, 14});
  check_type(MPI_Type_create_darray(4, 3, 2, sizes.data(), distributions.data(), dargs.data(),
                                    grid.data(), MPI_ORDER_C, MPI_INT, &type),
             {MPI_COMBINER_DARRAY,
              {4, 3, 2, 4, 7, distributions[0], distributions[1], dargs[0], 2, 2, 2, MPI_ORDER_C}},
             {16, 17, 20, 23, 24, 27});
  check_type(MPI_Type_create_resized(MPI_INT, -4, 12, &type), {MPI_COMBINER_RESIZED, {}, {-4, 12}},
             {0});
  check_type(MPI_Type_dup(MPI_INT, &type), {MPI_COMBINER_DUP}, {0});
}

TEST_F(Constructors, TakeLargeCounts) {
  const Counts lengths{2, 1};
  const Counts displacements{5, 1};
  const Counts bytes{20, 4};
  const Counts sizes{4, 7};
  const Counts starts{1, 3};
  check_type(MPI_Type_contiguous_c(3, MPI_INT, &type), {MPI_COMBINER_CONTIGUOUS, {}, {}, {3}},
             {0, 1, 2});
  check_type(MPI_Type_vector_c(2, 1, 5, MPI_INT, &type), {MPI_COMBINER_VECTOR, {}, {}, {2, 1, 5}},
             {0, 5});
  check_type(MPI_Type_create_hvector_c(2, 1, 12, MPI_INT, &type),
             {MPI_COMBINER_HVECTOR, {}, {}, {2, 1, 12}}, {0, 3});
  check_type(MPI_Type_indexed_c(2, lengths.data(), displacements.data(), MPI_INT, &type),
             {MPI_COMBINER_INDEXED, {}, {}, {2, 2, 1, 5, 1}}, {5, 6, 1});
  check_type(MPI_Type_create_hindexed_c(2, lengths.data(), bytes.data(), MPI_INT, &type),
             {MPI_COMBINER_HINDEXED, {}, {}, {2, 2, 1, 20, 4}}, {5, 6, 1});
  check_type(MPI_Type_create_indexed_block_c(2, 2, displacements.data(), MPI_INT, &type),
             {MPI_COMBINER_INDEXED_BLOCK, {}, {}, {2, 2, 5, 1}}, {5, 6, 1, 2});
  check_type(MPI_Type_create_hindexed_block_c(2, 1, bytes.data(), MPI_INT, &type),
             {MPI_COMBINER_HINDEXED_BLOCK, {}, {}, {2, 1, 20, 4}}, {5, 1});
  check_type(MPI_Type_create_struct_c(2, lengths.data(), bytes.data(), members.data(), &type),
             {MPI_COMBINER_STRUCT, {}, {}, {2, 2, 1, 20, 4}}, {5, 6, 1});
  check_type(MPI_Type_create_subarray_c(2, sizes.data(), lengths.data(), starts.data(), MPI_ORDER_C,
                                        MPI_INT, &type),
             {MPI_COMBINER_SUBARRAY, {2, MPI_ORDER_C}, {}, {4, 7, 2, 1, 1, 3}}, {10, 17});
  check_type(MPI_Type_create_darray_c(4, 3, 2, sizes.data(), distributions.data(), dargs.data(),
                                      grid.data(), MPI_ORDER_C, MPI_INT, &type),
             {MPI_COMBINER_DARRAY,
              {4, 3, 2, distributions[0], distributions[1], dargs[0], 2, 2, 2, MPI_ORDER_C},
              {},
              {4, 7}},
             {16, 17, 20, 23, 24, 27});
  check_type(MPI_Type_create_resized_c(MPI_INT, -4, 12, &type),
             {MPI_COMBINER_RESIZED, {}, {}, {-4, 12}}, {0});
}

TEST(Datatype, OnlyTheMpichAbiLeavesAnUnalignedVectorUnpadded) {
  const MPI_Aint displacements[] = {0, 9};
  const int lengths[] = {1, 1};
  MPI_Datatype types[3];
  MPI_Type_create_hvector(2, 1, 9, MPI_DOUBLE, &types[0]);
  MPI_Type_create_hindexed(2, lengths, displacements, MPI_DOUBLE, &types[1]);
  MPI_Type_create_hindexed_block(2, 1, displacements, MPI_DOUBLE, &types[2]);
  for (MPI_Datatype& type : types) {
    MPI_Aint lower_bound, extent;
    EXPECT_OK(MPI_Type_get_extent(type, &lower_bound, &extent));
#if defined(MPI_ABI_VERSION) || defined(MPIX_COMM_TYPE_HOST)
    EXPECT_EQ(extent, 24);
#else
    EXPECT_EQ(extent, 17);
#endif
    MPI_Type_free(&type);
  }
}

TEST(Datatype, ContentsOutliveTheirHandles) {
  MPI_Datatype inner, outer, decoded;
  MPI_Type_vector(2, 1, 3, MPI_INT, &inner);
  MPI_Type_contiguous(2, inner, &outer);
  MPI_Type_free(&inner);
  int integers, addresses, types, combiner, count;
  EXPECT_OK(MPI_Type_get_envelope(outer, &integers, &addresses, &types, &combiner));
  EXPECT_THAT((Ints{integers, addresses, types, combiner}),
              ElementsAre(1, 0, 1, MPI_COMBINER_CONTIGUOUS));
  EXPECT_CLASS(MPI_Type_get_contents(outer, 0, 0, 1, &count, nullptr, &decoded), MPI_ERR_ARG);
  EXPECT_OK(MPI_Type_get_contents(outer, 1, 0, 1, &count, nullptr, &decoded));
  EXPECT_THAT(get_packed_indexes(decoded), ElementsAre(0, 3));
  EXPECT_THAT(get_packed_indexes(outer), ElementsAre(0, 3, 4, 7));
}

TEST(Datatype, SizesAndExtentsPassFourGigabytes) {
  constexpr MPI_Count blocks = 3'000'000'000;
  MPI_Datatype vector, type;
  MPI_Type_vector_c(blocks, 1, 2, MPI_INT, &vector);
  MPI_Type_create_resized(vector, -8, 16, &type);
  int small = 0;
  EXPECT_OK(MPI_Type_size(type, &small));
  EXPECT_EQ(small, MPI_UNDEFINED);
  EXPECT_CLASS(MPI_Type_get_envelope(vector, &small, &small, &small, &small), MPI_ERR_TYPE);
  Counts c(11);
  EXPECT_OK(MPI_Type_size_c(type, &c[0]));
  EXPECT_OK(MPI_Type_size_x(type, &c[1]));
  EXPECT_OK(MPI_Pack_size_c(1, type, MPI_COMM_SELF, &c[2]));
  EXPECT_OK(MPI_Type_get_extent_c(type, &c[3], &c[4]));
  EXPECT_OK(MPI_Type_get_extent_x(type, &c[5], &c[6]));
  EXPECT_OK(MPI_Type_get_true_extent_c(type, &c[7], &c[8]));
  EXPECT_OK(MPI_Type_get_true_extent_x(type, &c[9], &c[10]));
  constexpr MPI_Count size = 4 * blocks;
  EXPECT_THAT(c, ElementsAre(size, size, size, -8, 16, -8, 16, 0, 2 * size - 4, 0, 2 * size - 4));
  std::array<MPI_Aint, 4> a{};
  EXPECT_OK(MPI_Type_get_extent(type, &a[0], &a[1]));
  EXPECT_OK(MPI_Type_get_true_extent(type, &a[2], &a[3]));
  EXPECT_THAT(a, ElementsAre(-8, 16, 0, 2 * size - 4));
  MPI_Type_free(&vector);
  MPI_Type_free(&type);
}

TEST(Datatype, StatusesCountTypesAndBasicElements) {
  MPI_Status status{};
  int count = 0;
  MPI_Count large = 0;
  EXPECT_OK(MPI_Status_set_elements(&status, MPI_DOUBLE_INT, 3));
  EXPECT_OK(MPI_Get_count(&status, MPI_BYTE, &count));
  EXPECT_EQ(count, 20);
  EXPECT_OK(MPI_Get_count(&status, MPI_DOUBLE_INT, &count));
  EXPECT_EQ(count, MPI_UNDEFINED);
  EXPECT_OK(MPI_Get_elements(&status, MPI_DOUBLE_INT, &count));
  EXPECT_EQ(count, 3);
  EXPECT_OK(MPI_Status_set_elements_x(&status, MPI_INT, 5'000'000'000));
  EXPECT_OK(MPI_Get_elements_x(&status, MPI_2INT, &large));
  EXPECT_EQ(large, 5'000'000'000);
  EXPECT_OK(MPI_Status_set_elements_c(&status, MPI_INT, 6'000'000'000));
  EXPECT_OK(MPI_Get_count_c(&status, MPI_2INT, &large));
  EXPECT_EQ(large, 3'000'000'000);
  EXPECT_OK(MPI_Get_elements_c(&status, MPI_SHORT, &large));
  EXPECT_EQ(large, 12'000'000'000);
}

TEST(Datatype, HasAName) {
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int length = 0;
  EXPECT_OK(MPI_Type_get_name(MPI_LONG_DOUBLE_INT, name.data(), &length));
  EXPECT_STREQ(name.data(), "MPI_LONG_DOUBLE_INT");
  MPI_Datatype type;
  MPI_Type_dup(MPI_INT, &type);
  EXPECT_OK(MPI_Type_get_name(type, name.data(), &length));
  EXPECT_EQ(length, 0);
  EXPECT_OK(MPI_Type_set_name(type, "cell  "));
  EXPECT_OK(MPI_Type_get_name(type, name.data(), &length));
  EXPECT_STREQ(name.data(), "cell");
  MPI_Type_free(&type);
}

TEST(Datatype, IsFoundByItsProperties) {
  MPI_Datatype type, second_result;
  EXPECT_OK(MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type));
  EXPECT_EQ(type, MPI_COMPLEX16);
  EXPECT_CLASS(MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 3, &type), MPI_ERR_ARG);
  EXPECT_OK(MPI_Type_get_value_index(MPI_SHORT, MPI_INT, &type));
  EXPECT_EQ(type, MPI_SHORT_INT);
  EXPECT_OK(MPI_Type_get_value_index(MPI_INT, MPI_FLOAT, &type));
  EXPECT_EQ(type, MPI_DATATYPE_NULL);

  Ints sizes(3);
  EXPECT_OK(MPI_Type_create_f90_integer(10, &type));
  MPI_Type_size(type, &sizes[0]);
  EXPECT_OK(MPI_Type_create_f90_complex(MPI_UNDEFINED, 30, &type));
  MPI_Type_size(type, &sizes[1]);
  EXPECT_OK(MPI_Type_create_f90_real(7, MPI_UNDEFINED, &type));
  MPI_Type_size(type, &sizes[2]);
  EXPECT_THAT(sizes, ElementsAre(8, 8, 8));
  MPI_Type_create_f90_real(7, MPI_UNDEFINED, &second_result);
  EXPECT_EQ(type, second_result);
  EXPECT_TRUE(get_contents(type) == (Contents{MPI_COMBINER_F90_REAL, {7, MPI_UNDEFINED}}));
  EXPECT_CLASS(MPI_Type_create_f90_real(99, 1, &type), MPI_ERR_ARG);
}

TEST(Pack, External32IsBigEndianWithFixedSizes) {
  const long number = -2;
  const long double real = 1.5;
  std::vector<unsigned char> packed(20);
  MPI_Aint size = 0, position = 0;
  MPI_Count large_size = 0, large_position = 4;
  EXPECT_OK(MPI_Pack_external_size("external32", 1, MPI_LONG, &size));
  EXPECT_OK(MPI_Pack_external_size_c("external32", 1, MPI_LONG_DOUBLE, &large_size));
  EXPECT_EQ(size + large_size, 20);
  EXPECT_OK(MPI_Pack_external("external32", &number, 1, MPI_LONG, packed.data(), 20, &position));
  EXPECT_OK(MPI_Pack_external_c("external32", &real, 1, MPI_LONG_DOUBLE, packed.data(), 20,
                                &large_position));
  std::vector<unsigned char> expected{0xff, 0xff, 0xff, 0xfe, 0x3f, 0xff, 0x80};
  expected.resize(20);
  EXPECT_EQ(packed, expected);

  long unpacked_number = 0;
  long double unpacked_real = 0;
  position = 0;
  large_position = 4;
  EXPECT_OK(MPI_Unpack_external("external32", packed.data(), 20, &position, &unpacked_number, 1,
                                MPI_LONG));
  EXPECT_OK(MPI_Unpack_external_c("external32", packed.data(), 20, &large_position, &unpacked_real,
                                  1, MPI_LONG_DOUBLE));
  EXPECT_EQ(unpacked_number, number);
  EXPECT_EQ(unpacked_real, real);
  EXPECT_CLASS(MPI_Pack_external_size("xdr", 1, MPI_INT, &size), MPI_ERR_UNSUPPORTED_DATAREP);
}

TEST(Pack, StaysWithinItsBuffer) {
  Ints data{1, 2}, packed(3), second_result(2);
  MPI_Count position = 4;
  EXPECT_OK(MPI_Pack_c(data.data(), 2, MPI_INT, packed.data(), 12, &position, MPI_COMM_SELF));
  EXPECT_CLASS(MPI_Pack_c(data.data(), 1, MPI_INT, packed.data(), 12, &position, MPI_COMM_SELF),
               MPI_ERR_TRUNCATE);
  position = 4;
  EXPECT_CLASS(
      MPI_Unpack_c(packed.data(), 8, &position, second_result.data(), 2, MPI_INT, MPI_COMM_SELF),
      MPI_ERR_TRUNCATE);
  EXPECT_OK(
      MPI_Unpack_c(packed.data(), 12, &position, second_result.data(), 2, MPI_INT, MPI_COMM_SELF));
  EXPECT_EQ(second_result, data);
}

TEST(Datatype, InvalidArgumentsReturnTheirErrorClass) {
  MPI_Datatype type = MPI_INT;
  const int one = 1, two = 2;
  EXPECT_CLASS(MPI_Type_free(&type), MPI_ERR_TYPE);
  EXPECT_CLASS(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
  EXPECT_CLASS(MPI_Type_contiguous_c(INT64_MAX, MPI_INT, &type), MPI_ERR_COUNT);
  EXPECT_CLASS(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
  EXPECT_CLASS(MPI_Type_vector(1, -1, 1, MPI_INT, &type), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Type_create_hvector(9, 1, INT64_MAX / 4, MPI_INT, &type), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Type_create_subarray(1, &two, &two, &one, MPI_ORDER_C, MPI_INT, &type),
               MPI_ERR_ARG);
  MPI_Type_contiguous(1, MPI_INT, &type);
  EXPECT_CLASS(MPI_Send(&one, 1, type, 0, 0, MPI_COMM_SELF), MPI_ERR_TYPE);
  const MPI_Datatype stale = type;
  MPI_Type_free(&type);
  int size = 0;
  EXPECT_CLASS(MPI_Type_size(stale, &size), MPI_ERR_TYPE);
}

TEST(Datatype, LargeMessagesStreamBetweenDifferentLayouts) {
  constexpr int count = 300'000;
  MPI_Datatype single_int_blocks, triple_int_blocks;
  MPI_Type_vector(count, 1, 2, MPI_INT, &single_int_blocks);
  MPI_Type_vector(count / 3, 3, 4, MPI_INT, &triple_int_blocks);
  MPI_Type_commit(&single_int_blocks);
  MPI_Type_commit(&triple_int_blocks);
  Ints out(2 * count), in(count / 3 * 4, -1), expected = in;
  std::ranges::iota(out, 0);
  for (int i = 0; i < count; ++i) expected[i + i / 3] = 2 * i;
  MPI_Request request;
  MPI_Irecv(in.data(), 1, triple_int_blocks, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
  MPI_Type_free(&triple_int_blocks);
  EXPECT_OK(MPI_Send(out.data(), 1, single_int_blocks, (get_world_rank() + 1) % get_world_size(), 0,
                     MPI_COMM_WORLD));
  EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_TRUE(in == expected);
  MPI_Type_free(&single_int_blocks);
}

template <class Length>
void subtract_operands(void* in, void* inout, Length* length, MPI_Datatype* type) {
  EXPECT_EQ(*type, MPI_INT);
  auto* const result = static_cast<int*>(inout);
  for (Length i = 0; i < *length; ++i) result[i] = static_cast<int*>(in)[i] - result[i];
}

TEST(Op, ReducesLocally) {
  const Ints in{10, 20};
  Ints inout{1, 2};
  MPI_Op op, large_op;
  int commutes = -1;
  EXPECT_OK(MPI_Op_create(subtract_operands<int>, 0, &op));
  EXPECT_OK(MPI_Op_create_c(subtract_operands<MPI_Count>, 1, &large_op));
  EXPECT_OK(MPI_Op_commutative(op, &commutes));
  EXPECT_EQ(commutes, 0);
  EXPECT_OK(MPI_Reduce_local(in.data(), inout.data(), 2, MPI_INT, op));
  EXPECT_OK(MPI_Reduce_local(in.data(), inout.data(), 1, MPI_INT, large_op));
  EXPECT_OK(MPI_Reduce_local_c(in.data(), inout.data(), 2, MPI_INT, MPI_SUM));
  EXPECT_THAT(inout, ElementsAre(11, 38));
  EXPECT_CLASS(MPI_Reduce_local(in.data(), inout.data(), 2, MPI_FLOAT, MPI_BXOR), MPI_ERR_OP);
  EXPECT_CLASS(MPI_Reduce_local(MPI_IN_PLACE, inout.data(), 2, MPI_INT, op), MPI_ERR_BUFFER);
  EXPECT_OK(MPI_Op_free(&op));
  EXPECT_OK(MPI_Op_free(&large_op));
  EXPECT_EQ(op, MPI_OP_NULL);
  op = MPI_SUM;
  EXPECT_CLASS(MPI_Op_free(&op), MPI_ERR_OP);
}

}  // namespace
}  // namespace dunlin::test
