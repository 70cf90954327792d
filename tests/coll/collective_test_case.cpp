#include "coll/collective_test_case.hpp"

#include <algorithm>

#include "datatype/constructors.hpp"

namespace dunlin::test {
namespace {

using coll::Kind;

constexpr std::uint64_t guard_word = 0xeeeeeeeeeeeeeeee;

std::uint64_t mix_bits(std::uint64_t bits) {
  bits = (bits ^ (bits >> 31)) * 0x9e3779b97f4a7c15;
  return bits ^ (bits >> 29);
}

const Datatype& get_word_type(int stride) {
  const Datatype& word = Datatype::get_named(TypeId::uint64);
  static const Ref<Datatype> strided_type =
      create_derived_type({Combiner::resized,
                           false,
                           {{Argument::Kind::address, 0}, {Argument::Kind::address, 16}},
                           {word}});
  return stride == 1 ? word : *strided_type;
}

// Each word is a map x -> a * x + b, and these compose: associative, but not commutative.
std::uint64_t compose(std::uint64_t f, std::uint64_t g) {
  const auto a = static_cast<std::uint32_t>(f | 1);
  return std::uint64_t{static_cast<std::uint32_t>(a * (g >> 32) + (f >> 32))} << 32 |
         static_cast<std::uint32_t>(a * static_cast<std::uint32_t>(g | 1));
}

const Op& get_composition_op() {
  static const Ref<Op> op = make_ref<Op>(
      UserFunction{[](UserFunction::Pointer, const void* input_array, void* inout, Count count,
                      const Datatype& type) {
        const Aint stride = type.get_extent() / 8;
        auto* words = static_cast<std::uint64_t*>(inout);
        for (Count i = 0; i < count * stride; i += stride) {
          words[i] = compose(static_cast<const std::uint64_t*>(input_array)[i], words[i]);
        }
      }},
      false);
  return *op;
}

bool is_reduction(Kind kind) { return kind >= Kind::reduce; }
bool is_scatter(Kind kind) { return kind == Kind::scatter || kind == Kind::scatterv; }
bool is_gather(Kind kind) { return kind == Kind::gather || kind == Kind::gatherv; }
bool is_allgather(Kind kind) { return kind == Kind::allgather || kind == Kind::allgatherv; }
bool is_alltoall(Kind kind) { return kind == Kind::alltoall || kind == Kind::alltoallv; }

}  // namespace

Buffer CollectiveTestCase::Array::get_buffer(Count from, Count n) const {
  return {reinterpret_cast<std::byte*>(first + from * stride), n, &get_word_type(stride)};
}

bool CollectiveTestCase::Array::contains(const Words& words) const {
  for (Count i = 0; i < std::ssize(words); ++i) {
    if (first[i * stride] != words[i] || (stride > 1 && first[i * stride + 1] != guard_word)) {
      return false;
    }
  }
  return first[count * stride] == guard_word;
}

CollectiveTestCase::CollectiveTestCase(Simulation& simulation, Kind kind, int ranks, Count count,
                                       Rank root, std::uint64_t seed)
    : kind_(kind),
      ranks_(ranks),
      count_(kind == Kind::barrier ? 0 : count),
      root_(root),
      seed_(mix_bits(seed + 1)),
      is_in_place_(seed_ % 3 == 0),
      is_noncommutative_(seed_ / 3 % 2 == 0),
      has_varying_counts_(kind == Kind::gatherv || kind == Kind::scatterv ||
                          kind == Kind::allgatherv || kind == Kind::alltoallv ||
                          (kind == Kind::reduce_scatter && seed_ / 6 % 2 == 0)),
      rank_buffers_(ranks) {
  compute_expected();
  std::mt19937_64 random(seed);
  for (Rank rank = 0; rank < ranks; ++rank) allocate_buffers(simulation, rank, random);
}

Count CollectiveTestCase::get_pair_count(Rank from, Rank to) const {
  if (!has_varying_counts_) return count_;
  const int count_seed = is_alltoall(kind_)                        ? from + to
                         : is_gather(kind_) || is_allgather(kind_) ? from
                                                                   : to;
  return static_cast<Count>(mix_bits(seed_ + count_seed) % 4) * count_ / 3;
}

std::vector<std::pair<Count, Count>> CollectiveTestCase::get_block_ranges(Rank rank,
                                                                          bool is_outgoing) const {
  std::vector<std::pair<Count, Count>> ranges;
  for (Count offset = 0; std::ssize(ranges) < ranks_; offset += ranges.back().second) {
    const auto peer = static_cast<Rank>(ranges.size());
    ranges.emplace_back(offset,
                        is_outgoing ? get_pair_count(rank, peer) : get_pair_count(peer, rank));
  }
  return ranges;
}

coll::Blocks CollectiveTestCase::make_blocks(const Array& array, Rank rank,
                                             bool is_outgoing) const {
  PooledVector<Buffer> buffers;
  for (const auto& [offset, count] : get_block_ranges(rank, is_outgoing)) {
    buffers.push_back(array.get_buffer(offset, count));
  }
  return buffers;
}

void CollectiveTestCase::compute_expected() {
  const bool has_block_per_rank =
      is_scatter(kind_) || is_alltoall(kind_) || kind_ == Kind::reduce_scatter;
  Words sum;
  for (Rank from = 0; from < ranks_; ++from) {
    if ((is_scatter(kind_) || kind_ == Kind::bcast) && from != root_) continue;
    std::vector<std::pair<Count, Count>> ranges{{0, get_pair_count(from, root_)}};
    if (has_block_per_rank) ranges = get_block_ranges(from, true);
    Words& input = rank_buffers_[from].input;
    input.resize(ranges.back().first + ranges.back().second);
    for (Count i = 0; i < std::ssize(input); ++i) {
      input[i] = mix_bits(seed_ + (Count{from} << 32) + i) | 1;
    }

    if (is_reduction(kind_)) {
      if (kind_ == Kind::exscan) rank_buffers_[from].expected = sum;
      if (from == 0) sum = input;
      for (Count i = 0; from > 0 && i < std::ssize(sum); ++i) {
        sum[i] = is_noncommutative_ ? compose(sum[i], input[i]) : sum[i] + input[i];
      }
      if (kind_ == Kind::scan) rank_buffers_[from].expected = sum;
      continue;
    }
    for (Rank to = 0; to < ranks_; ++to) {
      if (is_gather(kind_) && to != root_) continue;
      const auto [offset, count] = ranges[has_block_per_rank ? to : 0];
      rank_buffers_[to].expected.insert(rank_buffers_[to].expected.end(), input.begin() + offset,
                                        input.begin() + offset + count);
    }
  }
  const auto ranges = get_block_ranges(0, true);
  for (Rank to = 0; to < ranks_; ++to) {
    if (kind_ == Kind::allreduce || (kind_ == Kind::reduce && to == root_)) {
      rank_buffers_[to].expected = sum;
    }
    if (kind_ == Kind::reduce_scatter) {
      rank_buffers_[to].expected.assign(sum.begin() + ranges[to].first,
                                        sum.begin() + ranges[to].first + ranges[to].second);
    }
  }
}

bool CollectiveTestCase::is_in_place(Rank rank) const {
  if (kind_ == Kind::bcast) return rank == root_;
  const bool is_rooted = is_gather(kind_) || is_scatter(kind_) || kind_ == Kind::reduce;
  return is_in_place_ && (!is_rooted || rank == root_);
}

void CollectiveTestCase::allocate_buffers(Simulation& simulation, Rank rank,
                                          std::mt19937_64& random) {
  RankBuffers& buffers = rank_buffers_[rank];
  const auto allocate_array = [&](Array& array, Count count, int stride) {
    const Count words = count * stride + 1;
    const bool is_shared = seed_ / 12 % 4 == 0 && random() % 4 != 0;
    if (!is_shared) array.private_storage.resize(words);
    array.first =
        is_shared ? reinterpret_cast<std::uint64_t*>(simulation.allocate_shared_memory(8 * words))
                  : array.private_storage.data();
    array.count = count;
    array.stride = stride;
    std::fill_n(array.first, words, guard_word);
  };
  // A user-defined operation needs the same datatype on all ranks.
  const int stride =
      (is_reduction(kind_) && is_noncommutative_ ? seed_ / 48 : random()) % 4 == 0 ? 2 : 1;
  Count input_offset = 0;
  if (!is_in_place(rank)) {
    allocate_array(buffers.input_array, std::ssize(buffers.input), stride);
    allocate_array(buffers.output_array, std::ssize(buffers.expected),
                   is_reduction(kind_) ? stride
                   : random() % 4 == 0 ? 2
                                       : 1);
  } else {
    allocate_array(buffers.output_array,
                   std::max(std::ssize(buffers.input), std::ssize(buffers.expected)), stride);
    if (is_gather(kind_) || is_allgather(kind_)) {
      input_offset = get_block_ranges(rank, false)[rank].first;
    }
    if (is_scatter(kind_)) buffers.expected = buffers.input;
    buffers.input_array = {
        {}, buffers.output_array.first + input_offset * stride, std::ssize(buffers.input), stride};
  }
  for (Count i = 0; i < buffers.input_array.count; ++i) {
    buffers.input_array.first[i * stride] = buffers.input[i];
  }
}

Task CollectiveTestCase::begin(coll::Team& team) {
  const Rank rank = team.get_rank();
  const RankBuffers& buffers = rank_buffers_[rank];
  const bool in_place = is_in_place(rank);
  const Buffer input_buffer = buffers.input_array.get_buffer(0, buffers.input_array.count);
  const Buffer first_in = buffers.input_array.get_buffer(0, count_);
  const Buffer first_out = buffers.output_array.get_buffer(0, count_);
  const Op& op = is_noncommutative_ ? get_composition_op() : Op::get_named(OpId::sum);
  const auto get_local_block = [&] {
    const Count offset =
        in_place && is_scatter(kind_) ? get_block_ranges(rank, true)[rank].first : 0;
    return buffers.output_array.get_buffer(offset, get_pair_count(root_, rank));
  };
  switch (kind_) {
    case Kind::bcast:
      return coll::bcast(team, first_out, root_);
    case Kind::gather:
      return coll::gather(team, input_buffer, first_out, root_);
    case Kind::gatherv:
      return coll::gatherv(team, input_buffer, make_blocks(buffers.output_array, rank, false),
                           root_);
    case Kind::scatter:
      return coll::scatter(team, first_in, get_local_block(), root_);
    case Kind::scatterv:
      return coll::scatterv(team, make_blocks(buffers.input_array, rank, true), get_local_block(),
                            root_);
    case Kind::allgather:
      return coll::allgather(team, input_buffer, first_out);
    case Kind::allgatherv:
      return coll::allgatherv(team, input_buffer, make_blocks(buffers.output_array, rank, false));
    case Kind::alltoall:
      return in_place ? coll::alltoall_in_place(team, first_out)
                      : coll::alltoall(team, first_in, first_out);
    case Kind::alltoallv:
      if (in_place) {
        return coll::alltoallv_in_place(team, make_blocks(buffers.output_array, rank, false));
      }
      return coll::alltoallv(team, make_blocks(buffers.input_array, rank, true),
                             make_blocks(buffers.output_array, rank, false));
    case Kind::reduce:
      return coll::reduce(team, input_buffer,
                          rank == root_ ? first_out : Buffer{nullptr, count_, input_buffer.type},
                          op, root_);
    case Kind::allreduce:
      return coll::allreduce(team, input_buffer, first_out, op);
    case Kind::scan:
      return coll::scan(team, input_buffer, first_out, op);
    case Kind::exscan:
      return coll::exscan(team, input_buffer, first_out, op);
    case Kind::reduce_scatter: {
      std::vector<Count> counts;
      for (Rank to = 0; has_varying_counts_ && to < ranks_; ++to) {
        counts.push_back(get_pair_count(0, to));
      }
      return coll::reduce_scatter(team, input_buffer, get_local_block(), op, counts);
    }
    default:
      return coll::barrier(team);
  }
}

std::string CollectiveTestCase::check_result(Rank rank) const {
  const RankBuffers& buffers = rank_buffers_[rank];
  const bool is_input_unchanged = is_in_place(rank) || buffers.input_array.contains(buffers.input);
  if (is_input_unchanged && buffers.output_array.contains(buffers.expected)) return "";
  return format_text("{} {} on rank {} of {}{}{}",
                     coll::Signature{kind_, root_, static_cast<Bytes>(8 * count_)}.describe(),
                     is_input_unchanged ? "gave a wrong result" : "changed its input", rank, ranks_,
                     is_in_place(rank) ? ", in place" : "",
                     is_noncommutative_ ? ", noncommutative" : "");
}

}  // namespace dunlin::test
